"""Where simulated ships sail: lanes between ports, on a grid of 0.25° cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.ocean import is_ocean

STEP_DEGREES = 0.25
SIDE = round(PLACE_DEGREES / STEP_DEGREES)

_HALF_WIDTH_DEGREES = 0.5
# The traffic off the lanes, against that in the middle of a lane of weight 1.
_ELSEWHERE = 0.06


@dataclass(frozen=True)
class Lane:
    """It runs straight in lon and lat between its `points`."""

    weight: float
    points: Sequence[tuple[float, float]]


_LOS_ANGELES, _SAN_FRANCISCO, _JUAN_DE_FUCA = (-118.3, 33.6), (-122.7, 37.7), (-124.8, 48.5)
_HONOLULU = (-157.9, 21.2)
PACIFIC_LANES = (
    Lane(1, [_LOS_ANGELES, (-121, 34.3), (-130, 39.5), (-142, 45), (-160, 50.5)]),
    Lane(0.6, [_LOS_ANGELES, (-121, 33.6), (-140, 34.6), (-160, 34.2)]),
    Lane(0.6, [_SAN_FRANCISCO, (-134, 39.3), (-160, 41.5)]),
    Lane(0.4, [_SAN_FRANCISCO, (-141, 31), _HONOLULU]),
    Lane(0.4, [_LOS_ANGELES, (-138, 28.8), _HONOLULU]),
    Lane(0.8, [_JUAN_DE_FUCA, (-135, 49.3), (-150, 52)]),
    Lane(0.6, [_JUAN_DE_FUCA, (-125.5, 41), (-123.5, 36), (-119.5, 31.5), (-113, 23)]),
)


@dataclass(frozen=True, eq=False)
class Ground:
    """The centres of the small cells in some 5° cells, and what lies there. Each row is one 5° cell."""

    lon: np.ndarray
    lat: np.ndarray
    ocean: np.ndarray
    traffic: np.ndarray
    heading: np.ndarray


def lay_lanes(west: np.ndarray, south: np.ndarray, lanes: Sequence[Lane]) -> Ground:
    """`heading` is that of the busiest lane, in radians from east."""
    east, north = (STEP_DEGREES * (index + 0.5) for index in np.divmod(np.arange(SIDE**2), SIDE))
    lon, lat = west[:, None] + east, south[:, None] + north
    traffic, heading = np.full(lon.shape, _ELSEWHERE), np.full(lon.shape, -0.6)
    most, squeeze = np.full(lon.shape, _ELSEWHERE), np.cos(np.radians(lat))
    for lane in lanes:
        own = np.zeros(lon.shape)
        for (x0, y0), (x1, y1) in zip(lane.points, lane.points[1:], strict=False):
            # As complex numbers, in degrees of latitude.
            leg, offset = (x1 - x0) * squeeze + 1j * (y1 - y0), (lon - x0) * squeeze + 1j * (lat - y0)
            apart = abs(offset - leg * (offset / leg).real.clip(0, 1))
            own = np.maximum(own, lane.weight * np.exp(-((apart / _HALF_WIDTH_DEGREES) ** 2) / 2))
            heading, most = np.where(own > most, np.angle(leg), heading), np.maximum(own, most)
        traffic += own
    ocean = is_ocean(lon, lat)
    return Ground(lon, lat, ocean, traffic * ocean, heading)
