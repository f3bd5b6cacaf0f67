"""Regions to search, and lon/lat geometry that is split at 180°."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import LineString, MultiLineString, MultiPolygon, Polygon
from shapely.affinity import translate

from cloudtracks.errors import CloudtracksError

type Box = tuple[float, float, float, float]
type Area = Polygon | MultiPolygon

DEFAULT_REGIONS: dict[str, Box] = {
    "ne-pacific": (-180, 15, -110, 60),
    "nw-pacific": (140, 30, 180, 60),
    "se-pacific": (-110, -45, -70, -5),
    "se-atlantic": (-20, -35, 15, -5),
    "ne-atlantic": (-45, 15, -5, 62),
    "australia": (75, -45, 120, -18),
}

_MAX_BOXES = 8


@dataclass(frozen=True)
class Region:
    """A named area in lon/lat, split at 180°."""

    name: str
    geometry: Area

    @property
    def boxes(self) -> tuple[Box, ...]:
        """West, south, east, north boxes that cover the region. None of them crosses 180°."""
        parts = shapely.get_parts(self.geometry)
        if len(parts) > _MAX_BOXES:  # each box costs a search
            west = shapely.bounds(parts)[:, 0] < 0
            parts = [MultiPolygon(list(side)) for side in (parts[west], parts[~west]) if len(side)]
        return tuple(sorted(part.bounds for part in parts))


def parse_region(text: str) -> Region:
    """Read a region's name, a W,S,E,N box or the path of a polygon file."""
    text = text.strip()
    if (name := re.sub(r"[\s_-]+", "-", text.lower())) in DEFAULT_REGIONS:
        return Region(name, shapely.box(*DEFAULT_REGIONS[name]))
    if _numbers(text):
        west, south, east, north = box = parse_box(text)
        spans = [(west, east)] if west < east else [(west, 180), (-180, east)]
        name = ",".join(f"{value + 0:.10g}" for value in box)
        return Region(name, _area([shapely.box(left, south, right, north) for left, right in spans]))
    with suppress(OSError, RuntimeError):  # too long for a path, or an unknown ~user
        if text and (path := Path(text).expanduser()).exists():
            return _file_region(path)
    raise CloudtracksError(
        f"Region {text!r} is not a known name, a box or a file that exists: "
        f"give one of {', '.join(DEFAULT_REGIONS)}, a box as W,S,E,N, or a polygon file."
    )


def split_polygon(lon: ArrayLike, lat: ArrayLike) -> Area:
    """The area inside a ring that may cross 180° or enclose a pole; empty if it has none.

    Edges are straight in lon/lat and go the short way round.
    """
    ring = np.column_stack([lon, lat]).astype(float)
    ring = np.vstack([ring, ring[:1]])
    turns = _turns(ring[:, 0])
    ring[:, 0] += 360 * turns
    if not turns[-1]:
        return _wrap(ring)
    # Repeating the ring puts the two edges that close it outside the map, so no seam is left.
    laps = math.ceil(np.abs(ring[:, 0]).max() / 360) + 2
    edge = np.vstack([ring[:-1] + np.array([360 * turns[-1] * lap, 0]) for lap in range(-laps, laps + 1)])
    pole = math.copysign(90, np.trapezoid(ring[:, 1], ring[:, 0]) * turns[-1])
    cap = Polygon(np.vstack([edge, [(edge[-1, 0], pole), (edge[0, 0], pole)]]))
    return _area([_area([cap]).intersection(shapely.box(-180, -90, 180, 90))])


def split_polygons(polygons: Iterable[Polygon]) -> Area:
    """The union of polygons, holes included, that may cross 180° or run on past it."""
    return _area(
        [_ring(p.exterior).difference(_area([_ring(hole) for hole in p.interiors])) for p in polygons]
    )


def great_circle_polygon(lon: ArrayLike, lat: ArrayLike) -> Area:
    """As `split_polygon`, for a few corners joined by great circles, which is how CMR gives footprints."""
    lon, lat = np.radians(np.asarray(lon, float)), np.radians(np.asarray(lat, float))
    corners = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    share = np.linspace(0, 1, 16, endpoint=False)[:, None]
    chords = corners[:, None] * (1 - share) + np.roll(corners, -1, axis=0)[:, None] * share
    x, y, z = chords.reshape(-1, 3).T
    return split_polygon(np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y))))


def split_line(lon: ArrayLike, lat: ArrayLike) -> LineString | MultiLineString:
    """A line of two or more points, cut where it crosses 180°. Parts and points keep their order."""
    points = np.column_stack([lon, lat]).astype(float)
    points[:, 0] -= 360 * np.round(points[:, 0] / 360)
    crossings = np.flatnonzero(np.abs(np.diff(points[:, 0])) > 180)
    if not len(crossings):
        return shapely.linestrings(points)
    pieces = np.split(points, crossings + 1)
    for index, before in enumerate(crossings):
        (x0, y0), (x1, y1) = points[before : before + 2]
        side = math.copysign(180, x0)
        span = x1 + 2 * side - x0
        y = y0 + (y1 - y0) * (side - x0) / span if span else y0
        pieces[index] = np.vstack([pieces[index], (side, y)])
        pieces[index + 1] = np.vstack([(-side, y), pieces[index + 1]])
    # A point on 180° itself leaves a piece with no length.
    parts = [LineString(piece) for piece in pieces if np.ptp(piece, axis=0).any()] or [LineString(pieces[0])]
    return parts[0] if len(parts) == 1 else MultiLineString(parts)


def _turns(lon: np.ndarray) -> np.ndarray:
    """The multiple of 360° to add to each longitude so that no step is longer than 180°."""
    return np.concatenate([[0], -np.cumsum(np.round(np.diff(lon) / 360))])


def _area(shapes: list[shapely.Geometry]) -> Area:
    """The valid union of the polygons among `shapes`."""
    parts = shapely.get_parts(shapely.make_valid(shapes, method="structure", keep_collapsed=False))
    polygons = parts[shapely.area(parts) > 0]
    return shapely.union_all(polygons) if len(polygons) else Polygon()


def _wrap(ring: ArrayLike) -> Area:
    """Cut a ring whose longitudes run past ±180° and move the pieces back onto the map."""
    shape = _area([Polygon(ring)])
    if shape.is_empty or (shape.bounds[0] >= -180 and shape.bounds[2] <= 180):
        return shape
    shifts = 360 * np.arange(round(shape.bounds[0] / 360), round(shape.bounds[2] / 360) + 1)
    pieces = [shape.intersection(shapely.box(shift - 180, -90, shift + 180, 90)) for shift in shifts]
    return _area([translate(piece, -shift) for piece, shift in zip(pieces, shifts, strict=True)])


def _numbers(text: str) -> list[float]:
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", text).replace("°", "").strip("()[]{}\"' ")
    if text.count(";") == 3:  # semicolons go with decimal commas
        text = text.replace(",", ".")
    try:
        return [float(field) for field in re.split(r"\s*[,;]\s*|\s+", text)]
    except ValueError:
        return []


def parse_box(text: str) -> Box:
    """Read W,S,E,N. Across 180°, the east comes out less than the west."""

    def impossible(cause: str) -> CloudtracksError:
        return CloudtracksError(f"Region {text!r} {cause}: give W,S,E,N in degrees, like -140,20,-120,45.")

    if len(numbers := _numbers(text)) != 4:
        raise impossible("is not four numbers")
    west, south, east, north = numbers
    if not (abs(south) <= 90 and abs(north) <= 90):
        raise impossible("has a latitude outside -90 to 90")
    if not (-180 <= west <= 360 and -180 <= east <= 360 and abs(east - west) <= 360):
        raise impossible("has longitudes outside -180 to 180 (or 0 to 360)")
    if south >= north:
        raise impossible("does not have its south below its north")
    if east - west == 360:
        west, east = -180, 180
    elif (east - west) % 360 == 0:
        raise impossible("has no width")
    west = round(west - 360, 10) if west >= 180 else west
    east = round(east - 360, 10) if east > 180 else 180 if east == -180 else east
    return west, south, east, north


def _file_region(path: Path) -> Region:
    import geopandas

    try:
        if path.suffix.lower().endswith("parquet"):
            shapes = geopandas.read_parquet(path).geometry
        else:
            shapes = geopandas.read_file(path, on_invalid="fix").geometry  # closes an open ring
        if shapes.crs and shapes.crs.is_projected and (length := shapes.length.max()) > 0:
            shapes = shapes.segmentize(length / 200)  # straight edges bend when reprojected
        shapes = shapes.to_crs(4326) if shapes.crs else shapes
    except (OSError, RuntimeError, ValueError, AttributeError, shapely.errors.ShapelyError) as error:
        raise CloudtracksError(
            f"Region file {path} cannot be read ({' '.join(str(error).split()).split('; ')[0]}): "
            "give a GeoJSON, GeoPackage, shapefile or GeoParquet file of polygons."
        ) from error
    if (missing := shapes.isna().to_numpy()).any():
        raise CloudtracksError(
            f"Feature {missing.argmax() + 1} of region file {path} has a missing or malformed geometry: "
            "fix its type and coordinates, or remove it."
        )
    parts = shapely.get_parts(shapely.get_parts(shapes.to_numpy()))
    polygons = [part for part in parts if isinstance(part, Polygon) and not part.is_empty]
    if not (np.abs(shapely.get_coordinates(polygons)) <= (360, 90)).all():
        raise CloudtracksError(
            f"Region file {path} has coordinates that are not longitude, latitude: "
            "put longitude first, or save the file with its coordinate system."
        )
    if (geometry := split_polygons(polygons)).is_empty:
        raise CloudtracksError(f"Region file {path} has no polygon with an area: draw the region as one.")
    return Region(path.stem, geometry)


def _ring(ring: shapely.LinearRing) -> Area:
    """A long edge is a jump across 180°, unless the ring is already split there or runs on past it."""
    points = shapely.get_coordinates(ring)
    lon, (east, north) = points[:, 0], np.abs(np.diff(points, axis=0)).T
    already_split = (np.isin(lon[1:], (-180, 180, 360)) & (east == 0) & (north > 0)).any()
    runs_past = np.abs(lon).max() > 180 and east.max() < 270
    return _wrap(points) if already_split or runs_past else split_polygon(*points.T)
