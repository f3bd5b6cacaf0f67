import json
import subprocess
import sys

import pytest

from cloudtracks.errors import CloudtracksError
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
    assert set(scores) == keys | {"relaxed_iou", "count_mae", "track_f1"}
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
