"""The tracer network's output: its layout, and what a perfect network would give for known lines."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from cloudtracks import lines

STRIDE = 4
ORIENTATIONS = 12
TRACK, HEAD, FIRST_ORIENTATION = 0, 1, 2
# Tracers of version 0.1 give none of the rest. First, whether a track grows older towards each (x, y).
AGEING = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
FIRST_AGEING = FIRST_ORIENTATION + ORIENTATIONS
# Its width on a logarithmic scale, which is 0 where that is not known.
WIDTH = FIRST_AGEING + len(AGEING)
# Whether a ridge is a track at all. `TRACK` cannot say that well, as it also falls where the course is vague.
GENUINE = WIDTH + 1
CHANNELS = GENUINE + 1
SIDE_MULTIPLE = 32

ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS


_RIDGE_CELLS = 0.65
_SPREAD_RADIANS = np.radians(13)
_HEAD_PIXELS = 60
_AROUND = np.indices((5, 5)).reshape(2, -1).T - 2


def to_cells(pixels: np.ndarray) -> np.ndarray:
    return (pixels + 0.5) / STRIDE - 0.5


def to_pixels(cells: np.ndarray) -> np.ndarray:
    return (cells + 0.5) * STRIDE - 0.5


def draw_maps(
    tracks: Sequence[np.ndarray],
    shape: tuple[int, int],
    from_head: Sequence[float] = (),
    widths: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Perfect maps for an image of `shape`.

    Each track starts at its head, or `from_head` pixels after it, and may leave the image. Infinity says that
    nothing is known of the head. `widths` are in pixels, at even steps along each track.
    """
    rows, columns = (-(-side // STRIDE) for side in shape)
    drawn = np.zeros((rows * columns, CHANNELS), np.float32)
    for number, (track, skipped) in enumerate(zip_longest(tracks, from_head, fillvalue=0.0)):
        width = widths[number] if widths else np.zeros(1)
        points = lines.resample(np.asarray(track), 1.5)
        centre = to_cells(points)
        cell = np.rint(centre).astype(int)[:, None] + _AROUND
        vertex, tap = np.nonzero(np.all((cell >= 0) & (cell < (columns, rows)), axis=2))
        cell = cell[vertex, tap]
        squared = np.sum((cell - centre[vertex]) ** 2, axis=1)
        order = np.argsort(squared)
        index, first = np.unique((cell[:, 1] * columns + cell[:, 0])[order], return_index=True)
        nearest = vertex[order[first]]

        tangent = lines.tangents(lines.smooth(points, 10))[nearest]
        turn = (np.arctan2(tangent[:, 1:], tangent[:, :1]) - ANGLES + np.pi / 2) % np.pi - np.pi / 2
        youth = np.exp(-(skipped + lines.distances(points)[nearest]) / _HEAD_PIXELS)
        along = np.exp(-0.5 * (turn / _SPREAD_RADIANS) ** 2)
        ageing = 0.5 + 0.5 * np.isfinite(skipped) * tangent @ AGEING.T
        wide = np.log1p(width)[nearest * len(width) // len(points)] / 3
        values = np.column_stack([np.ones(len(index)), youth, along, ageing, wide, np.ones(len(index))])
        ridge = np.exp(-0.5 * squared[order[first]] / _RIDGE_CELLS**2)
        drawn[index] = np.maximum(drawn[index], values * ridge[:, None])
    drawn[:, HEAD:] /= np.maximum(drawn[:, :HEAD], 1e-6)
    return drawn.reshape(rows, columns, -1).transpose(2, 0, 1)
