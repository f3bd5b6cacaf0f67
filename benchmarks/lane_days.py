"""Simulated days of busy lanes, as a user would hold them: Level 1B files, AIS and cloud products."""

import pickle
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.ais import simulate_ais
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.lanes import Traffic, Trail, age_map
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.scenes import mostly_low_cloud, simulate_scene
from cloudtracks.simulate.window import Window

SCANS = 90
PEAK_H = 3
# Open ocean, with the UTC hour of Terra's pass. The second lies across 180°, and Aqua comes after midnight.
_PLACES = ((-145, 35, 20), (180, 38, 22), (-95, -22, 17), (-35, 33, 13))
DAYS_WITH_CLOUDS = 8


@dataclass
class Day:
    zero: datetime
    traffic: Traffic
    trails: dict[str, list[Trail]]


def response(age_h: np.ndarray) -> np.ndarray:
    """The planted change in droplet radius, as a share."""
    return -0.2 * age_h / PEAK_H * np.exp(1 - age_h / PEAK_H)


def scanned_days(folder: Path, seed: int, count: int) -> list[Day]:
    """Write `catalogue`, `ais` and `mod06` in a folder, unless an earlier run has."""
    if not (truth := folder / "truth.pickle").exists():
        (folder / "ais").mkdir(parents=True, exist_ok=True)
        truth.write_bytes(pickle.dumps([_day(folder, seed, index) for index in range(count)]))
    return pickle.loads(truth.read_bytes())


def _day(folder: Path, seed: int, index: int) -> Day:
    rng = np.random.default_rng([seed, index])
    lon, lat, hour = _PLACES[index % len(_PLACES)]
    zero = datetime(2016, 4, 1, hour, tzinfo=UTC) + timedelta(6 * index)
    day, window = Day(zero, Traffic.random(rng, lon, lat), {}), Window(10 * SCANS)
    simulate_ais(rng, day.traffic.ships, zero).to_csv(folder / "ais" / f"{zero:%F}.csv", index=False)
    files = []
    for product, heading, minutes in (("MOD021KM", 192, 0), ("MYD021KM", 348, 5 * int(rng.integers(24, 45)))):
        name = GranuleName(product, zero + timedelta(minutes=minutes), "061", "2017001000000")
        overpass = Overpass(lon + rng.uniform(-2, 2), lat, heading, SCANS)
        trails = day.trails[name.granule_id] = day.traffic.trails(overpass, (minutes + 1) / 60)
        plumes, swath = [trail.plume for trail in trails], overpass.swath(name.start)
        scene = simulate_scene(rng, window, plumes, mostly_low_cloud(rng, cellular=index % 3 == 2))
        granule = Granule.showing(name, swath, scene.visible, scene.shortwave, scene.kelvin)
        files.append(granule.write(folder / "l1b", compress=False))
        if index < DAYS_WITH_CLOUDS and not minutes:
            change = response(age_map(trails, window))
            write_clouds(folder / "mod06", name, simulate_clouds(rng, swath, plumes, change))
    scan(ScanSettings(source=folder / "l1b", out=folder / "catalogue", workers=1, keep_composites=index < 2))
    for file in files:
        file.unlink()
    return day
