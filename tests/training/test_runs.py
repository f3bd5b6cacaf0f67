"""The run folder and the executor that all training shares."""

import pytest

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.training.plan import PatternRun
from cloudtracks.patterns.training.settings import MemberSettings
from cloudtracks.training.runs import execute
from cloudtracks.training.settings import ModelSettings
from cloudtracks.training.tracks.plan import Result, TrackRun


def track_run(parent, **changes):
    usual = {"seed": 0, "uncertain": "drop", "dataset": parent / "data.json", "fingerprint": "abc"}
    return TrackRun(model=ModelSettings.named("tracer"), parent=parent, **usual | changes)


def test_a_folder_is_named_after_what_decides_the_result_alone(tmp_path):
    name = track_run(tmp_path).folder.name
    assert track_run(tmp_path / "elsewhere", device="cpu").folder.name == name
    assert track_run(tmp_path, fingerprint="other").folder.name != name


def test_a_pattern_run_reuses_no_network_that_learnt_from_other_pictures(tmp_path):
    def name(picture, parts):
        member = MemberSettings(encoder="resnet18", picture=picture)
        return PatternRun(
            member=member, seed=0, fold=0, dataset="data", parts=parts, parent=tmp_path
        ).folder.name

    # Version 0.1.0 gave this name to a network that saw colour, and no clear sea or solid deck.
    assert len({"fpn-resnet18-seed0-08f8cddf", name("grey", []), name("true-colour", [])}) == 3
    assert name("grey", ["test"]) == name("grey", [])


def test_only_unfinished_runs_are_trained_and_a_full_gpu_gets_one_line(tmp_path):
    torch = pytest.importorskip("torch")
    done, waiting = track_run(tmp_path), track_run(tmp_path, seed=1)
    done.finish(Result())

    def train(run):
        raise torch.OutOfMemoryError

    with pytest.raises(CloudtracksError, match=r"seed1: the GPU ran out of memory\. Lower --size"):
        execute([done, waiting], train)
