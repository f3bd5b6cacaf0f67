"""What networks answer for an image, averaged over the paper's test-time views and over an ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np

from cloudtracks.patterns.masks import PATTERNS, Shape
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
