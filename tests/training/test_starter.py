from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.grids import MapLayout
from cloudtracks.detect.tracer import maps
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import write_image
from cloudtracks.training.starter.backgrounds import LEVELS, SIDE, UNSURE, Background, RealPicture
from cloudtracks.training.starter.crops import Crops
from cloudtracks.training.starter.painting import DrawnPlume, paint_tracks
from cloudtracks.training.starter.train import train_starter


@pytest.fixture(scope="module")
def plumes():
    return [DrawnPlume.random(np.random.default_rng(seed), 1.5) for seed in range(30)]


def even_sky(layers):
    levels, response = (np.full((SIDE, SIDE, 3), level, np.int16) for level in (1500, 1000))
    stretch = np.tile(np.linspace(0, 1, LEVELS, dtype=np.float32), (3, 1))
    return Background(
        levels, response, np.full(levels.shape, layers, np.uint8), np.full((SIDE, 2), 0.4), stretch
    )


def test_painted_tracks_lie_where_their_labels_say(plumes):
    crops, lifts = Crops(plumes, [even_sky((255, 0, 0))]), []
    for seed in range(30):
        image, target, *_ = crops.sample(np.random.default_rng(seed))
        green, ridge = image[2::4, 2::4, 1].astype(float), target[maps.TRACK]
        if (on_track := (ridge > 0.8) & (green > 0)).any():  # A label runs on to the edge of a black gap.
            lifts.append(green[on_track].mean() - np.median(green))
    assert len(lifts) > 12 and min(lifts) > 3


@pytest.mark.parametrize("true_colour", [False, True])
def test_a_simulated_skys_labels_are_on_the_pixels_that_ships_brightened(plumes, true_colour):
    rng = np.random.default_rng(2)
    whole, lifts = replace(Background.simulated(rng, [], 1.5), true_colour=true_colour), []
    for column in range(0, 1400, 70):
        sky = whole.cut(40, column, SIDE)
        image, tracks = paint_tracks(rng, sky, plumes, np.zeros((SIDE, SIDE), np.uint8))
        for track in tracks:
            points = np.rint(track.points).astype(int)
            x, y = points[np.all((points >= 0) & (points < SIDE), axis=1)].T
            lifts += [(image - sky.brightness())[y, x, 1].mean()] if len(x) > 5 else []
    assert len(lifts) > 10 and min(lifts) > 0.005


def test_lines_painted_over_land_are_not_labelled(plumes):
    crops = Crops(plumes, [even_sky((0, 255, 0))])
    samples = [crops.sample(np.random.default_rng(seed)) for seed in range(10)]
    assert any(np.ptp(image[..., 1]) > 30 for image, *_ in samples)
    assert not any(target[maps.TRACK].any() for _, target, *_ in samples)


def test_a_real_backgrounds_own_tracks_are_never_taught_as_sky():
    image, mask = np.full((500, 500, 3), 100, np.uint8), np.zeros((500, 500), np.uint8)
    image[245:255], mask[245:255] = 250, 255
    picture = RealPicture.of(image, mask, MapLayout(), 1.5)
    for seed in range(10):
        sky = Background.cut_from(np.random.default_rng(seed), [picture])
        green = sky.brightness()[..., 1]
        bright = green > np.median(green) + 0.08
        assert bright.any() and (sky.layers[bright, UNSURE] > 64).all()


def test_bad_training_inputs_are_named(tmp_path):
    write_image(tmp_path / "a_image.png", np.zeros((40, 40, 3), np.uint8))
    write_image(tmp_path / "a_mask.png", np.zeros((30, 40, 3), np.uint8))
    for options, cause in (
        ({"backgrounds": [tmp_path / "a_image.png"]}, "a_image.png and its mask differ in size"),
        ({"mosaics": tmp_path}, "a_image.png is too small"),
        ({"start_from": Path(__file__).parents[1] / "released/bundle"}, "tracer of version 0.1"),
    ):
        with pytest.raises(CloudtracksError, match=cause):
            train_starter(tmp_path / "out", steps=4, skies=1, **options)


@pytest.mark.slow
@pytest.mark.long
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
