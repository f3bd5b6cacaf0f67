"""Fixed sets of simulated scenes for setting a model's thresholds and for scoring it."""

from collections.abc import Iterator

import numpy as np

from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.plumes import random_plume
from cloudtracks.simulate.scenes import SimulatedScene, paths_within, simulate_scene
from cloudtracks.simulate.window import Window

VALIDATION_SEED, TEST_SEED = 101, 202


def mostly_low_cloud(rng: np.random.Generator) -> Weather:
    return Weather(rng.uniform(0.85, 1), rng.uniform(0, 0.05), streaks=rng.uniform(0.1, 0.7))


def scenes_with_tracks(seed: int, count: int) -> Iterator[SimulatedScene]:
    """Half granules of mostly low cloud. Every plume counts, however faint it comes out."""
    window = Window(1015)
    for index in range(count):
        rng = np.random.default_rng([seed, 1, index])
        plumes = [random_plume(rng, path) for path in paths_within(rng, window, 1 + index % 15)]
        yield simulate_scene(rng, window, plumes, mostly_low_cloud(rng))


def granules_without_tracks(seed: int, count: int) -> Iterator[SimulatedScene]:
    """Whole granules in any weather, land included."""
    for index in range(count):
        rng = np.random.default_rng([seed, 2, index])
        yield simulate_scene(rng, Window(2030), weather=Weather.random(rng))
