"""Made-up answers from torch and the clock stand in for GPUs and for slow CPUs."""

import warnings

import pytest

from cloudtracks.benchmark.protocol import BenchmarkSettings
from cloudtracks.benchmark.run import run_benchmark
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.training import train as patterns
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.simulate.release import simulate_release
from cloudtracks.training.settings import ModelSettings, TrainSettings
from cloudtracks.training.tracks.train import train_tracks
from tests import kaggle

torch = pytest.importorskip("torch")

from cloudtracks.detect.instance import gpu  # noqa: E402
from cloudtracks.training.device import announce, choose_device  # noqa: E402
from cloudtracks.training.starter.train import train_starter  # noqa: E402


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(gpu, "_is_installed", lambda: False)
    choose_device.cache_clear()
    yield
    choose_device.cache_clear()


def old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old. More.", stacklevel=1)
    return False


def old_gpu():
    raise RuntimeError("CUDA error: no kernel image is available\nMore.")


@pytest.mark.parametrize(
    ("patches", "cause"),
    [
        ([(torch.cuda, "is_available", old_driver)], "driver on your system is too old"),
        (
            [(torch.cuda, "is_available", lambda: True), (gpu, "_compute", old_gpu)],
            "no kernel image is available",
        ),
        ([(gpu, "_is_installed", lambda: True), (torch.version, "cuda", None)], "it has no CUDA"),
    ],
)
def test_a_gpu_that_torch_cannot_use_does_not_become_the_cpu(monkeypatch, patches, cause):
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(CloudtracksError, match=rf"GPU that torch .* cannot use \(.*{cause}\).*--device cpu"):
        choose_device()
    assert choose_device("cpu").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device().type == "cpu"


def test_asking_for_a_gpu_that_is_not_there_is_an_error():
    with pytest.raises(CloudtracksError, match="can see none"):
        choose_device("cuda")


def test_the_work_adds_up_and_the_cpu_can_be_asked_for():
    said, work = [], [(lambda: 1.0, 36_000), (lambda: 30.0, 7_440)]
    announce("auto", work[:1], said.append)
    announce("cpu", work, said.append)
    assert said == ["Training on the CPU.", "Its steps should take about 10 hours.", "Training on the CPU."]
    with pytest.raises(CloudtracksError, match=r"at least 3 days.*--device cpu"):
        announce("auto", work, said.append)


@pytest.mark.parametrize("command", ["train", "benchmark", "starter", "patterns"])
def test_every_command_refuses_days_on_a_cpu_before_it_trains(tmp_path, command):
    out, steps = tmp_path / "out", 100_000_000
    with pytest.raises(CloudtracksError, match=r"at least [\d,]+ days"):
        if command == "starter":
            train_starter(out, steps, 1)
        elif command == "patterns":
            small = {"encoders": ["mobilenetv3"], "sizes": ["96x64"], "pretrained": False}
            patterns.train(
                PatternSettings(
                    data=kaggle.write_folder(tmp_path / "data", 18), out=out, steps=steps, **small
                )
            )
        elif (data := simulate_release(tmp_path / "data", 20, (384, 256))) and command == "train":
            model = ModelSettings.named("tracer-scratch", steps=steps, size=64)
            train_tracks(TrainSettings(data=data, out=out, model=model))
        else:
            run_benchmark(
                BenchmarkSettings(data=data, out=out, profile="quick", models=["tracer-scratch"], steps=steps)
            )
    assert not list(out.rglob("curve.jsonl"))
