"""Distance to land, from a grid that scripts/build_coast_distance.py makes from the ocean mask."""

from functools import cache
from pathlib import Path

import numpy as np

GRID_FILE = Path(__file__).with_name("coast.npz")
PER_DEGREE = 5
# A level stands for level² / this, in km, so that steps are finest near the coast.
SQUARED_LEVELS_PER_KM = 20


def coast_km(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Interpolated between nodes that run from 90°S and 180°W to 90°N and 180°E."""
    levels = _levels()
    y, x = (lat + 90) * PER_DEGREE, (lon + 180) * PER_DEGREE
    row, column = y.astype(int).clip(0, len(levels) - 2), x.astype(int).clip(0, levels.shape[1] - 2)
    corners = [
        levels[row + up, column + right].astype(float) ** 2 * up_share * right_share
        for up, up_share in enumerate((row + 1 - y, y - row))
        for right, right_share in enumerate((column + 1 - x, x - column))
    ]
    return np.sum(corners, axis=0) / SQUARED_LEVELS_PER_KM


@cache
def _levels() -> np.ndarray:
    with np.load(GRID_FILE) as file:
        return file["levels"]
