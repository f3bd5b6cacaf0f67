"""How much ocean and low cloud a granule saw, and where: the denominator of every rate."""

import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.schemas import EXPOSURE, VIEW_CLASS_EDGES
from cloudtracks.composites.scene import Flag, Scene

CELL_DEGREES = 0.25

_GRID = (round(180 / CELL_DEGREES), round(360 / CELL_DEGREES), len(VIEW_CLASS_EDGES) + 1)


def measure_exposure(scene: Scene) -> pa.Table:
    """Pixels are placed in the swath's blocks, which are about 10 km by 2 to 10 km."""
    lon, lat, view_zenith, areas = scene.swath.blocks()
    ocean, low_cloud = (areas * _count(scene.mask(flag), len(areas)) for flag in (Flag.VALID, Flag.LOW_CLOUD))
    view = np.digitize(view_zenith, VIEW_CLASS_EDGES)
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


def _count(mask: np.ndarray, scans: int) -> np.ndarray:
    per_scan = mask.view(np.uint8).reshape(scans, -1, mask.shape[1]).sum(axis=1, dtype=np.uint8)
    return per_scan[:, ::2] + per_scan[:, 1::2]
