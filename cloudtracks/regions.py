"""Regions to search, and lon/lat geometry that is split at 180°."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import LineString, MultiLineString, MultiPolygon, Polygon
from shapely.affinity import translate

from cloudtracks import eca
from cloudtracks.errors import CloudtracksError

type Box = tuple[float, float, float, float]

# Web maps go on past 180° as they are panned, by a lap or two.
MAX_LONGITUDE = 900

type Area = Polygon | MultiPolygon

DEFAULT_REGIONS: dict[str, Box] = {
    "ne-pacific": (-180, 15, -110, 60),
    "nw-pacific": (140, 30, 180, 60),
    "se-pacific": (-110, -45, -70, -5),
    "se-atlantic": (-20, -35, 15, -5),
    "ne-atlantic": (-45, 15, -5, 62),
    "australia": (75, -45, 120, -18),
}


class Labelled(NamedTuple):
    box: Box
    months: tuple[int, ...]


# Where and when Rasp et al. (2020) labelled cloud patterns. Any other result is an extrapolation.
LABELLED_REGIONS = {
    "trades-atlantic": Labelled((-61, 10, -40, 24), (12, 1, 2, 3, 4, 5)),
    "trades-west-pacific": Labelled((159, 8, 180, 22), (12, 1, 2)),
    "trades-east-pacific": Labelled((-135, -15, -114, -1), (9, 10, 11, 12, 1, 2)),
}
_BOXES = DEFAULT_REGIONS | {name: labelled.box for name, labelled in LABELLED_REGIONS.items()}
NAMES = (*_BOXES, eca.NAME)

_MAX_BOXES = 8
# A ring that would be this thin across 180° is a band round the globe that stops just short of it.
_SLIVER_DEGREES = 2
# The largest ring whose direction alone shows that it jumps across 180°.
_JUMP_WIDTH, _JUMP_HEIGHT = 120, 60


def box_fields(text: str) -> list[tuple[float, str]]:
    """Each number of a box, and its hemisphere's letter if it has one. Empty if this is no box."""
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", re.sub("[°º˚]", "", text)).strip("()[]{}\"' ").upper()
    if text.count(";") == 3:  # semicolons go with decimal commas
        text = text.replace(",", ".")
    text = re.sub(r"(?<=\d)\s+(?=[NSEW]\b)", "", text)
    if re.search(r"\d[NSW]", text):  # 150W-120W is a range, but 1E-2 is a number
        text = re.sub(r"(?<=[NSEW])\s*(?:-|TO)\s*", ",", text)
    fields = [re.fullmatch(r"([\d.]+)([NSEW])|(.*)", field) for field in re.split(r"\s*[,;/]\s*|\s+", text)]
    try:
        return [(float(field[1] or field[3]), field[2] or "") for field in fields if field]
    except ValueError:
        return []


def parse_box(text: str) -> Box:
    """Read W,S,E,N. Across 180°, the east comes out less than the west."""

    def impossible(cause: str) -> CloudtracksError:
        return CloudtracksError(f"Region {text!r} {cause}: give W,S,E,N in degrees, like -140,20,-120,45.")

    if len(fields := box_fields(text)) != 4:
        raise impossible("is not four numbers")
    signed = [(-value if letter in ("W", "S") else value, letter) for value, letter in fields]
    lon, lat = ([value for value, letter in signed if letter in axis] for axis in (("E", "W"), ("N", "S")))
    if len(lon) == len(lat) == 2:  # the letters say which is which
        (west, east), (south, north) = lon, sorted(lat)
    elif all(letter in axis for (_, letter), axis in zip(signed, ("EW", "NS") * 2, strict=True)):
        west, south, east, north = (value for value, _ in signed)
    else:
        raise impossible("does not have a longitude, a latitude, a longitude and a latitude")
    if not (abs(south) <= 90 and abs(north) <= 90):
        raise impossible("has a latitude outside -90 to 90")
    if not (abs(west) <= MAX_LONGITUDE and abs(east - west) <= 360):
        raise impossible(f"has longitudes outside ±{MAX_LONGITUDE}, or more than 360° apart")
    if south >= north:
        raise impossible("does not have its south below its north")
    if math.isclose(east - west, 360):
        return -180, south, 180, north
    if (east - west) % 360 == 0:
        raise impossible("has no width")
    west = round(west - 360 * math.floor((west + 180) / 360), 10)
    east = round(east - 360 * math.ceil((east - 180) / 360), 10)
    return west, south, east, north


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
    """Read a region.

    Args:
        text: A region's name, a box as west, south, east and north in degrees, or a polygon file's path.

    Returns:
        Its `name`, and its `geometry` in longitude and latitude, split at 180°.

    Example:
        ```python
        pacific = cloudtracks.parse_region("170,20,-160,45")
        ```
    """
    text = text.strip()
    if (name := _plain(text)) in _BOXES:
        return Region(name, shapely.box(*_BOXES[name]))
    if name == eca.NAME:
        return Region(name, eca.area())
    if box_fields(text):
        west, south, east, north = box = parse_box(text)
        spans = [(west, east)] if west < east else [(west, 180), (-180, east)]
        name = ",".join(f"{value + 0:.10g}" for value in box)
        return Region(name, _area([shapely.box(left, south, right, north) for left, right in spans]))
    if path := _existing(text):
        return _file_region(path)
    raise CloudtracksError(
        f"Region {text!r} is not a known name, a box or a file that exists: "
        f"give one of {', '.join(NAMES)}, a box as W,S,E,N, or a polygon file."
    )


def split_regions(text: str) -> list[str]:
    """The regions in one text. ` + ` parts any two, and a comma parts a name or a file from the rest."""
    if _existing(text):
        return [text]
    if " + " in text:
        return [region for part in text.split(" + ") for region in split_regions(part)]
    pieces = [piece for piece in re.split(r"\s*[,;+]\s*", text.strip()) if piece]
    if not any(_plain(piece) in NAMES or (_existing(piece) and not box_fields(piece)) for piece in pieces):
        return [text]
    runs = groupby(pieces, lambda piece: len(box_fields(piece)) == 1)
    return [region for numbers, run in runs for region in ([",".join(run)] if numbers else run)]


def _plain(name: str) -> str:
    return re.sub(r"[\s_\u2010-\u2015-]+", "-", name.lower())


def _existing(text: str) -> Path | None:
    with suppress(OSError, RuntimeError):  # too long for a path, or an unknown ~user
        if text and (path := Path(text).expanduser()).exists():
            return path
    return None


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
    """The union of polygons, holes included, whose edges go the short way round."""
    return _area([_drawn_area(polygon, short_edges=True) for polygon in polygons])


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


def _file_region(path: Path) -> Region:
    from cloudtracks.region_files import read_layers

    areas = []
    for layer in read_layers(path):
        if not (np.abs(shapely.get_coordinates(layer.polygons)) <= (MAX_LONGITUDE, 90)).all():
            raise CloudtracksError(
                f"Region file {layer.label} has coordinates that are not longitude, latitude: "
                "put longitude first, or save the file with its coordinate system."
            )
        try:
            areas += [_drawn_area(polygon, layer.reprojected, layer.rewound) for polygon in layer.polygons]
        except ValueError as error:
            raise CloudtracksError(f"Region file {layer.label} has {error}.") from None
    if (geometry := _area(areas)).is_empty:
        raise CloudtracksError(f"Region file {path} has no polygon with an area: draw the region as one.")
    return Region(path.stem, geometry)


def _drawn_area(polygon: Polygon, short_edges: bool, rewound: bool = False) -> Area:
    """Raises ValueError, with advice, if the polygon could mean two things."""
    shell = _ring(polygon.exterior, short_edges, rewound)
    holes = [_ring(hole, short_edges, rewound, shell) for hole in polygon.interiors]
    if any(hole.area and not hole.intersects(shell) for hole in holes):
        raise ValueError("a hole that lies outside its polygon: make separate areas a MultiPolygon")
    return shell.difference(_area(holes)) if holes else shell


def _ring(ring: shapely.LinearRing, short_edges: bool, rewound: bool, shell: Area | None = None) -> Area:
    """An edge over 180° long is straight across the map, as GIS formats define it, or a jump across 180°."""
    points = shapely.get_coordinates(ring)
    lon, (east, north) = points[:, 0], np.abs(np.diff(points, axis=0)).T
    if east.max() <= 180:
        return _wrap(points)
    short = split_polygon(*points.T)
    if short_edges:
        return short
    straight = _wrap(points)
    already_split = (np.isin(lon[1:], (-180, 180, 360)) & (east == 0) & (north > 0)).any()
    if already_split or (np.abs(lon).max() > 180 and east.max() < 270):
        return straight
    if shell and shell.covers(short) != shell.covers(straight):
        return short if shell.covers(short) else straight
    turns = _turns(lon)
    joined = shapely.LineString(np.column_stack([lon + 360 * turns, points[:, 1]]))
    if (possible := joined.is_simple and short.area > 0) != Polygon(points).is_valid:
        return short if possible else straight
    left, bottom, right, top = joined.bounds
    width, height = right - left, top - bottom
    if short.is_empty or (width <= _SLIVER_DEGREES and height > 5 * width):
        return straight
    # Read straight, a ring that reaches far to both sides of its jumps would be the globe less two bites.
    if not turns[-1] and width > 2.5 * (360 - east[east > 180].min()):
        return short
    compact = width <= _JUMP_WIDTH and height <= min(1.5 * width, _JUMP_HEIGHT)
    if compact and not rewound and shapely.is_ccw(joined):
        return short
    start, end = lon[east.argmax() :][:2]
    raise ValueError(
        f"an edge from longitude {start:g} to {end:g}, which could run either way round the globe: "
        "put a vertex in the middle of each such edge, or write longitudes past 180, like 170 to 190"
    )


_Several = list | tuple | np.ndarray


def each_region(given: Any) -> list[Any]:
    """One item for each region, however they were given. A box of four numbers becomes text."""
    several = list(given) if isinstance(given, _Several) else [given]
    if len(several) == 4 and all(re.fullmatch(r"[-+]?[\d.]+(e-\d+)?", str(item)) for item in several):
        several = [several]
    items = [",".join(map(str, item)) if isinstance(item, _Several) else item for item in several]
    return [part for item in items for part in (split_regions(item) if isinstance(item, str) else [item])]
