"""Mantel and Haenszel's ratio of two periods' rates over the strata that both saw, and its interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from xarray import Dataset

from cloudtracks import intervals
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.strata import (
    FEWEST_TRACKS,
    MILLION,
    Group,
    evidence,
    grouped_axes,
    groups,
    share,
    total,
    total_by,
    weekly,
)
from cloudtracks.analysis.verdicts import FEWEST_YEARS
from cloudtracks.intervals import Spread

_LEAST_FREEDOM = 2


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
    for group, old, new, support in matched_sides(before, after, names, day, by, platforms):
        yield group.labels | change_between(old, new, support)


def matched_sides(
    before: Dataset,
    after: Dataset,
    names: Sequence[str],
    day: date,
    by: Sequence[str] = (),
    platforms: Sequence[str] = PLATFORMS,
) -> Iterator[tuple[Group, "Side", "Side", float]]:
    """Each group with its two sides, and the `evidence` of their tracks."""
    old, new = (_Period(strata, names, day) for strata in (before, after))
    old.years = old.years.clip(max=-1)  # The month that holds the date can have days on both sides.
    axes, parts = grouped_axes(by), list(groups(before, by, platforms))
    support = total_by(evidence(old.tracks + new.tracks, share(old.area, old.area + new.area)), axes)
    supports = (group.of(support).item() for group in parts)
    return zip(parts, old.sides(new, parts, axes), new.sides(old, parts, axes), supports, strict=True)


@dataclass(frozen=True, eq=False)
class Side:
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

    def sides(self, other: "_Period", parts: Sequence[Group], axes: Sequence[str]) -> Iterator[Side]:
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
            yield Side(group.of(self.years), weighted_area, observed, expected, own_shares=own, **plain)


def change_between(before: Side, after: Side, support: float) -> dict[str, Any]:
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


def _between_years(sides: Sequence[Side]) -> Spread:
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
