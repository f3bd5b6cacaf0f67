"""Which stretches of a simulated track can be seen. Only those are taught as tracks."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import binary_closing, uniform_filter1d

from cloudtracks import lines

# Contrast over clutter. Above the first a track must be found; below the second it must not be.
_PLAIN, _INVISIBLE = 1.15, 0.55
_STEP_PX = 2


@dataclass(frozen=True, eq=False)
class Stretch:
    points: np.ndarray
    from_head_px: float


def clutter_of(green: np.ndarray) -> np.ndarray:
    """How much the background varies at the scale of a track's width."""
    detail = cv2.GaussianBlur(green, (0, 0), 1.2) - cv2.blur(green, (17, 17))
    return 1.4 * cv2.blur(abs(detail), (25, 25)) + 0.014


def contrast_of(lift: np.ndarray, clutter: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(lift, (0, 0), 1.2) / clutter


def plain_stretches(track: np.ndarray, contrast: np.ndarray, unsure: np.ndarray) -> list[Stretch]:
    """The stretches that are plain to see. Those too faint to call either way are drawn on `unsure`."""
    points = lines.resample(track, _STEP_PX)
    x, y = np.rint(points).astype(int).T
    inside = (x >= 0) & (x < contrast.shape[1]) & (y >= 0) & (y < contrast.shape[0])
    if not inside.any():
        return []
    # A track goes on beyond the picture as it left it.
    along = np.interp(np.arange(len(points)), np.flatnonzero(inside), contrast[y[inside], x[inside]])
    along = uniform_filter1d(np.minimum(along, 2.5), 9, mode="nearest")
    plain = along > _PLAIN
    plain |= binary_closing(plain, np.ones(13, bool))
    for start, stop in lines.runs(plain):
        plain[start:stop] = stop - start >= 12
    doubtful = [points[a:b].astype(np.int32) for a, b in lines.runs((along > _INVISIBLE) & ~plain)]
    cv2.polylines(unsure, doubtful, False, 255, 13)
    return [Stretch(points[start:stop], _STEP_PX * start) for start, stop in lines.runs(plain)]
