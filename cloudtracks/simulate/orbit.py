"""Where a simulated granule lies on Earth, and where the sun is."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from cloudtracks.modis import geometry
from cloudtracks.modis.geolocation import Swath, lon_lat, unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM, TIE_COLUMNS, TIE_START, TIE_STEP
from cloudtracks.modis.radiometry import towards_sun


@dataclass(frozen=True)
class Overpass:
    """The granule's centre, and the satellite's heading there. By day Terra heads 192° and Aqua 348°."""

    lon: float
    lat: float
    heading: float = 192.0
    scans: int = 203

    @property
    def rows(self) -> int:
        return self.scans * geometry.ROWS_PER_SCAN

    def ground(self, points_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude of (across, along) points."""
        return lon_lat(self._vectors(points_km[..., 0], points_km[..., 1]))

    def corners(self) -> list[tuple[float, float]]:
        left, right = geometry.across_km([0, geometry.COLUMNS - 1])
        lon, lat = self.ground(np.array([(left, 0), (right, 0), (right, self.rows), (left, self.rows)]))
        return list(zip(lon.tolist(), lat.tolist(), strict=True))

    def swath(self, time: datetime) -> Swath:
        rows = np.arange(TIE_START, self.rows, TIE_STEP)[:, None]
        up = self._vectors(geometry.across_km(TIE_COLUMNS), geometry.along_km(rows, TIE_COLUMNS))
        nadir = self._vectors(np.zeros(1), rows.astype(float))
        satellite = nadir * (1 + geometry.ALTITUDE_KM / EARTH_RADIUS_KM) - up
        elapsed = rows[:, 0] // geometry.ROWS_PER_SCAN * geometry.SCAN_SECONDS
        sun = np.column_stack([towards_sun(time + timedelta(seconds=seconds)) for seconds in elapsed])[
            ..., None
        ]
        fields = (*lon_lat(up), *_zenith_azimuth(up, satellite), *_zenith_azimuth(up, sun))
        return Swath(*(field.astype(np.float32) for field in fields))

    def _vectors(self, across_km: np.ndarray, along_km: np.ndarray) -> np.ndarray:
        centre = unit_vectors(np.array(self.lon), np.array(self.lat))
        east, north = _east_north(centre)
        forward = np.sin(np.radians(self.heading)) * east + np.cos(np.radians(self.heading)) * north
        across, along = np.broadcast_arrays(
            across_km / EARTH_RADIUS_KM, (along_km - self.rows / 2) / EARTH_RADIUS_KM
        )
        shares = np.stack([np.cos(across) * np.cos(along), np.cos(across) * np.sin(along), np.sin(across)])
        # The mirror sweeps from the right of the flight path to the left.
        return np.tensordot(np.column_stack([centre, forward, np.cross(centre, forward)]), shares, 1)


def _east_north(up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    east = np.stack([-up[1], up[0], np.zeros_like(up[0])]) / np.hypot(up[0], up[1])
    return east, np.cross(up, east, axis=0)


def _zenith_azimuth(up: np.ndarray, towards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    east, north, height = (np.sum(axis * towards, axis=0) for axis in (*_east_north(up), up))
    return np.degrees(np.arctan2(np.hypot(east, north), height)), np.degrees(np.arctan2(east, north))
