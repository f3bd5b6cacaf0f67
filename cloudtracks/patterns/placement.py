"""Patterns on the ground: a GeoParquet row for each image and pattern."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyproj
import shapely
from rasterio import features

from cloudtracks.catalogue.parquet_files import geometry_columns, write_geoparquet
from cloudtracks.catalogue.schemas import BOUNDS
from cloudtracks.detect.places import LON_LAT, Place
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION
from cloudtracks.modis.geolocation import unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM
from cloudtracks.patterns.masks import PATTERNS, SHAPE
from cloudtracks.patterns.model import Patterns
from cloudtracks.regions import Area, split_polygons

# In pixels. A straight edge bends on its way to lon/lat.
_LONGEST_EDGE = 8
_BLOCK = 7


SCHEMA = pa.schema(
    {
        "image": pa.string(),
        "pattern": pa.string(),
        "presence": pa.float64(),
        "area_km2": pa.float64(),
        "observed_km2": pa.float64(),
        "area_fraction": pa.float64(),
        "model_id": pa.string(),
        "geometry": pa.binary(),
        "bbox": BOUNDS,
    }
)

_EQUAL_AREA = "EPSG:6933"
# Kaggle's scenes are 21° by 14°, in the subtropics.
_USUAL_KM2 = 3.4e6

# rasterio's own way of tracing a mask makes GDAL warn, once in a process. A user can do nothing about it.
logging.getLogger("rasterio._env").addFilter(lambda record: "'Memory' driver" not in record.getMessage())


class Placement(Place):
    """The place of a picture's masks."""

    def outline(self, mask: np.ndarray) -> Area:
        """The mask in lon/lat, split at 180°. A ValueError says that some of it is not on the Earth."""
        if not mask.any():
            return shapely.Polygon()
        drawn = [shapely.geometry.shape(shape) for shape, _ in features.shapes(mask.view(np.uint8), mask)]

        def place(points: np.ndarray) -> np.ndarray:
            placed = np.column_stack(self._lon_lat(*points.T)).round(9)
            if not (np.abs(placed) <= (540, 90)).all():
                raise ValueError("its coordinates lie off the Earth")
            return placed

        return split_polygons(shapely.transform(shapely.segmentize(drawn, _LONGEST_EDGE), place))

    def pixel_km2(self) -> np.ndarray:
        """Of each pixel of a mask. It changes slowly, so it is measured in the middle of blocks."""
        x, y = np.meshgrid(*((np.arange(side // _BLOCK) + 0.5) * _BLOCK for side in SHAPE[::-1]))
        here, right, below = (unit_vectors(*self._lon_lat(*at)) for at in ((x, y), (x + 1, y), (x, y + 1)))
        sides = np.cross(right - here, below - here, axis=0)
        return cv2.resize(EARTH_RADIUS_KM**2 * np.linalg.norm(sides, axis=0), SHAPE[::-1])

    def _lon_lat(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        to_lon_lat = pyproj.Transformer.from_crs(self.crs, LON_LAT, always_xy=True)
        return to_lon_lat.transform(*(self.transform @ (x, y)))


def pattern_rows(path: Path, found: Patterns, placement: Placement, model_id: str) -> list[dict[str, Any]]:
    """A pattern that is doubtful has an area but no geometry. With nothing observed, it has neither."""
    try:
        seen, *shapes = (placement.outline(mask) for mask in (found.observed, *found.masks))
    except (ValueError, pyproj.exceptions.ProjError) as error:
        raise CloudtracksError(f"{path} cannot be placed: {error}.") from error
    project = pyproj.Transformer.from_crs("EPSG:4326", _EQUAL_AREA, always_xy=True).transform
    observed = shapely.transform(seen, project, interleaved=False).area / 1e6
    weights = placement.pixel_km2() * found.observed
    fractions = (np.tensordot(found.chances, weights, 2) / (weights.sum() or 1)).clip(0, 1).tolist()
    if observed and not 0.4 < observed / np.mean(found.observed) / _USUAL_KM2 < 2.5:
        logging.warning(f"{path} is far from Kaggle's 21° by 14°, and patterns are told apart by their size.")
    rows = []
    for pattern, presence, shape, fraction in zip(
        PATTERNS, found.presence.tolist(), shapes, fractions, strict=True
    ):
        row = {"image": path.name, "pattern": pattern, "observed_km2": observed, "model_id": model_id}
        if observed:
            row |= {"presence": presence, "area_km2": fraction * observed, "area_fraction": fraction}
        rows.append(row | geometry_columns(shape))
    return rows


def write_polygons(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    about = {"format_version": str(FORMAT_VERSION), "content": "model-labelled cloud patterns"}
    write_geoparquet(pa.Table.from_pylist(rows, SCHEMA), path, "Polygon", about)
