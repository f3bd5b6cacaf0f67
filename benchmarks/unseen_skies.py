"""L1B files with skies of kinds that the starter never saw, and true tracks that adapting does not plant."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cv2
import numpy as np

from cloudtracks import lines
from cloudtracks.images import find_pictures, read_image
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.clouds import sky
from cloudtracks.simulate.decks import patchwork, thickness_of
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.noise import Flow, Shape, fractal, log_uniform, standardised
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.plumes import Plume, render
from cloudtracks.simulate.scenes import add_noise, mostly_low_cloud
from cloudtracks.simulate.window import Window

# Adapting's settings were chosen on the first.
KINDS = ("mottled", "billows", "trade-wind")
OVERPASS = Overpass(-145, 28, scans=80)
WINDOW = Window(OVERPASS.rows)
SHARE_WITH_TRACKS = 0.4


def read_forms(data: Path) -> list[np.ndarray]:
    """Real trade-wind cloud, from pictures that the starter never learnt from."""
    paths = find_pictures([data / "cloud-patterns/full-size/train_images"])
    return [thickness_of(np.ascontiguousarray(read_image(path)[300:1000, :700, 0])) for path in paths]


def droplet_pattern(rng: np.random.Generator, kind: str, forms: Sequence[np.ndarray]) -> np.ndarray:
    """The logarithm of a factor on the 3.7 um reflectance. In the starter's skies that is smooth."""
    shape = WINDOW.ground_shape
    if kind == "mottled":
        return rng.uniform(0.07, 0.14) * fractal(rng, shape, rng.uniform(6, 12), 1.5, 0.9)
    if kind == "billows":
        phase = Flow(rng, shape).crosswind_km * (2 * np.pi / rng.uniform(9, 16))
        return rng.uniform(0.1, 0.18) * np.sin(phase + 2.2 * fractal(rng, shape, 30, 7))
    return rng.uniform(0.08, 0.15) * standardised(patchwork(rng, shape, forms))


def course(rng: np.random.Generator) -> np.ndarray:
    """A gently winding path in kilometres, wholly in the window."""
    while True:
        along = np.arange(rng.uniform(110, 420))
        swing = rng.uniform(0.1, 0.45) * np.sin(along / rng.uniform(25, 90) + rng.uniform(0, 7))
        angle = rng.uniform(0, 2 * np.pi) + swing
        path = np.cumsum(np.column_stack([np.cos(angle), np.sin(angle)]), axis=0)
        path += rng.uniform((-950, 0), (950, WINDOW.rows))
        if np.all((path > (-1000, 15)) & (path < (1000, WINDOW.rows - 15))):
            return path


def puffs(rng: np.random.Generator, path: np.ndarray, strength: float, shape: Shape) -> np.ndarray:
    """Aerosol as a trail of Gaussian puffs, which shares no code with `simulate.plumes`."""
    ground, spread = np.zeros(shape, np.float32), rng.uniform(0.1, 0.22)
    y, x = np.ogrid[-15:16, -15:16]
    for age, centre in enumerate(path - WINDOW.origin_km):
        sigma = np.sqrt(1 + spread**2 * age)
        column, row = np.rint(centre + rng.normal(0, 0.3 * sigma, 2)).astype(int)
        peak = strength * rng.lognormal(0, 0.4) * (1 - 0.4 * age / len(path)) / (2.5 * sigma)
        ground[row - 15 : row + 16, column - 15 : column + 16] += peak * np.exp(-(x**2 + y**2) / sigma**2 / 2)
    return cv2.GaussianBlur(ground, (0, 0), 0.5)


def granules(
    kind: str, seed: int, count: int, forms: Sequence[np.ndarray] = ()
) -> Iterator[tuple[Granule, list[np.ndarray]]]:
    """One a day, each with its true tracks in pixels. Even tracks are plumes, and odd ones puffs."""
    shape = WINDOW.ground_shape
    for day in range(count):
        rng = np.random.default_rng([KINDS.index(kind), seed, day])
        paths = [course(rng) for _ in range(rng.integers(2, 13) * (rng.random() < SHARE_WITH_TRACKS))]
        aerosol = np.zeros(shape, np.float32)
        for number, path in enumerate(paths):
            strength = log_uniform(rng, 0.6, 1.8)
            plume = Plume(path, rng.uniform(2, 3), rng.uniform(5, 10), strength)
            drawn = (
                puffs(rng, path, strength, shape)
                if number % 2
                else render(rng, plume, WINDOW.origin_km, shape)
            )
            np.maximum(aerosol, drawn, out=aerosol)
        visible, shortwave, kelvin, shows, _ = sky(rng, shape, mostly_low_cloud(rng), aerosol)
        pattern = (droplet_pattern(rng, kind, forms) * shows).astype(np.float32)
        fields = [
            WINDOW.observe(f) for f in (visible * np.exp(0.7 * pattern), shortwave * np.exp(pattern), kelvin)
        ]
        add_noise(rng, WINDOW, *fields)
        start = datetime(2016, 5, 1, 21, tzinfo=UTC) + timedelta(days=day)
        name = GranuleName("MOD021KM", start, "061", "2018059014343")
        truth = [WINDOW.to_pixels(lines.resample(path, 1)) for path in paths]
        yield Granule.showing(name, OVERPASS.swath(start), *fields), truth
