"""A wind that is known everywhere, and files in ERA5's layout that get it wrong by a chosen amount.

Places are unit vectors along the last axis, times are hours from a day's first overpass, and winds are
complex numbers in m/s: east plus i times north.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import xarray

from cloudtracks.modis.geolocation import lon_lat, unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM

ERRORS = ("patchy", "offset", "turned")

_STEP_H = 0.2


@dataclass(frozen=True, eq=False)
class Waves:
    """Travelling waves that blow along their crests, and so neither gather air nor spread it."""

    numbers: np.ndarray
    frequencies: np.ndarray
    phases: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def random(
        cls, rng: np.random.Generator, lon: float, lat: float, rms: float, km: range, hours: range
    ) -> Self:
        """Twelve, with wavelengths and periods in these ranges."""
        bearings = np.exp(2j * np.pi * rng.random(12))
        lengths = np.exp(rng.uniform(np.log(km.start), np.log(km.stop), 12))
        numbers = _as_vectors(place_of(lon, lat), bearings * 2 * np.pi * EARTH_RADIUS_KM / lengths)
        frequencies = 2 * np.pi / rng.uniform(hours.start, hours.stop, 12)
        return cls(numbers, frequencies, rng.uniform(0, 2 * np.pi, 12), 1j * bearings * rms / np.sqrt(6))

    def at(self, places: np.ndarray, hours: float) -> np.ndarray:
        angles = places @ self.numbers.T + self.frequencies * hours + self.phases
        return np.cos(angles.astype(np.float32)) @ self.amplitudes


@dataclass(frozen=True, eq=False)
class TrueWind:
    """A steady flow, the weather, and `eddies` that are too small for any reanalysis."""

    lon: float
    lat: float
    steady: complex
    weather: Waves
    eddies: Waves

    @classmethod
    def random(cls, rng: np.random.Generator, lon: float, lat: float) -> Self:
        steady = complex(rng.uniform(4, 10) * np.exp(2j * np.pi * rng.random()))
        weather = Waves.random(rng, lon, lat, 2.5, range(900, 4000), range(24, 96))
        return cls(lon, lat, steady, weather, Waves.random(rng, lon, lat, 0.4, range(60, 300), range(4, 16)))

    def carry(self, places: np.ndarray, released: np.ndarray, until: float) -> np.ndarray:
        """Where air that was at `places` at the hours `released` lies in the end, by Heun's method."""

        def velocity(places: np.ndarray, hours: float) -> np.ndarray:
            wind = self.steady + self.weather.at(places, hours) + self.eddies.at(places, hours)
            return _as_vectors(places, wind * 3.6 / EARTH_RADIUS_KM)

        places = places.copy()
        for end in np.arange(until, released.min(initial=until), -_STEP_H)[::-1]:
            moving = released < end
            start, step = places[moving], np.minimum(end - released[moving], _STEP_H)[:, None]
            first = velocity(start, end - _STEP_H)
            places[moving] = start + step * (first + velocity(start + step * first, end)) / 2
        return places / np.linalg.norm(places, axis=-1, keepdims=True)

    def reanalysis(
        self, rng: np.random.Generator, zero: datetime, error: str = "patchy", wrong_by: float = 1.5
    ) -> xarray.Dataset:
        """Hourly winds at 10 m around the place. `wrong_by` is the error vector's root mean square, in m/s.

        An `offset` is the same everywhere. A `turned` wind is slower and to one side, as at the surface
        beneath a cloud. A `patchy` error changes over hundreds of kilometres and within the day.
        """
        hours, lon = np.arange(-26, 6), round(self.lon) + np.arange(-20, 20.1, 0.5)
        lat = round(self.lat) + np.arange(14, -14.1, -0.5)
        places = place_of(*np.meshgrid(lon, lat))
        wind = self.steady + np.array([self.weather.at(places, float(hour)) for hour in hours])
        if error == "patchy":
            patches = Waves.random(rng, self.lon, self.lat, 1, range(300, 3000), range(12, 72))
            wrong = np.array([patches.at(places, float(hour)) for hour in hours])
        elif error == "turned":
            wrong = wind * (-0.6 + 0.8j)
        else:
            wrong = np.full(wind.shape, np.exp(2j * np.pi * rng.random()))
        wind += wrong * wrong_by / np.sqrt(np.mean(abs(wrong) ** 2))
        times = np.datetime64(zero.replace(tzinfo=None), "s") + hours * np.timedelta64(3600, "s")
        axes = {"valid_time": times, "latitude": lat, "longitude": lon % 360}
        parts = {"u10": wind.real, "v10": wind.imag}
        return xarray.Dataset(
            {name: (tuple(axes), part.astype("f4"), {"units": "m s**-1"}) for name, part in parts.items()},
            axes,
        )


def place_of(lon: np.ndarray | float, lat: np.ndarray | float) -> np.ndarray:
    return np.moveaxis(unit_vectors(np.asarray(lon), np.asarray(lat)), 0, -1)


def degrees_of(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return lon_lat(np.moveaxis(places, -1, 0))


def _as_vectors(places: np.ndarray, east_north: np.ndarray) -> np.ndarray:
    east = np.cross((0, 0, 1), places)
    east /= np.linalg.norm(east, axis=-1, keepdims=True)
    return east_north.real[..., None] * east + east_north.imag[..., None] * np.cross(places, east)
