"""Score an ensemble, choose its members, and measure what each part of the method adds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import logit

from cloudtracks.patterns.maps import Cutoff, Cutoffs, Maps, Search, search
from cloudtracks.patterns.masks import PATTERNS, dice_of
from cloudtracks.patterns.model import LOG_ODDS, Presence
from cloudtracks.patterns.score import interval
from cloudtracks.patterns.training.plan import Part, PatternData, PatternRun, ensemble_maps
from cloudtracks.training.calibration import fit_curve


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
    def presence(self) -> Presence:
        """Fitted on the validation set. With few images it stays near the classifier's own answers."""
        cases = [(maps.presence, true.any(axis=(1, 2))) for maps, _, true in self.cases("validation")]
        answers, marked = (np.array(part).T for part in zip(*cases, strict=True))
        odds = logit(answers).clip(-LOG_ODDS, LOG_ODDS)
        judged = (list(zip(*pair, strict=True)) for pair in zip(odds, marked, strict=True))
        return Presence(curves=[fit_curve(pairs, (1, 0), (-LOG_ODDS, LOG_ODDS)) for pairs in judged])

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

    def summary(self, part: Part) -> dict[str, Any]:
        scores = self.scores(part)
        return {
            "images": len(scores),
            "dice": float(scores.mean()),
            "interval": interval(scores.mean(axis=1), self.dataset.groups(self.dataset.part(part))),
            "by_pattern": dict(zip(PATTERNS, scores.mean(axis=0).tolist(), strict=True)),
        }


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
