"""Labelled pictures and their labels, as the tracer gets them on the ground grid."""

import numpy as np
import pytest

pytest.importorskip("torch")

from cloudtracks.detect.tiles import HALF, Box
from cloudtracks.detect.tracer import maps
from cloudtracks.images import write_image
from cloudtracks.training.data.examples import Example, Track, draw_mask
from cloudtracks.training.settings import ModelSettings
from cloudtracks.training.tracks.tracer import TracerLearner


def crops(folder, shape, tracks, uncertain=(), zoom=1):
    """The green of each block of a picture whose shapes are bright, with its target and whether it counts."""
    grey = np.where(draw_mask([*tracks, *uncertain], shape), 220, 80).astype(np.uint8)
    write_image(folder / "a.png", np.dstack([grey] * 3))
    box = Box(0, shape[0], 0, shape[1])
    example = Example(
        name="a", image=folder / "a.png", digest="", box=box, tracks=tracks, uncertain=uncertain
    )
    learner = TracerLearner(ModelSettings.named("tracer-scratch", size=160, zoom=zoom), HALF)
    images, target, counted = learner.batch(np.random.default_rng(0), [example] * 4)
    return images[..., 1].reshape(-1, 40, 4, 40, 4).max(axis=(2, 4)), target[:, maps.TRACK], counted


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize("shape", [(300, 1354), (300, 400)])
def test_targets_lie_on_their_tracks_even_if_those_leave_and_come_back(tmp_path, shape, zoom):
    track = Track(points=[(20, 60), (30, -40), (-30, -40), (-30, 200), (120, 250)])
    green, target, _ = crops(tmp_path, shape, [track], zoom=zoom)
    assert (target > 0.8).sum() > 50 and (green[target > 0.8] > 150).all()


def test_an_uncertain_polygon_counts_nowhere(tmp_path):
    outline = [(50, 50), (250, 50), (250, 130), (50, 130)]
    green, _, counted = crops(
        tmp_path, (200, 300), [], [Track(points=[(50, 90), (250, 90)], outline=outline)]
    )
    assert (green > 150).any() and not counted[green > 150].any() and counted.mean() > 0.5
