"""What is known of Terra's granule 2002121.1920, and how well a file fits that.

Points are (x, y) in its top half. Pictures are compared by the ranks of patches, which no stretch changes.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy import stats

from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.geometry import COLUMNS, EARTH_RADIUS_KM
from cloudtracks.ocean import is_ocean

START = datetime(2002, 5, 1, 19, 20, tzinfo=UTC)
ROWS = 1015
DERIVED_FILE = Path(__file__).with_name("derived.json")

# A patch's median keeps its rank under any stretch, which its mean would not.
PATCH_PX = 25
PATCHES = np.array([(x, y) for y in range(56, ROWS, 112) for x in range(60, 1354, 112)])
SHARES = np.linspace(0, 1, 17)

# Model-labelled, by eye: a stretch of each of the plainest tracks.
STRETCHES = [
    [(90, 765), (102, 850), (115, 920), (135, 990)],
    [(160, 675), (135, 740), (112, 805)],
    [(50, 890), (68, 950), (88, 1005)],
    [(135, 545), (175, 575), (215, 580)],
    [(175, 432), (215, 465), (255, 484), (290, 480)],
    [(205, 392), (260, 393), (300, 380)],
    [(385, 290), (340, 337), (300, 400), (275, 455)],
    [(385, 345), (345, 392), (315, 440)],
    [(8, 25), (25, 70), (38, 110)],
    [(395, 705), (378, 750), (366, 790)],
]

UPRIGHT = "the right way up"
# Whether x and y are reversed.
TURNS = {
    UPRIGHT: (False, False),
    "flipped top to bottom": (False, True),
    "flipped left to right": (True, False),
    "flipped both ways, or turned by 180 degrees": (True, True),
}

_STEP_PX = 8
_REACH_PX = 400
_LEAST_SEEN = 0.6

REACH_KM = 360

_STEP_KM = 4
_TWISTS_DEGREES = np.arange(-4, 5)
_KM_PER_DEGREE = np.radians(EARTH_RADIUS_KM)


@cache
def derived() -> dict[str, np.ndarray]:
    """What scripts/derive_check.py took from the picture.

    For each colour, `ranks` orders the medians of `PATCHES`, and `levels` has the grey levels at `SHARES`.
    `land` and `sea` are cloudless points near the coast.
    """
    return {name: np.array(values) for name, values in json.loads(DERIVED_FILE.read_bytes()).items()}


@dataclass(frozen=True)
class Placement:
    """The known picture shows with this `turn`, and lies `shift` (x, y) from the granule's top half.

    `match` is the best rank correlation there between any of its colours and any of the granule's.
    """

    turn: str
    shift: tuple[int, int]
    match: float


def patch_medians(grey: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """The median around each pixel, or -1 where gaps would move it."""
    spoilt = cv2.blur(bad.astype(np.float32), (PATCH_PX, PATCH_PX)) > 0.35
    return np.where(spoilt, np.int16(-1), cv2.medianBlur(grey, PATCH_PX))


def correlations(medians: Sequence[np.ndarray], shifts: np.ndarray, turn: str = UPRIGHT) -> np.ndarray:
    """Rank correlations by shift, plane and known colour. They are 0 where too few patches are seen."""
    patches = np.where(TURNS[turn], (COLUMNS - 1, ROWS - 1) - PATCHES, PATCHES)
    x, y = np.moveaxis(shifts[:, None] + patches, 2, 0)
    rows = len(medians[0])
    inside = (x >= 0) & (x < COLUMNS) & (y >= 0) & (y < rows)
    x, y = x.clip(0, COLUMNS - 1), y.clip(0, rows - 1)
    theirs = derived()["ranks"].T.astype(float)
    found = []
    for plane in medians:
        values = np.where(inside, plane[y, x], -1)
        seen = (values >= 0).astype(float)
        count = seen.sum(axis=1, keepdims=True).clip(1)
        ours = stats.rankdata(values, axis=1) * seen
        ours -= seen * ours.sum(axis=1, keepdims=True) / count
        spread = (ours**2).sum(axis=1, keepdims=True) * (seen @ theirs**2 - (seen @ theirs) ** 2 / count)
        found.append(ours @ theirs / np.sqrt(spread.clip(1)) * (count >= _LEAST_SEEN * len(theirs)))
    return np.stack(found, axis=1)


def place(medians: Sequence[np.ndarray]) -> Placement:
    """Any plane may match any colour, so that swapped bands do not hide how the picture lies."""
    across = np.arange(-_REACH_PX, _REACH_PX + 1, _STEP_PX)
    down = np.arange(-_REACH_PX, max(len(medians[0]) - ROWS, 0) + _REACH_PX, _STEP_PX)
    nearby = np.arange(-_STEP_PX, _STEP_PX + 1)
    found = []
    for turn in TURNS:
        x, y = _best(medians, turn, across, down).shift
        found.append(_best(medians, turn, x + nearby, y + nearby))
    return max(found, key=lambda placement: placement.match - _handicap(placement.shift[1]))


def _best(medians: Sequence[np.ndarray], turn: str, across: np.ndarray, down: np.ndarray) -> Placement:
    shifts = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)
    matches = correlations(medians, shifts, turn).max(axis=(1, 2))
    best = np.argmax(matches - _handicap(shifts[:, 1]))
    x, y = shifts[best].tolist()
    return Placement(turn, (x, y), float(matches[best]))


def _handicap(rows_down: np.ndarray | int) -> np.ndarray | float:
    """Whatever the lower half shows, it must not win over a match in the top half."""
    return 0.1 * (rows_down > _REACH_PX)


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
    land, sea = derived()["land"], derived()["sea"]
    at_sea = np.arange(len(land) + len(sea)) >= len(land)
    lon, lat = swath.lon_lat_at(*(np.concatenate([land, sea]) + shift).T.astype(float))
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
