"""Before against after a date, like for like."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import geopandas
import numpy as np
import pandas

from cloudtracks.analysis import intervals
from cloudtracks.analysis.basis import warn, warnings_of
from cloudtracks.analysis.groups import FEWEST_TRACKS, MILLION, as_frame, evidence, groups, regions_for, share
from cloudtracks.analysis.intervals import Spread
from cloudtracks.analysis.looks import WEEK, YEAR, Looks, read_looks
from cloudtracks.analysis.periods import Periods
from cloudtracks.analysis.rules import GLOBAL_SULPHUR_RULE
from cloudtracks.analysis.selection import Catalogue, Selection, choices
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
    """The change in the rate from the years before `day` to the next sulphur rule, with a 95% interval.

    There is a row for each region, group and score threshold. Only looks at the same 5° cell, in the same
    calendar month, by the same platform and in the same view class are compared (Mantel and Haenszel's rate
    ratio), so a change in coverage is not taken for a change in tracks. The baseline is five years, or
    reaches back to the rule before. Too few tracks, or sides of different methods, give no value.
    """
    periods = Periods.around(Selection.of(catalogue, **options), day, baseline_years)
    warn(periods.notes + warnings_of(periods.both))
    return compare_periods(periods, by)


def compare_periods(periods: Periods, by: str | Sequence[str] = ()) -> geopandas.GeoDataFrame:
    selection, day = periods.both, periods.day
    by = choices("grouping for a comparison", by, ("region", "platform", "season", "view"))
    names = ("tracks", "track_km") if selection.measure == "km" else ("tracks",)
    amounts = [
        selection.denominator,
        *(selection.amount(n, level) for n in names for level in range(SCORE_LEVELS)),
    ]
    rows = []
    for region in regions_for(selection, by):
        before, after = read_looks(periods.sides, region, amounts)
        about = {"region": region.name, "geometry": region.geometry}
        for labels, at in groups(before, by, selection.platforms):
            for level, threshold in enumerate(selection.thresholds):
                wanted = [selection.amount(n, level) for n in (selection.denominator, names[-1], "tracks")]
                sides = Side.of(before, wanted, at, day, -1), Side.of(after, wanted, at, day)
                rows.append(about | labels | {"min_score": threshold} | change_between(*sides))
    frame = as_frame(rows, by, _COLUMNS, selection).astype(dict.fromkeys(_COLUMNS[:-1], float))
    for name, days, end in zip(("first_day", "last_day"), periods.observed, (0, 1), strict=True):
        frame.insert(frame.columns.get_loc("units"), name, pandas.to_datetime(days[end] if days else "NaT"))
    return frame


@dataclass(frozen=True, eq=False)
class Side:
    """The looks on one side of the date. `years` numbers each year and month by twelvemonths from it."""

    area: np.ndarray
    counted: np.ndarray
    tracks: np.ndarray
    years: np.ndarray

    @classmethod
    def of(
        cls, looks: Looks, names: Sequence[str], at: tuple[slice, ...], day: date, last_year: int = 99
    ) -> "Side":
        area, counted, tracks = (looks.amounts[name] for name in names)
        months = (
            np.arange(12 * len(area)).reshape(-1, 12) + 12 * (looks.first_year - day.year) + 1 - day.month
        )
        # The month that holds the date can have days on both sides.
        years = np.minimum(months // 12, last_year)
        return cls(area[at], counted[at], tracks[at], years[at[:2]])


def change_between(before: Side, after: Side) -> dict[str, Any]:
    """Columns of `compare`. Those that cannot be known are left out."""
    sides = {"before": before, "after": after}
    areas = [_by_stratum(side.area) for side in (before, after)]
    whole = areas[0] + areas[1]
    base = share(_by_stratum(before.counted) + _by_stratum(after.counted), whole)
    row: dict[str, Any] = {}
    weighted = []
    for (name, side), own, other in zip(sides.items(), areas, areas[::-1], strict=True):
        if own.any():
            row[f"tracks_{name}"] = side.tracks.sum(dtype=float)
        weighted.append(_Weighted(side, share(other, whole) * (own > 0), base, whole))
        row[f"years_{name}"] = len(np.unique(side.years[weighted[-1].area.any(axis=WEEK)]))
    if areas[1].any():
        row["matched_pct"] = 100 * areas[1][areas[0] > 0].sum(dtype=float) / areas[1].sum(dtype=float)
    tracks = _by_stratum(before.tracks) + _by_stratum(after.tracks)
    if evidence(tracks, share(areas[0], whole)).sum() < FEWEST_TRACKS:
        return row
    matched = weighted[0].area.sum()
    old, new = (side.observed.sum() for side in weighted)
    row |= {"rate_before": MILLION * old / matched, "rate_after": MILLION * new / matched}
    if not old or (before.tracks * (areas[1] > 0)).sum() < FEWEST_TRACKS:
        return row
    plain = [side.counted.sum(dtype=float) / side.area.sum(dtype=float) for side in (before, after)]
    row |= {"change_pct": 100 * new / old - 100, "unadjusted_change_pct": 100 * plain[1] / plain[0] - 100}

    first, second = (side.spreads() for side in weighted)
    found = {length: first[length] + second[length] for length in first if length in second}
    if row["years_before"] + row["years_after"] >= FEWEST_YEARS:
        # The years' spread holds the weeks', and says more than two or three weeks on one side can.
        found = {n: found[n] for n in found if min(first[n].freedom, second[n].freedom) >= _LEAST_FREEDOM}
        found["year"] = _between_years(weighted)
    if not found:
        return row
    row["blocks"] = max(found, key=lambda length: found[length].widened)
    if new:
        counts = weighted[1].tracks, weighted[0].tracks
        low, high = np.multiply(intervals.quotient_bounds(found[row["blocks"]].widened, counts), new / old)
    else:
        # The tracks that the later looks would have shown at the old rates.
        due = (share(_by_stratum(before.tracks), areas[0]) * areas[1]).sum(dtype=float)
        low, high = 0, intervals.most_if_none(max(weighted[0].tracks, 1)) / max(due, 1e-9)
    return row | {"change_low_pct": 100 * low - 100, "change_high_pct": 100 * high - 100}


class _Weighted:
    """A side's totals by year, month and week, each stratum weighted by the other side's share of it."""

    def __init__(self, side: Side, weight: np.ndarray, base: np.ndarray, whole: np.ndarray) -> None:
        def by_time(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return np.einsum("yswabp,yswabp->ysw", values, weights).astype(float)

        self.years = side.years
        self.area, self.observed = by_time(side.area, weight), by_time(side.counted, weight)
        self.expected = by_time(side.area, weight * base)
        tracks, squares = (by_time(side.tracks, weight**power).sum() for power in (1, 2))
        # How many tracks of equal weight these are worth.
        self.tracks = tracks**2 / squares if squares else 0.0
        # A block is part of the rate that it is set against, so it strays from it less than it should.
        months, pull = side.area.sum(axis=WEEK, keepdims=True), share(weight * base, whole)
        self.own_shares = {
            length: by_time(areas**2, pull).sum() / max(self.expected.sum(), 1e-30)
            for length, areas in (("week", side.area), ("month", months), ("side", _by_stratum(side.area)))
        }

    def spreads(self) -> dict[str, Spread]:
        found = intervals.spreads(self.observed, self.expected)
        free = {length: max(1 - own, 0.05) for length, own in self.own_shares.items() if length in found}
        return {n: Spread(found[n].variance / free[n], max(found[n].freedom * free[n], 1)) for n in free}


def _between_years(sides: Sequence[_Weighted]) -> Spread:
    """One or two years after a rule cannot show their own spread, so both sides' years are pooled."""
    squares, freedom, thinness = 0.0, 0, 0.0
    for side in sides:
        year = (side.years - side.years.min()).ravel()
        tops, bottoms = (np.bincount(year, v.sum(axis=WEEK).ravel()) for v in (side.observed, side.expected))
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


def _by_stratum(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=(YEAR, WEEK), keepdims=True)
