"""A simulated labelled set for the head-to-head comparison.

uv run python -m benchmarks.crowded_scenes FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudtracks.detect.labelme import write_labelme
from cloudtracks.images import write_image
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.simulate.plumes import random_plume
from cloudtracks.simulate.scenes import mostly_low_cloud, paths_within, simulate_scene
from cloudtracks.simulate.window import Window

SIDE = 320
SPLITS = {"train": 600, "val": 40, "test": 120}


def write(folder: Path) -> None:
    """Each scene has 0 to 9 tracks, strong enough that a person would label them, anywhere in the swath."""
    for number, (split, count) in enumerate(SPLITS.items()):
        for index in range(count):
            rng = np.random.default_rng([303, number, index])
            window = Window(SIDE, SIDE, first_column=int(rng.integers(COLUMNS - SIDE + 1)))
            plumes = [
                replace(random_plume(rng, path), strength=rng.uniform(0.7, 1.5))
                for path in paths_within(rng, window, index % 10)
            ]
            scene = simulate_scene(rng, window, plumes, mostly_low_cloud(rng))
            image = folder / split / f"{split}-{index}.png"
            write_image(image, scene.image())
            write_labelme(
                image.with_suffix(".json"), scene.tracks, image, (SIDE, SIDE), "simulated", simulated=True
            )


if __name__ == "__main__":
    write(Path(sys.argv[1]))
