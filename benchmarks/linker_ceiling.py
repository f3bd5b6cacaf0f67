"""What the linker makes of perfect maps.

uv run python -m benchmarks.linker_ceiling [FOLDER of contrail labelme files]
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.labelme import read_labelme
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer.detector import grid_for, in_pixels
from cloudtracks.detect.tracer.linker import link
from cloudtracks.detect.tracer.maps import draw_maps
from cloudtracks.simulate.plumes import random_path
from cloudtracks.simulate.window import Window
from cloudtracks.training.metrics import count_matches

# The tracks, their visible stretches, how far each of those starts from its head, and the image's shape.
Case = tuple[list[np.ndarray], list[np.ndarray], list[float], tuple[int, int]]


def dense_scenes(seed: int, count: int) -> Iterator[Case]:
    """40 tracks in a half granule. A quarter of them are hidden for 10 to 40 px, as under high cloud."""
    rng, window = np.random.default_rng(seed), Window(1015)
    shape = window.rows, window.columns
    for _ in range(count):
        tracks, visible, from_head = [], [], []
        while len(tracks) < 40:
            track = lines.resample(
                window.to_pixels(random_path(rng, rng.uniform((-1000, 0), (1000, 1015)))), 1
            )
            if len(track) < 40 or not np.all((track > 0) & (track < shape[::-1])):
                continue
            tracks.append(track)
            start = rng.integers(30, len(track) - 70) if len(track) > 100 and rng.random() < 0.25 else 0
            stop = start and start + rng.integers(10, 40)
            visible += [track[:start], track[stop:]] if start else [track]
            from_head += [0, stop] if start else [0]
        yield tracks, visible, from_head, shape


def labelled_scenes(folder: Path) -> Iterator[Case]:
    for labels in map(read_labelme, sorted(folder.rglob("*.json"))):
        tracks = [lines.resample(shape.points, 1) for shape in labels.shapes]
        assert labels.size
        yield tracks, tracks, [np.inf] * len(tracks), labels.size  # The labels mark no heads.


def report(title: str, cases: Iterable[Case], zoom: int = 1) -> None:
    linking = replace(Linking(**Bundle.open().manifest.parameters), zoom=zoom)
    matches = true = found = 0
    for tracks, visible, from_head, shape in cases:
        blank = np.zeros(shape, np.uint8)
        grid = grid_for(blank, None, linking)
        perfect = draw_maps([grid.to_grid(track) for track in visible], grid.resample(blank).shape, from_head)
        traced = [lines.resample(line.points, 1) for line in in_pixels(link(perfect, linking), grid, shape)]
        matches, true, found = (
            matches + count_matches(tracks, traced),
            true + len(tracks),
            found + len(traced),
        )
    print(
        f"{title}, zoom {zoom}: {true} tracks, {found} lines, track_f1 {200 * matches / (true + found):.1f}"
    )


if __name__ == "__main__":
    report("Simulated", dense_scenes(seed=202, count=50))
    for zoom in (1, 2, 3, 4) if sys.argv[1:] else ():
        report("Real contrail lines", labelled_scenes(Path(sys.argv[1])), zoom)
