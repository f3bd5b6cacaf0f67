"""From networks' answers to masks: maps averaged over views and networks, and their cut-offs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, Field

from cloudtracks.patterns.masks import PATTERNS, SHAPE, Shape, dice
from cloudtracks.patterns.scenes import resized

# From (batch, 3, rows, columns) grey levels to eight planes of probability: where each pattern is, and,
# the same all over the plane, whether it is in the image at all.
type Network = Callable[[np.ndarray], np.ndarray]
type View = Literal["original", "horizontal-flip", "vertical-flip", "dim", "bright"]

# Networks answer at different sizes. The labels are boxes a few degrees wide, so this is fine enough.
GRID: Shape = (64, 96)
# The direction of the rows, that of the columns, and the gain.
VIEWS: dict[View, tuple[int, int, float]] = {
    "original": (1, 1, 1.0),
    "horizontal-flip": (1, -1, 1.0),
    "vertical-flip": (-1, 1, 1.0),
    "dim": (1, 1, 0.9),
    "bright": (1, 1, 1.1),
}

_BINS = 50
# The paper multiplies a mask by its presence. One that has learnt from empty images too already holds that
# factor, and does better with it taken out.
POWERS = (1, 0, -1, -2)
THRESHOLDS = np.arange(4, 41) / _BINS
# The paper searches 5% to 20%. Starting at 0 shows what the cut-off adds.
MIN_AREAS = np.arange(21) / 100
MIN_PRESENCES = np.array([0, *np.arange(16, 37) / 40])

_LEAST_PRESENCE = 1e-3


@dataclass(frozen=True, eq=False)
class Maps:
    """`cover` is (rows, columns, 4) on the GRID, and `presence` is the classifier's four answers.

    Both have one more axis, in front, for many images.
    """

    cover: np.ndarray
    presence: np.ndarray

    def __getitem__(self, index: int) -> Self:
        return type(self)(self.cover[index].astype(np.float32), self.presence[index])

    def ungated(self) -> Self:
        """As if there were no classifier."""
        return type(self)(self.cover, np.ones_like(self.presence))

    @classmethod
    def mean(cls, many: Sequence[Self]) -> Self:
        cover = np.zeros(many[0].cover.shape, np.float32)
        for maps in many:
            cover += maps.cover
        cover /= len(many)
        return cls(cover, np.mean([maps.presence for maps in many], axis=0))

    @classmethod
    def stack(cls, many: Sequence[Self]) -> Self:
        return cls(np.array([m.cover for m in many], np.float16), np.array([m.presence for m in many]))


def view_maps(network: Network, image: np.ndarray, views: Sequence[View]) -> list[Maps]:
    """The answer to each view of an image of the network's size, turned back to match it."""
    planes, found = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32), []
    for down, across, gain in map(VIEWS.__getitem__, views):
        answer = network(np.minimum(planes[None, :, ::down, ::across] * gain, 255))[0]
        cover = cv2.merge(list(answer[: len(PATTERNS), ::down, ::across]))
        found.append(Maps(resized(cover, GRID), answer[len(PATTERNS) :, 0, 0].copy()))
    return found


class Cutoff(BaseModel, frozen=True, extra="forbid"):
    """A mask is kept if it covers `min_area` of the image and the classifier gives it `min_presence`."""

    threshold: float = Field(default=0.5, gt=0, le=1)
    min_area: float = Field(default=0.0, ge=0, le=1)
    min_presence: float = Field(default=0.0, ge=0, le=1)


class Cutoffs(BaseModel, frozen=True, extra="forbid"):
    """Each of the PATTERNS has its own. They apply to a mask times its presence to the `power`."""

    power: int = Field(default=1, ge=min(POWERS), le=max(POWERS))
    patterns: tuple[Cutoff, ...] = Field(
        default=(Cutoff(),) * len(PATTERNS), min_length=len(PATTERNS), max_length=len(PATTERNS)
    )

    def masks(self, maps: Maps, observed: np.ndarray, room: float = 1) -> np.ndarray:
        """Four of the shape of `observed`. Least areas are shares of `room` times a labelled picture."""
        masks = np.zeros((len(PATTERNS), *observed.shape), bool)
        for pattern, cutoff in enumerate(self.patterns):
            if maps.presence[pattern] >= cutoff.min_presence:
                mask = (_gated(maps, pattern, self.power, observed.shape) >= cutoff.threshold) & observed
                if np.count_nonzero(mask) >= cutoff.min_area * room * SHAPE[0] * SHAPE[1]:
                    masks[pattern] = mask
        return masks


@dataclass(frozen=True, eq=False)
class Search:
    """`scores` is the mean Dice over POWERS, PATTERNS, THRESHOLDS, MIN_AREAS and MIN_PRESENCES."""

    scores: np.ndarray

    def best(self) -> Cutoffs:
        choices = [[_flat_top(scores) for scores in patterns] for patterns in self.scores]
        power = int(np.argmax([sum(score for score, _ in chosen) for chosen in choices]))
        return Cutoffs(power=POWERS[power], patterns=tuple(cutoff for _, cutoff in choices[power]))

    def paper_scores(self) -> np.ndarray:
        """Over the threshold and the least area alone, which all patterns share."""
        return self.scores[0, ..., 0].mean(axis=0)

    def paper(self) -> Cutoffs:
        return Cutoffs(patterns=(_flat_top(self.paper_scores()[..., None])[1],) * len(PATTERNS))


def search(cases: Iterable[tuple[Maps, np.ndarray, np.ndarray]]) -> Search:
    """Each case is an image's maps, where it was observed, and its true masks."""
    gains = np.zeros((len(POWERS), len(PATTERNS), len(MIN_PRESENCES), len(THRESHOLDS), len(MIN_AREAS)))
    empty = []
    for maps, observed, truth in cases:
        true_areas = np.array([np.count_nonzero(true) for true in truth])
        empty.append(true_areas == 0)
        for pattern, true in enumerate(truth & observed):
            strictest = np.searchsorted(MIN_PRESENCES, maps.presence[pattern], "right") - 1
            for index, power in enumerate(POWERS):
                plane = _gated(maps, pattern, power)
                area, overlap = _above(plane, observed), _above(plane, true)
                gain = dice(overlap, area, true_areas[pattern]) - empty[-1][pattern]  # over drawing nothing
                gains[index, pattern, strictest] += gain[:, None] * (area[:, None] >= MIN_AREAS * plane.size)
    # A mask that passes one least presence passes all the lower ones.
    passed = np.moveaxis(np.flip(np.flip(gains, 2).cumsum(2), 2), 2, -1)
    return Search(np.mean(empty, axis=0)[:, None, None, None] + passed / len(empty))


def _flat_top(scores: np.ndarray) -> tuple[float, Cutoff]:
    """The best neighbourhood: a lone peak is luck, so the paper takes a flat place."""
    from scipy.ndimage import uniform_filter

    # Among equals, the middle of the plateau.
    smooth = uniform_filter(scores, 3, mode="nearest") + 1e-6 * uniform_filter(scores, 9)
    threshold, area, presence = map(int, np.unravel_index(smooth.argmax(), smooth.shape))
    return smooth.max(), Cutoff(
        threshold=THRESHOLDS[threshold], min_area=MIN_AREAS[area], min_presence=MIN_PRESENCES[presence]
    )


def _gated(maps: Maps, pattern: int, power: int, shape: Shape = SHAPE) -> np.ndarray:
    factor = max(float(maps.presence[pattern]), _LEAST_PRESENCE) ** power
    scaled = np.minimum(maps.cover[..., pattern] * factor, 1)
    return cv2.resize(scaled, shape[::-1])


def _above(plane: np.ndarray, where: np.ndarray) -> np.ndarray:
    """How many pixels reach each threshold. The last bin is for a probability of exactly 1."""
    counts = cv2.calcHist([plane], [0], where.view(np.uint8), [_BINS + 1], [0, 1 + 1 / _BINS]).ravel()
    return np.cumsum(counts[::-1], dtype=np.int64)[::-1][np.rint(THRESHOLDS * _BINS).astype(int)]
