import json

import numpy as np
import pytest

from cloudtracks.detect.labelme import is_corrected, read_labelme, write_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line
from cloudtracks.training.data.load import load
from cloudtracks.training.evaluate import evaluate

LINES = [Line(np.array([[5.0, 5], [50, 30.123]]), 0.9), Line(np.array([[5.0, 30], [50, 5]]), 1)]


def detected(path, found=LINES):
    path.unlink(missing_ok=True)
    write_labelme(path, found, path.with_suffix(".png"), (40, 60), "model-labelled by x")
    return path


def edit(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document, indent=2))


def as_version_0_1(document):
    del document["origin"], document["fileDigest"], document["flags"]["checked"]


def saved_again(document):
    document["version"] = "7.9.1"
    for shape in document["shapes"]:
        shape["mask"], shape["points"][0][0] = None, 5


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("change", "truth"),
    [
        (saved_again, False),
        (lambda d: d["flags"].update(hazy=True), False),
        (lambda d: d.update(note="look again"), False),
        (lambda d: d.update(imageData="AAAA"), False),
        (lambda d: d.pop("shapesDigest"), False),
        (lambda d: d["shapes"][0].update(group_id=3), False),
        (lambda d: d["shapes"][0].update(description="a tanker"), False),
        (lambda d: d["flags"].update(checked=True), True),
        (lambda d: d["shapes"].pop(), True),
        (lambda d: d["shapes"].clear(), True),
        (lambda d: d["shapes"][0]["points"].reverse(), True),
        (lambda d: d["shapes"][0].update(label="uncertain"), True),
    ],
)
def test_any_change_is_kept_but_only_a_correction_or_a_tick_makes_truth(tmp_path, released, change, truth):
    path = detected(tmp_path / "a.json")
    if released:
        edit(path, as_version_0_1)
    assert (is_corrected(path), read_labelme(path).unchecked) == (False, True)
    edit(path, change)
    assert (is_corrected(path), read_labelme(path).unchecked) == (True, not truth)


def test_an_empty_result_is_not_truth_either(tmp_path):
    path = detected(tmp_path / "a.json", [])
    assert read_labelme(path).unchecked
    edit(path, as_version_0_1)
    assert read_labelme(path).unchecked


def test_evaluate_scores_only_what_was_checked(tmp_path):
    first, _ = (detected(tmp_path / f"{name}.json") for name in "ab")
    with pytest.raises(CloudtracksError, match=r"not truth.*a\.json, b\.json.*'checked'"):
        evaluate(tmp_path, tmp_path)
    edit(first, lambda d: d["flags"].update(checked=True))
    evaluation = evaluate(tmp_path, tmp_path)
    (remark,) = evaluation.remarks
    assert (evaluation.images, evaluation.scores["track_f1"]) == (1, 100) and "not scored: b.json" in remark


def test_model_output_is_never_held_out_nor_trained_on_beside_a_held_out_day(tmp_path, labelled):
    for day in range(1, 4):
        labelled(tmp_path / f"data/mod201000{day}.1920D.json")
    for day in range(1, 7):
        detected(labelled(tmp_path / f"data/myd201000{day}.2130D.json"))
    dataset = load(tmp_path / "data", tmp_path / "work").dataset
    held = [example.name for example in dataset.examples if example.split != "train"]
    assert [name[:3] for name in held] == ["mod", "mod"] and len(dataset.split("train")) == 5
    assert not {name[3:10] for name in held} & {example.name[3:10] for example in dataset.split("train")}


def test_model_output_is_dropped_from_a_given_split_and_yields_to_a_correction(tmp_path, labelled):
    data = tmp_path / "data"
    detected(labelled(data / "val/a.json"))
    labelled(data / "val/b.json")
    detected(labelled(data / "train/c.json"))
    labelled(data / "train/fixed/c.json", image=False)
    examples = load(data, tmp_path / "work").dataset.examples
    assert {e.name: e.split for e in examples} == {"val/b": "validation", "train/fixed/c": "train"}
