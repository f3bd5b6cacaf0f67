import numpy as np
import pytest

pytest.importorskip("torch")

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.tracer import maps
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.starter.backgrounds import Background
from cloudtracks.training.starter.crops import Crops
from cloudtracks.training.starter.train import train_starter


def test_painted_tracks_lie_where_their_labels_say():
    layers = np.full((300, 1354, 6), (120, 100, 150, 255, 0, 0), np.uint8)
    crops, lifts = Crops([Background(layers)]), []
    for seed in range(30):
        image, target, _ = crops.sample(np.random.default_rng(seed))
        green, ridge = image[2::4, 2::4, 1].astype(float), target[maps.TRACK]
        if (ridge > 0.8).any():
            lifts.append(green[ridge > 0.8].mean() - np.median(green))
    assert len(lifts) > 12 and min(lifts) > 3


def test_a_polluted_skys_labels_follow_it_through_cuts_and_flips():
    clean, polluted = Background.twins(np.random.default_rng(2), [])
    change = 128 + (polluted.layers[..., 1].astype(int) - clean.layers[..., 1]).clip(0, 100)
    polluted.layers[..., :3] = change[..., None]
    crops, lifts = Crops([polluted], [polluted]), []
    for seed in range(20):
        image, target, _ = crops.sample(np.random.default_rng(seed))
        green, ridge = image[2::4, 2::4, 1].astype(float), target[maps.TRACK]
        if (ridge > 0.8).sum() > 20:
            lifts.append(green[ridge > 0.8].mean() - np.median(green))
    assert len(lifts) > 10 and min(lifts) > 5


def test_lines_painted_over_land_are_not_labelled():
    crops = Crops([Background(np.full((300, 1354, 6), (120, 100, 150, 0, 255, 0), np.uint8))])
    samples = [crops.sample(np.random.default_rng(seed)) for seed in range(10)]
    assert any(np.ptp(image[..., 1]) > 30 for image, _, _ in samples)
    assert not any(target[maps.TRACK].any() for _, target, _ in samples)


@pytest.mark.slow
def test_a_seed_gives_the_same_weights_and_an_untrained_model_is_withheld(tmp_path):
    said = []
    for name in "ab":
        with pytest.raises(CloudtracksError, match="finds none of the simulated"):
            train_starter(tmp_path / name, steps=4, skies=1, seed=3, say=said.append)
    first, second = (Bundle.open(tmp_path / name / "run/bundle") for name in "ab")
    assert first.manifest.files["weights.safetensors"] == second.manifest.files["weights.safetensors"]
    assert load_detector(first).predict(np.zeros((70, 90, 3), "u1")).shape == (maps.CHANNELS, 18, 23)
    assert first.manifest.training["started_from"] == "random weights"
    assert said[0].startswith("Training on the") and not (tmp_path / "a/bundle.json").exists()
