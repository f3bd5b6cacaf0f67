"""Someone else's tracks: a GIS file of polygons or lines, each with the time at which it was seen."""

import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas
import pyarrow as pa
import pyogrio
import shapely

from cloudtracks.errors import CloudtracksError, some
from cloudtracks.evaluation.points import in_space
from cloudtracks.modis.geolocation import lon_lat
from cloudtracks.modis.names import GranuleName
from cloudtracks.region_files import check_all_read

# In the order in which they are tried, without case or punctuation.
_TIMES = ("starttime", "time", "datetime", "timestamp", "date", "granuleid", "granule", "filename")
_CLOCK = r"\d{4}[-/]?\d\d?[-/]?\d\d?[T _]+\d"
_LINES_AND_POLYGONS = (1, 3, 5, 6)


def read_shapes(path: Path) -> geopandas.GeoDataFrame:
    """Its `source` in words, `time`, `geometry` in degrees, and the `lon` and `lat` of its middle."""
    layers = {name: layer for name, layer in _layers(path).items() if len(layer)}
    if not layers:
        raise CloudtracksError(f"{path} holds no shape, so it does not say where or when its makers looked.")
    read = []
    for name, layer in layers.items():
        label, prefix = (f"{path}:{name}", f"{name} ") if len(layers) > 1 else (str(path), "")
        shapes = _in_degrees(layer.geometry, label)
        columns = {"time": _times(layer, label), **_middles(shapes)}
        sources = [f"{prefix}feature {number + 1}" for number in range(len(layer))]
        read.append(geopandas.GeoDataFrame({"source": sources, **columns}, geometry=shapes, crs=4326))
    return pandas.concat(read, ignore_index=True)


def _layers(path: Path) -> dict[str, geopandas.GeoDataFrame]:
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL's, which we check for
            if path.suffix.lower().endswith("parquet"):
                return {"": geopandas.read_parquet(path)}
            if not (names := [name for name, kind in pyogrio.list_layers(path) if kind]):
                raise ValueError("it holds no geometry")
            layers = {name: geopandas.read_file(path, layer=name, on_invalid="fix") for name in names}
            check_all_read(path, pyogrio.read_info(path, layer=names[0])["driver"], layers[names[0]].geometry)
            return layers
    except (OSError, RuntimeError, ValueError, pa.ArrowException, shapely.errors.ShapelyError) as error:
        cause = " ".join(str(error).split()).split("; ")[0][:200]
        raise CloudtracksError(
            f"{path} cannot be read as shapes ({cause}). "
            "A catalogue is compared with another, or with a GeoJSON, GeoPackage, shapefile or GeoParquet."
        ) from error


def _in_degrees(shapes: geopandas.GeoSeries, label: str) -> np.ndarray:
    found = (shapes.to_crs(4326) if shapes.crs else shapes).to_numpy()
    if (bad := ~np.isin(shapely.get_type_id(found), _LINES_AND_POLYGONS) | shapely.is_empty(found)).any():
        raise CloudtracksError(
            f"Feature {bad.argmax() + 1} of {label} is no polygon or line. Mend its geometry, or remove it."
        )
    if (bad := ~(abs(shapely.bounds(found)) <= (540, 90, 540, 90)).all(axis=1)).any():
        raise CloudtracksError(
            f"Feature {bad.argmax() + 1} of {label} is not in degrees of longitude and then latitude. "
            "Swap its axes, or save the file with its coordinate system."
        )
    return found


def _middles(shapes: np.ndarray) -> dict[str, np.ndarray]:
    corners, owner = shapely.get_coordinates(shapes, return_index=True)
    sums = np.add.reduceat(in_space(corners), np.searchsorted(owner, np.arange(len(shapes))))
    return dict(zip(("lon", "lat"), lon_lat(sums.T), strict=True))


def _times(layer: pandas.DataFrame, label: str) -> pandas.DatetimeIndex:
    """A time without a zone is UTC. A day alone will not do, as tracks move between two overpasses."""
    names = {"".join(filter(str.isalnum, str(name).lower())): name for name in layer.columns}
    fault = ""
    for name in (names[key] for key in _TIMES if key in names):
        times = _parsed(layer[name])
        if (missing := times.isna()).any():
            number = int(missing.argmax())
            fault = fault or f"feature {number + 1} has {name} {str(layer[name].iloc[number])[:40]!r}"
        elif (times == times.normalize()).all():
            fault = fault or f"its {name} has no time of day"
        else:
            return times.as_unit("us")
    others = some([str(name) for name in names.values() if name != "geometry"]) or "none"
    raise CloudtracksError(
        f"{label} does not say when each shape was seen: {fault or f'its columns are {others}'}. "
        "Give each a `time` in UTC like 2016-06-26T21:30:00, or a `granule_id`."
    )


def _parsed(values: pandas.Series) -> pandas.DatetimeIndex:
    if values.dtype.kind != "M":
        text = values.astype(str).str.strip()
        named = {value: name.start for value in text.dropna().unique() if (name := GranuleName.parse(value))}
        text = text.str.replace(r"\s*(UTC|GMT)$", "", case=False, regex=True)
        values = text.map(named) if named else text.where(text.str.match(_CLOCK, na=False))
    return pandas.DatetimeIndex(pandas.to_datetime(values, utc=True, format="ISO8601", errors="coerce"))
