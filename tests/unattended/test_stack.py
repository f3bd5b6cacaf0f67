"""The real local stack, driven through the `prefect` command."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests

from cloudtracks.images import read_image
from cloudtracks.scan import ScanSettings, scan
from tests import oregon
from tests.granules import kill_detector, misplace, statuses, table, warm
from tests.processes import free_ports, running, until

pytestmark = pytest.mark.slow

STACK = (sys.executable, Path(__file__).parents[2] / "deploy" / "stack.py")


@pytest.fixture(autouse=True)
def own_prefect(monkeypatch, tmp_path):
    if not find_spec("prefect"):
        pytest.skip("needs the flows extra")
    for name in [name for name in os.environ if name.startswith("PREFECT_") and "ANALYTICS" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "client"))


def prefect_at(home, *arguments):
    command = ["sh", "-c", '. "$0" && exec "$@"', home / "env", sys.executable, "-m", "prefect", *arguments]
    environment = os.environ | {"COLUMNS": "200"}
    return subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)


@pytest.mark.long
def test_the_real_scene_with_instrument_faults_gives_the_clean_files_numbers(
    archive, real_data, out, tmp_path, monkeypatch
):
    granule = oregon.granule_showing(read_image(real_data / oregon.PICTURE))
    scan(ScanSettings(source=granule.write(tmp_path / "l1b"), out=tmp_path / "clean", workers=1))
    warm(granule, "20", np.s_[300:310], 2)
    kill_detector(granule, "31", 3)
    misplace(granule, 60)
    archive.add(granule.write(tmp_path / "served"), oregon.OVERPASS.corners())

    home, (port,) = tmp_path / "prefect", free_ports(1)
    monkeypatch.setenv("PREFECT_WORKER_QUERY_SECONDS", "2")
    monkeypatch.setenv("PREFECT_SERVER_UI_ENABLED", "false")
    options = ("--model", "starter", "--out", out, "--regions", "ne-pacific", "--home", home, "--port", port)
    days = ("--start", oregon.DAY, "--end", oregon.DAY)
    with running(*STACK, *options, *days, stdout=subprocess.PIPE) as stack:
        try:
            assert "starts now" in stack.stdout.readline()
            until(lambda: any(out.glob("visits/*.json")))  # The schedule's own first run has done the month.
        finally:
            stack.send_signal(signal.SIGTERM)
            stack.wait(120)
    clean, faulty = (
        table(folder, "granules").query("status == 'ok'").iloc[0] for folder in (tmp_path / "clean", out)
    )
    print(*(row[["n_tracks", "track_km", "low_cloud_km2"]].to_dict() for row in (clean, faulty)))
    assert clean.n_tracks >= 15 and (clean.n_faulty_scans, faulty.n_faulty_scans) == (0, 2)
    assert faulty.track_km == pytest.approx(clean.track_km, rel=0.05)
    assert faulty.low_cloud_km2 == pytest.approx(clean.low_cloud_km2, rel=0.05)


def test_one_command_starts_everything_and_its_deployments_run(archive, out, journey, tmp_path, monkeypatch):
    home, (port,) = tmp_path / "prefect", free_ports(1)
    monkeypatch.delenv("EARTHDATA_TOKEN")  # It comes from a block.
    monkeypatch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS", "5")
    monkeypatch.setenv("PREFECT_WORKER_QUERY_SECONDS", "2")
    monkeypatch.setenv("PREFECT_SERVER_UI_ENABLED", "false")
    options = ("--model", "starter", "--out", out, "--start", "26 June 2016", "--end", "2016-07-02")
    options += ("--regions", "ne-pacific + nw-pacific", "--token-block", "earthdata", "--home", home)

    prefect = partial(prefect_at, home)

    def api(path, **body):
        login = tuple((home / "password").read_text().split(":"))
        return requests.post(f"http://127.0.0.1:{port}/api/{path}", json=body, auth=login, timeout=60).json()

    with running(*STACK, *options, "--port", port, stdout=subprocess.PIPE) as stack:
        children = []
        try:
            assert "make the Secret block" in stack.stdout.readline() and "Ready" in stack.stdout.readline()
            children = psutil.Process(stack.pid).children(recursive=True)
            listening = {
                c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"
            }
            assert listening == {"127.0.0.1"}
            assert requests.post(f"http://127.0.0.1:{port}/api/flows/filter", timeout=60).status_code == 401
            flows = {flow["id"]: flow["name"] for flow in api("flows/filter")}
            pools = {
                f"{flows[d['flow_id']]}/{d['name']}": d["work_pool_name"] for d in api("deployments/filter")
            }
            assert pools == {
                "scan-archive/default": "cpu",
                "scan-archive/scheduled": "cpu",
                "scan-archive/gpu": "gpu",
                "completeness/default": "cpu",
                "train-benchmark/default": "gpu",
                "train-benchmark/spread": "cpu",
                "train-run/gpu": "gpu",
                "train-patterns/default": "gpu",
                "match-ships/default": "cpu",
            }
            kind = next(kind for kind in api("block_types/filter") if kind["slug"] == "secret")["id"]
            (schema, *_) = api("block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind]}})
            secret = {"name": "earthdata", "data": {"value": archive.token}}
            api("block_documents/", **secret, block_type_id=kind, block_schema_id=schema["id"])

            run = ("deployment", "run", "--watch", "--watch-interval", "2")
            days = ("-p", "start=2016-06-26", "-p", "end=2016-06-26", "-p", "workers=1")
            assert prefect(*run, "scan-archive/gpu", *days, "-p", "model=null").returncode == 1
            assert not out.exists() and "must name its model" in (home / "gpu-worker.log").read_text()

            archive.fail(journey.files[0].name, "404", times=1)
            assert prefect(*run, "scan-archive/default", *days).returncode == 1
            assert sorted(statuses(out).values()) == ["missing", "ok"]
            done = prefect(*run, "scan-archive/scheduled", "-p", "workers=1")
            assert done.returncode == 0, done.stdout
            journey.assert_clean(out)

            # It reaches the GPU worker, which refuses the settings before any training or download.
            assert prefect(*run, "train-benchmark/default", "-p", "profile=none").returncode == 1
            assert "setting profile 'none'" in (home / "gpu-worker.log").read_text()

            assert prefect(*run, "train-patterns/default", "-p", f"data={tmp_path}").returncode == 1
            assert "has no train_images" in (home / "gpu-worker.log").read_text()

            # The server's scheduler runs in a loop of its own, and may not have come by yet.
            until(lambda: any(run["auto_scheduled"] for run in api("flow_runs/filter")))
            runs = api("flow_runs/filter")
            assert all(run["parameters"]["catch_up"] for run in runs if run["auto_scheduled"])
            assert api("task_runs/count") == 3
            assert archive.token not in json.dumps([runs, api("logs/filter"), api("deployments/filter")])
        finally:
            stack.send_signal(signal.SIGTERM)
            stack.wait(120)
    assert stack.returncode == 0 and not any(
        child.is_running() and child.status() != "zombie" for child in children
    )


@pytest.mark.parametrize(
    ("options", "advice"),
    [((), "new catalogue. Give --model"), (("--model", "absent"), "is not a model bundle")],
)
def test_the_stack_does_not_start_without_a_model(options, advice, tmp_path):
    places = ("--home", tmp_path / "home", "--out", tmp_path / "catalogue")
    result = subprocess.run([*STACK, *options, *places], capture_output=True, text=True)
    assert result.returncode and advice in result.stderr and not (tmp_path / "home").exists()
