"""The polygons of a GIS file, in lon/lat. Every part of the file is used, named as left out, or refused."""

import json
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import pyogrio
import shapely

from cloudtracks.errors import CloudtracksError, some

_ZIPS = {".zip", ".kmz"}
_DATA = {".shp", ".geojson", ".geojsonl", ".geojsons", ".topojson", ".gpkg", ".kml", ".gml", ".fgb", ".gdb"}
_DATA |= {".tab", ".mif", ".sqlite", ".parquet", ".geoparquet"} | _ZIPS
_MAX_UNZIPPED_BYTES = 1 << 30
_MAX_ZIP_DEPTH = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layer:
    """`label` names it in messages. Once `reprojected`, its edges are all short. A shapefile's rings are
    `rewound` as they are saved, so their direction says nothing.
    """

    label: str
    polygons: list[shapely.Polygon]
    reprojected: bool
    rewound: bool


def read_layers(path: Path) -> list[Layer]:
    """Every layer that has polygons, in a file, a zip or a folder."""
    layers = [layer for layer in _layers(path, str(path), 0) if layer.polygons]
    if len(layers) > 1:
        _log.warning("The region is the union of %s.", some([layer.label for layer in layers]))
    return layers


def _layers(path: Path, label: str, depth: int) -> Iterator[Layer]:
    suffix = path.suffix.lower()
    if suffix.endswith("parquet"):
        with _reading(label):
            layer = _layer(geopandas.read_parquet(path).geometry, label)
        yield layer
    elif path.is_dir() and suffix != ".gdb":
        yield from _folder_layers(path, label, depth)
    elif suffix in _ZIPS:
        with TemporaryDirectory() as folder:
            with _reading(label), zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size > _MAX_UNZIPPED_BYTES or depth >= _MAX_ZIP_DEPTH:
                    raise ValueError("it holds over 1 GiB, or too many zips within zips")
                archive.extractall(folder)
            yield from _folder_layers(Path(folder), label, depth + 1)
    else:
        with _reading(label, path):
            layers = _gdal_layers(path, label)
        yield from layers


def _gdal_layers(path: Path, label: str) -> list[Layer]:
    try:
        names = [name for name, kind in pyogrio.list_layers(path) if kind]
    except pyogrio.errors.DataSourceError:
        if path.suffix.lower().endswith("json"):  # GDAL does not say what is wrong with it, or where
            json.loads(path.read_bytes())
        raise
    if not names:
        raise ValueError("it holds no geometry")
    driver = pyogrio.read_info(path, layer=names[0])["driver"]
    layers = []
    for name in names:
        shapes = geopandas.read_file(path, layer=name, columns=[], on_invalid="fix").geometry  # closes rings
        layers.append(_layer(shapes, f"{label}:{name}" if names[1:] else label, driver == "ESRI Shapefile"))
    check_all_read(path, driver, shapes)
    return layers


def check_all_read(path: Path, driver: str, shapes: geopandas.GeoSeries) -> None:
    """Raise a ValueError unless these are all of the file's shapes."""
    if driver.startswith("GeoJSON"):  # GDAL skips a malformed part without a word
        text = path.read_text("utf-8-sig", "replace")
        records = re.split("[\n\x1e]", text) if driver == "GeoJSONSeq" else [text]
        written = _positions([json.loads(record) for record in records if record.strip()])
        if (read := shapes.count_coordinates().sum()) < written:
            raise ValueError(f"a part of it is malformed, so only {read} of its {written} points were found")


def _positions(node: object) -> int:
    if isinstance(node, dict):
        return sum(_positions(node.get(key)) for key in ("features", "geometry", "geometries", "coordinates"))
    if not isinstance(node, list) or not node:
        return 0
    return sum(map(_positions, node)) if isinstance(node[0], list | dict) else 1


def _folder_layers(folder: Path, label: str, depth: int) -> Iterator[Layer]:
    inside = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.is_file() or path.suffix.lower() == ".gdb"
    ]
    inside = [
        path
        for path in inside
        if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
        and not any(parent.suffix.lower() == ".gdb" for parent in path.parents)
    ]
    # Beside other data, a .json file is more often a description of it.
    data = [p for p in inside if p.suffix.lower() in _DATA] or [p for p in inside if p.suffix == ".json"]
    sidecars = tuple(f"{path.with_suffix('')}." for path in data)
    if others := [str(path) for path in inside if not str(path).startswith(sidecars)]:
        _log.warning("Region file %s: %s left out, as not a kind of polygon file.", label, some(others))
    for path in data:
        yield from _layers(folder / path, f"{label}/{path.as_posix()}", depth)


@contextmanager
def _reading(label: str, path: Path | None = None) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's, which we check for
            yield
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile, shapely.errors.ShapelyError) as error:
        cause = " ".join(str(error).replace(str(path or label), label).split()).split("; ")[0][:200]
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else cause
        raise CloudtracksError(
            f"Region file {label} cannot be read ({cause}): "
            "give a GeoJSON, GeoPackage, shapefile or GeoParquet file of polygons."
        ) from error


def _layer(shapes: geopandas.GeoSeries, label: str, rewound: bool = False) -> Layer:
    if (missing := shapes.isna().to_numpy()).any():
        raise CloudtracksError(
            f"Feature {missing.argmax() + 1} of region file {label} has a missing or malformed geometry: "
            "fix its type and coordinates, or remove it."
        )
    parts = shapes.to_numpy()
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    parts = parts[~shapely.is_empty(parts)]
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    if shapely.is_ring(parts[~is_polygon]).any():
        raise CloudtracksError(
            f"Region file {label} has a closed line, which may or may not be an area: "
            "make it a polygon, or remove it."
        )
    if others := Counter(part.geom_type for part in parts[~is_polygon]):
        counts = " and ".join(f"{count:,} {kind}" for kind, count in others.items())
        _log.warning("Region file %s: %s left out, as only polygons have an area.", label, counts)
    polygons = geopandas.GeoSeries(parts[is_polygon], crs=shapes.crs)
    if reprojected := bool(shapes.crs and shapes.crs.is_projected):
        # Straight edges bend when reprojected.
        polygons = polygons.segmentize(np.maximum(polygons.length.to_numpy() / 200, 1e-6))
    polygons = polygons.to_crs(4326) if shapes.crs else polygons
    return Layer(label, list(polygons), reprojected, rewound)
