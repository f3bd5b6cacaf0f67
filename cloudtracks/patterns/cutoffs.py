"""From probabilities to masks, and the search for the cut-offs that do it best."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel

from cloudtracks.patterns.maps import Maps
from cloudtracks.patterns.masks import SHAPE, dice

_BINS = 50
THRESHOLDS = np.arange(4, 41) / _BINS
# The paper searches 5% to 20%. Starting at 0 shows what the cut-off adds.
MIN_AREAS = np.arange(21) / 100
MIN_PRESENCES = np.array([0, *np.arange(16, 37) / 40])


class Cutoffs(BaseModel, frozen=True):
    """A mask is kept if it covers `min_area` of the image and the classifier gives it `min_presence`."""

    threshold: float = 0.5
    min_area: float = 0.0
    min_presence: float = 0.0

    def masks(self, maps: Maps, observed: np.ndarray) -> np.ndarray:
        """(4, 350, 525)."""
        masks = np.zeros((len(maps.presence), *SHAPE), bool)
        for pattern in np.flatnonzero(maps.presence >= self.min_presence):
            mask = (_gated(maps, pattern) >= self.threshold) & observed
            if np.count_nonzero(mask) >= self.min_area * mask.size:
                masks[pattern] = mask
        return masks


@dataclass(frozen=True, eq=False)
class Search:
    """`scores` is the mean Dice at each of the THRESHOLDS, MIN_AREAS and MIN_PRESENCES."""

    scores: np.ndarray

    @property
    def best_index(self) -> tuple[int, ...]:
        """The best neighbourhood: a lone peak is luck, so the paper takes a flat place."""
        from scipy.ndimage import uniform_filter

        # Among equals, the middle of the plateau.
        smooth = uniform_filter(self.scores, 3, mode="nearest") + 1e-6 * uniform_filter(self.scores, 9)
        return tuple(map(int, np.unravel_index(smooth.argmax(), smooth.shape)))

    @property
    def best(self) -> Cutoffs:
        threshold, area, presence = self.best_index
        return Cutoffs(
            threshold=THRESHOLDS[threshold], min_area=MIN_AREAS[area], min_presence=MIN_PRESENCES[presence]
        )


def search(cases: Iterable[tuple[Maps, np.ndarray, np.ndarray]]) -> Search:
    """Each case is an image's maps, where it was observed, and its true masks."""
    total, pairs = np.zeros((len(THRESHOLDS), len(MIN_AREAS), len(MIN_PRESENCES))), 0
    for maps, observed, truth in cases:
        for pattern, true in enumerate(truth):
            plane, true_area = _gated(maps, pattern), np.count_nonzero(true)
            area, overlap = _above(plane, observed), _above(plane, observed & true)
            large = area[:, None] >= MIN_AREAS * plane.size
            kept = large[..., None] & (maps.presence[pattern] >= MIN_PRESENCES)
            total += np.where(kept, dice(overlap, area, np.array(true_area))[:, None, None], true_area == 0)
            pairs += 1
    return Search(total / pairs)


def _gated(maps: Maps, pattern: int) -> np.ndarray:
    return cv2.resize(maps.cover[..., pattern] * maps.presence[pattern], SHAPE[::-1])


def _above(plane: np.ndarray, where: np.ndarray) -> np.ndarray:
    """How many pixels reach each threshold. The last bin is for a probability of exactly 1."""
    counts = cv2.calcHist([plane], [0], where.view(np.uint8), [_BINS + 1], [0, 1 + 1 / _BINS]).ravel()
    return np.cumsum(counts[::-1], dtype=np.int64)[::-1][np.rint(THRESHOLDS * _BINS).astype(int)]
