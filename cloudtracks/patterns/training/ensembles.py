"""Score an ensemble, choose its members, and measure what each part of the method adds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from cloudtracks.detect.parameters import STEEPEST_SLOPE
from cloudtracks.patterns.maps import GRID, Cutoff, Cutoffs, Maps, Search, search
from cloudtracks.patterns.masks import PATTERNS, dice_of
from cloudtracks.patterns.model import LOG_ODDS, Calibration, log_odds
from cloudtracks.patterns.scenes import resized
from cloudtracks.patterns.score import interval
from cloudtracks.patterns.training.plan import Part, PatternData, PatternRun, ensemble_maps
from cloudtracks.training.calibration import fit_curve

# By the labels, by the calibrated probabilities and by the masks.
SHARES = (
    *("Images where labelled", "Mean presence", "Images with a mask"),
    *("Area labelled", "Area from probabilities", "Area of the masks"),
)

_LEVEL_STEP, _PRIOR_WEIGHT = 0.05, 0.002
_LEVELS = np.linspace(-LOG_ODDS, LOG_ODDS, round(2 * LOG_ODDS / _LEVEL_STEP) + 1)


@dataclass
class Variant:
    """Each has its own cut-offs, which the validation set alone chooses, unless they are `fixed`."""

    title: str
    dataset: PatternData
    runs: Sequence[PatternRun]
    views: Literal["one", "all"] = "all"
    gated: bool = True
    fixed: Cutoffs | None = None

    def __post_init__(self) -> None:
        self._scores: dict[Part, np.ndarray] = {}

    @cached_property
    def search(self) -> Search:
        return search(self.cases("validation"))

    @cached_property
    def cutoffs(self) -> Cutoffs:
        return self.fixed or self.search.best()

    @cached_property
    def presence(self) -> Calibration:
        """Fitted on the validation set. With few images it stays near the classifier's own answers."""
        cases = [(maps.presence, true.any(axis=(1, 2))) for maps, _, true in self.cases("validation")]
        answers, marked = (np.array(part).T for part in zip(*cases, strict=True))
        odds = log_odds(answers)
        judged = (list(zip(*pair, strict=True)) for pair in zip(odds, marked, strict=True))
        return Calibration(curves=[fit_curve(pairs, (1, 0), (-LOG_ODDS, LOG_ODDS)) for pairs in judged])

    @cached_property
    def areas(self) -> Calibration:
        """Fitted on the validation set's observed pixels, where it gives each pattern its labelled area."""
        counts = np.zeros((len(PATTERNS), 2, len(_LEVELS)))
        for maps, seen, truth in self.cases("validation"):
            levels = np.rint((log_odds(maps.cover) - _LEVELS[0]) / _LEVEL_STEP).astype(int)
            for pattern, true in enumerate(truth):
                for count, where in zip(counts[pattern], (seen & true, seen & ~true), strict=True):
                    shares = resized(where.astype(np.float32), GRID)
                    count += np.bincount(levels[..., pattern].ravel(), shares.ravel(), len(_LEVELS))
        return Calibration(curves=[_pixel_curve(*each / GRID[0] / GRID[1]) for each in counts])

    def cases(self, part: Part) -> Iterator[tuple[Maps, np.ndarray, np.ndarray]]:
        maps = ensemble_maps([run.folder for run in self.runs], part, self.views)
        maps = maps if self.gated else maps.ungated()
        for position, number in enumerate(self.dataset.part(part)):
            yield maps[position], self.dataset.observed(number), self.dataset.truth(number)

    def scores(self, part: Part) -> np.ndarray:
        """The Dice of each image and pattern."""
        if part not in self._scores:
            cutoffs = self.cutoffs
            self._scores[part] = np.array(
                [dice_of(cutoffs.masks(m, seen), true) for m, seen, true in self.cases(part)]
            )
        return self._scores[part]

    def shares(self, part: Part) -> dict[str, np.ndarray]:
        """For each image and pattern: whether it is there, and its share of what was observed."""
        rows: list[Any] = []
        for maps, seen, truth in self.cases(part):
            if seen.any():
                weights = resized(seen.astype(np.float32), GRID)
                expected = np.tensordot(weights, self.areas.calibrated(maps.cover), 2) / weights.sum()
                labelled, masked = (
                    np.array([np.count_nonzero(mask & seen) for mask in masks]) / np.count_nonzero(seen)
                    for masks in (truth, self.cutoffs.masks(maps, seen))
                )
                presence = self.presence.calibrated(maps.presence)
                rows.append((labelled > 0, presence, masked > 0, labelled, expected, masked))
            else:
                rows.append(np.full((len(SHARES), len(PATTERNS)), np.nan))
        return dict(zip(SHARES, np.moveaxis(np.array(rows), 1, 0), strict=True))

    def summary(self, part: Part) -> dict[str, Any]:
        scores = self.scores(part)
        return {
            "images": len(scores),
            "dice": float(scores.mean()),
            "interval": interval(scores.mean(axis=1), self.dataset.groups(self.dataset.part(part))),
            "by_pattern": dict(zip(PATTERNS, scores.mean(axis=0).tolist(), strict=True)),
        }


def _pixel_curve(marked: np.ndarray, unmarked: np.ndarray) -> tuple[float, float]:
    """The likeliest slope and midpoint, given how many images' worth of pixels had each of the _LEVELS."""

    def surprise(curve: np.ndarray) -> float:
        odds = curve[0] * (_LEVELS - curve[1])
        # With few images, or with none marked, it stays near the network's own answers.
        prior = _PRIOR_WEIGHT * (np.log(curve[0]) ** 2 + curve[1] ** 2)
        return prior - marked @ log_expit(odds) - unmarked @ log_expit(-odds)

    bounds = [(0.1, STEEPEST_SLOPE), (-LOG_ODDS, LOG_ODDS)]
    slope, midpoint = minimize(surprise, (1, 0), bounds=bounds).x.round(3).tolist()
    return slope, midpoint


def ablations(whole: Variant, members: Sequence[Variant]) -> list[Variant]:
    dataset, runs = whole.dataset, whole.runs
    never = Cutoff.model_construct(min_presence=np.inf)
    return [
        Variant("Without the classifier", dataset, runs, gated=False),
        Variant("Without test-time augmentation", dataset, runs, views="one"),
        Variant("With the paper's post-processing", dataset, runs, fixed=whole.search.paper()),
        Variant("Without post-processing", dataset, runs, fixed=Cutoffs()),
        *(members if len(members) > 1 else []),
        Variant("Predicting nothing", dataset, runs[:1], fixed=Cutoffs(patterns=(never,) * len(PATTERNS))),
    ]


def complementary(members: Sequence[Variant], count: int) -> list[Variant]:
    """Start with the best, and keep adding the one with which the ensemble validates best."""

    def together(numbers: list[int]) -> float:
        joined = Variant("", members[0].dataset, [run for n in numbers for run in members[n].runs])
        return float((joined if len(numbers) > 1 else members[numbers[0]]).scores("validation").mean())

    chosen: list[int] = []
    while len(chosen) < count:
        others = (number for number in range(len(members)) if number not in chosen)
        chosen.append(max(others, key=lambda number: together([*chosen, number])))
    return [members[number] for number in sorted(chosen)]
