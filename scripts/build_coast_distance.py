"""Rebuild cloudtracks/ocean/coast.npz from the ocean mask: python -m scripts.build_coast_distance"""

import numpy as np
from scipy.spatial import KDTree

from cloudtracks.modis.geolocation import unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM
from cloudtracks.ocean import (
    BAND_ROWS,
    COAST_FILE,
    COAST_PER_DEGREE,
    MASK_FILE,
    SQUARED_LEVELS_PER_KM,
    is_ocean,
)

# Land is pooled to about 4 km, which keeps every island.
_POOL = 4

with np.load(MASK_FILE) as bands:
    pooled = []
    for index in range(len(bands)):
        ocean = np.unpackbits(bands[str(index)], axis=1, bitorder="little")
        ocean = ocean.reshape(BAND_ROWS // _POOL, _POOL, -1).min(axis=1)
        pooled.append(np.minimum.reduce([ocean[:, start::_POOL] for start in range(_POOL)]) == 0)
land = np.concatenate(pooled)
inland = np.logical_and.reduce([np.roll(land, step, axis) for step in (-1, 1) for axis in (0, 1)])
row, column = np.nonzero(land & ~inland)
size = 180 / len(land)
shore = unit_vectors((column + 0.5) * size - 180, 90 - (row + 0.5) * size).T

lon, lat = np.meshgrid(*(np.linspace(-end, end, 2 * end * COAST_PER_DEGREE + 1) for end in (180, 90)))
at_sea = is_ocean(lon, lat)
tree = KDTree(shore, balanced_tree=False, compact_nodes=False)
chord, _ = tree.query(unit_vectors(lon[at_sea], lat[at_sea]).T, eps=0.002)
levels = np.zeros(lon.shape, np.uint8)
levels[at_sea] = np.rint(np.sqrt(2 * EARTH_RADIUS_KM * np.arcsin(chord / 2) * SQUARED_LEVELS_PER_KM))
np.savez_compressed(COAST_FILE, levels=levels)
