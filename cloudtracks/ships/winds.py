"""The wind around one overpass, and where it carries things. Times are seconds since 1970."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cloudtracks.ships.ground import KM_PER_DEGREE

# In the middle of the marine boundary layer, which carries the exhaust.
LEVEL_HPA = 950
# Winds that are further apart than this say too little about the hours between.
LONGEST_STEP_S = 6 * 3600
# MERRA-2 dates an hour's mean by its middle.
_OVERHANG_S = 1800
_STEP_S = 1800


@dataclass(frozen=True, eq=False)
class Axis:
    """Rising `values`. It reaches `overhang` beyond them, and across any step up to `longest`."""

    values: np.ndarray
    longest: float
    overhang: float

    @classmethod
    def of_times(cls, seconds: np.ndarray) -> "Axis":
        return cls(seconds, LONGEST_STEP_S, _OVERHANG_S)

    @classmethod
    def of_degrees(cls, values: np.ndarray, step: float) -> "Axis":
        """Half a cell on each side closes the crack between two files that meet, as at 180°."""
        return cls(values, 1.5 * step, 0.501 * step)

    def index(self, wanted: np.ndarray) -> np.ndarray:
        """Fractional indices, and -1 where it does not reach."""
        index = np.interp(wanted, self.values, np.arange(len(self.values)))
        if np.diff(self.values).max(initial=0) <= self.longest:
            index[abs(wanted - wanted.clip(self.values[0], self.values[-1])) > self.overhang] = -1
            return index
        nearest = np.rint(index)
        bridged = np.append(np.diff(self.values) <= self.longest, False)[index.astype(int)]
        close = abs(self.values[nearest.astype(int)] - wanted) <= self.overhang
        return np.where(bridged & (wanted >= self.values[0]), index, np.where(close, nearest, -1))


@dataclass(frozen=True, eq=False)
class Block:
    """The wind on one grid, as east plus i times north in m/s. Longitudes count from `west`."""

    times: Axis
    lat: Axis
    lon: Axis
    west: float
    values: np.ndarray

    def at(self, places: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        east_of = (places.real - self.west) % 360
        index = np.array([self.times.index(seconds), self.lat.index(places.imag), self.lon.index(east_of)])
        wind = ndimage.map_coordinates(self.values, index, order=1, mode="nearest")
        return np.where((index >= 0).all(axis=0), wind, np.nan)


@dataclass(frozen=True, eq=False)
class Winds:
    """`times` are those of all the files, whatever their areas."""

    blocks: Sequence[Block]
    times: Axis

    def at(self, places: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """NaN outside the files. `places` have one axis."""
        wind = np.full(len(places), np.nan, complex)
        for block in self.blocks:
            lacking = np.isnan(wind) & np.isfinite(places)
            wind[lacking] = block.at(places[lacking], seconds[lacking])
        return wind

    def carry(self, places: np.ndarray, start: np.ndarray, end: np.ndarray | float) -> np.ndarray:
        """Where the air at each place and `start` is by its `end`, by the midpoint rule."""
        shape = places.shape
        places, now, ends = (np.broadcast_to(own, shape).flatten() for own in (places, start, end))
        wind = self.at(places, now)
        while len(moving := np.flatnonzero((now < ends) & np.isfinite(places))):
            here, then = places[moving], now[moving]
            step = np.minimum(ends[moving] - then, _STEP_S)
            # The last step's wind finds the midpoint well enough, and so halves the look-ups.
            halfway = here + _degrees(wind[moving] * step / 2, here)
            wind[moving] = self.at(halfway, then + step / 2)
            places[moving] = here + _degrees(wind[moving] * step, halfway)
            now[moving] += _STEP_S
        return np.where(np.isfinite(places), places, complex(np.nan, np.nan)).reshape(shape)


def _degrees(metres: np.ndarray, places: np.ndarray) -> np.ndarray:
    return (metres.real / np.cos(np.radians(places.imag)) + 1j * metres.imag) / (1000 * KM_PER_DEGREE)
