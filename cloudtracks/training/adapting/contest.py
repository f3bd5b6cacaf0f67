"""The old model against the new on held-out days, where few or none of the real tracks are known.

A line that nobody has reviewed may be a real track, so false lines cannot simply be counted. But tracks come
in groups, and many scenes have none. In those scenes, the strongest lines show what cloud alone can earn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtr

from cloudtracks import lines
from cloudtracks.lines import Line
from cloudtracks.training.adapting.skies import Sky
from cloudtracks.training.markdown import table
from cloudtracks.training.metrics import MATCH_SHARE, covered_shares

WEAKEST, STRONGEST = 0.25, 0.98

_CLUTTER_LINES, _LEAST_QUIET_SHARE = 3, 1 / 3
# The two models' strongest false lines differ more than their usual ones do.
_MARGIN = 0.02
# Lines in the quiet scenes that may be tracks which the old model missed.
_MAY_BE_REAL = 2
_BY_CHANCE = 0.05
_LEAST_KEPT = 0.8


def evidence_for(tracks: Sequence[np.ndarray], found: Sequence[Line]) -> list[float]:
    """The highest threshold at which each track is still found, or 0. `found` has the best lines first."""
    evidence, drawn = np.zeros(len(tracks)), [lines.resample(line.points, 1) for line in found]
    touching = np.flatnonzero(covered_shares(drawn, tracks)).tolist()
    for count, last in reversed(list(enumerate(touching, 1))):
        evidence[covered_shares(tracks, [drawn[n] for n in touching[:count]]) >= MATCH_SHARE] = found[
            last
        ].score
    return evidence.tolist()


@dataclass
class Findings:
    """One model's evidence, for tracks and for lines. `unreviewed` has each such scene's lines, best first.

    `earlier` is for the lines that the old model kept in those scenes.
    """

    planted: list[float] = field(default_factory=list)
    reviewed: list[float] = field(default_factory=list)
    false: list[float] = field(default_factory=list)
    earlier: list[float] = field(default_factory=list)
    unreviewed: list[list[float]] = field(default_factory=list)

    def add(self, sky: Sky, found: Sequence[Line], earlier: Sequence[Line]) -> None:
        if sky.true is None:
            self.unreviewed.append([line.score for line in found])
            self.earlier += evidence_for([line.points for line in earlier], found)
            return
        true = [track.points for track in sky.true]
        self.reviewed += evidence_for(true, found)
        shares = covered_shares([line.points for line in found], [*true, *sky.doubted])
        self.false += [line.score for line, share in zip(found, shares, strict=True) if share < 0.5]

    def clutter(self) -> np.ndarray:
        """The mean evidence of each unreviewed scene's strongest lines."""
        padding = [WEAKEST] * _CLUTTER_LINES
        return np.array([np.mean([*scene, *padding][:_CLUTTER_LINES]) for scene in self.unreviewed])

    def lines_in(self, scenes: np.ndarray) -> list[float]:
        return [evidence for number in scenes for evidence in self.unreviewed[number]]


def quiet_scenes(old: Findings, new: Findings, threshold: float) -> np.ndarray:
    """The numbers of the scenes that seem to hold no track, or else of the quietest, by both models' word."""
    each = [[max(scene, default=0) for scene in model.unreviewed] for model in (old, new)]
    strongest = np.mean(each, axis=0)
    count = max(np.count_nonzero(strongest < threshold), ceil(_LEAST_QUIET_SHARE * len(strongest)))
    return np.argsort(strongest, kind="stable")[:count]


def choose_threshold(old: Findings, new: Findings, threshold: float) -> float:
    """The old threshold, raised by as much as the new model raises the evidence for plain cloud.

    It is raised further until the reviewed scenes show no more false lines, and the quiet ones few more.
    """
    quiet, chosen = quiet_scenes(old, new, threshold), threshold
    # A scene in which neither traces anything cannot show a rise.
    if shown := [number for number in quiet if old.unreviewed[number] or new.unreviewed[number]]:
        rises = (new.clutter() - old.clutter())[shown]
        chosen += max(float(np.median(rises)) + _MARGIN, 0)
    suspects = [(old.false, new.false, 0), (old.lines_in(quiet), new.lines_in(quiet), _MAY_BE_REAL)]
    for before, after, more in suspects:
        allowed = sum(evidence >= threshold for evidence in before) + more
        chosen = max([chosen, *(evidence + 1e-4 for evidence in sorted(after, reverse=True)[allowed:])])
    return min(chosen, max(STRONGEST, threshold))


class Count(BaseModel, frozen=True):
    """How many `of` some tracks each model finds, and how many each finds alone. Lines have no `of`."""

    old: int
    new: int
    of: int | None = None
    both: int = 0

    @classmethod
    def paired(cls, old: Sequence[float], new: Sequence[float], thresholds: Sequence[float]) -> Self:
        found = np.array([old, new]) >= np.array(thresholds)[:, None]
        return cls(
            old=int(found[0].sum()), new=int(found[1].sum()), of=len(old), both=int(found.all(0).sum())
        )

    @classmethod
    def apart(cls, old: Sequence[float], new: Sequence[float], thresholds: Sequence[float]) -> Self:
        return cls(old=sum(e >= thresholds[0] for e in old), new=sum(e >= thresholds[1] for e in new))

    def change(self) -> int:
        """1 or -1 if the count rose or fell by more than chance, by a sign test, and otherwise 0."""
        alone = self.old - self.both, self.new - self.both
        return int(np.sign(self.new - self.old)) * bool(bdtr(min(alone), sum(alone), 0.5) < _BY_CHANCE)

    def cells(self) -> list[str]:
        return [f"{n:,} ({n / self.of:.0%})" if self.of else f"{n:,}" for n in (self.old, self.new)]


class Outcome(BaseModel, frozen=True):
    """`thresholds` are the old and the new model's least evidence. Only `reviewed` scenes have `false`."""

    thresholds: tuple[float, float]
    planted: Count
    earlier: Count
    in_quiet: Count
    quiet: int
    reviewed: Count
    false: Count | None

    @classmethod
    def of(cls, old: Findings, new: Findings, threshold: float, any_reviewed: bool) -> Self:
        thresholds = threshold, choose_threshold(old, new, threshold)
        quiet = quiet_scenes(old, new, threshold)
        return cls(
            thresholds=thresholds,
            planted=Count.paired(old.planted, new.planted, thresholds),
            earlier=Count.paired(old.earlier, new.earlier, thresholds),
            in_quiet=Count.apart(old.lines_in(quiet), new.lines_in(quiet), thresholds),
            quiet=len(quiet),
            reviewed=Count.paired(old.reviewed, new.reviewed, thresholds),
            false=Count.apart(old.false, new.false, thresholds) if any_reviewed else None,
        )

    def objection(self) -> str:
        """Why the old model stays, if it does. Real tracks outweigh planted ones."""
        cleaner = bool(self.false and self.false.change() < 0)
        if self.reviewed.change() < 0:
            return "it finds fewer of the reviewed tracks"
        if self.false and self.false.new > self.false.old:
            return "it finds more false lines in the reviewed scenes"
        # Unless a review shows that the old lines were often false.
        if not cleaner and self.earlier.change() < 0 and self.earlier.new < _LEAST_KEPT * self.earlier.old:
            return "it loses too many of the lines that the old model finds"
        if self.reviewed.change() > 0 or self.planted.change() > 0 or (cleaner and not self.planted.change()):
            return ""
        return "it does not find clearly more tracks, once it is held to as few false ones"

    def markdown(self) -> str:
        counts = {
            f"Planted tracks found, of {self.planted.of:,}": self.planted,
            f"Reviewed tracks found, of {self.reviewed.of:,}": self.reviewed.of and self.reviewed,
            "False lines in reviewed scenes": self.false,
            "The old model's own lines": self.earlier.of and self.earlier,
            f"Lines in the {self.quiet} quietest scenes": self.quiet and self.in_quiet,
        }
        rows = [[title, *count.cells()] for title, count in counts.items() if isinstance(count, Count)]
        rows.append(["Least evidence for a line", *(f"{level:.3f}" for level in self.thresholds)])
        return table(["On held-out days", "Old model", "New model"], rows)
