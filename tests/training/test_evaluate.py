import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from cloudtracks.errors import CloudtracksError
from cloudtracks.training.agreement import Share
from cloudtracks.training.data.examples import Track, draw_mask
from cloudtracks.training.evaluate import evaluate

HALF = {"size": (1015, 1354), "image": False}
A, B = [[100, 100], [600, 300]], [[200, 800], [900, 700]]


def test_the_command_prints_the_thirteen_keys_and_imports_no_torch(tmp_path, labelled):
    labelled(tmp_path / "t/a.json", [A, B, {"points": A[::-1], "label": "Uncertain"}], **HALF)
    labelled(tmp_path / "p/a.json", [A, {"points": [[1, 1]], "shape_type": "point"}], **HALF)
    code = "import sys; sys.modules['torch'] = None; from cloudtracks.cli.app import main; main()"
    arguments = ["evaluate", "--truth", tmp_path / "t", "--predicted", tmp_path / "p", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    scores = json.loads(done.stdout)
    pixel = ("iou", "precision", "recall", "specificity", "f1")
    keys = {f"{form}_{name}" for form in ("paper", "strict") for name in pixel}
    assert set(list(scores)[:13]) == keys | {"relaxed_iou", "count_mae", "track_f1"}
    assert (scores["track_precision"], scores["track_recall"], scores["only_true"]) == (100, 50, 1)
    assert (scores["count_mae"], scores["strict_precision"]) == (1, 100)
    assert scores["track_f1"] == pytest.approx(200 / 3)
    assert scores["strict_recall"] == pytest.approx(100 * 538.5 / (538.5 + 707.1), abs=2)
    assert "a.json: shape 2 is a 'point'" in done.stderr


def test_a_whole_granule_is_scored_as_its_halves(tmp_path, labelled):
    labelled(tmp_path / "t/a.json", [A, [[50, 900], [50, 1200]]], (2040, 1354), image=False)
    labelled(tmp_path / "p/a.json", [], (2040, 1354), image=False)
    evaluation = evaluate(tmp_path / "t", tmp_path / "p")
    assert (evaluation.images, evaluation.scores["count_mae"]) == (2, 1.5)
    assert repr(evaluation).startswith("Images: 2\npaper_iou ")


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("b.json", (40, 60), "lacks a.json"),
        ("a.json", (60, 40), "different sizes"),
        ("a.txt", (40, 60), "holds no"),
    ],
)
def test_a_prediction_that_is_missing_or_of_another_image_is_an_error(
    tmp_path, labelled, name, size, message
):
    labelled(tmp_path / "t/a.json")
    labelled(tmp_path / "p" / name, size=size)
    with pytest.raises(CloudtracksError, match=message):
        evaluate(tmp_path / "t", tmp_path / "p")


def test_several_unknown_labels_need_a_choice(tmp_path, labelled):
    labelled(
        tmp_path / "a.json", [{"points": A, "label": "contrail"}, {"points": B, "label": "coast"}], **HALF
    )
    with pytest.raises(CloudtracksError, match=r"coast, contrail.*--label"):
        evaluate(tmp_path, tmp_path)
    evaluation = evaluate(tmp_path, tmp_path, ["Contrail"])
    assert evaluation.scores["track_f1"] == 100
    assert "1 labelled 'coast' left out" in evaluation.remarks[0]


def test_real_crossing_lines_match_themselves(real_data):
    folder = real_data / "contrails/val/jsons"
    scores = evaluate(folder, folder).scores
    assert scores.pop("count_mae") == 0
    assert set(scores.values()) == {100}


def mask(path, *tracks, value=255, **options):
    path.parent.mkdir(exist_ok=True)
    drawn = draw_mask([Track(points=np.divide(track, 4).tolist()) for track in tracks], (250, 300))
    Image.fromarray(drawn * np.uint8(value)).save(path, **options)
    return path


def test_masks_pair_up_by_picture_and_their_crossing_tracks_are_told_apart(tmp_path, labelled):
    crossing = [[150, 500], [500, 20]]
    mask(tmp_path / "t/A_mask.png", A, crossing, B, value=1)
    mask(tmp_path / "p/a_pred.jpg", A, crossing, quality=60)
    mask(tmp_path / "t/empty_mask.png")
    mask(tmp_path / "p/empty.png", B)
    labelled(tmp_path / "l/a_image.json", [np.divide(B, 4).tolist()], (250, 300))
    shutil.copy(tmp_path / "l/a_image.png", tmp_path / "t/A_image.png")
    tracks = evaluate(tmp_path / "t", tmp_path / "p").tracks
    assert (tracks.recall.matched, tracks.recall.count, tracks.precision.count) == (2, 3, 3)
    assert [(row["side"], row["source"]) for row in tracks.unmatched] == [
        ("truth", "A_mask.png"),
        ("predicted", "empty.png"),
    ]
    assert (tracks.unmatched[0]["x"], tracks.unmatched[0]["y"]) == pytest.approx((137, 187), abs=4)
    assert evaluate(tmp_path / "l", tmp_path / "t").tracks.precision.matched == 1
    with pytest.raises(CloudtracksError, match=r"a_image\.png is not a mask"):
        evaluate(tmp_path / "t/A_mask.png", tmp_path / "l/a_image.png")


def test_one_folder_may_hold_both_sides_but_no_mask_meets_itself(tmp_path):
    mask(tmp_path / "0_truth.png", A)
    mask(tmp_path / "0_pred.png", B)
    assert evaluate(tmp_path, tmp_path).scores["track_f1"] == 0
    mask(tmp_path / "1_truth.png", A)
    with pytest.raises(CloudtracksError, match=r"lacks 1_truth\.png"):
        evaluate(tmp_path, tmp_path)


def test_intervals_hold_the_truth_when_scenes_differ():
    rng, held = np.random.default_rng(0), []
    for scenes in [5, 30] * 150:
        counts = rng.geometric(1 / 8, scenes)
        share = Share.of(rng.binomial(counts, rng.beta(2.1, 0.9, scenes)), counts)
        held.append(share.low <= 70 <= share.high)
    assert 0.92 < np.mean(held) < 0.995
    assert Share.of(np.array([0]), np.array([0])).percent is None
    exact = binomtest(7, 10).proportion_ci()
    assert Share.of(np.array([7]), np.array([10])).low == pytest.approx(100 * exact.low)
