"""The random sample of granules that reviewers are dealt, and the weight of each.

A stratum is a year's granules with tracks, or those without. Every granule has a fixed random number, which
is divided by its size to give its rank (sequential Poisson sampling: Ohlsson 1998). So any first few of a
stratum are a sample in proportion to size, whenever the reviewing stops and whatever is selected.
"""

from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, takewhile

import numpy as np
import pandas
import pyarrow as pa
from pyarrow import compute

from cloudtracks.analysis.basis import Basis
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each, read_file
from cloudtracks.catalogue.reviews import version_of
from cloudtracks.catalogue.schemas import GRANULES

# Another would make every review so far useless for the estimates.
SEED = 0

_LISTED = ["granule_id", "platform", "time", "track_km", "ocean_km2", "low_cloud_km2"]
# A granule with little track or low cloud can still hide a track that was missed.
_LEAST_KM, _CLEAR_SHARE = 200, 0.2
_DEALT_FOR_EACH_EMPTY = 2


@dataclass(frozen=True, eq=False)
class Stratum:
    """Its granules in the order in which they are dealt."""

    year: int
    has_tracks: bool
    ids: np.ndarray
    ranks: np.ndarray
    sizes: np.ndarray

    def sample(self, reviewed: Container[str]) -> dict[str, float]:
        """The weights of the granules before the first that is not reviewed.

        Those after it have to wait, as reviewers may leave a scene because it is hard.
        """
        if not (ids := list(takewhile(reviewed.__contains__, self.ids))):
            return {}
        sizes = self.sizes[: len(ids)]
        limit = self.ranks[len(ids)] if len(ids) < len(self.ids) else np.inf
        weights = np.maximum(1 / (sizes * limit), 1)
        weights *= self.sizes.sum() / (weights @ sizes)
        return dict(zip(ids, weights.tolist(), strict=True))

    def turns(self) -> Iterator[tuple[float, float, str]]:
        """Each id, after what sorts it among those of all strata. Every stratum has an early turn."""
        steps = count(0, 1 if self.has_tracks else _DEALT_FOR_EACH_EMPTY)
        return zip(steps, self.ranks * self.sizes * len(self.ids) % 1, self.ids, strict=False)


def read_strata(basis: Basis) -> list[Stratum]:
    """Of the granules that the basis counts."""
    listed = basis.granules()
    used = listed.filter(compute.field("inside") & compute.field("summed"))
    used = used.filter(compute.field("method") == basis.method)["granule_id"].combine_chunks()
    tables = read_each(basis.months("granules"), lambda month: _read_ledger(month, version_of(month.path)))
    ledger = pa.concat_tables([GRANULES.empty_table().select(_LISTED), *tables])
    return stratify(ledger.filter(compute.field("granule_id").isin(used)).to_pandas())


@lru_cache(maxsize=1024)
def _read_ledger(month: Month, version: Hashable) -> pa.Table:
    """One comparison asks for many periods, regions and scores."""
    return read_file(month, _LISTED)


def stratify(granules: pandas.DataFrame) -> list[Stratum]:
    track_km, ocean, low_cloud = (granules[name].to_numpy(float) for name in _LISTED[3:])
    sizes = np.where(track_km > 0, track_km + _LEAST_KM, low_cloud + _CLEAR_SHARE * (ocean - low_cloud))
    times = granules["time"].dt.tz_localize(None).to_numpy()
    minutes = times.astype("datetime64[m]").astype(np.uint64)
    ranks = _random_numbers(2 * minutes + (granules["platform"] == "aqua").to_numpy(np.uint64)) / sizes
    keys = 2 * granules["time"].dt.year.to_numpy() + (track_km > 0)
    order, ids = np.lexsort((ranks, keys)), granules["granule_id"].to_numpy()
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return [
        Stratum(int(keys[own[0]] // 2), bool(keys[own[0]] % 2), ids[own], ranks[own], sizes[own])
        for own in groups
        if len(own)
    ]


def _random_numbers(keys: np.ndarray) -> np.ndarray:
    """Between 0 and 1, and the same for a key in every version of numpy: SplitMix64."""
    state = (keys + np.uint64(SEED << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return ((state >> np.uint64(12)) + 0.5) / 2**52
