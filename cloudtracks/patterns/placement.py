"""Where a picture lies on the Earth: from a GeoTIFF's tags, or from a box."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyproj
import rasterio
import shapely
from rasterio import features

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.masks import SHAPE
from cloudtracks.regions import Area, Box, split_polygons

_LON_LAT = "EPSG:4326"
# In pixels. A straight edge bends on its way to lon/lat.
_LONGEST_EDGE = 8

# A plain TIFF is welcome. Threads read them, so catch_warnings would not be safe.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module="rasterio")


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
        drawn = [shapely.geometry.shape(shape) for shape, _ in features.shapes(mask.view(np.uint8), mask)]
        to_lon_lat = pyproj.Transformer.from_crs(self.crs, _LON_LAT, always_xy=True).transform

        def place(points: np.ndarray) -> np.ndarray:
            placed = np.column_stack(to_lon_lat(*(self.transform @ tuple(points.T)))).round(9)
            if not (np.abs(placed) <= (540, 90)).all():
                raise ValueError("its coordinates lie off the Earth")
            return placed

        return split_polygons(shapely.transform(shapely.segmentize(drawn, _LONGEST_EDGE), place))


def read_geotiff(path: Path) -> tuple[Placement | None, np.ndarray]:
    """A TIFF's placement, if it has one, and a mask of where it has data."""
    try:
        with rasterio.open(path.resolve(), driver="GTiff") as file:
            if file.dtypes[0] != "uint8":
                raise CloudtracksError(
                    f"{path} holds {file.dtypes[0]} values. Give an 8-bit true-colour picture."
                )
            has_data = file.dataset_mask(out_shape=SHAPE) > 0
            if file.gcps[0]:
                raise CloudtracksError(f"{path} is placed by control points. Warp it to a map first.")
            if not file.crs or file.transform.is_identity:
                return None, has_data
            scale = rasterio.Affine.scale(file.width / SHAPE[1], file.height / SHAPE[0])
            return Placement(file.transform @ scale, file.crs.to_wkt()), has_data
    except rasterio.errors.RasterioError as error:
        raise CloudtracksError(f"{path} cannot be read as a TIFF: {error}") from error
