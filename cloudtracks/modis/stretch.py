"""Turn physical values into grey levels, a few rows at a time. Gaps (NaN) come out black."""

from collections.abc import Iterator

import cv2
import numpy as np

_PIXELS = 55_000


_BINS = 2048
_LEVELS = 65536


def blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    rows = max(1, _PIXELS // shape[1])
    return (slice(start, start + rows) for start in range(0, shape[0], rows))


def quantise(values: np.ndarray, scale: float, offset: float) -> np.ndarray:
    """uint16 levels for which value = offset + scale * level. Level 0 is kept for gaps."""
    levels = np.empty(values.shape, np.uint16)
    for rows in blocks(values.shape):
        above = values[rows] - np.float32(offset)
        if not (above.min() >= scale and above.max() < scale * _LEVELS):
            cv2.patchNaNs(above.clip(scale, scale * (_LEVELS - 1), out=above), 0)
        cv2.addWeighted(above, 1 / scale, above, 0, 0, levels[rows], cv2.CV_16U)
    return levels


def equalise(values: np.ndarray) -> np.ndarray:
    """satpy's histogram stretch of a float32 image."""
    return equalise_with_curve(values)[0]


def equalise_with_curve(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The grey levels, and the value that each of the 256 stands for.

    satpy sorts the image for its 2048 percentiles. Counting fine levels gives the same ones.
    """
    sample = values.ravel()[:: values.size // 40_000 | 1]
    if np.count_nonzero(sample == sample) < 10_000:
        sample = values
    if not (sample := sample[sample == sample]).size:
        return np.zeros(values.shape, np.uint8), np.full(256, np.nan)
    # Outliers would use up the levels, and come out black or white anyway.
    low, high = np.quantile(sample, [0.0005, 0.9995]).tolist()
    scale = max(high - low, 1e-2 * abs(high), 1e-6) / (_LEVELS - 200)
    levels = quantise(values, scale, low - 100 * scale)

    counts = cv2.calcHist([levels], [0], None, [_LEVELS], [0, _LEVELS]).ravel().astype(np.int64)
    counts[0] = 0
    below = np.cumsum(counts)
    shares = np.arange(_BINS) / _BINS
    rank = shares * (below[-1] - 1)
    under, over = (np.searchsorted(below, edge(rank), side="right") for edge in (np.floor, np.ceil))
    percentiles = under + (over - under) * (rank % 1)
    table = np.rint(255 * np.interp(np.arange(_LEVELS), percentiles, shares)).astype(np.uint8)
    table[0] = 0
    return cv2.LUT(levels, table), low + scale * (np.interp(np.arange(256) / 255, shares, percentiles) - 100)


def linear(values: np.ndarray, black: float, white: float) -> np.ndarray:
    return np.rint(np.nan_to_num(255 * (values - black) / (white - black)).clip(0, 255)).astype(np.uint8)
