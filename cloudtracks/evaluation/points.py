"""Tracks as points in space, in kilometres from the Earth's centre, where 180° and the poles are ordinary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from cloudtracks import lines
from cloudtracks.modis.geolocation import unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM
from cloudtracks.training.metrics import MATCH_SHARE, one_to_one

MATCH_KM = 10
# A polygon may be a fragment of a track, or a clump of several, so it needs no single partner.
COVERED_SHARE = 0.5

_STEP_KM = 3
_DEGREE_KM = np.radians(EARTH_RADIUS_KM)
_MOST_STEPS = 300


@dataclass(frozen=True, eq=False)
class Points:
    """Points all over `count` shapes. `owner` numbers each one's shape, in rising order."""

    xyz: np.ndarray
    owner: np.ndarray
    count: int

    @classmethod
    def of(cls, shapes: Sequence[shapely.Geometry] | np.ndarray) -> Self:
        parts, owner = shapely.get_parts(shapes, return_index=True)
        sampled = [_sample(part) for part in parts]
        sizes = np.array([len(points) for points in sampled], int)
        return cls(np.concatenate([np.zeros((0, 3)), *sampled]), owner.repeat(sizes), len(shapes))

    def where(self, kept: np.ndarray) -> Self:
        return type(self)(self.xyz[kept], self.owner[kept], self.count)

    def sizes(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=self.count)

    def covered_by(self, others: Self) -> np.ndarray:
        """The share of each shape that is near any of the others."""
        near = np.isfinite(KDTree(others.xyz).query(self.xyz, distance_upper_bound=MATCH_KM)[0])
        return np.bincount(self.owner, near, self.count) / np.maximum(self.sizes(), 1)

    def lying_on(self, others: Self) -> csr_array:
        """The pairs in which 70% of one of these is near one of the others."""
        near = KDTree(self.xyz).sparse_distance_matrix(KDTree(others.xyz), MATCH_KM, output_type="ndarray")
        point, other = np.divmod(np.unique(near["i"] * others.count + others.owner[near["j"]]), others.count)
        pairs = csr_array(
            (np.ones(len(point)), (self.owner[point], other)), (self.count, others.count)
        ).tocoo()
        pairs.data = pairs.data >= MATCH_SHARE * self.sizes()[pairs.row]
        return pairs.tocsr()


def paired(whole: Sequence[Points], seen: Sequence[Points]) -> list[np.ndarray]:
    """Whether each line of two sides has a partner of its own. Only a line's `seen` part must lie on it."""
    flags = [np.zeros(side.count, bool) for side in whole]
    if all(len(side.xyz) for side in seen):
        allowed = (seen[0].lying_on(whole[1]) * seen[1].lying_on(whole[0]).T).tocsr()
        allowed.eliminate_zeros()
        for side, numbers in zip(flags, one_to_one(allowed).T, strict=True):
            side[numbers] = True
    return flags


def in_space(lon_lat: np.ndarray) -> np.ndarray:
    return EARTH_RADIUS_KM * unit_vectors(lon_lat[:, 0], lon_lat[:, 1]).T


def _sample(part: shapely.Geometry) -> np.ndarray:
    """Along a line, or around and within a polygon."""
    if not isinstance(part, shapely.Polygon):
        return lines.resample(in_space(shapely.get_coordinates(part)), _STEP_KM)
    outline = shapely.get_coordinates(part.exterior)
    # Files cross 180° by a jump, by going on past it, or in two parts.
    middle = outline[0, 0]
    part = shapely.transform(part, lambda xy: xy - np.round((xy - (middle, 0)) / 360) * (360, 0))
    west, south, east, north = part.bounds
    step = _STEP_KM / _DEGREE_KM / np.array([np.cos(np.radians(min(abs(south), abs(north), 89))), 1])
    step = np.maximum(step, np.array([east - west, north - south]) / _MOST_STEPS)
    lon, lat = np.meshgrid(np.arange(west, east, step[0]), np.arange(south, north, step[1]))
    inside = shapely.contains_xy(part, lon, lat)
    within = np.column_stack([lon[inside], lat[inside]])
    return np.concatenate([lines.resample(in_space(outline), _STEP_KM), in_space(within)])
