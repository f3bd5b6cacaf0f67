"""Keep lines off bad data, without letting a few bad pixels cut them. Pixels are about 1 km."""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np

from cloudtracks import lines

# A hole is small if a square of this side does not fit in it. A lost scan is 10 rows.
_SMALL_PX = 9
_NEARBY_PX = 15
_SHORTEST_PART_PX = 4
_LONGEST_GAP_PX = 30
_SHORTEST_REMAINDER_PX = 20
_THICKEST_BAND_PX = 30
_LEVELLED_ROWS, _LEVELLING_PX = 10, 61
_SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))


def black(image: np.ndarray) -> np.ndarray:
    return cv2.inRange(image, (0, 0, 0), (0, 0, 0)) > 0


def large_gaps(bad: np.ndarray) -> np.ndarray:
    """Where there is more than a small hole in good data: solid bad areas, and mostly bad ones."""
    if not bad.any():
        return bad
    solid = cv2.morphologyEx(bad.view(np.uint8), cv2.MORPH_OPEN, np.ones((_SMALL_PX, _SMALL_PX), np.uint8))
    return solid.view(bool) | (
        cv2.blur(bad.view(np.uint8), (_NEARBY_PX, _NEARBY_PX)) > 0
    )  # The mean is rounded.


def fill_holes(image: np.ndarray, bad: np.ndarray, large: np.ndarray) -> np.ndarray:
    """Fill small holes from their rims inwards."""
    y, x = np.divmod(np.flatnonzero(bad & ~large), bad.shape[1])
    if not len(y):
        return image
    image, good = image.copy(), ~bad
    for _ in range(_SMALL_PX):
        total, count = np.zeros((len(y), image.shape[2]), np.uint16), np.zeros(len(y), np.uint16)
        for dy, dx in _SIDES:
            near = (y + dy).clip(0, bad.shape[0] - 1), (x + dx).clip(0, bad.shape[1] - 1)
            total += image[near] * good[near][:, None]
            count += good[near]
        rim = count > 0
        image[y[rim], x[rim]] = total[rim] // count[rim, None]
        good[y[rim], x[rim]] = True
        y, x = y[~rim], x[~rim]
    return image


def fill_bands(image: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Make thin bands of bad rows look like their surroundings, so that tracks are followed up to them.

    They are blended across, but a single faulty scan keeps its detail, at its neighbours' brightness.
    """
    for start, stop in lines.runs(gap.all(axis=1)):
        if stop - start <= min(_THICKEST_BAND_PX, len(image) - 1):
            # At the picture's edge, the one neighbour stands for both.
            sides = [side for side in ((start - 1, 0), (stop, -1)) if 0 <= side[0] < len(image)]
            outer, inner = zip(sides[0], sides[-1], strict=True)
            image, share = image.copy(), np.linspace(0, 1, stop - start + 2)[1:-1, None, None]
            band, beside = image[start:stop], image[list(outer)].astype(float)
            steps = cv2.blur(beside - band[list(inner)], (_LEVELLING_PX, 1)).mean(axis=0)
            blend = beside[0] * (1 - share) + beside[1] * share
            shown = band.any(axis=2, keepdims=True).all(axis=0) & (len(band) <= _LEVELLED_ROWS)
            band[:] = np.rint(np.where(shown, band + steps, blend).clip(0, 255))
    return image


def fill_from_neighbours(mask: np.ndarray, bad: np.ndarray, large: np.ndarray) -> np.ndarray:
    """Give each pixel of a small hole the value of a near good one, which keeps the mask's share true."""
    y, x = np.divmod(np.flatnonzero(bad & ~large), bad.shape[1])
    for reach, (dy, dx) in product(range(1, _NEARBY_PX), _SIDES) if len(y) else ():
        near = (y + reach * dy).clip(0, bad.shape[0] - 1), (x + reach * dx).clip(0, bad.shape[1] - 1)
        good = ~bad[near]
        mask[y[good], x[good]] = mask[near][good]
        y, x = y[~good], x[~good]
    return mask


def keep_valid(
    line: lines.Line, valid: np.ndarray, also: Callable[[np.ndarray], np.ndarray] | None = None
) -> list[list[lines.Line]]:
    """What is left of a line on valid pixels: tracks, each a list of parts with short gaps between them.

    `also` is a further test of the points.
    """
    points = lines.resample(line.points, 0.5)
    x, y = np.rint(points).astype(int).T
    inside = (x >= 0) & (x < valid.shape[1]) & (y >= 0) & (y < valid.shape[0])
    inside[inside] = valid[y[inside], x[inside]]
    if also:
        inside &= also(points)
    if inside.all():
        return [[line]]
    tracks: list[list[lines.Line]] = []
    last = -np.inf
    # Stopping a pixel short leaves room for rounding.
    for start, stop in lines.runs(np.convolve(~inside, np.ones(5))[2:-2] == 0):
        if (stop - start) / 2 < _SHORTEST_PART_PX:
            continue
        if (start - last) / 2 > _LONGEST_GAP_PX:
            tracks.append([])
        # The head is no longer known once it has been cut off.
        part = lines.resample(points[start:stop], 4)
        tracks[-1].append(lines.Line(part, line.score, line.head_known and start < 8))
        last = stop
    return [t for t in tracks if sum(lines.length(part.points) for part in t) >= _SHORTEST_REMAINDER_PX]
