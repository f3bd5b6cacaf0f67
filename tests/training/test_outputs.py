import shutil

import pytest

from cloudtracks.benchmark.run import run_benchmark
from cloudtracks.benchmark.settings import BenchmarkSettings, TrainSettings
from cloudtracks.benchmark.single import train
from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.training import train as patterns
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.training.outputs import Outputs, bundle_files


def train_starter(out):
    pytest.importorskip("cloudtracks.training.tracer.starter").train_starter(out, 4, 1)


COMMANDS = {
    "train": lambda out: train(TrainSettings(data=out / "labels", out=out)),
    "benchmark": lambda out: run_benchmark(BenchmarkSettings(out=out, profile="quick")),
    "starter": train_starter,
    "patterns": lambda out: patterns.train(PatternSettings(data=out / "kaggle", out=out, distil=True)),
}
FILES = {
    "train": ["model.onnx", "weights.safetensors", "bundle.json", "work", "work/data/remarks.txt"],
    "benchmark": ["report.md", "figures/curves.png", "best/model.onnx", "bundles", "data/remarks.txt"],
    "starter": ["model.onnx", "bundle.json", "run/notes.txt"],
    "patterns": ["examples.png", "cutoffs.png", "1-light-resnet18.onnx", "distilled/bundle.json"],
}


@pytest.mark.parametrize(("command", "name"), [(c, name) for c, names in FILES.items() for name in names])
def test_a_users_file_stops_training_before_anything_is_written(tmp_path, command, name):
    (own := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    own.write_text("mine")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(CloudtracksError, match=rf"{name.split('/')[0]}.*hoose another --out"):
        COMMANDS[command](tmp_path)
    assert own.read_text() == "mine" and set(tmp_path.rglob("*")) == before


def test_our_own_bundle_is_replaced_until_it_is_edited(tmp_path):
    outputs = Outputs(tmp_path / "work", ("runs",), "runs/done")
    for _ in range(2):
        assert outputs.copy_bundle(Bundle.open(), tmp_path) == Bundle.open(tmp_path)
    manifest = tmp_path / "bundle.json"
    manifest.write_text(manifest.read_text().replace("0.936", "0.8"))
    with pytest.raises(CloudtracksError, match=r"bundle\.json.*would be lost"):
        outputs.copy_bundle(Bundle.open(), tmp_path)
    outputs.remove(bundle_files(tmp_path))
    assert [path.name for path in tmp_path.glob("*.*")] == ["bundle.json"]


def test_a_finished_folder_without_a_record_can_be_trained_in_again(tmp_path):
    out = shutil.copytree(STARTER, tmp_path / "out")
    (out / "work/runs/done").mkdir(parents=True)
    outputs = Outputs(out / "work", ("runs",), "runs/done")
    assert outputs.copy_bundle(Bundle.open(), out).model_id == Bundle.open(out).model_id
