"""Precision and recall, from the verdicts on the scenes that reviewers were dealt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any

import numpy as np
import pandas
import shapely

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.reviews import sample as review_sample
from cloudtracks.analysis.reviews.sample import Stratum
from cloudtracks.analysis.reviews.tally import DOUBTED, FALSE, MISSED, TALLY, TRUE, read_tallies
from cloudtracks.analysis.selection import Catalogue, Selection, choices
from cloudtracks.catalogue.schemas import VIEW_CLASS_EDGES
from cloudtracks.intervals import Spread, effective_count, share_bounds

FEWEST_SCENES, FEWEST_LINES = 5, 10

_KEYS = {"year": "year", "platform": "platform", "view": "view_class"}
_MEASURES = [f"{name}{end}_pct" for name in ("precision", "recall") for end in ("", "_low", "_high")]
# Of the granules. A year that has only just begun should not withhold the values for the whole record.
_MOST_UNSAMPLED = 0.05


@dataclass(frozen=True)
class Share:
    """A share from 0 to 1, and the number of independent trials that would say as much."""

    value: float
    trials: float

    @property
    def bounds(self) -> tuple[float, float]:
        return share_bounds(self.value, self.trials)


class Reviewed:
    """The rows of the scenes that count, each with its line's and scene's number, and its weight."""

    def __init__(self, strata: Sequence[Stratum], tallies: dict[str, np.ndarray]) -> None:
        self.strata, self.samples = strata, [stratum.sample(tallies) for stratum in strata]
        weights = {name: weight for sample in self.samples for name, weight in sample.items()}
        self.ids = list(weights)
        self.rows = np.concatenate([np.zeros(0, TALLY), *(tallies[name] for name in self.ids)])
        self.scene = np.repeat(np.arange(len(self.ids)), [len(tallies[name]) for name in self.ids])
        self.weight = np.array(list(weights.values()))[self.scene]
        self.line = np.unique(self.scene << 16 | self.rows["line"], return_inverse=True)[1]
        pairs = zip(strata, self.samples, strict=True)
        self.empty_weights = [w for stratum, own in pairs if not stratum.has_tracks for w in own.values()]

    def stands_for(self, empty_too: bool) -> bool:
        """Whether the scenes come from nearly all the strata with tracks, and perhaps of those without."""
        for has_tracks in (True, False)[: 1 + empty_too]:
            own = [
                pair
                for pair in zip(self.strata, self.samples, strict=True)
                if pair[0].has_tracks == has_tracks
            ]
            unsampled = sum(len(stratum.ids) for stratum, sample in own if not sample)
            if unsampled > _MOST_UNSAMPLED * sum(len(stratum.ids) for stratum, _ in own):
                return False
        return True

    def share(self, amounts: np.ndarray, against: int) -> Share | None:
        """The true rows' share of those and the FALSE, or of those and the MISSED.

        As Korn and Graubard do, this takes the number of trials that has the variance between scenes.
        """
        is_true = self.rows["kind"] == TRUE
        amounts = amounts * (is_true | (self.rows["kind"] == against))
        weighted = amounts * self.weight
        by_line, wholes = np.bincount(self.line, weighted), np.bincount(self.scene, weighted)
        scenes, lines = np.count_nonzero(wholes), np.count_nonzero(by_line)
        if scenes < FEWEST_SCENES or lines < FEWEST_LINES or not self.stands_for(against == MISSED):
            return None
        parts = np.bincount(self.scene, weighted * is_true)
        value, freedom = float(parts.sum() / wholes.sum()), effective_count(wholes) - 1
        # Errors crowd into few scenes, and a sample that has met none of those would seem too sure. So half
        # a scene of errors is added for the variance. Misses weigh most in an empty scene.
        wrong = wholes.sum() / scenes
        if against == MISSED and self.empty_weights:
            wrong = np.mean(self.empty_weights) * amounts.sum() / scenes
        wholes, parts = np.append(wholes, wrong / 2), np.append(parts, 0)
        mean = parts.sum() / wholes.sum()
        variance = np.square(parts - mean * wholes).sum() / wholes.sum() ** 2 * scenes / (scenes - 1)
        variance, most = Spread(variance, freedom).widened, effective_count(by_line)
        return Share(value, float(min(mean * (1 - mean) / variance, most)) if variance else most)


def review_scores(catalogue: Catalogue, by: str | Sequence[str] = (), **options: Any) -> pandas.DataFrame:
    """The detector's precision and recall, by the reviews of dealt scenes, with 95% intervals.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        by: Any of `"year"`, `"platform"` and `"view"`. With none, there is one row.
        **options: Those of `Selection`. `start` and `end` give any other period, and `measure="tracks"`
            counts lines in place of their km.

    Returns:
        A row for each group, with the `scenes` and `lines` that count. `precision_pct` is the share of the
        catalogue's track that is true, and `recall_pct` the share of the true track that the catalogue has.
        Each has `_low_pct` and `_high_pct` bounds. `doubted_pct` of the catalogue's track counts in
        neither. Where too little was reviewed, a value is NaN.

    Example:
        ```python
        review_scores("catalogue", by="year")
        ```
    """
    basis, keys = Basis.of(catalogue, **options), choices("grouping", by, list(_KEYS))
    rows = []
    for key, reviewed in _groups(basis, keys):
        amounts = _counted(basis, reviewed)
        angles: np.ndarray = np.nan_to_num(reviewed.rows["view"])
        views = np.digitize(angles, VIEW_CLASS_EDGES)
        for view in range(basis.view_classes) if "view" in keys else [None]:
            own = amounts if view is None else amounts * (views == view)
            rows.append(key | {"view_class": view} | scores(reviewed, own))
    columns = [*(_KEYS[key] for key in keys), "scenes", "lines", *_MEASURES, "doubted_pct"]
    return pandas.DataFrame(rows, columns=columns).assign(**basis.provenance)


def true_share(basis: Basis, first: date, last: date) -> tuple[float, float] | None:
    """The share of the catalogue's track between these days that is true, and the variance of its logarithm.

    Track counts as it does in the basis's rates: on its ground, from its score, and with its low cloud.
    It counts by km unless the measure is tracks. None if too little was reviewed, or nothing was accepted.
    """
    if not (tallies := _tallies(basis)):
        return None
    basis = basis.changed(start=max(first, basis.start or first), end=min(last, basis.end or last))
    reviewed = Reviewed(review_sample.read_strata(basis), tallies)
    amounts = _counted(basis, reviewed) * (reviewed.rows["low_cloud"] if basis.per == "low-cloud" else 1)
    if not (share := reviewed.share(amounts, FALSE)) or not share.value:
        return None
    # With half a trial added each way, a sample that happens to hold no false track still leaves some doubt.
    hits, misses = share.value * share.trials + 0.5, (1 - share.value) * share.trials + 0.5
    return share.value, 1 / hits - 1 / (hits + misses)


def has_reviews(selection: Selection) -> bool:
    return bool(_tallies(selection))


def _tallies(selection: Selection) -> dict[str, np.ndarray]:
    return selection.once("tallies", lambda: read_tallies(selection.folder))


def scores(reviewed: Reviewed, amounts: np.ndarray) -> dict[str, float]:
    """`amounts` are what each of the rows counts for."""
    values: list[float] = []
    for against in (FALSE, MISSED):
        share = reviewed.share(amounts, against)
        values += [100 * value for value in (share.value, *share.bounds)] if share else [np.nan] * 3
    totals = np.bincount(reviewed.rows["kind"], amounts * reviewed.weight, DOUBTED + 1)
    doubted = np.nan if np.isnan(values[0]) else 100 * totals[DOUBTED] / totals[[TRUE, FALSE, DOUBTED]].sum()
    counts = {"scenes": len(reviewed.ids), "lines": len(np.unique(reviewed.line[amounts > 0]))}
    return counts | dict(zip(_MEASURES, values, strict=True)) | {"doubted_pct": doubted}


def _groups(basis: Basis, keys: Sequence[str]) -> Iterator[tuple[dict[str, Any], Reviewed]]:
    tallies = _tallies(basis)
    for platforms in [(name,) for name in basis.platforms] if "platform" in keys else [basis.platforms]:
        strata = review_sample.read_strata(basis.changed(platforms=platforms))
        years = sorted({stratum.year for stratum in strata}) if "year" in keys else [None]
        for platform, year in product(platforms[:1], years):
            own = [stratum for stratum in strata if year in (None, stratum.year)]
            yield {"platform": platform, "year": year}, Reviewed(own, tallies)


def _counted(basis: Basis, reviewed: Reviewed) -> np.ndarray:
    """What each row counts for in the selection. A true track under its score becomes a missed one."""
    rows = reviewed.rows
    shapely.prepare(area := basis.area)
    counts = shapely.intersects_xy(area, rows["lon"], rows["lat"])
    if basis.max_view:
        counts &= rows["view"] < basis.max_view
    if basis.level:
        weak = rows["score"] < basis.thresholds[basis.level]
        rows["kind"][weak & (rows["kind"] == TRUE)] = MISSED
        counts &= ~weak | (rows["kind"] == MISSED)
    return counts * rows["tracks" if basis.measure == "tracks" else "km"].astype(float)
