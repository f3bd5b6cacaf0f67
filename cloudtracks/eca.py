"""The Pacific part of the North American emission control area (ECA), and zones by distance from its edge."""

from functools import cache
from itertools import pairwise

import numpy as np
import shapely

NAME = "eca-pacific"
# The zones' edges, in km from the area's edge at sea. Inside is negative, and the first zone has no limit.
ZONE_EDGES_KM = (-np.inf, *range(-350, 401, 50), 600, 800)
ZONES, INNER_ZONES = len(ZONE_EDGES_KM) - 1, ZONE_EDGES_KM.index(0)
# West, south, east and north of all the zones.
BOUNDS = (-168, 23, -108, 67)

# MARPOL Annex VI, appendix VII: from the Mexican border to Cape Douglas in Alaska, joined by geodesics.
_EDGE = (
    *((-117.10306, 32.53611), (-117.12472, 32.53444), (-117.23889, 32.5275), (-117.26389, 32.55361)),
    *((-117.36694, 32.5725), (-117.46472, 32.58972), (-117.82611, 32.62722), (-118.60583, 31.13306)),
    *((-121.79139, 30.55694), (-123.28944, 31.76972), (-123.84556, 32.36611), (-124.19639, 32.94417)),
    *((-124.45417, 33.67), (-125.28111, 34.52444), (-125.72306, 35.24389), (-126.31472, 35.73333)),
    *((-126.75833, 36.27361), (-127.12167, 37.02639), (-127.63389, 37.76083), (-127.88333, 38.41889)),
    *((-128.52306, 39.41806), (-128.76278, 40.31306), (-128.67278, 41.2275), (-129.01056, 42.21361)),
    *((-129.095, 42.79278), (-129.02389, 43.43944), (-128.68972, 44.41194), (-128.66722, 45.51194)),
    *((-128.81694, 46.18361), (-129.07472, 46.56528), (-131.26139, 47.66528), (-132.68333, 48.54222)),
    *((-133.24639, 48.96306), (-134.26417, 49.3775), (-135.31694, 50.03111), (-136.7625, 51.055)),
    *((-137.69833, 51.90111), (-138.33722, 52.75333), (-138.67667, 53.48889), (-138.81472, 53.6775)),
    *((-139.54389, 54.22917), (-139.93861, 54.65694), (-140.92917, 55.33833), (-141.605, 56.12)),
    *((-142.28861, 56.47556), (-142.81583, 56.62194), (-153.25083, 58.85111)),
)
# The coast closes the area. These points lie inland of every bay, and no track is sought over land.
_INLAND = (
    *((-154.2, 58.7), (-154.8, 59.2), (-153, 62), (-146, 62.3), (-134, 60.3), (-126, 55), (-121, 50)),
    *((-120.5, 38), (-116.5, 34), (-116.8, 32.6)),
)
_STEP_KM = 20
_EARTH_KM = 6371
_PER_DEGREE = 4


@cache
def edge() -> np.ndarray:
    """The lon and lat of the edge at sea, at most 20 km apart."""
    from pyproj import Geod

    earth, points = Geod(ellps="WGS84"), []
    for start, end in pairwise(_EDGE):
        between = int(earth.inv(*start, *end)[2] / 1000 / _STEP_KM)
        points += [start, *(earth.npts(*start, *end, between) if between else ())]
    # Rounded, so that every machine gives a catalogue the same region.
    return np.round([*points, _EDGE[-1]], 4)


@cache
def area() -> shapely.Polygon:
    return shapely.Polygon([*edge(), *_INLAND])


def distance_km(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """From the edge at sea, on a sphere. It is negative inside the area."""
    nearest = (_unit_vectors(lon, lat) @ _unit_vectors(*edge().T).T).max(axis=-1)
    inside = shapely.contains_xy(area(), lon, lat)
    return np.where(inside, -_EARTH_KM, _EARTH_KM) * np.arccos(nearest.clip(max=1))


def zone_at(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The zone of the 0.25° cell that holds each place, or -1. Exposure is recorded in the same cells."""
    west, south, east, north = BOUNDS
    zones = np.full(lon.shape, -1, np.int8)
    if (near := (lon >= west) & (lon < east) & (lat >= south) & (lat < north)).any():
        row, column = (
            np.floor(axis[near] * _PER_DEGREE).astype(int) - first * _PER_DEGREE
            for axis, first in ((lat, south), (lon, west))
        )
        zones[near] = _zone_grid()[row, column]
    return zones


@cache
def _zone_grid() -> np.ndarray:
    west, south, east, north = BOUNDS
    step = 1 / _PER_DEGREE
    lon = np.arange(west + step / 2, east, step)
    rows = [distance_km(lon, np.full_like(lon, lat)) for lat in np.arange(south + step / 2, north, step)]
    zones = np.digitize(rows, ZONE_EDGES_KM[1:])
    return np.where(zones < ZONES, zones, -1)


def _unit_vectors(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    east, north = np.radians(lon, dtype=float), np.radians(lat, dtype=float)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
