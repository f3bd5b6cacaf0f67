"""What deploy/stack.py does to the schedule, on one machine and under Compose or Kubernetes alike."""

import os
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest

from cloudtracks import CloudtracksError
from tests import grey_patterns
from tests.catalogues import variant


@pytest.fixture
def stack():
    return runpy.run_path(Path(__file__).parents[2] / "deploy" / "stack.py")


@pytest.mark.parametrize("model", ["", "starter"])
def test_a_catalogue_that_lacks_its_model_is_a_warning(stack, released, tmp_path, monkeypatch, capsys, model):
    monkeypatch.setattr(
        "cloudtracks.detect.bundle.STARTER", variant(tmp_path / "new", "tracer-starter").folder
    )
    with patch.dict(os.environ):
        stack["_set_parameters"](model, str(released), "2016", "", "", "", "", "")
        assert os.environ["CLOUDTRACKS_MODEL"] == model
    assert "Either rescan its store" in capsys.readouterr().err


def test_a_pattern_model_is_checked_and_passed_on_by_its_whole_path(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grey_patterns.seal(tmp_path / "grey")
    grey_patterns.seal(tmp_path / "colour", recipe="true-colour")
    with patch.dict(os.environ):
        stack["_set_parameters"]("starter", "catalogue", "", "", "", "", "", "grey")
        assert os.environ["CLOUDTRACKS_PATTERNS"] == str(tmp_path / "grey")
        with pytest.raises(CloudtracksError, match="only a grey one"):
            stack["_set_parameters"]("starter", "catalogue", "", "", "", "", "", "colour")


def test_a_schedule_starts_when_it_is_switched_on_or_changed_and_not_otherwise(stack, prefect_server):
    from prefect import get_client
    from prefect.client.schemas.actions import DeploymentScheduleCreate
    from prefect.client.schemas.filters import DeploymentFilter

    paused = DeploymentScheduleCreate(schedule={"interval": 21600}, slug="catch-up", active=False)

    with get_client(sync_client=True) as client:

        def register(on, **parameters):
            """How many runs have been started by hand, and whether the schedule is on."""
            under_way = stack["_scheduled_parameters"](client)
            flow = client.create_flow_from_name("scan-archive")
            made = client.create_deployment(flow, "scheduled", schedules=[paused], parameters=parameters)
            stack["_switch_schedule"](client, on, under_way)
            runs = client.read_flow_runs(deployment_filter=DeploymentFilter(id={"any_": [made]}))
            active = client.read_deployment(made).schedules[0].active
            return sum(not run.auto_scheduled for run in runs), active

        assert register(False) == (0, False)
        assert register(True, start="2016") == (1, True)
        assert register(True, start="2016") == (1, True)
        assert register(True, start="2015") == (2, True)
        assert register(True, start="2014", token_block="not-made-yet") == (2, True)
        assert register(False) == (2, False)
