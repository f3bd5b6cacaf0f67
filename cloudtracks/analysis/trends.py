"""Rates by region, month, year, season, platform or view angle."""

from collections.abc import Iterator, Sequence
from typing import Any

import geopandas
import numpy as np
from xarray import Dataset, Variable, ones_like

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.mapped import LABELLED, mapped_ground, read_kinds, with_labelled_shares
from cloudtracks.analysis.reading import read_strata
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.strata import (
    FEWEST_TRACKS,
    GROUPINGS,
    LEAST_AREA_KM2,
    MILLION,
    TIME,
    Group,
    as_frame,
    evidence,
    grouped_axes,
    groupings,
    groups,
    regions_for,
    share,
    total,
    total_by,
    weekly,
)
from cloudtracks.intervals import count_bounds, most_if_none, persistence
from cloudtracks.regions import Region

RATE = ("rate", "rate_low", "rate_high")
ANOMALY = ("anomaly_pct", "anomaly_low_pct", "anomaly_high_pct")

_MOST_FITS = 200
# An anomaly is along the first of these that the rows are grouped by.
_CONTRASTS = ("year", "season", "view_class", "platform", "pattern")


def rates(catalogue: Catalogue, by: str | Sequence[str] = "year", **options: Any) -> geopandas.GeoDataFrame:
    """Rates of tracks per area observed, by region and group, with 95% intervals.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        by: One or several of `"region"`, `"month"`, `"year"`, `"season"` (the calendar month), `"platform"`,
            `"view"` and `"pattern"`. With `()`, each region has one row.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each region and group. What too little data bears on is null, never zero.

        - `tracks`, `track_km`, `ocean_km2` and `low_cloud_km2` are the sums, with `track_km2` if
          that is the measure.
        - `rate`, between `rate_low` and `rate_high`, is in the row's `units`: by default km of track per
          million km² of low cloud. It is a plain ratio of sums, so it moves when the coverage does.
        - `anomaly_pct`, between `anomaly_low_pct` and `anomaly_high_pct`, sets each group against the
          others at the same place, season, platform and view angle, in percent.
        - By `"pattern"`, or with the option `pattern`, the tracks and the area are those under each
          pattern's masks, in whole months. Rows then have `labelled_share`, `labelled_season_share` and
          `extrapolated`, as in `pattern_frequency`.

    Example:
        ```python
        monthly = rates("catalogue", by="month", regions="ne-pacific")
        monthly[["month", "rate", "rate_low", "rate_high"]]
        ```
    """
    given = Selection.of(catalogue, **options)
    by = groupings(by, ("region", *GROUPINGS))
    if given.pattern and "pattern" not in by:
        by = (*by, "pattern")
    selection = mapped_ground(given) if "pattern" in by else Basis.of(given)
    rows = []
    for region in regions_for(selection, by):
        found = _rows_of(selection, region, by)
        rows += [{"region": region.name, "geometry": region.geometry} | row for row in found]
    columns = (*selection.totals, *RATE, *ANOMALY, *LABELLED * selection.mapped)
    frame = as_frame(rows, by, columns, selection).astype(dict.fromkeys(columns, float))
    if selection.mapped:
        frame = with_labelled_shares(frame, "ocean_km2")
    frame.insert(frame.columns.get_loc("units"), "min_score", selection.thresholds[selection.level])
    return frame


def _rows_of(basis: Basis, region: Region, by: tuple[str, ...]) -> list[dict[str, Any]]:
    """A report groups the same sums in several ways, and asks for some groupings more than once."""
    names = {basis.amount(name): name for name in basis.totals}
    key = (region, *names, *basis.cut)

    def read() -> Dataset:
        if basis.mapped:
            return read_kinds(basis, region, list(names)).rename_vars(names)
        return read_strata([basis], region, list(names))[0].rename_vars(names)

    def group() -> list[dict[str, Any]]:
        strata = basis.recent("strata", key, read)
        return list(rate_rows(strata, by, basis.numerator, basis.denominator, basis.platforms))

    return basis.once(("rates", key, by, basis.measure, basis.per), group)


def rate_rows(
    strata: Dataset, by: Sequence[str], counted: str, denominator: str, platforms: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """`strata` has the selection's `totals`."""
    sums, axes = {str(name): strata.variables[name] for name in strata.data_vars}, grouped_axes(by)
    together = () if "place" in axes else ("place",)
    totals = {name: total_by(total(sums[name], *together).astype(float), (*TIME, *axes)) for name in sums}
    tracks = totals["tracks"].data.sum()
    per_track = 1.0 if counted == "tracks" else totals[counted].data.sum() / tracks if tracks else np.nan
    plain = _Ratio(totals[counted], totals[denominator])
    fit = _fit(sums[counted], sums["tracks"], sums[denominator], axes)

    for group in groups(strata, by, platforms):
        row = {name: group.of(values).sum() for name, values in totals.items()}
        if not row["ocean_km2"]:
            yield group.labels
            continue
        if (area := row[denominator]) >= LEAST_AREA_KM2:
            found = plain.bounded(row[counted] / area, group, row["tracks"], per_track)
            row |= dict(zip(RATE, found * MILLION, strict=True))
        if fit and group.of(fit[1].bottoms).any():
            levels, ratio = fit
            # Only the tracks in shared strata bear on it.
            shared = np.nan_to_num(group.of(ratio.tops).sum() / per_track)
            found = ratio.bounded(group.of(levels).item(), group, shared, per_track)
            row |= dict(zip(ANOMALY, 100 * found - 100, strict=True))
        yield group.labels | row


class _Ratio:
    """The two sums behind a ratio, by week and group."""

    def __init__(self, tops: Variable, bottoms: Variable) -> None:
        self.tops, self.bottoms = tops, bottoms
        self._persists = persistence(total_by(tops, TIME).data, total_by(bottoms, TIME).data)

    def bounded(self, value: float, group: Group, tracks: float, per_track: float) -> np.ndarray:
        """A group's value and its interval. Finding no track does not show that the rate is zero."""
        tops, bottoms = group.by_week(self.tops), group.by_week(self.bottoms)
        low, high = count_bounds(tops, bottoms, tracks, self._persists)
        if not tops.any() and np.isfinite(low):
            return np.array([value, 0, np.maximum(value, most_if_none() * per_track / bottoms.sum())])
        return value * np.array([1, low, high])


def _fit(
    counted: Variable, tracks: Variable, area: Variable, axes: Sequence[str]
) -> tuple[Variable, _Ratio] | None:
    """Fit counted = area x a stratum's own rate x a group's level, as a Poisson regression would.

    Returns the levels along `axes`, and the observed and expected amounts that bear on them. A stratum that
    only one group saw says nothing of its level. A group with too few tracks is left out, as its level could
    run off to zero or infinity and take the mean of the levels with it.
    """
    contrast = next((axis for axis in _CONTRASTS if axis in axes), None)
    if contrast is None or not area.data.any():
        return None
    seen = _comparable(total(area, "week"), total(tracks, "week"), contrast, axes)
    if not seen.data.any():
        return None
    found = total(counted, "week") * (seen > 0)
    by_stratum, by_group = total(found, contrast), total_by(found, axes)
    # The mean's weights are fixed beforehand, so that no level can exceed its group's share of them.
    due = total_by(seen * share(by_stratum, total(seen, contrast)), axes)
    due = share(due, total(due, contrast))
    levels = ones_like(by_group)
    for _ in range(_MOST_FITS):
        base = share(by_stratum, total(seen * levels, contrast))
        fitted = share(by_group, total_by(seen * base, axes))
        mean = total(fitted * due, contrast)
        levels, before = share(fitted, mean), levels
        if np.allclose(levels.data, before.data, atol=2e-4):
            break
    weight = (1 - share(seen, total(seen, contrast))) * (seen > 0)
    # Places are summed first, and the rest in double precision.
    tops, bottoms = (
        total_by(weekly(values, weights, ("platform", "view_class", *axes)), (*TIME, *axes))
        for values, weights in ((counted, weight), (area, weight * base * mean))
    )
    return levels, _Ratio(tops, bottoms)


def _comparable(seen: Variable, tracks: Variable, contrast: str, axes: Sequence[str]) -> Variable:
    """The exposure in strata that groups share, of the groups that have enough tracks to be compared."""
    while True:
        part = share(seen, total(seen, contrast))
        found = total(tracks * (seen > 0), contrast)
        enough = total_by(evidence(found, part), axes) >= FEWEST_TRACKS
        if (enough | (total_by(seen, axes) == 0)).data.all():
            return seen * (part < 1)
        seen = seen * enough
