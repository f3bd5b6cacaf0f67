"""Turn physical values into grey levels."""

import cv2
import numpy as np

_BINS = 2048


def equalise(levels: np.ndarray) -> np.ndarray:
    """Equalise uint16 levels as satpy's histogram stretch does. Level 0 is a gap, and comes out black.

    satpy sorts the image for its 2048 percentiles. Counting the levels gives the same ones.
    """
    counts = np.bincount(levels.ravel(), minlength=65536)
    counts[0] = 0
    below = np.cumsum(counts)
    if below[-1] == 0:
        return np.zeros(levels.shape, np.uint8)
    shares = np.arange(_BINS) / _BINS
    rank = shares * (below[-1] - 1)
    low, high = (np.searchsorted(below, edge(rank), side="right") for edge in (np.floor, np.ceil))
    percentiles = low + (high - low) * (rank % 1)
    table = np.rint(255 * np.interp(np.arange(65536), percentiles, shares)).astype(np.uint8)
    table[0] = 0
    return cv2.LUT(levels, table)
