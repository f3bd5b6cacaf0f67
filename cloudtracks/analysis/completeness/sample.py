"""Which granules are planted in, and how often. It follows from the ledger alone, so it can be checked.

Each granule of a platform's month draws a place between 0 and 1, evenly spaced and in a seeded random order.
Its round n is due if n plus that place is under the year's `rate`. So every granule of a year expects the
same number of rounds, and a larger sample holds the smaller ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas
import pyarrow as pa
from pandas.util import hash_array
from pyarrow import compute

from cloudtracks.analysis.selection import Selection
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import list_months, read_each, read_file
from cloudtracks.catalogue.schemas import PLANTED
from cloudtracks.formats import METHOD
from cloudtracks.measure.planting_plan import AREA_KM2, PLANTING

TABLE = "planted"
# A year gets the most that any of these asks for: a share of its granules, some granules, and some tracks.
SHARE, FEWEST_GRANULES, TRACKS_A_YEAR, TRACKS_IN_ALL = 0.015, 24, 400, 8000
MOST_ROUNDS = 12
# Of a year's due rounds, so that one damaged scene does not void a large sample.
_MOST_LACKING = 0.05
_MATCHED = ("source", "method", "n_scans")
_LEDGER = ["granule_id", "platform", "time", "low_cloud_km2", *_MATCHED]


@dataclass(frozen=True, eq=False)
class Sample:
    """The selected years, whole.

    Attributes:
        granules: Those with low cloud, with their `partition`, `year` and `place`, and the rounds that are
            `due` and `done`.
        planted: The rows of PLANTED that are of these granules as they now are, with their `granule`'s row.
    """

    granules: pandas.DataFrame
    planted: pa.Table

    @classmethod
    def of(cls, selection: Selection, effort: float = 1) -> Self:
        """`effort` multiplies the sample."""
        every, wanted = list_months(selection.folder, "granules"), selection.months("granules")
        years = {month.first.year for month in wanted}
        months = [month for month in every if month.first.year in years]
        ledgers = read_each(months, _places)
        granules = pandas.concat(ledgers, ignore_index=True) if ledgers else _nothing()
        own = granules.groupby("year")["low_cloud_km2"]
        tracks = max(TRACKS_A_YEAR, TRACKS_IN_ALL / max(len({month.first.year for month in every}), 1))
        for_tracks = (tracks * AREA_KM2 / own.transform("sum")).clip(SHARE, MOST_ROUNDS)
        for_granules = (FEWEST_GRANULES / own.transform("size")).clip(upper=1)
        granules["rate"] = effort * np.maximum(for_tracks, for_granules)
        granules["due"] = np.ceil(granules["rate"] - granules["place"]).astype(int)

        held = [month for month in list_months(selection.folder, TABLE) if month.first.year in years]
        tables = read_each(held, lambda month: read_file(month, PLANTED.names).cast(PLANTED))
        planted = _current(pa.concat_tables([PLANTED.empty_table(), *tables]), granules, selection)
        done = np.zeros(len(granules), int)
        np.maximum.at(done, planted["granule"].to_numpy(), planted["round"].to_numpy() + 1)
        return cls(granules.assign(done=done), planted)

    def lacking(self, ids: pa.Array) -> list[int]:
        """The years in which what was planted does not stand for these granules."""
        listed = compute.is_in(pa.array(self.granules["granule_id"], pa.string()), ids)
        own = self.granules[listed.to_numpy(zero_copy_only=False)]
        own = own.assign(lacking=(own["due"] - own["done"]).clip(lower=0))
        sums = own.groupby("year")[["due", "lacking"]].sum()
        return sums.index[sums["lacking"] > _MOST_LACKING * sums["due"]].tolist()

    def tracks(self) -> pa.Table:
        """The planted tracks, with their granule's `platform` and `time`, and `rate`: how many rounds each
        granule of the year expected. Rounds beyond those due count as far as none of them is lacking."""
        granules = self.granules
        following = granules["place"] + granules["done"]
        unmet = following.where(following >= granules["rate"]).groupby(granules["year"]).transform("min")
        rate, row = unmet.fillna(granules["rate"]).to_numpy(), self.planted["granule"].to_numpy()
        kept = granules["place"].to_numpy()[row] + self.planted["round"].to_numpy() < rate[row]
        planted = self.planted.append_column("rate", [rate[row]])
        for name in ("platform", "time"):
            planted = planted.append_column(name, pa.array(granules[name]).take(row))
        return planted.filter(kept).filter(compute.field("contrast").is_valid())


def has_planted(selection: Selection) -> bool:
    return bool(list_months(selection.folder, TABLE))


def _places(month: Month) -> pandas.DataFrame:
    usable = (compute.field("method") == METHOD) & (compute.field("low_cloud_km2") > 0)
    granules = read_file(month, _LEDGER).filter(usable).to_pandas()
    hashes = hash_array(np.array([month.path.stem, *granules["granule_id"]], object), categorize=False)
    places = (hashes[1:].argsort().argsort() + hashes[0] / 2**64) / max(len(granules), 1)
    return granules.assign(partition=month.path.stem, year=month.first.year, place=places)


def _nothing() -> pandas.DataFrame:
    frame = pandas.DataFrame(columns=[*_LEDGER, "partition", "year", "place"])
    return frame.astype({"low_cloud_km2": float, "place": float, "year": int})


def _current(planted: pa.Table, granules: pandas.DataFrame, selection: Selection) -> pa.Table:
    """A rescan, another model or another way of planting leaves rows that no longer count."""
    row = compute.index_in(planted["granule_id"], pa.array(granules["granule_id"], pa.string()))
    planted = planted.append_column("granule", row).filter(
        compute.field("granule").is_valid()
        & (compute.field("planting") == PLANTING)
        & (compute.field("model_id") == selection.description.model.id)
    )
    for name in _MATCHED:
        then = planted[f"l1b_{name}"]
        planted = planted.filter(
            compute.equal(then, pa.array(granules[name], then.type).take(planted["granule"]))
        )
    return planted
