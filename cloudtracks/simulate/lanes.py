"""Ships in busy lanes, and the tracks that some of them leave in a known wind."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyproj
from scipy.spatial import KDTree

from cloudtracks import lines
from cloudtracks.modis.geometry import EARTH_RADIUS_KM
from cloudtracks.simulate.noise import wobble
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.plumes import Plume
from cloudtracks.simulate.window import Window
from cloudtracks.simulate.winds import TrueWind, place_of

# From the day's first overpass. They reach back over the day before, for the rate of chance matches.
HOURS = np.arange(-50, 5.01, 1 / 6)

_LANES, _LANE_KM, _LANE_SPREAD_KM = 3, 7000, 30
_KM_PER_KNOT_HOUR = 1.852


@dataclass(frozen=True, eq=False)
class Ship:
    """`places` are at HOURS. Its track shows between the two ages of `visible_h`, if it makes one."""

    mmsi: int
    type_code: int
    places: np.ndarray
    visible_h: tuple[float, float] | None

    def at(self, hours: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(hours, HOURS, axis) for axis in self.places.T])


@dataclass(frozen=True, eq=False)
class Trail:
    """A ship's visible exhaust at an overpass, from the youngest to the oldest."""

    mmsi: int
    ages_h: np.ndarray
    places: np.ndarray
    plume: Plume


@dataclass(frozen=True, eq=False)
class Traffic:
    wind: TrueWind
    ships: list[Ship]

    @classmethod
    def random(
        cls, rng: np.random.Generator, lon: float, lat: float, apart_km: float = 70, making: float = 0.35
    ) -> Self:
        """Three two-way lanes that cross near a place, with a ship every `apart_km`, and a fourth as many
        ships again on courses of their own. The share `making` leave tracks.
        """
        flat = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat, R=1000 * EARTH_RADIUS_KM, units="km")
        count = round(_LANE_KM / apart_km)
        lanes = [(1j * rng.uniform(-250, 250), rng.uniform(-0.7, 0.7)) for _ in range(_LANES)]
        routes = [lane for lane in lanes for _ in range(count)]
        routes += [
            (complex(*rng.uniform(-900, 900, 2)), rng.uniform(0, np.pi)) for _ in range(count * 3 // 4)
        ]
        numbers = 200_000_000 + rng.choice(500_000_000, len(routes), replace=False)
        ships = []
        for mmsi, (through, angle) in zip(numbers.tolist(), routes, strict=True):
            path = through + _course_km(rng) * np.exp(1j * angle) * rng.choice([-1, 1])
            visible = rng.uniform(0.05, 0.8), float(np.clip(rng.lognormal(np.log(7), 0.4), 3, 18))
            places = place_of(*flat(path.real, path.imag, inverse=True))
            code = int(rng.choice([70, 70, 79, 80, 80, 60]))
            ships.append(Ship(mmsi, code, places, visible if rng.random() < making else None))
        return cls(TrueWind.random(rng, lon, lat), ships)

    def trails(self, overpass: Overpass, hour: float) -> list[Trail]:
        """Those that reach into the granule, with paths in its kilometres."""
        making = [(ship, np.linspace(*ship.visible_h, 70)) for ship in self.ships if ship.visible_h]
        released = np.concatenate([hour - ages for _, ages in making])
        exhaust = np.concatenate([ship.at(hour - ages) for ship, ages in making])
        carried = self.wind.carry(exhaust, released, hour).reshape(len(making), -1, 3)
        trails = []
        for (ship, ages), places in zip(making, carried, strict=True):
            path, own = _in_granule_km(overpass, places), np.random.default_rng(ship.mmsi)
            inside = (abs(path[:, 0]) < 1150) & (path[:, 1] > 0) & (path[:, 1] < overpass.rows)
            if inside.any() and lines.length(path) > 10:
                widths = own.uniform(1.5, 3), 3 + ages[-1] * own.uniform(0.4, 1)
                plume = Plume(
                    path, *widths, own.uniform(0.6, 1.4), own.uniform(0.4, 0.9), own.uniform(0.1, 0.7)
                )
                trails.append(Trail(ship.mmsi, ages, places, plume))
        return trails


def age_map(trails: list[Trail], window: Window) -> np.ndarray:
    """The age in hours of the nearest exhaust within 20 km, on the window's ground grid, or else 0."""
    paths = np.concatenate([trail.plume.path_km for trail in trails])
    ages = np.concatenate([*(trail.ages_h for trail in trails), [0]])
    rows, columns = np.indices(window.ground_shape)
    cells = np.dstack([columns, rows]) + window.origin_km
    return ages[KDTree(paths).query(cells, distance_upper_bound=20)[1]]


def _course_km(rng: np.random.Generator) -> np.ndarray:
    """Along a lane that runs east through 0. A ship wanders, changes speed, and may alter course once."""
    count = len(HOURS)
    speed = rng.uniform(11, 22) * _KM_PER_KNOT_HOUR * (1 + 0.04 * wobble(rng, count, 30))
    heading = 0.025 * wobble(rng, count, 25).astype(float)
    if rng.random() < 0.3:
        heading += rng.uniform(-0.5, 0.5) * (rng.uniform(-8, 3) < HOURS)
    path = np.cumsum(speed * np.exp(1j * heading)) * (HOURS[1] - HOURS[0])
    now = complex(rng.uniform(-0.5, 0.5) * _LANE_KM, rng.normal(0, _LANE_SPREAD_KM))
    return path - path[np.searchsorted(HOURS, -4)] + now


def _in_granule_km(overpass: Overpass, places: np.ndarray) -> np.ndarray:
    """The inverse of `Overpass.ground`."""
    quarter, middle = EARTH_RADIUS_KM * np.pi / 2, overpass.rows / 2
    axes = place_of(*overpass.ground(np.array([(0, middle), (0, middle + quarter), (quarter, middle)])))
    up, forward, aside = axes @ places.T
    return np.column_stack([np.arcsin(aside), np.arctan2(forward, up)]) * EARTH_RADIUS_KM + (0, middle)
