import itertools

import numpy as np
import pytest

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.maps import (
    GRID,
    MIN_AREAS,
    MIN_PRESENCES,
    POWERS,
    THRESHOLDS,
    VIEWS,
    Cutoff,
    Cutoffs,
    Maps,
    Search,
    search,
    view_maps,
)
from cloudtracks.patterns.masks import SHAPE, dice_of
from cloudtracks.patterns.scenes import resized
from cloudtracks.patterns.score import interval, score_files
from tests import kaggle

TRUE = {"a.jpg": {0: (0, 0, 0.4, 1), 1: (0, 0, 1, 1)}, "b.jpg": {2: (0, 0, 1, 1)}}


def test_a_submission_is_scored_against_labels_of_kaggles_size(tmp_path):
    truth = kaggle.write_table(tmp_path / "labels.csv", TRUE, (1400, 2100))
    found = kaggle.write_table(tmp_path / "found.csv", {"a.png": {0: (0, 0, 0.2, 1), 3: (0, 0, 1, 1)}})
    score = score_files(truth, found)
    assert score.by_pattern == pytest.approx({"Fish": 2 / 3, "Flower": 0, "Gravel": 1, "Sugar": 0})
    assert (score.dice, score.predicting_nothing) == pytest.approx((5 / 12, 0.5))
    assert (score.images, score.left_out, score.interval) == (1, ["b.jpg"], None)


def test_a_split_is_scored_whole_or_not_at_all(tmp_path):
    data = kaggle.write_folder(tmp_path / "data", 12)
    assert (score := score_files(data, data / "train.csv", "Val")).dice == 1 and score.images == 2
    with pytest.raises(CloudtracksError, match=r"lacks 006\.png of the split val"):
        score_files(data, kaggle.write_table(tmp_path / "found.csv", {"000.png": {}}), "val")
    with pytest.raises(CloudtracksError, match=r"no labels for other\.png"):
        score_files(data, kaggle.write_table(tmp_path / "found.csv", {"other.png": {}}))


def test_the_interval_is_not_narrowed_by_repeats_within_a_group():
    values, groups = np.random.default_rng(0).normal(size=100), list(map(str, range(100)))
    low, high = interval(values, groups)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert interval(np.tile(values, 4), groups * 4) == pytest.approx((low, high))


@pytest.mark.parametrize("seed", range(3))
def test_the_search_scores_what_its_cutoffs_would(seed):
    rng, seen = np.random.default_rng(seed), kaggle.box(SHAPE, 0.1, 0, 1, 1)
    maps = Maps(resized(rng.random((4, 6, 4), np.float32), GRID), rng.uniform(0.4, 1, 4).astype(np.float32))
    truth = np.stack([kaggle.box(SHAPE, 0, 0, share, 0.6) for share in (0, 0.3, 0.7, 0)])
    scores = search([(maps, seen, truth)]).scores
    for p, i, j, k in itertools.product((0, 3), (0, 17, 26, 36), (0, 12), (0, 12)):
        cutoff = Cutoff(threshold=THRESHOLDS[i], min_area=MIN_AREAS[j], min_presence=MIN_PRESENCES[k])
        masks = Cutoffs(power=POWERS[p], patterns=[cutoff] * 4).masks(maps, seen)
        assert scores[p, :, i, j, k] == pytest.approx(dice_of(masks, truth), abs=1e-4)


def test_the_search_prefers_a_plateau_to_a_lone_peak():
    scores = np.full((len(POWERS), 4, len(THRESHOLDS), len(MIN_AREAS), len(MIN_PRESENCES)), 0.5)
    scores[:, :, 3, 3, 3], scores[2, 1, 19:22, 9:12, 9:12], scores[0, :, 5:8, 4:7, 0] = 0.7, 0.75, 0.55
    best = Search(scores).best()
    assert (best.power, best.patterns[1]) == (-1, Cutoff(threshold=0.48, min_area=0.1, min_presence=0.625))
    assert Search(scores).paper() == Cutoffs(patterns=[Cutoff(threshold=0.2, min_area=0.05)] * 4)


def test_the_five_views_are_turned_back_to_match_the_image():
    image = kaggle.picture({0: (0, 0, 0.5, 0.25)})
    views = view_maps(lambda planes: np.repeat(planes[:, :1] / 255, 8, axis=1), image, list(VIEWS))
    for maps, gain in zip(views, (1, 1, 1, 0.9, 1.1), strict=True):
        assert np.allclose(maps.cover[..., 0], gain * image[..., 0] / 255)
