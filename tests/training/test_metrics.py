import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cloudtracks import lines
from cloudtracks.training.metrics import compare, count_matches, summarise

EMPTY = np.zeros((672, 672), bool)


def bar(top, left=100, length=100, shape=(672, 672)):
    mask = np.zeros(shape, bool)
    mask[top : top + 10, left : left + length] = True
    return mask


def line(*points):
    return lines.resample(np.array(points, float), 1)


def test_a_bar_eight_pixels_off_as_worked_by_hand():
    # The bars share 2 of 10 rows. Each has 7 rows within 5 of the other, and widened they share 12 x 110.
    clear = 672**2
    assert summarise([compare(bar(100), bar(108))]) == pytest.approx(
        {
            "paper_iou": 100 * 1320 / (1320 + 300 + 300),
            "paper_precision": 70,
            "paper_recall": 70,
            "paper_specificity": 100 - 100 * 300 / (clear - 20 * 110),
            "paper_f1": 70,
            "relaxed_iou": 100 * 1200 / 1800,
            "strict_iou": 100 * 200 / 1800,
            "strict_precision": 20,
            "strict_recall": 20,
            "strict_specificity": 100 - 100 * 800 / (clear - 1000),
            "strict_f1": 20,
            "count_mae": 0,
            "track_f1": None,
        }
    )


def test_iou_is_a_mean_over_images_with_tracks_and_the_rest_are_pooled():
    images = [compare(bar(100), bar(100)), compare(bar(100, length=300), EMPTY), compare(EMPTY, bar(300))]
    scores = summarise(images)
    assert scores["paper_iou"] == scores["relaxed_iou"] == scores["strict_iou"] == 50
    assert (scores["paper_precision"], scores["paper_recall"]) == (50, 25)
    assert scores["paper_f1"] == pytest.approx(100 / 3)


def test_the_paper_tolerance_applies_after_resizing_and_the_relaxed_one_before():
    shape = (1344, 1344)
    scores = summarise([compare(bar(100, shape=shape), bar(110, shape=shape))])
    assert (scores["paper_iou"], scores["relaxed_iou"], scores["strict_iou"]) == (100, 50, 0)


def test_what_cannot_be_measured_is_none_and_not_zero():
    nothing, missed = summarise([compare(EMPTY, EMPTY)]), summarise([compare(bar(9), EMPTY)])
    assert {key for key, value in nothing.items() if value is not None} == {
        "paper_specificity",
        "strict_specificity",
        "count_mae",
    }
    assert (missed["paper_precision"], missed["paper_recall"], missed["paper_f1"]) == (None, 0, 0)


def test_counts_include_empty_images_and_tracks_match_one_to_one():
    a, b = line((0, 0), (100, 0)), line((0, 50), (100, 50))
    scores = summarise([compare(EMPTY, EMPTY, [a, b], [a, a + 1, a + 2]), compare(EMPTY, EMPTY, [], [a, b])])
    assert scores["count_mae"] == 1.5
    assert scores["track_f1"] == pytest.approx(100 * 2 / 7)


@pytest.mark.parametrize(
    ("other", "matches"),
    [
        (line((100, 10), (0, 10)), 1),
        (line((0, 10.5), (100, 10.5)), 0),
        (line((0, 0), (61, 0)), 1),
        (line((0, 0), (58, 0)), 0),
        (line((0, 0), (170, 0)), 0),
    ],
)
def test_a_match_needs_70_percent_of_both_lines_within_10_pixels(other, matches):
    assert count_matches([line((0, 0), (100, 0))], [other]) == matches


def test_matching_finds_the_most_pairs_where_a_greedy_choice_would_not():
    at = [line((0, y), (100, y)) for y in (8, 0, 6, 16)]
    assert count_matches(at[:2], at[2:]) == 2


@given(st.integers(0, 80), st.integers(0, 80), st.integers(1, 90))
def test_tolerance_only_helps_and_swapping_sides_swaps_precision_and_recall(top, left, length):
    first, second = bar(40, 40, 50, (100, 180)), bar(top, left, length, (100, 180))
    scores, swapped = summarise([compare(first, second)]), summarise([compare(second, first)])
    for name in ("iou", "precision", "recall", "f1"):
        assert 0 <= scores[f"strict_{name}"] <= scores[f"paper_{name}"] <= 100
    assert scores["paper_precision"] == swapped["paper_recall"]
    assert scores["relaxed_iou"] == swapped["relaxed_iou"]


def test_real_masks_score_as_a_second_implementation_does(real_data):
    """The reference uses distances and filters where the product dilates."""
    truths = sorted((real_data / "ship-tracks/masks-only").glob("*_truth.png"))
    comparisons, paper, strict, relaxed, near, predicted = [], [], [], [], 0, 0
    for index, path in enumerate(truths):
        masks = [np.array(Image.open(p)) > 0 for p in (path, str(path).replace("truth", "pred"))]
        comparisons.append(compare(*masks))
        rows, columns = (np.arange(672) * side // 672 for side in masks[0].shape)
        true, found = (mask[rows][:, columns] for mask in masks)
        wide_true, wide_found = (ndimage.maximum_filter(mask, 11) for mask in (true, found))
        near, predicted = near + (found & wide_true).sum(), predicted + found.sum()
        if true.any():
            hits = (wide_true & wide_found).sum()
            paper.append(hits / (hits + (found & ~wide_true).sum() + (true & ~wide_found).sum()))
            strict.append((true & found).sum() / (true | found).sum())
        if index < 3:
            close = [ndimage.distance_transform_edt(~mask) <= 5 for mask in masks]
            relaxed.append((masks[0] & close[1] | masks[1] & close[0]).sum() / (masks[0] | masks[1]).sum())
    scores = summarise(comparisons)
    assert len(truths) == 40
    assert scores["paper_iou"] == pytest.approx(100 * np.mean(paper), abs=0.01)
    assert scores["strict_iou"] == pytest.approx(100 * np.mean(strict), abs=0.01)
    assert scores["paper_precision"] == pytest.approx(100 * near / predicted, abs=0.01)
    assert summarise(comparisons[:3])["relaxed_iou"] == pytest.approx(100 * np.mean(relaxed))


@pytest.mark.parametrize("seed", range(10))
def test_matching_agrees_with_measuring_every_pair(seed):
    rng = np.random.default_rng(seed)
    ends = rng.uniform(-60, 60, (25, 2, 2))
    first, second = ([line(*(pair + rng.normal(0, 7, (2, 2)))) for pair in ends] for _ in range(2))
    gaps = [[cdist(a, b) for b in second] for a in first]
    match = np.array([[min((gap.min(n) <= 10).mean() for n in (0, 1)) >= 0.7 for gap in row] for row in gaps])
    assert 0 < count_matches(first, second) == match[linear_sum_assignment(match, maximize=True)].sum() < 25
