"""Planted tracks, the lines that found them, and the catalogue's own tracks, as frames that are alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas
import pyarrow as pa
import shapely
from pandas.util import hash_array
from pyarrow import compute

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.completeness.response import GROUPS
from cloudtracks.analysis.completeness.sample import Sample, has_planted
from cloudtracks.analysis.tracks import track_months
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each, read_file
from cloudtracks.catalogue.schemas import VIEW_CLASS_EDGES
from cloudtracks.formats import METHOD

OWN_COLUMNS = [
    *("granule_id", "platform", "time", "middle_lon", "middle_lat", "view_zenith_deg"),
    *("score", "length_km", "width_km", "green_track", "green_beside"),
]
# More would add nothing to what is known of a month's contrast.
_MOST_A_MONTH = 2000
# The `paper` recipe's green is a temperature. Band 20's radiance rises by about this share for each kelvin.
_PER_KELVIN = 0.04


@dataclass(frozen=True, eq=False)
class Trials:
    """Planted tracks, and the lines that were `found` along them, whose `owner` is the track's index.

    A track's `weight` makes up for how densely its year was sampled. Those of a `group` may share errors.
    """

    planted: pandas.DataFrame
    found: pandas.DataFrame

    @classmethod
    def of(cls, table: pa.Table, recipe: str) -> Self:
        """From `Sample.tracks`."""
        lists = table["found"].combine_chunks()
        found = pa.Table.from_struct_array(lists.flatten()).to_pandas()
        found = found.assign(owner=lists.value_parent_indices().to_numpy(), contrast=_contrast(found, recipe))
        unused = ["found", "l1b_source", "model_id"]
        planted = _with_strata(table.drop_columns(unused).to_pandas(categories=["granule_id", "platform"]))
        # Where every granule is planted in, the choice of scenes adds no error.
        unit = np.where(planted["rate"] < 1, pandas.factorize(planted["granule_id"])[0], planted.index)
        return cls(planted.assign(weight=1 / planted["rate"], group=unit % GROUPS), found)

    def weighted(self, factors: np.ndarray) -> Self:
        """With each track's weight multiplied. Those that then have none are left out."""
        kept = factors > 0
        found = self.found[kept[self.found["owner"]]]
        planted = self.planted.assign(weight=self.planted["weight"] * factors)[kept].reset_index(drop=True)
        return replace(self, planted=planted, found=found.assign(owner=(kept.cumsum() - 1)[found["owner"]]))

    def came_back(self, amounts: np.ndarray, min_score: float) -> np.ndarray:
        """For each track, the sum of `amounts` over its lines that reach a score."""
        counted = amounts * (self.found["score"].to_numpy() >= min_score)
        return np.bincount(self.found["owner"], counted, len(self.planted))


def read_trials(basis: Basis, sides: Sequence[Basis] = ()) -> tuple[Trials | None, list[int]]:
    """The selected planted tracks, if there are any, and the years that are left out as not covered.

    Given the `sides` of a date, each must be covered by itself.
    """
    if basis.method != METHOD or not has_planted(basis):
        return None, []
    sample, granules = Sample.of(basis), basis.granules().filter(compute.field("inside"))
    parts = (granules.filter(side.in_time)["granule_id"] for side in sides or [basis])
    lacking = sorted({year for ids in parts for year in sample.lacking(ids.combine_chunks())})
    planted = sample.tracks().filter(
        compute.field("granule_id").isin(granules["granule_id"].combine_chunks())
    )
    trials = Trials.of(planted, basis.description.recipe)
    covered = ~trials.planted["time"].dt.year.isin(lacking).to_numpy()
    covered &= trials.planted["view_class"].to_numpy() < basis.view_classes
    return trials.weighted(covered & within(trials.planted, basis.area)), lacking


def read_own(basis: Basis) -> pandas.DataFrame:
    """The catalogue's tracks of the selected days, or a random part of them with a `weight` to match."""

    def read(month: Month) -> pa.Table:
        tracks = read_file(month, OWN_COLUMNS).filter(basis.in_time)
        tracks = tracks.filter(~compute.field("granule_id").isin(basis.other_method))
        weight = max(len(tracks) / _MOST_A_MONTH, 1.0)
        if weight > 1:
            tracks = tracks.take(hash_array(tracks["middle_lon"].to_numpy()).argsort()[:_MOST_A_MONTH])
        return tracks.append_column("weight", [np.full(len(tracks), weight)])

    return as_own(pa.concat_tables(read_each(track_months(basis), read)), basis.description.recipe)


def as_own(tracks: pa.Table, recipe: str) -> pandas.DataFrame:
    frame = tracks.to_pandas().rename(columns={"middle_lon": "lon", "middle_lat": "lat"})
    return _with_strata(frame.assign(contrast=_contrast(frame, recipe))).dropna(subset="contrast")


def within(rows: pandas.DataFrame, area: shapely.Geometry) -> np.ndarray:
    return shapely.intersects_xy(area, rows["lon"].to_numpy(float), rows["lat"].to_numpy(float))


def _with_strata(rows: pandas.DataFrame) -> pandas.DataFrame:
    views = np.digitize(rows["view_zenith_deg"].fillna(0), VIEW_CLASS_EDGES)
    return rows.assign(season=rows["time"].dt.month, view_class=views)


def _contrast(lines: pandas.DataFrame, recipe: str) -> pandas.Series:
    """As measured: the share by which a line is brighter than the cloud beside it, at 3.7 µm."""
    track, beside = (lines[f"green_{place}"].astype(float) for place in ("track", "beside"))
    return _PER_KELVIN * (track - beside) if recipe == "paper" else track / beside.where(beside > 0) - 1
