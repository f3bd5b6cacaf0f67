"""Places as complex numbers: longitude plus i times latitude on the globe, and km on a local plane."""

import numpy as np

from cloudtracks.modis.geolocation import lon_lat, unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM

KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180

# West, south, east and north. East is greater than west, and so may lie beyond 180°.
type Box = tuple[float, float, float, float]


def in_space(places: np.ndarray) -> np.ndarray:
    """x, y and z in km, along a new last axis."""
    return np.moveaxis(unit_vectors(places.real, places.imag), 0, -1) * EARTH_RADIUS_KM


def on_globe(points: np.ndarray) -> np.ndarray:
    lon, lat = lon_lat(np.moveaxis(points, -1, 0))
    return lon + 1j * lat


def apart_km(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.linalg.norm(in_space(one) - in_space(other), axis=-1)


def on_plane(points: np.ndarray, centre: complex) -> np.ndarray:
    """Kilometres east plus i times north of `centre`, of points in space. It is 1% short at 1,500 km."""
    east = unit_vectors(np.array(centre.real + 90), np.array(0.0))
    north = unit_vectors(np.array(centre.real), np.array(centre.imag + 90))
    return points @ (east + 1j * north)


def wrapped(lon: np.ndarray) -> np.ndarray:
    return (lon + 180) % 360 - 180


def box_around(places: np.ndarray, margin_km: float) -> Box:
    """The narrowest box, whether or not it crosses 180°."""
    margin = margin_km / KM_PER_DEGREE
    south, north = max(places.imag.min() - margin, -90), min(places.imag.max() + margin, 90)
    lon = np.unique(wrapped(places.real))
    gaps = np.diff(lon, prepend=lon[-1] - 360)
    widening = margin / np.cos(np.radians(min(abs(places.imag).max() + margin / 2, 89)))
    west, width = lon[gaps.argmax()] - widening, min(360 - gaps.max() + 2 * widening, 360)
    return float(west), float(south), float(west + width), float(north)
