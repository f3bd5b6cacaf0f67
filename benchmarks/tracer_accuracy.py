"""The model card's figures on simulated scenes.

    uv run python -m benchmarks.tracer_accuracy [--model BUNDLE] [--split validation]

Thresholds are chosen on the validation seeds, and reported on the test seeds. No model trains on either.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.grids import SwathLayout
from cloudtracks.modis import geometry
from cloudtracks.simulate import scenes
from cloudtracks.training.data.examples import Track, draw_mask
from cloudtracks.training.metrics import compare, count_matches, lies_on, summarise

SEEDS = {"validation": scenes.VALIDATION_SEED, "test": scenes.TEST_SEED}
SCENES, EMPTY_GRANULES = 45, 100


def contrast(image: np.ndarray, track: np.ndarray) -> float:
    """How many grey levels brighter than its sides a track's middle is, at 3.7 um."""
    normal = lines.tangents(track)[:, ::-1] * (-1, 1)
    left, middle, right = (
        map_coordinates(image[..., 1], (track + px * normal).T[::-1], float, order=1, mode="nearest")
        for px in (-12, 0, 12)
    )
    return float(np.median(middle - (left + right) / 2))


def report(detector: Detector, seed: int, cellular: bool) -> None:
    comparisons, planted, heads, offsets, judged = [], [], [], [], []
    for scene in scenes.scenes_with_tracks(seed, SCENES, cellular):
        image = scene.image()
        found, shape = detector.detect(image, SwathLayout()), scene.kelvin.shape
        true, predicted = (
            [lines.resample(line.points, 1) for line in side] for side in (scene.tracks, found)
        )
        masks = (draw_mask(map(Track.of, side), shape) for side in (scene.tracks, found))
        comparisons.append(compare(*masks, true, predicted))
        judged += [(line.score, lies_on(line.points, true)) for line in found]
        for track in true:
            match = next((n for n, points in enumerate(predicted) if count_matches([track], [points])), None)
            view = np.degrees(abs(geometry.view_zenith(track[:, 0]))).mean()
            planted.append((match is not None, contrast(image, track), view, len(track)))
            if match is not None:
                offsets.append(np.median(KDTree(track).query(predicted[match])[0]))
                if found[match].head_known:
                    ends = np.linalg.norm(predicted[match][[0, -1]] - track[0], axis=1)
                    heads.append(ends[0] < ends[1])
    scores = summarise(comparisons)
    print(f"{SCENES} {'cellular' if cellular else 'smooth'} half granules, {len(planted)} tracks")
    print("  " + ", ".join(f"{key} {scores[key]:.2f}" for key in ("track_f1", "paper_iou", "count_mae")))
    hit, levels, view, length = np.array(planted).T
    lines_found = sum(image.predicted_lines for image in comparisons)
    print(f"  {hit.sum():.0f} found, in {lines_found} lines; median offset {np.median(offsets):.1f} px")
    print(f"  head known for {len(heads)}, right for {sum(heads)}")
    for name, values, edges in (
        ("contrast", levels, (0, 10, 30, 255)),
        ("view zenith", view, (0, 30, 55, 66)),
        ("length in px", length, (0, 60, 150, 1000)),
    ):
        bins = np.digitize(values, edges[1:-1])
        shares = (
            f"{edges[n]}-{edges[n + 1]}: {hit[bins == n].mean():.0%} of {(bins == n).sum()}" for n in range(3)
        )
        print(f"  recall by {name}: {'; '.join(shares)}")
    skies = scenes.granules_without_tracks(seed, EMPTY_GRANULES, cellular)
    empty = [detector.detect(scene.image(), SwathLayout()) for scene in skies]
    false = [len(found) for found in empty]
    score, real = np.array(judged + [(line.score, False) for found in empty for line in found]).T
    for low, high in pairwise((0, 0.8, 0.9, 0.97, 1)):
        if (chosen := (score > low) & (score <= high)).any():
            mean, share = score[chosen].mean(), real[chosen].mean()
            print(f"  {chosen.sum()} lines scored {low}-{high}: mean {mean:.2f}, {share:.2f} real")
    print(
        f"{len(empty)} simulated empty granules: {np.mean(false):.2f} false tracks each, at most {max(false)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", choices=SEEDS, default="test")
    arguments = parser.parse_args()
    detector = load_detector(Bundle.open(arguments.model))
    for cellular in (False, True):
        report(detector, SEEDS[arguments.split], cellular)


if __name__ == "__main__":
    main()
