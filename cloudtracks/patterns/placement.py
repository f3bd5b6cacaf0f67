"""Where a picture lies on the Earth: from a GeoTIFF's tags, or from a box."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyproj
import rasterio
import shapely
from rasterio import features

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import is_tiff, turn_of
from cloudtracks.patterns.masks import SHAPE
from cloudtracks.rasters import opened
from cloudtracks.regions import Area, Box, split_polygons

_LON_LAT = "EPSG:4326"
# In pixels. A straight edge bends on its way to lon/lat.
_LONGEST_EDGE = 8


@dataclass(frozen=True)
class Placement:
    """`transform` takes the corners of a mask's pixels into `crs`."""

    transform: rasterio.Affine
    crs: str

    @classmethod
    def in_box(cls, box: Box) -> Self:
        """North is up, and the pixels are evenly spaced in degrees."""
        west, south, east, north = box
        width = east - west if east > west else east + 360 - west
        return cls(rasterio.Affine(width / SHAPE[1], 0, west, 0, (south - north) / SHAPE[0], north), _LON_LAT)

    def outline(self, mask: np.ndarray) -> Area:
        """The mask in lon/lat, split at 180°. A ValueError says that some of it is not on the Earth."""
        if not mask.any():
            return shapely.Polygon()
        drawn = [shapely.geometry.shape(shape) for shape, _ in features.shapes(mask.view(np.uint8), mask)]
        to_lon_lat = pyproj.Transformer.from_crs(self.crs, _LON_LAT, always_xy=True).transform

        def place(points: np.ndarray) -> np.ndarray:
            placed = np.column_stack(to_lon_lat(*(self.transform @ tuple(points.T)))).round(9)
            if not (np.abs(placed) <= (540, 90)).all():
                raise ValueError("its coordinates lie off the Earth")
            return placed

        return split_polygons(shapely.transform(shapely.segmentize(drawn, _LONGEST_EDGE), place))


def _unturned(path: Path) -> rasterio.Affine:
    """From the picture as it is shown to the stored one, which the tags place. Both are unit squares."""
    swapped, down, across = turn_of(path)
    flip = rasterio.Affine(across, 0, across < 0, 0, down, down < 0)
    return rasterio.Affine.permutation() @ flip if swapped else flip


def placement_of(path: Path, box: Box | None) -> Placement | None:
    """A GeoTIFF's own place, or else the box."""
    if is_tiff(path):
        with opened(path) as file:
            mapped = not file.transform.is_identity
            if mapped and file.crs:
                stored = rasterio.Affine.scale(file.width, file.height) @ _unturned(path)
                scale = rasterio.Affine.scale(1 / SHAPE[1], 1 / SHAPE[0])
                return Placement(file.transform @ stored @ scale, file.crs.to_wkt())
            if file.gcps[0]:
                raise CloudtracksError(f"{path} is placed by control points. Warp it to a map first.")
            if mapped and not box:
                logging.warning(f"{path} names no coordinate system, so it gets no polygons. Give --box.")
    return Placement.in_box(box) if box else None
