"""Correct a change in the rate of tracks for what the detector missed, and for its false tracks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, cached_property, partial

import numpy as np
import pandas
from xarray import Dataset

from cloudtracks import intervals
from cloudtracks.analysis.completeness.population import Estimate, Evidence, Population
from cloudtracks.analysis.completeness.response import GROUPS
from cloudtracks.analysis.completeness.tracks import Trials, read_own, read_trials, within
from cloudtracks.analysis.periods import Periods
from cloudtracks.analysis.reading import read_strata
from cloudtracks.analysis.reviews.scores import true_share
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.strata import Group, share, total
from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.sums import GRID, PLACE_DEGREES
from cloudtracks.regions import Region

RAW = {name: f"raw_{name}" for name in ("change_pct", "change_low_pct", "change_high_pct")}
COLUMNS = (
    *RAW.values(),
    *("correction", "precision_before_pct", "precision_after_pct"),
    *("contrast_change_pct", "contrast_low_pct", "contrast_high_pct"),
)
# Past these, the answer would rest on the planted tracks more than on the catalogue's own.
LARGEST_CORRECTION, LARGEST_ERROR = 6.0, 0.4

_STRATUM = ("season", "platform", "view_class", "place")
# A place's rate of tracks is drawn towards the mean, as if this many tracks had been seen at that.
_PRIOR_TRACKS = 10
_REACH = intervals.student(GROUPS - 1)

# The share of a period's track that is true, and the variance of its logarithm.
type Precision = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Matched:
    """One region's two periods, with every track weighted as the change weights its stratum."""

    sides: tuple[Evidence, Evidence]

    @classmethod
    def of(
        cls,
        trials: Trials,
        own: pandas.DataFrame,
        strata: Sequence[Dataset],
        names: Sequence[str],
        day: date,
        region: Region,
    ) -> "Matched":
        """`names` are those of the area and of the number of tracks."""
        (old, new), tracks = (
            [total(side.variables[name], "year", "week").transpose(*_STRATUM) for side in strata]
            for name in names
        )
        seen, counts = (total(first + second, *_STRATUM[:-1]).data for first, second in ((old, new), tracks))
        # Most low cloud lies far from any ship, and how tracks would show there is beside the point.
        busy = (counts + _PRIOR_TRACKS) / (seen + _PRIOR_TRACKS * seen.sum() / max(counts.sum(), 1) + 1)
        places = np.full(GRID[1:], -1)
        places[strata[0]["south"] + 90, strata[0]["west"] + 180] = np.arange(len(seen))

        def weights_of(rows: pandas.DataFrame, later: bool, by_stratum: np.ndarray) -> np.ndarray:
            row, column = (
                (rows[axis].to_numpy() + size / 2).clip(0, size - 1).astype(int)
                // PLACE_DEGREES
                * PLACE_DEGREES
                for axis, size in zip(("lat", "lon"), GRID[1:], strict=True)
            )
            place, view = places[row, column], rows["view_class"].to_numpy()
            kept = (place >= 0) & (view < by_stratum.shape[2]) & within(rows, region.geometry)
            kept &= (rows["time"] >= pandas.Timestamp(day, tz="UTC")).to_numpy() == later
            platform = (rows["platform"] == PLATFORMS[1]).to_numpy(int)
            return kept * by_stratum[rows["season"].to_numpy() - 1, platform, view * kept, place]

        def evidence(later: bool) -> Evidence:
            like = share(old if later else new, old + new).data
            factors = weights_of(own, later, like)
            planted = trials.weighted(weights_of(trials.planted, later, like * busy / busy.max()))
            return Evidence(planted, own.assign(weight=own["weight"] * factors)[factors > 0])

        return cls((evidence(False), evidence(True)))

    def population(self, group: Group, min_score: float) -> Population | None:
        """None if too few tracks, planted or its own, came back."""

        def member(rows: pandas.DataFrame) -> np.ndarray:
            tests = [(rows[name] == label).to_numpy(bool) for name, label in group.labels.items()]
            return np.logical_and.reduce([np.ones(len(rows), bool), *tests])

        before, after = (
            Evidence(side.trials.weighted(member(side.trials.planted)), side.own[member(side.own)])
            for side in self.sides
        )
        return Population.fitted(before, after, min_score)


@dataclass(frozen=True, eq=False)
class Corrector:
    """With no `trials`, planted tracks do not cover the periods, and changes stay as they are."""

    periods: Periods
    trials: Trials | None

    @classmethod
    def of(cls, periods: Periods) -> "Corrector":
        """The table and the map of one comparison share it."""

        def read() -> Corrector:
            trials, lacking = read_trials(periods.both, periods.sides)
            return cls(periods, None if lacking else trials)

        return periods.both.once(("corrector", periods), read)

    def correct(
        self, region: Region, strata: Sequence[Dataset], grouped: Iterable[tuple[Group, Sequence[Row]]]
    ) -> Iterator[list[Row]]:
        """Each group has a row of `change_rows` for each score threshold."""
        basis, matched = self.periods.both, None
        reviewed = cache(partial(self._precisions, region))
        for group, rows in grouped:
            if not self.trials or not any("change_pct" in row for row in rows):
                yield [_uncorrected(row, bool(self.trials)) for row in rows]
                continue
            names = basis.denominator, basis.amount("tracks", 0)
            matched = matched or Matched.of(self.trials, self._own, strata, names, self.periods.day, region)
            population = matched.population(group, self._least_scores[0])
            yield [
                corrected(
                    row,
                    population.estimate(basis.measure, basis.per, least) if population else None,
                    reviewed(level, group.labels.get("platform")),
                )
                for level, (row, least) in enumerate(zip(rows, self._least_scores, strict=True))
            ]

    def for_parts_of(self, region: Region) -> Callable[[Row], Row]:
        """What gives the region's correction to a row of any part of it, at the selected score."""
        if not self.trials:
            return lambda row: _uncorrected(row, False)
        basis = self.periods.both
        names = basis.denominator, basis.amount("tracks", 0)
        strata, estimate = read_strata(self.periods.sides, region, names), None
        if strata[0].sizes["place"]:
            matched = Matched.of(self.trials, self._own, strata, names, self.periods.day, region)
            if population := matched.population(Group({}, {}), self._least_scores[0]):
                estimate = population.estimate(basis.measure, basis.per, self._least_scores[basis.level])
        reviewed = self._precisions(region, basis.level, None)
        return lambda row: (
            corrected(row, estimate, reviewed) if "change_pct" in row else _uncorrected(row, True)
        )

    @cached_property
    def _own(self) -> pandas.DataFrame:
        return read_own(self.periods.both)

    @property
    def _least_scores(self) -> list[float]:
        """The first threshold is shown rounded."""
        basis = self.periods.both
        return [basis.description.model.parameters.get("min_score", 0), *basis.thresholds[1:]]

    def _precisions(self, region: Region, level: int, platform: str | None) -> list[Precision]:
        """Of both periods, by the reviews. Of neither, if either was reviewed too little."""
        basis, day = self.periods.both.changed(regions=[region], level=level), self.periods.day
        if platform:
            basis = basis.changed(platforms=(platform,))
        spans = (basis.start or date.min, day - timedelta(1)), (day, basis.end or date.max)
        found = [precision for span in spans if (precision := true_share(basis, *span))]
        return found if len(found) == len(spans) else []


def _uncorrected(row: Row, checked: bool) -> Row:
    return row | {RAW[name]: row[name] for name in RAW if name in row} | {"checked": checked}


def corrected(row: Row, estimate: Estimate | None, reviewed: Sequence[Precision] = ()) -> Row:
    """A row of `change_rows` with its change corrected, or withheld if too little could be seen."""
    result = {RAW.get(name, name): value for name, value in row.items() if name != "rate_after"}
    result["checked"] = True
    if not estimate or "change_pct" not in row:
        return result
    shift, reach = estimate.shift, _REACH * np.sqrt(estimate.shift_variance)
    if estimate.shift_is_known:
        for name, value in (("change", shift), ("low", shift - reach), ("high", shift + reach)):
            result[f"contrast_{name}_pct"] = 100 * np.expm1(value)
    if abs(estimate.correction) > np.log(LARGEST_CORRECTION) or estimate.variance > LARGEST_ERROR**2:
        return result
    factor, variance = np.exp(estimate.correction), estimate.variance
    if reviewed:
        (old, old_variance), (new, new_variance) = reviewed
        factor, variance = factor * new / old, variance + old_variance + new_variance
        result |= {"precision_before_pct": 100 * old, "precision_after_pct": 100 * new}
    ratio, reach = 1 + row["change_pct"] / 100, _REACH * np.sqrt(variance)
    result |= {"correction": factor, "rate_after": factor * row["rate_after"]}
    result["change_pct"] = 100 * factor * ratio - 100
    for name, sign in (("change_low_pct", -1), ("change_high_pct", 1)):
        if name in row:
            bound = 1 + row[name] / 100
            # The two errors are independent, so their distances on a logarithmic scale add as squares.
            distance = abs(np.log(bound / ratio)) if bound > 0 and ratio > 0 else 0
            result[name] = 100 * factor * bound * np.exp(sign * (np.hypot(distance, reach) - distance)) - 100
    return result
