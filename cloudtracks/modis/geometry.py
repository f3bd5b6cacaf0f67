"""The MODIS scan pattern on a spherical Earth.

Each scan is 10 rows. A pixel grows from 1 km at nadir to 4.8 km by 2 km at the swath edge, so scans
overlap there: the bow-tie.
"""

import numpy as np
from numpy.typing import ArrayLike

COLUMNS = 1354
ROWS_PER_SCAN = 10
EARTH_RADIUS_KM = 6371.0
ALTITUDE_KM = 705.0
SCAN_SECONDS = 1.4771

# Positions and angles are given at every fifth pixel, starting from the third.
TIE_START, TIE_STEP = 2, 5
TIE_COLUMNS = np.arange(TIE_START, COLUMNS, TIE_STEP)


def scan_angle(column: ArrayLike) -> np.ndarray:
    """Radians from nadir at the satellite. A pixel is 1 km wide at nadir."""
    return (np.asarray(column, dtype=float) - (COLUMNS - 1) / 2) / ALTITUDE_KM


def view_zenith(column: ArrayLike) -> np.ndarray:
    """Radians from the vertical at the ground, negative in the first half of the scan."""
    return np.arcsin((1 + ALTITUDE_KM / EARTH_RADIUS_KM) * np.sin(scan_angle(column)))


def across_km(column: ArrayLike) -> np.ndarray:
    """Signed ground distance from nadir."""
    return EARTH_RADIUS_KM * (view_zenith(column) - scan_angle(column))


def column_at(distance_km: ArrayLike) -> np.ndarray:
    """The inverse of `across_km`."""
    arc = np.asarray(distance_km) / EARTH_RADIUS_KM
    angle = np.arctan2(np.sin(arc), 1 + ALTITUDE_KM / EARTH_RADIUS_KM - np.cos(arc))
    return angle * ALTITUDE_KM + (COLUMNS - 1) / 2


def pixel_width_km(column: ArrayLike) -> np.ndarray:
    column = np.asarray(column)
    return across_km(column + 0.5) - across_km(column - 0.5)


def pixel_length_km(column: ArrayLike) -> np.ndarray:
    """Size along the flight path: the slant range over the altitude."""
    orbit_km = EARTH_RADIUS_KM + ALTITUDE_KM
    slant_km = orbit_km * np.cos(scan_angle(column)) - EARTH_RADIUS_KM * np.cos(view_zenith(column))
    return slant_km / ALTITUDE_KM


def along_km(row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Distance along the flight path that a pixel sees. It equals the row at nadir and mid-scan."""
    from_middle = row % ROWS_PER_SCAN - (ROWS_PER_SCAN - 1) / 2
    return row + from_middle * (pixel_length_km(column) - 1)
