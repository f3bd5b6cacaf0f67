"""The protocol and the report, with made-up results in place of training."""

import json

import pytest

from cloudtracks.benchmark.protocol import BenchmarkSettings, best_of, follow_protocol, prepare_benchmark
from cloudtracks.benchmark.report import PAPER_COUNTS, gather_results, to_markdown
from cloudtracks.errors import CloudtracksError
from cloudtracks.simulate.release import simulate_release
from cloudtracks.training.markdown import table
from cloudtracks.training.metrics import summarise
from cloudtracks.training.settings import ModelSettings
from cloudtracks.training.tracks.plan import Result


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return simulate_release(tmp_path_factory.mktemp("release"), 30, (200, 200))


@pytest.mark.slow
def test_the_sweep_chooses_on_validation_and_finished_runs_are_not_repeated(release, tmp_path):
    settings = BenchmarkSettings(out=tmp_path, data=release, models=["watson-parris", "best-semantic"])
    prepared, started = prepare_benchmark(settings), []

    def run_all(runs):
        for run in runs:
            started.append(run.title)
            wins = (run.model.optimiser, run.model.learning_rate) == ("sgd", 1e-4)
            validation, test = (
                summarise([]) | {"paper_iou": v}
                for v in (50 * wins - run.seed + 9, 90 - 50 * wins + run.seed)
            )
            diverged = run.model.learning_rate == 1e-3
            run.finish(Result(failure="diverged") if diverged else Result(validation=validation, test=test))

    outcomes = follow_protocol(settings, prepared, run_all)
    assert len(started) == len(set(started)) == 3 + 6 + 2
    assert follow_protocol(settings, prepared, run_all) == outcomes
    assert len(started) == 11

    best = best_of([outcome.best for outcome in outcomes.values()])
    results = json.loads(json.dumps(gather_results(settings, prepared, outcomes, best)))
    assert results["best"]["run"].startswith("best-semantic-sgd-0.0001-seed0")
    assert results["models"]["best-semantic"]["test"]["paper_iou"] == {"mean": 41, "deviation": 1}
    page = " ".join(to_markdown(results).split())
    assert "| best-semantic (simulated data) | 41.00 ± 1.00 | n/a |" in page
    assert "CloudTracks) | 61.29 ± 1.11 | 77.63 ± 1.29 | 71.69 ± 1.98 | 74.52 ± 0.54 | 37.26 ± 0.27 |" in page
    assert '"no tracks" (the paper, on CloudTracks) | 3.35 |' in page
    assert "older, uncorrected" in page
    assert "| (the paper's Table 2) | 8,786 | 2,568 | 1,141 | 12,495 |" in " ".join(
        prepared.markdown(PAPER_COUNTS).split()
    )


def test_a_run_that_leaves_no_result_is_an_error(release, tmp_path):
    settings = BenchmarkSettings(out=tmp_path, data=release)
    with pytest.raises(CloudtracksError, match="workers share this folder"):
        follow_protocol(settings, prepare_benchmark(settings), lambda runs: None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("best-semantic", ("unet", "efficientnet-b7", "adam", 1e-4, 672, 0.6, 2)),
        ("watson-parris", ("unet", "resnet152", "adam", 1e-2, 672, 0.8, 2)),
        ("best-instance", ("solov2", "resnet101", "sgd", 1e-3, 800, 0.2, 2)),
    ],
)
def test_the_presets_are_the_papers(name, expected):
    fields = ("architecture", "encoder", "optimiser", "learning_rate", "size", "threshold", "batch_size")
    assert tuple(getattr(ModelSettings.named(name), field) for field in fields) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"models": ["unet-vgg"]}, "no model 'unet-vgg'"),
        ({"steps": 0}, "steps 0"),
        ({"profile": "fast"}, "'paper' or 'quick'"),
        ({"record": 7, "data": "x"}, "not both"),
    ],
)
def test_bad_settings_get_one_line(given, message):
    with pytest.raises(CloudtracksError, match=message):
        BenchmarkSettings(out="x", **given)


def test_a_users_text_stays_text_in_a_table():
    row = table(["name"], [["a_b|<b>*c*\n_[d](e)"]]).splitlines()[2]
    assert row == r"| a_b\|\<b\>\*c\* \_\[d\](e) |"
