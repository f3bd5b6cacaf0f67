"""Which places are ocean, at 30 arc seconds (under 1 km), and how far from land. Lakes count as land."""

from functools import cache
from pathlib import Path

import numpy as np
import shapely

from cloudtracks.lines import runs

MASK_FILE = Path(__file__).with_name("ocean.npz")
BAND_ROWS = 1200
COAST_FILE = Path(__file__).with_name("coast.npz")
COAST_PER_DEGREE = 5
# A level stands for level² / this, in km, so that steps are finest near the coast.
SQUARED_LEVELS_PER_KM = 20

_PER_DEGREE = 120
_ROWS, _COLUMNS = 180 * _PER_DEGREE, 360 * _PER_DEGREE
# Untouched pages cost no memory, so only the bands in use do.
_bits = np.zeros((_ROWS, _COLUMNS // 8), np.uint8)


def is_ocean(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """False where the position is unknown. Longitudes run from -180 to 180."""
    if not lon.size:
        return np.zeros(lon.shape, bool)
    limits = np.array([[lon.min(), lon.max()], [lat.max(), lat.min()]], lon.dtype)
    if not np.isfinite(limits).all():
        ocean = np.isfinite(lon + lat)
        ocean[ocean] = is_ocean(lon[ocean], lat[ocean])
        return ocean
    (top, bottom), (left, right) = _cells(*limits)
    for band in range(top // BAND_ROWS, bottom // BAND_ROWS + 1):
        _load(band)
    around = _bits[top : bottom + 1, left // 8 : right // 8 + 1]
    if around.size < 8 * lon.size and around.min() == 0xFF:
        return np.ones(lon.shape, bool)
    row, column = _cells(lon, lat)
    byte = _bits.ravel().take(row * (_COLUMNS // 8) + (column >> 3))
    return ((byte >> (column & 7).astype(np.uint8)) & 1).view(bool)


def _cells(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    row = ((90 - lat) * _PER_DEGREE).astype(np.int32).clip(0, _ROWS - 1)
    return row, ((lon + 180) * _PER_DEGREE).astype(np.int32).clip(0, _COLUMNS - 1)


@cache
def coarse_ocean(south: float = -90, north: float = 90) -> shapely.Geometry:
    """The whole-degree cells with any ocean in them, between at least these latitudes."""
    degrees = BAND_ROWS // _PER_DEGREE
    boxes = []
    for band in range(int(90 - north) // degrees, min(int(90 - south), 179) // degrees + 1):
        _load(band)
        rows = _bits[band * BAND_ROWS : (band + 1) * BAND_ROWS].reshape(degrees, _PER_DEGREE, -1).max(axis=1)
        for top, cells in enumerate(rows.reshape(degrees, 360, -1).any(axis=2), band * degrees):
            boxes += [shapely.box(west - 180, 89 - top, east - 180, 90 - top) for west, east in runs(cells)]
    ocean = shapely.union_all(boxes)
    shapely.prepare(ocean)
    return ocean


@cache
def _load(band: int) -> None:
    with np.load(MASK_FILE) as bands:
        _bits[band * BAND_ROWS : (band + 1) * BAND_ROWS] = bands[str(band)]


def coast_km(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Interpolated between nodes that run from 90°S and 180°W to 90°N and 180°E."""
    levels = _coast_levels()
    y, x = (lat + 90) * COAST_PER_DEGREE, (lon + 180) * COAST_PER_DEGREE
    row, column = y.astype(int).clip(0, len(levels) - 2), x.astype(int).clip(0, levels.shape[1] - 2)
    corners = [
        levels[row + up, column + right].astype(float) ** 2 * up_share * right_share
        for up, up_share in enumerate((row + 1 - y, y - row))
        for right, right_share in enumerate((column + 1 - x, x - column))
    ]
    return np.sum(corners, axis=0) / SQUARED_LEVELS_PER_KM


@cache
def _coast_levels() -> np.ndarray:
    with np.load(COAST_FILE) as file:
        return file["levels"]
