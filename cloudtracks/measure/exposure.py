"""How much ocean and low cloud a granule saw, and where: the denominator of every rate."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.schemas import EXPOSURE, VIEW_CLASS_EDGES
from cloudtracks.composites.scene import Flag, Scene

CELL_DEGREES = 0.25

_GRID = (round(180 / CELL_DEGREES), round(360 / CELL_DEGREES), len(VIEW_CLASS_EDGES) + 1)


class Stretches(NamedTuple):
    """The valid parts of scans, each within one cell and view class. `lon` and `lat` are of their middles."""

    cells: np.ndarray
    lon: np.ndarray
    lat: np.ndarray
    ocean_km2: np.ndarray
    low_cloud_km2: np.ndarray

    @property
    def view_class(self) -> np.ndarray:
        return self.cells % _GRID[2]


def find_stretches(scene: Scene) -> Stretches:
    """Pixels are placed in the swath's blocks, which are about 10 km by 2 to 10 km."""
    lon, lat, view_zenith, areas = scene.swath.blocks()
    ocean, low_cloud = (areas * _count(scene.mask(flag), len(areas)) for flag in (Flag.VALID, Flag.LOW_CLOUD))
    view = np.digitize(view_zenith, VIEW_CLASS_EDGES)
    row = ((lat + 90) / CELL_DEGREES).astype(np.int32).clip(0, _GRID[0] - 1)
    column = ((lon + 180) / CELL_DEGREES).astype(np.int32).clip(0, _GRID[1] - 1)
    seen = np.flatnonzero(ocean > 0)
    keys = ((row * _GRID[1] + column) * _GRID[2] + view.astype(np.int32)).take(seen)
    # Neighbours mostly share a cell, so adding up each run first leaves few to sort.
    edges = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
    starts, middles = edges[:-1], seen[(edges[:-1] + edges[1:]) // 2]
    ocean, low_cloud = (np.add.reduceat(area.take(seen), starts) for area in (ocean, low_cloud))
    return Stretches(keys[starts], lon.take(middles), lat.take(middles), ocean, low_cloud)


def measure_exposure(stretches: Stretches) -> pa.Table:
    cells, index = np.unique(stretches.cells, return_inverse=True)
    row, column, view = np.unravel_index(cells, _GRID)
    centres = (column + 0.5) * CELL_DEGREES - 180, (row + 0.5) * CELL_DEGREES - 90
    areas = (np.bincount(index, area) for area in (stretches.ocean_km2, stretches.low_cloud_km2))
    return pa.table([*centres, view, *areas], names=EXPOSURE.names).cast(EXPOSURE)


def _count(mask: np.ndarray, scans: int) -> np.ndarray:
    per_scan = mask.view(np.uint8).reshape(scans, -1, mask.shape[1]).sum(axis=1, dtype=np.uint8)
    return per_scan[:, ::2] + per_scan[:, 1::2]
