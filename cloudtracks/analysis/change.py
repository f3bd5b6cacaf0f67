"""Before against after a date, like for like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import geopandas
import numpy as np
import pandas
from xarray import Dataset

from cloudtracks.analysis import intervals
from cloudtracks.analysis.basis import warn
from cloudtracks.analysis.intervals import Spread
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.selection import PLATFORMS, Catalogue, Selection, choices
from cloudtracks.analysis.strata import (
    FEWEST_TRACKS,
    MILLION,
    Group,
    as_frame,
    evidence,
    grouped_axes,
    groups,
    read_strata,
    regions_for,
    share,
    total,
    total_by,
    weekly,
)
from cloudtracks.catalogue.schemas import SCORE_LEVELS
from cloudtracks.dates import Day

_COLUMNS = (
    *("min_score", "change_pct", "change_low_pct", "change_high_pct", "rate_before", "rate_after"),
    *("unadjusted_change_pct", "tracks_before", "tracks_after", "years_before", "years_after"),
    *("matched_pct", "blocks"),
)
FEWEST_YEARS = 3
_LEAST_FREEDOM = 2


def compare(
    catalogue: Catalogue,
    day: Day = GLOBAL_SULPHUR_RULE,
    by: str | Sequence[str] = (),
    baseline_years: int | None = None,
    **options: Any,
) -> geopandas.GeoDataFrame:
    """The change in the rate of tracks at a date, like for like, with a 95% interval.

    Only looks at the same 5° cell, in the same calendar month, by the same platform and in the same view
    class are compared (Mantel and Haenszel's rate ratio), so a change in coverage is not taken for a change
    in tracks. The later period runs to the next sulphur rule, unless `end` is given.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        day: The first day of the later period. By default, that of the global sulphur rule of 2020.
        by: Any of `"region"`, `"platform"`, `"season"` and `"view"`, for a row each.
        baseline_years: How many years before `day` to compare with. By default five, or back to the rule
            before.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each region, group and score threshold (`min_score`). Too few tracks, or periods that
        were measured by different methods, give nulls.

        - `change_pct`, between `change_low_pct` and `change_high_pct`, is in percent.
        - `rate_before` and `rate_after` are at like coverage, in the row's `units`: by default km of track
          per million km² of low cloud.
        - `unadjusted_change_pct` is the change in the plain rate.
        - `matched_pct` is the share of the later area that has earlier looks to compare with.

    Example:
        ```python
        change = compare("catalogue", "2020-01-01", by="platform")
        change[["platform", "min_score", "change_pct", "change_low_pct", "change_high_pct"]]
        ```
    """
    periods = Periods.around(Selection.of(catalogue, **options), day, baseline_years)
    warn(periods.notes + periods.both.warnings)
    return compare_periods(periods, by)


def compare_periods(periods: Periods, by: str | Sequence[str] = ()) -> geopandas.GeoDataFrame:
    selection, day = periods.both, periods.day
    by = choices("grouping for a comparison", by, ("region", "platform", "season", "view"))
    names = list(dict.fromkeys(("tracks", selection.numerator)))
    amounts = [
        selection.denominator,
        *(selection.amount(n, level) for n in names for level in range(SCORE_LEVELS)),
    ]
    rows = []
    for region in regions_for(selection, by):
        before, after = read_strata(periods.sides, region, amounts)
        by_level = []
        for level in range(SCORE_LEVELS):
            wanted = [selection.amount(name, level) for name in (selection.denominator, names[-1], "tracks")]
            by_level.append(change_rows(before, after, wanted, day, by, selection.platforms))
        for found in zip(*by_level, strict=True):
            for threshold, row in zip(selection.thresholds, found, strict=True):
                rows.append(
                    {"region": region.name, "geometry": region.geometry, "min_score": threshold} | row
                )
    frame = as_frame(rows, by, _COLUMNS, selection).astype(dict.fromkeys(_COLUMNS[:-1], float))
    for name, days, end in zip(("first_day", "last_day"), periods.observed, (0, 1), strict=True):
        frame.insert(frame.columns.get_loc("units"), name, pandas.to_datetime(days[end] if days else "NaT"))
    return frame


def change_rows(
    before: Dataset,
    after: Dataset,
    names: Sequence[str],
    day: date,
    by: Sequence[str] = (),
    platforms: Sequence[str] = PLATFORMS,
) -> Iterator[dict[str, Any]]:
    """Each group's columns of `compare`, but for those that cannot be known.

    `names` are those of the area, of what a rate counts, and of the number of tracks.
    """
    old, new = (_Period(strata, names, day) for strata in (before, after))
    old.years = old.years.clip(max=-1)  # The month that holds the date can have days on both sides.
    axes, parts = grouped_axes(by), list(groups(before, by, platforms))
    support = total_by(evidence(old.tracks + new.tracks, share(old.area, old.area + new.area)), axes)
    for group, *sides in zip(parts, old.sides(new, parts, axes), new.sides(old, parts, axes), strict=True):
        yield group.labels | _change(sides[0], sides[1], group.of(support).item())


@dataclass(frozen=True, eq=False)
class _Side:
    """One group on one side of the date.

    The arrays are by year, season and week, with each stratum weighted by the other side's share of it.
    """

    years: np.ndarray
    weighted_area: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    # Plain totals, and those in the strata that the other side saw too.
    area: float
    counted: float
    tracks: float
    shared_area: float
    shared_tracks: float
    # The tracks that these looks would have shown at the other side's rates.
    due_tracks: float
    # How many tracks of equal weight the weighted ones are worth.
    worth: float
    # A block is part of the rate that it is set against, so it strays from it less than it should.
    own_shares: dict[str, float]

    def spreads(self) -> dict[str, Spread]:
        found = intervals.spreads(self.observed, self.expected)
        free = {length: max(1 - own, 0.05) for length, own in self.own_shares.items() if length in found}
        return {n: Spread(found[n].variance / free[n], max(found[n].freedom * free[n], 1)) for n in free}


class _Period:
    """A period's sums by week and by stratum. `years` numbers each month by twelvemonths from the date."""

    def __init__(self, strata: Dataset, names: Sequence[str], day: date) -> None:
        self.by_week = [strata.variables[name] for name in names]
        self.area, self.counted, self.tracks = (total(values, "year", "week") for values in self.by_week)
        year, season = (strata.variables[axis].to_base_variable() for axis in ("year", "season"))
        self.years = (12 * (year - day.year) + season - day.month) // 12

    def sides(self, other: "_Period", parts: Sequence[Group], axes: Sequence[str]) -> Iterator[_Side]:
        area, counted, _ = self.by_week
        whole, shared = self.area + other.area, other.area > 0
        base, weight = share(self.counted + other.counted, whole), share(other.area, whole) * (self.area > 0)
        arrays = [
            weekly(area, weight, axes),
            weekly(counted, weight, axes),
            weekly(area, weight * base, axes),
        ]
        sums = {
            "area": self.area,
            "counted": self.counted,
            "tracks": self.tracks,
            "shared_area": self.area * shared,
            "shared_tracks": self.tracks * shared,
            "due_tracks": share(other.tracks, other.area) * self.area,
            "weights": self.tracks * weight,
            "squares": self.tracks * weight**2,
        }
        sums = {name: total_by(values.astype(float), axes) for name, values in sums.items()}
        blocks, pull = (
            {"week": area, "month": total(area, "week"), "side": self.area},
            share(weight * base, whole),
        )
        pulls = {length: weekly(values**2, pull, axes) for length, values in blocks.items()}
        for group in parts:
            weighted_area, observed, expected = map(group.by_week, arrays)
            plain = {name: group.of(values).item() for name, values in sums.items()}
            weights, squares = plain.pop("weights"), plain.pop("squares")
            plain["worth"] = weights**2 / squares if squares else 0.0
            own = {n: group.of(values).sum() / max(expected.sum(), 1e-30) for n, values in pulls.items()}
            yield _Side(group.of(self.years), weighted_area, observed, expected, own_shares=own, **plain)


def _change(before: _Side, after: _Side, support: float) -> dict[str, Any]:
    """`support` is the `evidence` of both sides' tracks."""
    row: dict[str, Any] = {}
    for name, side in (("before", before), ("after", after)):
        if side.area:
            row[f"tracks_{name}"] = side.tracks
        row[f"years_{name}"] = len(np.unique(side.years[side.weighted_area.any(axis=-1)]))
    if after.area:
        row["matched_pct"] = 100 * after.shared_area / after.area
    if support < FEWEST_TRACKS:
        return row
    matched, old, new = before.weighted_area.sum(), before.observed.sum(), after.observed.sum()
    row |= {"rate_before": MILLION * old / matched, "rate_after": MILLION * new / matched}
    if not old or before.shared_tracks < FEWEST_TRACKS:
        return row
    plain = (after.counted / after.area) / (before.counted / before.area)
    row |= {"change_pct": 100 * new / old - 100, "unadjusted_change_pct": 100 * plain - 100}

    first, second = before.spreads(), after.spreads()
    found = {length: first[length] + second[length] for length in first if length in second}
    if row["years_before"] + row["years_after"] >= FEWEST_YEARS:
        # The years' spread holds the weeks', and says more than two or three weeks on one side can.
        found = {n: found[n] for n in found if min(first[n].freedom, second[n].freedom) >= _LEAST_FREEDOM}
        found["year"] = _between_years((before, after))
    if not found:
        return row
    row["blocks"] = max(found, key=lambda length: found[length].widened)
    if new:
        bounds = intervals.quotient_bounds(found[row["blocks"]].widened, (after.worth, before.worth))
        low, high = np.multiply(bounds, new / old)
    else:
        low, high = 0, intervals.most_if_none(max(before.worth, 1)) / max(after.due_tracks, 1e-9)
    return row | {"change_low_pct": 100 * low - 100, "change_high_pct": 100 * high - 100}


def _between_years(sides: Sequence[_Side]) -> Spread:
    """One or two years after a rule cannot show their own spread, so both sides' years are pooled."""
    squares, freedom, thinness = 0.0, 0, 0.0
    for side in sides:
        year = (side.years - side.years.min()).ravel()
        tops, bottoms = (np.bincount(year, v.sum(axis=-1).ravel()) for v in (side.observed, side.expected))
        tops, bottoms = tops[bottoms > 0], bottoms[bottoms > 0]
        thinness += 1 / intervals.effective_count(bottoms)
        if tops.any() and len(tops) > 1:
            # Where looks are sparse, a year moves its own expectation more than it moves the others'.
            own, together = side.own_shares["month"], side.own_shares["side"]
            shrunk = np.clip(1 - own + (together - own) / (len(tops) - 1), 0.3, 1)
            strays = (tops / bottoms * bottoms.sum() / tops.sum() - 1) / shrunk
            squares += float(bottoms @ strays**2 / bottoms.mean())
            freedom += len(tops) - 1
    return Spread(squares / max(freedom, 1) * thinness, max(freedom, 1))
