"""The columns that follow from a track's line on the ground, whether it lies in one granule or several."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import pyproj
import shapely

from cloudtracks.catalogue.parquet_files import geometry_columns
from cloudtracks.catalogue.records import Row
from cloudtracks.modis.geometry import ROWS_PER_SCAN, SCAN_SECONDS
from cloudtracks.regions import split_line

EARTH = pyproj.Geod(ellps="WGS84")


def shape_columns(parts: Sequence[np.ndarray], pixels: Sequence[np.ndarray]) -> Row:
    """`parts` are (lon, lat) points, and `pixels` (x, y) points, both from head to tail."""
    head, tail = parts[0][0].tolist(), parts[-1][-1].tolist()
    bearing, _, direct = EARTH.inv(*head, *tail)
    pieces = shapely.get_parts([split_line(*part.T) for part in parts])
    return {
        "bearing_deg": bearing % 360,
        "sinuosity": EARTH.line_length(*np.concatenate(parts).T) / direct if direct else None,
        **dict(zip(("head_lon", "head_lat", "tail_lon", "tail_lat"), head + tail, strict=True)),
        "pixels_wkt": shapely.to_wkt(as_line([shapely.linestrings(part) for part in pixels]), 1),
        **geometry_columns(as_line(list(pieces))),
    }


def middle_columns(granule_start: datetime, lon: float, lat: float, y: float) -> Row:
    time = granule_start + timedelta(seconds=round(y / ROWS_PER_SCAN * SCAN_SECONDS))
    hour = time.hour + time.minute / 60 + time.second / 3600
    return {"time": time, "local_solar_hour": (hour + lon / 15) % 24, "middle_lon": lon, "middle_lat": lat}


def as_line(parts: list[shapely.LineString]) -> shapely.Geometry:
    return parts[0] if len(parts) == 1 else shapely.multilinestrings(parts)


def parts_of(line: shapely.Geometry) -> list[np.ndarray]:
    return [shapely.get_coordinates(part) for part in shapely.get_parts(line)]
