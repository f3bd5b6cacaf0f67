"""Years of simulated looks and ship traffic, with a known fall, to hold the statistics to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from scipy.signal import lfilter

from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.demo.lanes import PACIFIC_LANES, Ground, Lane, lay_lanes
from cloudtracks.regions import Box

MIN_SCORE = 0.55
MEAN_LENGTH_KM = 180.0
COVERAGE_CHANGES = ("place", "season", "platform", "view")

# By view class: the share of the swath, and of the tracks there that are found.
_SWATH_SHARES = np.array([0.32, 0.21, 0.2, 0.27])
_FOUND_SHARES = np.array([1, 0.9, 0.7, 0.4])
_PLATFORM_FACTORS = np.array([1.15, 0.85])


@dataclass(frozen=True)
class History:
    """Tracks fall by the share `fall` on the day of the `rule`. The coverage `changes` then too.

    Each change favours where tracks are plentiful, so that a plain rate hides the fall. Spreads are
    standard deviations of the log of the rate, over the whole area at once.

    From the day `eca_rule`, the share `eca_fall` of the tracks inside the control area is gone too. With no
    `lanes`, traffic is even within each 5° cell.
    """

    years: Sequence[int] = range(2015, 2022)
    months: Sequence[int] = range(1, 13)
    days: Sequence[int] = range(1, 32)
    boxes: Sequence[Box] = ((-155, 25, -125, 45),)
    rule: date = date(2020, 1, 1)
    fall: float = 0.25
    changes: Sequence[str] = COVERAGE_CHANGES
    tracks_per_million_km2: float = 4.0
    seen_share: float = 0.8
    weather_spread: float = 0.4
    weather_memory: float = 0.6
    month_spread: float = 0.05
    year_spread: float = 0.03
    year_memory: float = 0
    lanes: Sequence[Lane] = ()
    eca_rule: date = date(2015, 1, 1)
    eca_fall: float = 0


DEMO = History(
    years=range(2013, 2022),
    days=range(1, 32, 2),
    tracks_per_million_km2=8,
    boxes=[(-155, 25, -115, 50)],
    lanes=PACIFIC_LANES,
    eca_fall=0.6,
)


@dataclass(frozen=True, eq=False)
class Skies:
    """Arrays by day, platform and 5° cell. `tracks` counts those that a look would find, `seen` or not.

    `usual_tracks` is what that count averages over all the weather that the month could have had.
    """

    days: np.ndarray
    west: np.ndarray
    south: np.ndarray
    ground: Ground
    seen: np.ndarray
    view_class: np.ndarray
    ocean_km2: np.ndarray
    low_cloud_km2: np.ndarray
    usual_tracks: np.ndarray
    tracks: np.ndarray


def simulate_skies(history: History, rng: np.random.Generator) -> Skies:
    days = np.arange(f"{history.years[0]}-01-01", f"{history.years[-1] + 1}-01-01", dtype="datetime64[D]")
    month = days.astype("datetime64[M]").astype(int) - 12 * (history.years[0] - 1970)
    kept = np.isin(month % 12 + 1, history.months)
    kept &= np.isin((days - days.astype("datetime64[M]")).astype(int) + 1, history.days)
    days, month = days[kept], month[kept]
    west, south = _cells(history.boxes)
    shape = (len(days), 2, len(west))

    def noise(spread: float, size: tuple[int, ...], memory: float = 0) -> np.ndarray:
        """Log-normal with a mean of 1. Each value keeps `memory` of the one before."""
        steps = rng.standard_normal(size)
        steps[1:] *= np.sqrt(1 - memory**2)
        return np.exp(spread * lfilter([1], [1, -memory], steps, axis=0) - spread**2 / 2)

    after = (days >= np.datetime64(history.rule))[:, None, None]
    summer = -np.cos(2 * np.pi * (month[:, None, None] + 0.5) / 12) * np.sign(south + 1)
    ground = lay_lanes(west, south, history.lanes)
    lanes = ground.traffic.sum(axis=1) / ground.ocean.sum(axis=1)
    if not history.lanes:  # A broad band runs across each box, and traffic thickens towards its eastern end.
        lanes = (0.3 + np.exp(-(((south + 0.3 * west) % 20 - 10) ** 2) / 30)) * np.exp((west % 40 - 20) / 30)
    busy = lanes > np.median(lanes)
    view_class = rng.choice(len(_SWATH_SHARES), shape, p=_SWATH_SHARES)
    seen = rng.random(shape) < history.seen_share
    losses = {
        "place": ~after & busy & (rng.random(shape) < 0.7),
        "season": after & (summer < 0) & (rng.random((len(days), 1, 1)) < 0.7),
        "platform": after & (np.arange(2)[:, None] == 1) & (rng.random((len(days), 1, 1)) < 0.8),
        "view": after & (view_class >= 2) & (rng.random(shape) < 0.8),
    }
    for change in history.changes:
        seen &= ~losses[change]

    whole_km2 = (111.2 * PLACE_DEGREES) ** 2 * np.cos(np.radians(south + 2.5))
    ocean = np.broadcast_to(whole_km2 * ground.ocean.mean(axis=1), shape)
    low_cloud = ocean * (0.55 + 0.1 * summer) * rng.uniform(0.5, 1.5, shape)
    usual = low_cloud * history.tracks_per_million_km2 / 1e6 * lanes / lanes.mean() * (1 + 0.5 * summer)
    usual *= _FOUND_SHARES[view_class] * _PLATFORM_FACTORS[:, None] * (1 - history.fall * after)
    usual *= noise(history.year_spread, (len(history.years), 1, 1), history.year_memory)[month // 12]
    usual *= noise(history.month_spread, (12 * len(history.years), 1, 1))[month]
    weather = noise(history.weather_spread, (len(kept), 1, 1), history.weather_memory)[kept]
    local = noise(0.7, (len(kept), 1, len(west)), history.weather_memory)[kept]
    tracks = rng.poisson(usual * weather * local)
    return Skies(days, west, south, ground, seen, view_class, ocean, low_cloud, usual, tracks)


def _cells(boxes: Sequence[Box]) -> np.ndarray:
    """The corners of the 5° cells in the boxes that are at least a tenth ocean."""
    west, south = np.mgrid[-180:180:PLACE_DEGREES, -90:90:PLACE_DEGREES].reshape(2, -1)
    inside = np.any([(west >= w) & (west < e) & (south >= s) & (south < n) for w, s, e, n in boxes], axis=0)
    west, south = west[inside], south[inside]
    return np.array([west, south])[:, lay_lanes(west, south, ()).ocean.mean(axis=1) >= 0.1]
