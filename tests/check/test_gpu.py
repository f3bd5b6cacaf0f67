from dataclasses import replace

import pytest

from cloudtracks.errors import CloudtracksError

run = pytest.importorskip("cloudtracks.check.gpu.run")


@pytest.mark.slow
@pytest.mark.long
def test_the_check_passes_small_on_a_cpu():
    models = ["tracer-scratch", "watson-parris", "train-starter", "patterns-light", "inference"]
    steps = run.check_gpu("cpu", models, say=str).steps
    assert [(step.name, step.status) for step in steps[1:]] == [(name, "ok") for name in models], steps
    assert "times that" in steps[-1].detail


def test_a_model_that_does_not_learn_fails_the_check(monkeypatch):
    fit = run.fit
    monkeypatch.setattr(run, "fit", lambda job, folder: fit(replace(job, learning_rate=lambda _: 0), folder))
    result = run.check_gpu("cpu", ["tracer-scratch"], say=str)
    assert result.failed == ["tracer-scratch"] and "does not learn" in result.steps[1].detail


def test_an_unknown_model_is_refused_with_the_choices():
    with pytest.raises(CloudtracksError, match=r"no model 'solo'.*best-instance"):
        run.check_gpu("cpu", ["solo"])
