import shutil

import pytest

from cloudtracks.benchmark.protocol import BenchmarkSettings
from cloudtracks.benchmark.run import run_benchmark
from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.training import train as patterns
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.training.runs import Publisher
from cloudtracks.training.settings import TrainSettings
from cloudtracks.training.tracks.train import train_tracks


def train_starter(out):
    pytest.importorskip("cloudtracks.training.starter.train").train_starter(out, 4, 1)


COMMANDS = {
    "train": lambda out: train_tracks(TrainSettings(data=out / "labels", out=out)),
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
    publisher = Publisher(tmp_path / "work", ("runs",), "runs/done")
    for _ in range(2):
        assert publisher.publish(Bundle.open(), tmp_path) == Bundle.open(tmp_path)
    manifest = tmp_path / "bundle.json"
    manifest.write_text(manifest.read_text().replace('"zoom": 1.0', '"zoom": 2.0'))
    with pytest.raises(CloudtracksError, match=r"bundle\.json.*would be lost"):
        publisher.publish(Bundle.open(), tmp_path)


def test_a_new_bundle_takes_away_only_the_unchanged_files_of_the_old_one(tmp_path):
    starter = Bundle.open()
    fewer = shutil.copytree(STARTER, tmp_path / "fewer")
    fewer = Bundle.seal(fewer, starter.manifest, ["model.onnx"])
    for name in ("unchanged", "edited"):
        publisher = Publisher(tmp_path / name / "work", ("runs",), "runs/done")
        weights = publisher.publish(starter, tmp_path / name).file("weights.safetensors")
        if name == "edited":
            weights.write_text("mine")
        assert publisher.publish(fewer, tmp_path / name) == Bundle.open(tmp_path / name)
        assert weights.exists() == (name == "edited")


def test_a_finished_folder_without_a_record_can_be_trained_in_again(tmp_path):
    out = shutil.copytree(STARTER, tmp_path / "out")
    (out / "work/runs/done").mkdir(parents=True)
    publisher = Publisher(out / "work", ("runs",), "runs/done")
    assert publisher.publish(Bundle.open(), out).model_id == Bundle.open(out).model_id
