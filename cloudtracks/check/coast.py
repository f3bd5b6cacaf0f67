"""How far a granule's positions are from putting the picture's cloudless land and sea on the right sides."""

from dataclasses import dataclass

import numpy as np

from cloudtracks.check import known
from cloudtracks.composites.ocean import is_ocean
from cloudtracks.modis.geolocation import Swath, lon_lat
from cloudtracks.modis.geometry import EARTH_RADIUS_KM

REACH_KM = 360

_STEP_KM = 4
_TWISTS_DEGREES = np.arange(-4, 5)
_KM_PER_DEGREE = np.radians(EARTH_RADIUS_KM)


@dataclass(frozen=True)
class CoastFit:
    """The positions lie this far from where they fit best, and there `share` of the points are right."""

    east_km: float
    north_km: float
    share: float

    @property
    def km(self) -> float:
        return float(np.hypot(self.east_km, self.north_km))

    @property
    def direction(self) -> str:
        names = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
        return names[round(np.degrees(np.arctan2(self.east_km, self.north_km)) / 45) % 8]


def fit_coast(swath: Swath, shift: tuple[int, int]) -> CoastFit:
    """`shift` is where the known picture lies in the granule."""
    land, sea = known.derived()["land"], known.derived()["sea"]
    at_sea = np.arange(len(land) + len(sea)) >= len(land)
    lon, lat = lon_lat(swath.locate(*(np.concatenate([land, sea]) + shift).T.astype(float)))
    east_per_degree = _KM_PER_DEGREE * np.cos(np.radians(lat))
    # Complex numbers hold kilometres east and north.
    around = (lon - lon.mean()) * east_per_degree + 1j * (lat - lat.mean()) * _KM_PER_DEGREE
    steps = np.arange(-REACH_KM, REACH_KM + 1, _STEP_KM)
    errors = (steps + 1j * steps[:, None]).ravel()
    errors = errors[np.argsort(abs(errors))]  # Of equal fits, the nearest wins.
    shares = np.zeros(len(errors))
    # The coast is 800 km long, so a slight twist would otherwise spoil every fit.
    for twist in np.radians(_TWISTS_DEGREES):
        moves = around * (np.exp(1j * twist) - 1) - errors[:, None]
        ocean = is_ocean(lon + moves.real / east_per_degree, lat + moves.imag / _KM_PER_DEGREE)
        shares = np.maximum(shares, (ocean == at_sea).mean(axis=1))
    best = errors[shares.argmax()]
    return CoastFit(float(best.real), float(best.imag), float(shares.max()))
