"""Where each pixel is, and how it was lit and seen, from the 5 km tie points."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cloudtracks.modis import geometry
from cloudtracks.modis.geometry import (
    COLUMNS,
    EARTH_RADIUS_KM,
    ROWS_PER_SCAN,
    TIE_COLUMNS,
    TIE_START,
    TIE_STEP,
)

_TIE_KM = geometry.across_km(TIE_COLUMNS)
_MIDDLE = (ROWS_PER_SCAN - 1) / 2

_BLOCK_X = np.arange(0.5, COLUMNS, 2)
# A scan is so nearly a great circle that positions 40 km apart give all the others.
_KNOTS = geometry.column_at(np.linspace(-1, 1, 60) * geometry.across_km(_BLOCK_X[-1]))
_FROM_KNOTS = np.array(
    [
        np.interp(geometry.across_km(_BLOCK_X), geometry.across_km(_KNOTS), unit)
        for unit in np.eye(len(_KNOTS))
    ],
    np.float32,
)
# Pixel areas follow the satellite's altitude, which changes slowly.
_SCANS_PER_AREA = 52


def unit_vectors(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """x, y and z along a new first axis."""
    lon, lat = np.radians(lon, dtype=float), np.radians(lat, dtype=float)
    level = np.cos(lat)
    return np.stack([level * np.cos(lon), level * np.sin(lon), np.sin(lat)])


def lon_lat(vectors: np.ndarray | list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = vectors
    return np.arctan2(y, x) * (180 / np.pi), np.arctan2(z, np.sqrt(x * x + y * y)) * (180 / np.pi)


def _between_ties(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tie column before each column, and the share of the ground distance from it to the next."""
    left = np.clip((column - TIE_START) // TIE_STEP, 0, len(TIE_COLUMNS) - 2).astype(int)
    return left, (geometry.across_km(column) - _TIE_KM[left]) / np.diff(_TIE_KM)[left]


_LEFT, _SHARE = _between_ties(np.arange(COLUMNS))


def _polynomial(*coefficients: np.ndarray) -> np.ndarray:
    """At every column, in the share of the way from the tie before it. The highest power comes first.

    This works on transposes, where taking a column copies one run of memory.
    """
    columns: list[np.ndarray] = [cv2.transpose(part.astype(np.float32)) for part in coefficients]
    total, *rest = (part.take(_LEFT, axis=0) for part in columns)
    for part in rest:
        total *= _SHARE.astype(np.float32)[:, None]
        total += part
    return cv2.transpose(total)


def _bend_columns(ties: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """Degrees at every column, on the parabola through two ties and the point midway."""
    step = short_way(np.diff(ties))
    bulge = 4 * (short_way(middles - ties[:, :-1]) - step / 2)
    return _polynomial(-bulge, step + bulge, ties)


def short_way(degrees: np.ndarray) -> np.ndarray:
    return degrees - 360 * np.rint(degrees / 360)


def _fill_rows(first: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Each scan from its own two tie rows, because neighbouring scans overlap."""
    share = (np.arange(ROWS_PER_SCAN, dtype=np.float32)[:, None] - TIE_START) / TIE_STEP
    weights = np.column_stack([np.ones_like(share), share])
    return (weights @ np.stack([first, step], axis=1)).reshape(-1, COLUMNS)


def fill_pixels(ties: np.ndarray) -> np.ndarray:
    """A smooth field at every pixel, as float32."""
    rows = _polynomial(np.diff(ties), ties)
    return _fill_rows(rows[::2], rows[1::2] - rows[::2])


@dataclass(frozen=True, eq=False)
class Swath:
    """Degrees at the tie points, each (2 x scans, 271), with NaN where a scan was lost."""

    lon: np.ndarray
    lat: np.ndarray
    sensor_zenith: np.ndarray
    sensor_azimuth: np.ndarray
    solar_zenith: np.ndarray
    solar_azimuth: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.lon) * TIE_STEP

    @property
    def scans(self) -> int:
        return len(self.lon) // 2

    @property
    def is_located(self) -> bool:
        """Whether any scan has all its positions."""
        return bool(np.isfinite(self.lon + self.lat).reshape(self.scans, -1).all(axis=1).any())

    @cached_property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude of every pixel, as float32."""
        if np.nanmax(abs(self.lat)) > 70:  # Near a pole, degrees are far from linear within a scan.
            return lon_lat([fill_pixels(axis) for axis in self.vectors])
        # Arctangents are slow, so they are taken only midway between ties, to bend the line between them.
        middles = lon_lat((self.vectors[..., 1:] + self.vectors[..., :-1]).astype(np.float32))
        lon, lat = (_bend_columns(*pair) for pair in zip((self.lon, self.lat), middles, strict=True))
        lon = _fill_rows(lon[::2], short_way(lon[1::2] - lon[::2]))
        if np.nanmax(abs(self.lon)) > 179:
            lon[lon > 180] -= 360
            lon[lon < -180] += 360
        return lon, _fill_rows(lat[::2], lat[1::2] - lat[::2])

    def locate(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Earth-centred kilometres of points on a smooth line in the image.

        This runs through the middle of each scan. Following the pixels would step backwards every ten
        rows near the swath edge.
        """
        rows, middles = self._middles
        above = np.clip(np.searchsorted(rows, y) - 1, 0, len(rows) - 2)
        down = (y - rows[above]) / np.diff(rows)[above]
        left, right = _between_ties(x)
        flat, corner = middles.reshape(3, -1), above * len(TIE_COLUMNS) + left
        upper, lower = (
            flat.take(at, axis=1) * (1 - right) + flat.take(at + 1, axis=1) * right
            for at in (corner, corner + len(TIE_COLUMNS))
        )
        vectors = upper + (lower - upper) * down
        return vectors * (EARTH_RADIUS_KM / np.linalg.norm(vectors, axis=0))

    def lon_lat_at(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`locate`, in degrees."""
        return lon_lat(self.locate(x, y))

    def angles_at(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Degrees at the nearest tie points, under the catalogue's names for them."""
        row, column = (
            np.rint((index - TIE_START) / TIE_STEP).astype(int).clip(0, size - 1)
            for index, size in zip((y, x), self.lon.shape, strict=True)
        )
        angles = {
            "view_zenith_deg": self.sensor_zenith,
            "solar_zenith_deg": self.solar_zenith,
            "glint_angle_deg": self.glint_angle,
            "view_azimuth_deg": self.sensor_azimuth,
            "solar_azimuth_deg": self.solar_azimuth,
        }
        return {name: degrees[row, column].astype(float) % 360 for name, degrees in angles.items()}

    def blocks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Longitude, latitude, view zenith and km² per pixel, for blocks of one scan by two columns."""
        y = np.arange(_MIDDLE, self.rows, ROWS_PER_SCAN)[:, None]
        bands = np.array_split(y, -(-len(y) // _SCANS_PER_AREA))
        areas = self.areas_km2(_BLOCK_X[None], np.array([band[len(band) // 2] for band in bands]))
        lon, lat = lon_lat(self.locate(_KNOTS[None], y).astype(np.float32) @ _FROM_KNOTS)
        view = np.interp(_BLOCK_X, TIE_COLUMNS, np.nanmean(self.sensor_zenith, axis=0))
        return lon, lat, view, areas.repeat([len(band) for band in bands], axis=0)

    def row_seeing(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The row that really sees the ground at `locate(x, y)`."""
        middle = np.floor((y + 0.5) / ROWS_PER_SCAN) * ROWS_PER_SCAN + _MIDDLE
        return middle + (y - middle) / np.interp(x, TIE_COLUMNS, self._overlap)

    def areas_km2(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Ground per pixel, counting what two scans both see only once."""
        across, along = self.steps_km(x, y)
        # The sphere's area is off from the ellipsoid's by under 1%.
        return np.linalg.norm(np.cross(across, along, axis=0), axis=0)

    def steps_km(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How `locate` changes with one column, and with one row."""
        return self.locate(x + 0.5, y) - self.locate(x - 0.5, y), self.locate(x, y + 0.5) - self.locate(
            x, y - 0.5
        )

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes and latitudes of a ring around the granule."""
        across = geometry.column_at(np.linspace(-1, 1, 21) * geometry.across_km(COLUMNS - 0.5))
        along = np.linspace(-0.5, self.rows - 0.5, 13)
        x = np.concatenate([across, np.full(11, across[-1]), across[::-1], np.full(11, across[0])])
        y = np.concatenate([np.full(21, along[0]), along[1:-1], np.full(21, along[-1]), along[-2:0:-1]])
        return self.lon_lat_at(x, y)

    @cached_property
    def glint_angle(self) -> np.ndarray:
        """Degrees between the view and the sun's mirror image, at the tie points."""
        view, sun = np.radians(self.sensor_zenith), np.radians(self.solar_zenith)
        turn = np.radians(self.sensor_azimuth - self.solar_azimuth)
        cosine = np.cos(view) * np.cos(sun) - np.sin(view) * np.sin(sun) * np.cos(turn)
        return np.degrees(np.arccos(cosine.clip(-1, 1)))

    @cached_property
    def vectors(self) -> np.ndarray:
        return unit_vectors(self.lon, self.lat)

    @cached_property
    def _middles(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and positions of the middles of the whole scans. A lone scan gives its tie rows."""
        middles = (self.vectors[:, ::2] + self.vectors[:, 1::2]) / 2
        whole = np.flatnonzero(np.isfinite(middles[0]).all(axis=1))
        if len(whole) == 1:
            ties = 2 * whole + (0, 1)
            return TIE_START + TIE_STEP * ties, self.vectors[:, ties]
        return whole * ROWS_PER_SCAN + _MIDDLE, middles.take(whole, axis=1)

    @cached_property
    def _overlap(self) -> np.ndarray:
        """Row spacing within a scan over that between scans: 1 at nadir, 2 at the edge."""
        rows, middles = self._middles
        steps: np.ndarray = self.vectors[:, 1::2] - self.vectors[:, ::2]
        within = np.linalg.norm(steps, axis=0) / TIE_STEP
        between = np.linalg.norm(np.diff(middles, axis=1), axis=0) / np.diff(rows)[:, None]
        return np.maximum(np.nanmean(within, axis=0) / np.maximum(between.mean(axis=0), 1e-12), 1)
