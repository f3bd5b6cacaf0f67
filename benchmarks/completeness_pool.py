"""A pool of small simulated granules, each scanned from its L1B file and planted in under every condition.

A member has one sky and one set of plumes, so the conditions differ in nothing but what they name.
"""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from cloudtracks import lines
from cloudtracks.catalogue.records import as_table
from cloudtracks.detect.bundle import Bundle
from cloudtracks.modis import radiometry
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan.granule import scan_granule
from cloudtracks.scan.planted import Planting, plant_granule
from cloudtracks.simulate.clouds import Weather, sky
from cloudtracks.simulate.granules import _CALIBRATION, Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.plumes import Plume, render, varied_plume
from cloudtracks.simulate.scenes import add_noise, paths_within, scatter_plumes
from cloudtracks.simulate.window import Window

FOLDER = Path("runs/completeness")
KINDS = ("faint", "varied")
CONDITIONS = ("clean", "noisier", "fewer", "fainter", "rougher")
OVERPASS = Overpass(-145, 30, scans=32)
WINDOW = Window(OVERPASS.rows)
START = datetime(2016, 6, 1, 20, 30, tzinfo=UTC)
TRACKS, ROUNDS = 16, 2
NOISE_KELVIN, ROUGHER, FAINTER = 0.5, 2.5, 0.65


@dataclass(frozen=True, eq=False)
class Member:
    """A granule's record, its rows of planted tracks, and the length of the plumes that play the truth."""

    record: pa.Table
    planted: pa.Table
    true_km: float


def _plumes(kind: str, rng: np.random.Generator) -> list[Plume]:
    """`faint` ones are all near the detector's limit. `varied` ones differ fivefold, and reach the edge."""
    count = rng.poisson(TRACKS)
    if kind == "faint":
        return [replace(p, strength=0.13 * p.strength) for p in scatter_plumes(rng, WINDOW, count)]
    plumes = [varied_plume(rng, path) for path in paths_within(rng, WINDOW, count)]
    return [replace(p, strength=0.35 * p.strength) for p in plumes]


def granules_of(
    kind: str, seed: int, member: int, starts: dict[str, datetime]
) -> Iterator[tuple[str, Granule, float]]:
    """For each condition that has a start: its name, the granule, and its plumes' km."""
    ships, air = (np.random.default_rng([seed, member, part]) for part in range(2))
    plumes = _plumes(kind, ships)
    fields = [render(ships, plume, WINDOW.origin_km, WINDOW.ground_shape) for plume in plumes]
    weather = Weather(low_cloud=1, texture=0.4, streaks=0.1)
    if kind == "varied":
        weather = Weather(*air.uniform((0.8, 0), (1, 0.05)), texture=air.uniform(0.25, 0.6), streaks=0.3)
    kept = {name: [n for n in range(len(plumes)) if name != "fewer" or (n + member) % 4] for name in starts}
    nothing, skies = np.zeros(WINDOW.ground_shape, np.float32), {}
    rough = replace(weather, texture=weather.texture * ROUGHER)
    for own, names in ((weather, [n for n in starts if n != "rougher"]), (rough, {"rougher"} & {*starts})):
        if not names:
            continue
        amounts = [
            np.max([nothing, *(fields[n] for n in kept[name])], axis=0)
            * (FAINTER if name == "fainter" else 1)
            for name in names
        ]
        ground = sky(np.random.default_rng([seed, member, 2]), WINDOW.ground_shape, own, np.array(amounts))
        for index, name in enumerate(names):
            skies[name] = [WINDOW.observe(field[index]) for field in ground[:3]]
            add_noise(np.random.default_rng([seed, member, 3]), WINDOW, *skies[name])
    for condition, start in starts.items():
        name = GranuleName("MOD021KM", start, "061", "2023001000000")
        granule = Granule.showing(name, OVERPASS.swath(start), *skies[condition])
        if condition in ("noisier", "fewer"):
            (scale, offset), counts = _CALIBRATION["20"], granule.counts["20"]
            kelvin = radiometry.temperature("20", (counts - offset) * scale)
            kelvin += air.normal(0, NOISE_KELVIN, kelvin.shape)
            counts[:] = np.rint(radiometry.radiance("20", kelvin) / scale + offset)
        yield condition, granule, sum(lines.length(plumes[n].path_km) for n in kept[condition])


def member_of(kind: str, seed: int, member: int) -> dict[str, Member]:
    """Made once, and kept in FOLDER. A fall needs the most granules, so odd members serve only that."""
    if not (path := FOLDER / f"{kind}-{seed}-{member}.pickle").exists():
        # The name seeds the planting, so each has its own.
        first = START.replace(year=START.year + member // 16) + timedelta(member % 16)
        names = ("clean", "fewer") if member % 2 else CONDITIONS
        starts = {name: first + timedelta(minutes=n + 5 * (seed % 3)) for n, name in enumerate(names)}
        made = {name: _scanned(*rest) for name, *rest in granules_of(kind, seed, member, starts)}
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(made))
    return pickle.loads(path.read_bytes())


def _scanned(granule: Granule, true_km: float) -> Member:
    bundle = Bundle.open()
    with TemporaryDirectory() as folder:
        path = granule.write(Path(folder), compress=False)
        record = scan_granule(granule.name, path, bundle, None).record
        planted = plant_granule(Planting(bundle, ROUNDS, path), record.granule | {"tracks": record.tracks})
    return Member(as_table([record]), planted, true_km)
