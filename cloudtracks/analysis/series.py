"""Rates by region, month, year, season, platform or view angle."""

from collections.abc import Iterator, Sequence
from typing import Any

import geopandas
import numpy as np
import pandas

from cloudtracks.analysis.basis import for_rates
from cloudtracks.analysis.groups import (
    AXES,
    FEWEST_TRACKS,
    LEAST_AREA_KM2,
    MILLION,
    as_frame,
    evidence,
    groups,
    regions_for,
    share,
)
from cloudtracks.analysis.intervals import count_bounds, most_if_none, persistence
from cloudtracks.analysis.looks import PLACE, PLATFORM, SEASON, VIEW, WEEK, YEAR, Looks, read_looks, span
from cloudtracks.analysis.selection import Catalogue, choices
from cloudtracks.errors import CloudtracksError

_TOTALS = ("tracks", "track_km", "ocean_km2", "low_cloud_km2")
_COLUMNS = (*_TOTALS, "rate", "rate_low", "rate_high", "anomaly_pct", "anomaly_low_pct", "anomaly_high_pct")
_MOST_FITS = 200


def rates(catalogue: Catalogue, by: str | Sequence[str] = "year", **options: Any) -> geopandas.GeoDataFrame:
    """A row for each region and group, with 95% intervals. What too little data bears on is null.

    `rate` is a plain ratio of sums, so it moves when the coverage does. `anomaly_pct` sets each group
    against the others at the same place, season, platform and view angle.
    """
    selection = for_rates(catalogue, **options)
    by = choices("grouping", by, ("region", *AXES))
    if "month" in by and {"year", "season"} & set(by):
        raise CloudtracksError("A month has one year and one season: group by month, or by those two.")
    amounts = [selection.amount(name) for name in _TOTALS]
    rows = []
    for region in regions_for(selection, by):
        limits = selection.start, selection.end, selection.platforms, selection.max_view, selection.method
        key = (region, *amounts, *limits)
        if key not in selection.memory:
            selection.memory.clear()
            (selection.memory[key],) = read_looks([selection], region, amounts)
        about = {"region": region.name, "geometry": region.geometry}
        found = rate_rows(
            selection.memory[key], by, selection.numerator, selection.denominator, selection.platforms
        )
        rows += [about | row for row in found]
    frame = as_frame(rows, by, _COLUMNS, selection).astype(dict.fromkeys(_COLUMNS, float))
    if "month" in by and (days := span(selection, selection.months("sums"))):
        frame = frame[frame["month"].between(*map(pandas.Timestamp, (days[0].replace(day=1), days[1])))]
    frame.insert(frame.columns.get_loc("units"), "min_score", selection.thresholds[selection.level])
    return frame.reset_index(drop=True)


def rate_rows(
    looks: Looks, by: Sequence[str], counted: str, denominator: str, platforms: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """`looks` has the four totals, in order."""
    dense = dict(zip(_TOTALS, looks.amounts.values(), strict=True))
    totals = {name: array.sum(axis=PLACE).astype(float) for name, array in dense.items()}
    per_track = totals[counted].sum() / totals["tracks"].sum() if totals["tracks"].any() else np.nan
    per_track = 1.0 if counted == "tracks" else per_track
    plain = _Ratio(totals[counted], totals[denominator])
    fit = _fit(dense[counted], dense["tracks"], dense[denominator], by)

    for labels, at in groups(looks, by, platforms):
        row = {name: array[at].sum() for name, array in totals.items()}
        if not row["ocean_km2"]:
            yield labels
            continue
        if (area := row[denominator]) >= LEAST_AREA_KM2:
            found = plain.bounded(row[counted] / area, at, row["tracks"], per_track)
            row |= dict(zip(_COLUMNS[4:7], found * MILLION, strict=True))
        if fit and fit[1].bottoms[at].any():
            # Only the tracks in shared strata bear on it.
            shared = np.nan_to_num(fit[1].tops[at].sum() / per_track)
            found = fit[1].bounded(fit[0][at].flat[0], at, shared, per_track)
            row |= dict(zip(_COLUMNS[7:], 100 * found - 100, strict=True))
        yield labels | row


class _Ratio:
    """The two sums behind a ratio, by time, platform and view class."""

    def __init__(self, tops: np.ndarray, bottoms: np.ndarray) -> None:
        self.tops, self.bottoms = tops, bottoms
        self._persists = persistence(*self._by_time(()))

    def bounded(self, value: float, at: tuple[slice, ...], tracks: float, per_track: float) -> np.ndarray:
        """A group's value and its interval. Finding no track does not show that the rate is zero."""
        tops, bottoms = self._by_time(at)
        low, high = count_bounds(tops, bottoms, tracks, self._persists)
        if not tops.any() and np.isfinite(low):
            return np.array([value, 0, np.maximum(value, most_if_none() * per_track / bottoms.sum())])
        return value * np.array([1, low, high])

    def _by_time(self, at: tuple[slice, ...]) -> list[np.ndarray]:
        return [values[at].sum(axis=(PLATFORM, VIEW)) for values in (self.tops, self.bottoms)]


def _fit(
    counted: np.ndarray, tracks: np.ndarray, area: np.ndarray, by: Sequence[str]
) -> tuple[np.ndarray, _Ratio] | None:
    """Fit counted = area x a stratum's own rate x a group's level, as a Poisson regression would.

    Returns the levels, and the observed and expected amounts that bear on them, without the place axis. A
    stratum that only one group saw says nothing of its level. A group with too few tracks is left out, as its
    level could run off to zero or infinity and take the mean of the levels with it.
    """
    grouped = {axis for key in by for axis in AXES.get(key, ())}
    contrast = next((axis for axis in (YEAR, SEASON, VIEW, PLATFORM) if axis in grouped), None)
    if contrast is None or not area.any():
        return None
    others = tuple(set(range(6)) - grouped)
    seen, tracks = (values.sum(axis=WEEK, keepdims=True) for values in (area, tracks))
    seen = _comparable(seen, tracks, contrast, others)
    if not seen.any():
        return None
    found = counted.sum(axis=WEEK, keepdims=True) * (seen > 0)
    by_stratum, by_group = found.sum(axis=contrast, keepdims=True), found.sum(axis=others, keepdims=True)
    # The mean's weights are fixed beforehand, so that no level can exceed its group's share of them.
    due = (seen * share(by_stratum, seen.sum(axis=contrast, keepdims=True))).sum(axis=others, keepdims=True)
    due = share(due, due.sum(axis=contrast, keepdims=True))
    levels = np.ones_like(by_group)
    for _ in range(_MOST_FITS):
        base = share(by_stratum, (seen * levels).sum(axis=contrast, keepdims=True))
        fitted = share(by_group, (seen * base).sum(axis=others, keepdims=True))
        mean = (fitted * due).sum(axis=contrast, keepdims=True)
        levels, before = share(fitted, mean), levels
        if np.allclose(levels, before, atol=2e-4):
            break
    weight = (1 - share(seen, seen.sum(axis=contrast, keepdims=True))) * (seen > 0)
    tops, bottoms = (
        np.einsum("...p,...p->...", values, weights).astype(float)
        for values, weights in ((counted, weight), (area, weight * base * mean))
    )
    return np.broadcast_to(levels[..., 0], tops.shape), _Ratio(tops, bottoms)


def _comparable(seen: np.ndarray, tracks: np.ndarray, contrast: int, others: tuple[int, ...]) -> np.ndarray:
    """The exposure in strata that groups share, of the groups that have enough tracks to be compared."""
    while True:
        part = share(seen, seen.sum(axis=contrast, keepdims=True))
        found = (tracks * (seen > 0)).sum(axis=contrast, keepdims=True)
        enough = evidence(found, part).sum(axis=others, keepdims=True) >= FEWEST_TRACKS
        if enough[seen.any(axis=others, keepdims=True)].all():
            return seen * (part < 1)
        seen = seen * enough
