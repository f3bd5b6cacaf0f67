"""How much ocean and low cloud a granule saw, and where: the denominator of every rate."""

import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.schemas import EXPOSURE, VIEW_CLASS_EDGES
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.modis.geolocation import lon_lat
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN, TIE_COLUMNS, across_km, column_at

CELL_DEGREES = 0.25

_GRID = (round(180 / CELL_DEGREES), round(360 / CELL_DEGREES), len(VIEW_CLASS_EDGES) + 1)
_X = np.arange(0.5, COLUMNS, 2)
# A scan is so nearly a great circle that positions 40 km apart give all the others.
_KNOTS = column_at(np.linspace(-1, 1, 60) * across_km(_X[-1]))
_FROM_KNOTS = np.array([np.interp(across_km(_X), across_km(_KNOTS), unit) for unit in np.eye(len(_KNOTS))])
# Pixel areas follow the satellite's altitude, which changes slowly.
_SCANS_PER_AREA = 52


def measure_exposure(scene: Scene) -> pa.Table:
    """Pixels are placed in blocks of one scan by two columns: 10 km by 2 to 10 km."""
    swath = scene.swath
    y = np.arange((ROWS_PER_SCAN - 1) / 2, swath.rows, ROWS_PER_SCAN)[:, None]
    bands = np.array_split(y, -(-len(y) // _SCANS_PER_AREA))
    areas = swath.areas_km2(_X[None], np.array([band[len(band) // 2] for band in bands]))
    areas = areas.repeat([len(band) for band in bands], axis=0)
    ocean, low_cloud = (areas * _count_blocks(scene.mask(flag)) for flag in (Flag.VALID, Flag.LOW_CLOUD))

    lon, lat = lon_lat(swath.locate(_KNOTS[None], y).astype(np.float32) @ _FROM_KNOTS.astype(np.float32))
    view = np.digitize(np.interp(_X, TIE_COLUMNS, np.nanmean(swath.sensor_zenith, axis=0)), VIEW_CLASS_EDGES)
    row = ((lat + 90) / CELL_DEGREES).astype(np.int32).clip(0, _GRID[0] - 1)
    column = ((lon + 180) / CELL_DEGREES).astype(np.int32).clip(0, _GRID[1] - 1)
    keys = ((row * _GRID[1] + column) * _GRID[2] + view.astype(np.int32)).ravel()
    # Neighbours mostly share a cell, so adding up each run first leaves few to sort.
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    ocean, low_cloud = (np.add.reduceat(area.ravel(), starts) for area in (ocean, low_cloud))
    seen = ocean > 0
    cells, index = np.unique(keys[starts[seen]], return_inverse=True)
    row, column, view = np.unravel_index(cells, _GRID)
    centres = (column + 0.5) * CELL_DEGREES - 180, (row + 0.5) * CELL_DEGREES - 90
    columns = (*centres, view, np.bincount(index, ocean[seen]), np.bincount(index, low_cloud[seen]))
    return pa.table(list(columns), names=EXPOSURE.names).cast(EXPOSURE)


def _count_blocks(mask: np.ndarray) -> np.ndarray:
    per_scan = mask.view(np.uint8).reshape(-1, ROWS_PER_SCAN, COLUMNS).sum(axis=1, dtype=np.uint8)
    return per_scan[:, ::2] + per_scan[:, 1::2]
