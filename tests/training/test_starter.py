import numpy as np
import pytest

pytest.importorskip("torch")

from cloudtracks.detect import maps
from cloudtracks.detect.detector import load_detector
from cloudtracks.training.tracer.backgrounds import Background
from cloudtracks.training.tracer.painting import Painter
from cloudtracks.training.tracer.starter import train_starter


def test_painted_tracks_lie_where_their_labels_say():
    layers = np.full((300, 1354, 5), (120, 100, 150, 255, 0), np.uint8)
    painter, lifts = Painter([Background(layers)], []), []
    for seed in range(30):
        image, target, _ = painter.sample(np.random.default_rng(seed))
        green, ridge = image[2::4, 2::4, 1].astype(float), target[maps.TRACK]
        if (ridge > 0.8).any():
            lifts.append(green[ridge > 0.8].mean() - np.median(green))
    assert len(lifts) > 15 and min(lifts) > 3


def test_a_seed_gives_the_same_weights_and_the_bundle_runs(tmp_path):
    first, second = (train_starter(tmp_path / name, steps=4, skies=1, seed=3) for name in "ab")
    assert first.manifest.files["weights.safetensors"] == second.manifest.files["weights.safetensors"]
    assert load_detector(first).predict(np.zeros((70, 90, 3), "u1")).shape == (maps.CHANNELS, 18, 23)
