"""Find the known picture in a granule, and compare their colours, by the ranks of patches alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import stats

from cloudtracks.check import known
from cloudtracks.modis.geometry import COLUMNS

UPRIGHT = "the right way up"
# Whether x and y are reversed.
TURNS = {
    UPRIGHT: (False, False),
    "flipped top to bottom": (False, True),
    "flipped left to right": (True, False),
    "flipped both ways, or turned by 180 degrees": (True, True),
}

_STEP_PX = 8
_REACH_PX = 400
_LEAST_SEEN = 0.6


@dataclass(frozen=True)
class Placement:
    """The known picture shows with this `turn`, and lies `shift` (x, y) from the granule's top half.

    `match` is the best rank correlation there between any of its colours and any of the granule's.
    """

    turn: str
    shift: tuple[int, int]
    match: float


def patch_medians(grey: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """The median around each pixel, or -1 where gaps would move it."""
    spoilt = cv2.blur(bad.astype(np.float32), (known.PATCH_PX, known.PATCH_PX)) > 0.35
    return np.where(spoilt, np.int16(-1), cv2.medianBlur(grey, known.PATCH_PX))


def correlations(medians: Sequence[np.ndarray], shifts: np.ndarray, turn: str = UPRIGHT) -> np.ndarray:
    """Rank correlations by shift, plane and known colour. They are 0 where too few patches are seen."""
    patches = np.where(TURNS[turn], (COLUMNS - 1, known.ROWS - 1) - known.PATCHES, known.PATCHES)
    x, y = np.moveaxis(shifts[:, None] + patches, 2, 0)
    rows = len(medians[0])
    inside = (x >= 0) & (x < COLUMNS) & (y >= 0) & (y < rows)
    x, y = x.clip(0, COLUMNS - 1), y.clip(0, rows - 1)
    theirs = known.derived()["ranks"].T.astype(float)
    found = []
    for plane in medians:
        values = np.where(inside, plane[y, x], -1)
        seen = (values >= 0).astype(float)
        count = seen.sum(axis=1, keepdims=True).clip(1)
        ours = stats.rankdata(values, axis=1) * seen
        ours -= seen * ours.sum(axis=1, keepdims=True) / count
        spread = (ours**2).sum(axis=1, keepdims=True) * (seen @ theirs**2 - (seen @ theirs) ** 2 / count)
        found.append(ours @ theirs / np.sqrt(spread.clip(1)) * (count >= _LEAST_SEEN * len(theirs)))
    return np.stack(found, axis=1)


def place(medians: Sequence[np.ndarray]) -> Placement:
    """Any plane may match any colour, so that swapped bands do not hide how the picture lies."""
    across = np.arange(-_REACH_PX, _REACH_PX + 1, _STEP_PX)
    down = np.arange(-_REACH_PX, max(len(medians[0]) - known.ROWS, 0) + _REACH_PX, _STEP_PX)
    nearby = np.arange(-_STEP_PX, _STEP_PX + 1)
    found = []
    for turn in TURNS:
        x, y = _best(medians, turn, across, down).shift
        found.append(_best(medians, turn, x + nearby, y + nearby))
    return max(found, key=lambda placement: placement.match - _handicap(placement.shift[1]))


def _best(medians: Sequence[np.ndarray], turn: str, across: np.ndarray, down: np.ndarray) -> Placement:
    shifts = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)
    matches = correlations(medians, shifts, turn).max(axis=(1, 2))
    best = np.argmax(matches - _handicap(shifts[:, 1]))
    x, y = shifts[best].tolist()
    return Placement(turn, (x, y), float(matches[best]))


def _handicap(rows_down: np.ndarray | int) -> np.ndarray | float:
    """Whatever the lower half shows, it must not win over a match in the top half."""
    return 0.1 * (rows_down > _REACH_PX)
