"""Real training, on simulated data in the release's layout."""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import geopandas
import numpy as np
import pytest

from cloudtracks.benchmark.protocol import QUICK_SCENES
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.labelme import read_labelme
from cloudtracks.images import write_image
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.release import serve_record, simulate_release
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window
from cloudtracks.training.data.examples import Dataset, Track, draw_mask
from cloudtracks.training.metrics import compare, summarise
from cloudtracks.training.tracks.plan import Result

pytest.importorskip("segmentation_models_pytorch")
# One worker runs these, so that the benchmark runs once.
trained = pytest.mark.xdist_group("benchmark")

MODELS = ["unet-resnet18", pytest.param("solov2-resnet18", marks=pytest.mark.long), "tracer-scratch"]
OVERPASS = Overpass(-135, 35, scans=70)


def command(*arguments, without=()):
    code = f"import sys; sys.modules.update(dict.fromkeys({without})); import cloudtracks.__main__"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture(scope="module")
def prefect_server():
    pytest.importorskip("prefect")
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=120):
        yield


@pytest.fixture(scope="module")
def chosen(pytestconfig):
    """None stands for the profile's three. SOLOv2 takes longer than the other two together."""
    return ["unet-resnet18", "tracer-scratch"] if pytestconfig.getoption("brief") else None


@pytest.fixture(scope="module")
def out(tmp_path_factory, prefect_server, chosen):
    """The flow's quick profile, from a zip on a loopback Zenodo."""
    pytest.importorskip("mmdet")
    from flows.train_benchmark import train_benchmark

    folder = tmp_path_factory.mktemp("benchmark")
    simulate_release(folder / "release/CloudTracks/full", QUICK_SCENES, (384, 256))
    archive = Path(shutil.make_archive(folder / "CloudTracks", "zip", folder / "release"))
    with serve_record("10042922", [archive], ["truncate"]) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLOUDTRACKS_ZENODO_URL", server.url)
        assert (
            train_benchmark(folder / "out", "quick", record="10042922", models=chosen) == folder / "out/best"
        )
    return folder / "out"


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """A scene of full width, as an L1B file and as a picture."""
    folder, rng, window = tmp_path_factory.mktemp("unseen"), np.random.default_rng(77), Window(OVERPASS.rows)
    scene = simulate_scene(rng, window, scatter_plumes(rng, window, 6))
    name = GranuleName("MOD021KM", datetime(2016, 6, 1, 19, 30, tzinfo=UTC), "061", "2018059014343")
    Granule.showing(name, OVERPASS.swath(name.start), scene.visible, scene.shortwave, scene.kelvin).write(
        folder / "l1b"
    )
    write_image(folder / "scene.png", scene.image())
    return folder, scene


@trained
def test_every_family_learns_and_the_report_says_on_what(out, chosen):
    from prefect.artifacts import Artifact

    results = json.loads((out / "report.json").read_text())
    assert len(results["models"]) == len(chosen or MODELS)
    for name in results["models"]:
        assert results["models"][name]["test"]["paper_iou"]["mean"] > 45, name
    merits = {name: model["validation"]["track_f1"]["mean"] for name, model in results["models"].items()}
    best = Bundle.open(out / "best").manifest
    assert best.name == max(merits, key=merits.get)
    assert (best.recipe, best.trained_on) == (
        "day-microphysics",
        "Simulated data only: 100 simulated scenes.",
    )
    assert Artifact.get("benchmark-tables").data in (out / "report.md").read_text()
    assert len(list((out / "figures").glob("*.png"))) == 4
    assert {path.suffix for path in out.glob("bundles/*/*")} == {".json", ".onnx", ".safetensors"}


@trained
def test_the_command_repeats_nothing_that_the_flow_finished(out, chosen):
    report = (out / "report.md").read_text()
    options = ["--profile", "quick", "--record", "10042922", *(f"--model={name}" for name in chosen or ())]
    done = command("benchmark", "--out", out, *options, without=["torch"])
    assert done.returncode == 0, done.stderr
    assert (out / "report.md").read_text() == report


@pytest.mark.parametrize("name", MODELS)
@trained
def test_a_bundle_finds_what_its_model_was_scored_on(out, name):
    result = Result.model_validate_json(next(out.glob(f"runs/{name}-*/result.json")).read_bytes())
    bundle = Bundle.open(out / "bundles" / name)
    assert bundle.manifest.parameters["score_slope"] > 0 < bundle.manifest.training["calibration_lines"]
    assert bundle.manifest.training["started_from"].startswith("random" if "scratch" in name else "ImageNet")
    detector, agreement = load_detector(bundle), []
    for example in Dataset.read(next(out.glob("data/dataset-*.json"))).split("test"):
        both = result.found[example.name].tracks, map(Track.of, detector.detect(example.pixels()))
        agreement.append(compare(*(draw_mask(tracks, example.box.shape) for tracks in both)))
    assert summarise(agreement)["relaxed_iou"] > 97
    assert detector.detect(np.full((3, 5, 3), 99, np.uint8)) == []


@pytest.mark.parametrize("name", MODELS)
@trained
def test_a_bundle_traces_a_larger_image_and_scans_its_granule(out, unseen, tmp_path, name):
    (folder, scene), bundle = unseen, out / "bundles" / name
    done = command("detect", folder / "scene.png", "--out", tmp_path, "--model", bundle, without=["torch"])
    if name.startswith("solov2"):
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "'mmdet' extra" in done.stderr
        command("detect", folder / "scene.png", "--out", tmp_path, "--model", bundle)
    found = [Track(points=shape.points.tolist()) for shape in read_labelme(tmp_path / "scene.json").shapes]
    masks = (draw_mask(tracks, scene.visible.shape) for tracks in (map(Track.of, scene.tracks), found))
    assert summarise([compare(*masks)])["paper_iou"] > 25

    assert not scan(
        ScanSettings(out=tmp_path / "c", source=folder / "l1b", model=bundle, workers=1)
    ).unfinished
    tracks = geopandas.read_parquet(tmp_path / "c/tracks")
    assert set(tracks.model_id) == {Bundle.open(bundle).model_id}
    assert tracks.length_km.max() > 100


@pytest.mark.long
def test_detect_then_train_is_a_loop_that_repeats_for_a_seed(unseen, tmp_path):
    assert command("detect", unseen[0] / "scene.png", "--out", tmp_path / "labels").returncode == 0
    bare = ["prefect", "satpy", "zarr", "geopandas"]
    for name in ("a", "b"):
        options = ["--steps", 3, "--size", 64, "--out", tmp_path / name]
        done = command("train", "--data", tmp_path / "labels", *options, without=bare)
        assert done.returncode == 2 and "validation set holds 0 tracks" in done.stderr, done.stderr
        assert not (tmp_path / name / "bundle.json").exists()
    first, second = (Bundle.open(next(tmp_path.glob(f"{name}/work/runs/*/bundle"))) for name in ("a", "b"))
    assert first.model_id == second.model_id
    assert "began as model-labelled" in first.manifest.trained_on
    assert len(load_detector(first).detect(unseen[1].image())) >= 3


@pytest.mark.long
def test_the_flow_sends_its_runs_to_a_deployment(prefect_server, tmp_path):
    from prefect.settings import get_current_settings

    from flows.train_benchmark import train_benchmark

    code = "from flows.train_benchmark import train_run; train_run.serve('gpu', limit=1)"
    environment = {"PREFECT_API_URL": get_current_settings().api.url, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    environment |= {"PYTHONUNBUFFERED": "1", "PREFECT_HOME": str(tmp_path / "prefect")}
    data = simulate_release(tmp_path / "release", 10, (384, 256))
    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as worker:
        try:
            assert any("is being served" in line for line in worker.stdout)
            options = {"data": data, "models": ["tracer"], "seeds": 2, "steps": 2}
            train_benchmark(tmp_path / "out", "quick", deployment="train-run/gpu", **options)
        finally:
            worker.terminate()
    model = json.loads((tmp_path / "out/report.json").read_text())["models"]["tracer"]
    assert [run["seed"] for run in model["seeds"]] == [0, 1]
    assert model["test"]["paper_iou"]["deviation"] is not None
