import numpy as np
import pytest
from scipy.special import expit

from cloudtracks.detect.bundle import WEIGHTS, Bundle
from cloudtracks.detect.parameters import Linking, Scoring
from cloudtracks.errors import CloudtracksError
from cloudtracks.simulate.release import simulate_release
from cloudtracks.training.calibration import calibrated, fit_curve
from cloudtracks.training.settings import ModelSettings, TrainSettings
from cloudtracks.training.tracks.train import train_tracks
from cloudtracks.training.verdict import Contest, Verdict


def contest(before, after):
    names = "paper_iou", "track_f1"
    return Contest(before=dict(zip(names, before, strict=True)), after=dict(zip(names, after, strict=True)))


@pytest.mark.parametrize(
    ("changes", "objection"),
    [
        ({}, ""),
        ({"validation": contest((70, 60), (69, 90))}, "paper_iou fell from 70.00 to 69.00"),
        ({"validation": contest((70, 60), (90, 30))}, "track_f1 fell from 60.00 to 30.00"),
        ({"validation": contest((70, 60), (50, 50)), "descends": False}, ""),
        ({"validation": contest((0, 0), (0, 0))}, "finds none of the 20"),
        ({"tracks": 4}, "holds 4 tracks"),
        ({"simulated": contest((87, 89), (85, 86))}, ""),
        ({"simulated": contest((87, 89), (70, 89))}, "forgotten"),
    ],
)
def test_only_a_model_that_is_shown_to_be_sound_may_be_published(changes, objection):
    usual = {"rival": "", "descends": True, "tracks": 20, "validation": contest((70, 60), (75, 60))}
    found = Verdict(**usual | changes).objection()
    assert objection in found and bool(found) == bool(objection)


def test_calibration_recovers_a_known_curve():
    rng = np.random.default_rng(0)
    evidence = rng.random(5000)
    right = rng.random(5000) < expit(14 * (evidence - 0.7))
    assert fit_curve(list(zip(evidence, right, strict=True)), (5, 0.5)) == pytest.approx((14, 0.7), rel=0.06)


def test_a_few_right_lines_give_no_certainty_and_the_same_lines_are_kept():
    few = calibrated(Scoring(), [(0.7, True)] * 3, 0.6)
    assert 0.8 < few.score(0.7) < 0.97
    assert few.score(0.5999) < few.min_score <= few.score(0.6)
    starter = Linking(**Bundle.open().manifest.parameters)
    same = calibrated(starter, [], starter.least_evidence)
    assert (same.score_slope, same.score_midpoint) == (starter.score_slope, starter.score_midpoint)
    assert same.min_score == pytest.approx(starter.min_score, abs=1e-5)


def test_a_model_with_no_curve_to_keep_needs_validation_tracks(labelled, tmp_path):
    labelled(tmp_path / "data/a.json")
    model = ModelSettings.named("tracer-scratch")
    with pytest.raises(CloudtracksError, match="validation set holds 0 tracks"):
        train_tracks(TrainSettings(data=tmp_path / "data", out=tmp_path / "out", model=model))
    assert not list(tmp_path.rglob("bundle.json"))


@pytest.mark.slow
@pytest.mark.long
def test_a_gentle_run_keeps_what_the_starter_knew_and_a_harmful_one_is_withheld(tmp_path):
    load_file = pytest.importorskip("safetensors.torch").load_file
    data, starter, said = simulate_release(tmp_path / "data", 20, (384, 256)), Bundle.open(), []

    def fine_tune(rate):
        model = ModelSettings.named("tracer", steps=4, size=64, optimiser="adam", learning_rate=rate)
        return train_tracks(TrainSettings(data=data, out=tmp_path / "out", model=model), said.append)

    bundle = fine_tune(1e-9)
    verdict = Verdict(**bundle.manifest.scores["verdict"])
    assert verdict.validation.after == pytest.approx(verdict.validation.before)
    assert verdict.simulated.after["track_f1"] > 85
    assert bundle.manifest.training["started_from"] == starter.model_id
    assert bundle.manifest.training["calibration_lines"] > 0
    least = (Linking(**each.manifest.parameters).least_evidence for each in (bundle, starter))
    assert next(least) == pytest.approx(next(least), abs=1e-3)
    old, new = (load_file(each.file(WEIGHTS)) for each in (starter, bundle))
    assert all(old[name].equal(new[name]) for name in old if "running" in name)
    assert "starting model" in said[-2] and "new model" in said[-2] and "no better" in said[-1]

    with pytest.raises(CloudtracksError, match="worse than the model that it started from"):
        fine_tune(0.02)
    assert Bundle.open(tmp_path / "out").model_id == bundle.model_id
