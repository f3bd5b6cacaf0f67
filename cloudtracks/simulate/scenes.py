"""Labelled scenes: a simulated sky with ship plumes as MODIS would see it, singly or in fixed sets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cloudtracks import lines
from cloudtracks.modis.geometry import ROWS_PER_SCAN, across_km
from cloudtracks.modis.stretch import equalise
from cloudtracks.simulate.clouds import Weather, sky
from cloudtracks.simulate.noise import log_uniform
from cloudtracks.simulate.plumes import Plume, random_path, random_plume, render, varied_plume
from cloudtracks.simulate.window import Window

VALIDATION_SEED, TEST_SEED = 101, 202


@dataclass(frozen=True, eq=False)
class SimulatedScene:
    """The channels of day-microphysics (%, %, K), how plainly low cloud shows, land, and the true tracks."""

    visible: np.ndarray
    shortwave: np.ndarray
    kelvin: np.ndarray
    low_cloud: np.ndarray
    land: np.ndarray
    plumes: Sequence[Plume]
    tracks: list[lines.Line]

    def image(self) -> np.ndarray:
        return np.dstack([equalise(channel) for channel in (self.visible, self.shortwave, self.kelvin)])


def paths_within(rng: np.random.Generator, window: Window, count: int) -> Iterator[np.ndarray]:
    """Random paths that lie wholly in the window."""
    left, right = across_km(window.column_numbers[[0, -1]])
    low, high = np.array([(left, window.first_row), (right, window.first_row + window.rows)])
    while count:
        path = random_path(rng, rng.uniform(low, high, 2))
        if np.all((path > low) & (path < high)):
            count -= 1
            yield path


def scatter_plumes(rng: np.random.Generator, window: Window, count: int) -> list[Plume]:
    """Plainly visible plumes that lie wholly in the window, away from the swath edge."""
    left, right = np.clip(across_km(window.column_numbers[[0, -1]]), -800, 800)
    low, high = np.array([(left, window.first_row), (right, window.first_row + window.rows)])
    plumes: list[Plume] = []
    for _ in range(200 * count):
        path = random_path(rng, rng.uniform(low, high, 2))
        if len(plumes) < count and len(path) > 90 and np.all((path > low + 8) & (path < high - 8)):
            plumes.append(Plume(path, rng.uniform(2, 3), rng.uniform(5, 10), rng.uniform(0.8, 1.3)))
    return plumes


def simulate_scene(
    rng: np.random.Generator,
    window: Window,
    plumes: Sequence[Plume] = (),
    weather: Weather | None = None,
    real: Sequence[np.ndarray] = (),
    ships: np.random.Generator | None = None,
) -> SimulatedScene:
    """With a generator of their own for the `ships`, a seed gives the same sky with them and without."""
    aerosol = np.zeros(window.ground_shape, np.float32)
    for plume in plumes:
        np.maximum(aerosol, render(ships or rng, plume, window.origin_km, window.ground_shape), out=aerosol)
    ground = sky(rng, window.ground_shape, weather or Weather(), aerosol, real)
    visible, shortwave, kelvin, low_cloud, land = (window.observe(field) for field in ground)
    add_noise(rng, window, visible, shortwave, kelvin)
    tracks = [lines.Line(window.to_pixels(lines.resample(p.path_km, 4)), head_known=True) for p in plumes]
    return SimulatedScene(visible, shortwave, kelvin, low_cloud, land, plumes, tracks)


def add_noise(rng: np.random.Generator, window: Window, *channels: np.ndarray) -> None:
    """Give the three channels the instrument's stripes and grain."""
    detector = (np.arange(window.rows)[:, None] + window.first_row) % ROWS_PER_SCAN
    for channel, spread in zip(channels, (0.15, 0.08, 0.04), strict=True):
        stripes = rng.normal(0, spread * log_uniform(rng, 0.1, 1.2), ROWS_PER_SCAN).astype(np.float32)
        grain = rng.standard_normal(channel.shape, dtype=np.float32)
        channel += stripes[detector] + spread * log_uniform(rng, 0.4, 2.5) * grain


def mostly_low_cloud(rng: np.random.Generator, cellular: bool = False) -> Weather:
    least = 0.7 if cellular else 0.85
    return Weather(
        rng.uniform(least, 1), rng.uniform(0, 0.05), streaks=rng.uniform(0.1, 0.7), cellular=cellular
    )


def scenes_with_tracks(seed: int, count: int, cellular: bool = False) -> Iterator[SimulatedScene]:
    """Half granules of mostly low cloud. Every plume counts, however faint it comes out."""
    window, make = Window(1015), varied_plume if cellular else random_plume
    for index in range(count):
        rng = np.random.default_rng([seed, 3 if cellular else 1, index])
        plumes = [make(rng, path) for path in paths_within(rng, window, 1 + index % 15)]
        yield simulate_scene(rng, window, plumes, mostly_low_cloud(rng, cellular))


def granules_without_tracks(seed: int, count: int, cellular: bool = False) -> Iterator[SimulatedScene]:
    """Whole granules in any weather, land included."""
    for index in range(count):
        rng = np.random.default_rng([seed, 4 if cellular else 2, index])
        yield simulate_scene(rng, Window(2030), weather=replace(Weather.random(rng), cellular=cellular))
