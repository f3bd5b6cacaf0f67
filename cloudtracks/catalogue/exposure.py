"""How much ocean and low cloud a granule saw, and where: the denominator of every rate."""

import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.schemas import EXPOSURE
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.modis.geolocation import lon_lat
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN, TIE_COLUMNS

CELL_DEGREES = 0.25
VIEW_CLASS_EDGES = (30, 45, 55)

_GRID = (round(180 / CELL_DEGREES), round(360 / CELL_DEGREES), len(VIEW_CLASS_EDGES) + 1)


def measure_exposure(scene: Scene) -> pa.Table:
    """Pixels are placed in blocks of one scan by two columns: 10 km by 2 to 10 km."""
    swath = scene.swath
    x = np.arange(0.5, COLUMNS, 2)[None]
    y = np.arange((ROWS_PER_SCAN - 1) / 2, swath.rows, ROWS_PER_SCAN)[:, None]
    # Pixel areas follow the satellite's altitude, which changes slowly.
    areas = swath.areas_km2(x, y[::16]).repeat(16, axis=0)[: len(y)]
    ocean, low_cloud = (areas * _count_blocks(scene.mask(flag)) for flag in (Flag.VALID, Flag.LOW_CLOUD))

    lon, lat = lon_lat(swath.locate(x, y).astype(np.float32))
    view = np.digitize(np.interp(x, TIE_COLUMNS, np.nanmedian(swath.sensor_zenith, axis=0)), VIEW_CLASS_EDGES)
    row, column = ((lat + 90) / CELL_DEGREES).astype(int), ((lon + 180) / CELL_DEGREES).astype(int)
    seen = ocean > 0
    keys = np.ravel_multi_index((row, column, view), _GRID, mode=("clip", "wrap", "clip"))
    cells, index = np.unique(keys[seen], return_inverse=True)
    row, column, view = np.unravel_index(cells, _GRID)
    centres = (column + 0.5) * CELL_DEGREES - 180, (row + 0.5) * CELL_DEGREES - 90
    columns = (*centres, view, np.bincount(index, ocean[seen]), np.bincount(index, low_cloud[seen]))
    return pa.table(list(columns), names=EXPOSURE.names).cast(EXPOSURE)


def _count_blocks(mask: np.ndarray) -> np.ndarray:
    per_scan = mask.view(np.uint8).reshape(-1, ROWS_PER_SCAN, COLUMNS).sum(axis=1, dtype=np.uint8)
    return per_scan[:, ::2] + per_scan[:, 1::2]
