"""Cut an image into the pieces that a model sees. A granule's pieces are the CloudTracks paper's halves."""

from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np

HALF = (1015, 1354)

# The last piece may be this much too long, as the second half of a granule of 2040 rows is.
_SLACK = 0.05


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


def cut(shape: tuple[int, ...], tile: tuple[int, int] = HALF) -> list[Box]:
    """Pieces of about `tile` (rows, columns) or less that cover an image once, row by row."""
    spans = []
    for side, most in zip(shape[:2], tile, strict=True):
        count = max(1, ceil(side / most - _SLACK))
        step = min(most, ceil(side / count))
        spans.append(list(pairwise([*range(0, count * step, step), side])))
    return [Box(*rows, *columns) for rows, columns in product(*spans)]


def pad_to(piece: np.ndarray, tile: tuple[int, int]) -> np.ndarray:
    """Fill a small piece out with black, so that resizing it keeps the scale that the model learnt."""
    missing = [(0, max(0, most - side)) for side, most in zip(piece.shape[:2], tile, strict=True)]
    return np.pad(piece, missing + [(0, 0)] * (piece.ndim - 2)) if np.any(missing) else piece
