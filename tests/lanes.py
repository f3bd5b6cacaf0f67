"""A day with four ships across 180°, three of whose tracks are drawn exactly, by Terra and then by Aqua."""

from datetime import UTC, datetime, timedelta

import numpy as np

from cloudtracks import lines
from cloudtracks.simulate.ais import simulate_ais
from cloudtracks.simulate.lanes import HOURS, Ship, Traffic
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.window import Window
from cloudtracks.simulate.winds import TrueWind, Waves, place_of
from tests.drawn import ROWS, SCANS, record, scenes

# Aqua comes three hours later, in July.
ZERO = datetime(2016, 6, 30, 22, tzinfo=UTC)
OVERPASS = Overpass(180, 30, scans=SCANS)
MAKING, SILENT = [211000001, 211000002, 211000003], 211000004


def traffic():
    rng = np.random.default_rng(0)
    waves = [Waves.random(rng, 180, 30, rms, range(900, 2000), range(24, 48)) for rms in (0.7, 0.1)]
    starts = [(179.5, 30.2, -0.25), (183, 29.6, -0.3), (176, 30.8, -0.2), (185, 29.1, -0.25)]
    ships = [
        Ship(mmsi, code, place_of(lon + speed * HOURS, lat + 0 * HOURS), None if mmsi == SILENT else (0.2, 7))
        for mmsi, code, (lon, lat, speed) in zip([*MAKING, SILENT], (70, 80, 70, 60), starts, strict=True)
    ]
    return Traffic(TrueWind(180, 30, 4 - 1j, *waves), ships)


def sighting(day, hour, backwards=False, **named):
    """A scene, its record, and the true trails."""
    (scene,) = scenes(
        start=ZERO + timedelta(hours=hour), lon=180, product=f"M{'OY'[hour > 0]}D021KM", **named
    )
    trails = day.trails(OVERPASS, hour)
    paths = [Window(ROWS).to_pixels(lines.resample(trail.plume.path_km, 4)) for trail in trails]
    return scene, record(scene, *(lines.Line(path[:: -1 if backwards else 1], 0.9) for path in paths)), trails


def reports(day):
    return simulate_ais(np.random.default_rng(0), day.ships, ZERO)


def winds(day):
    return day.wind.reanalysis(np.random.default_rng(0), ZERO, "offset", 1.5)
