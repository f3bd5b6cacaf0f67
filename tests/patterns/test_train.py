"""Training from end to end, on simulated boxes of colour."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.maps import GRID, Maps
from cloudtracks.patterns.model import PatternModel
from cloudtracks.patterns.scenes import resized
from cloudtracks.patterns.training.ensembles import Variant, complementary
from cloudtracks.patterns.training.plan import Answers, PatternRun, decode_folder
from cloudtracks.patterns.training.settings import MemberSettings, PatternSettings
from cloudtracks.patterns.training.train import train
from tests import kaggle


def patterns(*arguments):
    command = [sys.executable, "-m", "cloudtracks", "patterns", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.long
def test_the_commands_train_distil_predict_and_score(tmp_path):
    pytest.importorskip("torch")
    data, out = kaggle.write_folder(tmp_path / "data"), tmp_path / "model"
    command = ("train", "--data", data, "--out", out, "--size", "96x64", "--steps", 50, "--distil")
    command += ("--encoder", "mobilenetv3", "--encoder", "resnet18", "--size", "128x64")
    assert "Test set" not in patterns(*command) and not list(out.rglob("maps-test.npz"))
    trained = {path: path.stat().st_mtime_ns for path in out.rglob("model.onnx")}
    printed = patterns(*command, "--test")
    assert "Training on the" in printed
    assert len(trained) == 3 and trained == {
        path: path.stat().st_mtime_ns for path in out.rglob("model.onnx")
    }
    for row in ("Test set", "Without the classifier", "Without test-time", "Without post", "Only light-mob"):
        assert row in printed and row in (out / "report.md").read_text()
    report = re.sub(r"\(.*?\)", "", (out / "report.md").read_text())
    labelled, found = (
        [float(share) for share in re.findall(r"([\d.]+)%", "".join(re.findall(f"{title}.*", report)))]
        for title in ("Area labelled", "Area from probabilities")
    )
    assert len(labelled) == 8 and min(labelled) > 0 and found == pytest.approx(labelled, rel=0.4)
    for folder, passes in ((out, 10), (out / "distilled", 1)):
        manifest = Bundle.open(folder).manifest
        assert len(manifest.files) * len(manifest.parameters["views"]) == passes
        origin = "ImageNet weights timm/mobilenetv3" if folder == out else Bundle.open(out).model_id
        assert origin in manifest.training["started_from"]
        assert len(manifest.parameters["presence"]["curves"]) == 4
        assert manifest.recipe == "grey" and len(manifest.parameters["areas"]["curves"]) == 4
        assert str(tmp_path) not in manifest.model_dump_json()
        patterns("predict", data / "train_images", "--model", folder, "--out", tmp_path / "found.csv")
        options = ("--truth", data, "--predicted", tmp_path / "found.csv", "--split", "test", "--json")
        score = json.loads(patterns("score", *options))
        assert score["predicting_nothing"] == 0.5 and score["dice"] > 0.85
        assert score["dice"] == pytest.approx(manifest.scores["test"]["dice"], abs=1e-3)
    assert PatternModel(out).sizes == [(64, 96), (64, 128)]
    (own := out / "1-light-mobilenetv3-int8.onnx").touch()
    same = {"encoders": ["mobilenetv3", "resnet18"], "sizes": ["96x64", "128x64"], "steps": 50}
    fewer = train(PatternSettings(data=data, out=out, keep=1, **same))
    assert {path.name for path in out.glob("*.onnx")} == {own.name, *fewer.ensemble.manifest.files}
    assert len(fewer.ensemble.manifest.files) == 1 and "With all 2 networks" in fewer.tables


def test_a_weaker_network_with_other_errors_is_kept_before_a_copy_of_the_best(tmp_path):
    dataset = decode_folder(
        KaggleFolder(kaggle.write_folder(tmp_path / "data", 18)), (64, 96), False, tmp_path
    )
    truth = np.array([dataset.truth(number) for number in dataset.part("validation")], np.float32)
    cover = np.array([resized(np.dstack(masks), GRID) for masks in truth])
    members = []
    for seed, blind in enumerate([slice(0, 20), slice(0, 20), slice(60, 96)]):
        run = PatternRun(
            member=MemberSettings(encoder="resnet18"), seed=seed, fold=0, dataset="", parent=tmp_path
        )
        maps = Maps(cover.copy(), truth.max(axis=(2, 3)))
        maps.cover[:, :, blind] = 0
        Answers(run.folder, "validation").write(maps, maps)
        members.append(Variant(str(seed), dataset, [run]))
    assert members[2].scores("validation").mean() < members[1].scores("validation").mean()
    assert [member.title for member in complementary(members, 2)] == ["0", "2"]


def test_calibration_gives_an_overconfident_network_the_labelled_areas(tmp_path):
    source = KaggleFolder(kaggle.write_folder(tmp_path / "data", 36))
    dataset = decode_folder(source, (64, 96), False, tmp_path)
    run = PatternRun(member=MemberSettings(encoder="resnet18"), seed=0, fold=0, dataset="", parent=tmp_path)
    truth = np.array([dataset.truth(number) for number in dataset.part("validation")], np.float32)
    cover = np.array([resized(np.dstack(masks), GRID) for masks in truth])
    # It is as sure of each pattern's mirror image as of the pattern.
    maps = Maps(0.02 + 0.95 * np.maximum(cover, cover[:, :, ::-1]), truth.max(axis=(2, 3)))
    Answers(run.folder, "validation").write(maps, maps)
    shares = {
        title: each.mean(axis=0) for title, each in Variant("", dataset, [run]).shares("validation").items()
    }
    assert shares["Area of the masks"].sum() > 1.3 * shares["Area labelled"].sum()
    assert shares["Area from probabilities"] == pytest.approx(shares["Area labelled"], abs=0.003)


def test_bad_data_and_foreign_bundles_are_refused_before_anything_is_written(tmp_path):
    data = kaggle.write_folder(tmp_path / "data", 6)
    (tmp_path / "one/work-patterns").mkdir(parents=True)
    shutil.copytree(STARTER, tmp_path / "one/distilled")
    (tmp_path / "report.md").write_text("someone's")
    for out in (STARTER, tmp_path / "one", tmp_path):
        with pytest.raises(CloudtracksError, match="would be lost"):
            train(PatternSettings(data=data, out=out, distil=True))
    twice = kaggle.write_folder(tmp_path / "twice", 6)
    kaggle.write_table(twice / "train.csv", {"000.png": {}, "000.jpg": {}})
    with pytest.raises(CloudtracksError, match=r"two names: 000\.png and 000\.jpg"):
        train(PatternSettings(data=twice, out=tmp_path / "model"))
    (data / "train_images/003.png").unlink()
    with pytest.raises(CloudtracksError, match=r"lacks 003\.png"):
        train(PatternSettings(data=data, out=tmp_path / "model"))
    assert not (tmp_path / "model").exists()
