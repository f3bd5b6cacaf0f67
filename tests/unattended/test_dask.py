"""A real scheduler and separate workers, started by the `dask` command."""

import os
import subprocess

import psutil
import pytest

from cloudtracks.errors import CloudtracksError, CredentialsError
from tests.granules import statuses
from tests.journey import ARGUMENTS
from tests.processes import CLOUDTRACKS, free_ports, kill, running, until

pytestmark = pytest.mark.slow
pytest.importorskip("distributed", reason="needs the dask extra")


def test_a_worker_is_lost_with_its_granules_and_another_joins(archive, cluster, out, journey):
    first = cluster.add_worker()
    archive.fail(journey.files[1].name, "stall", times=1)
    command = (*CLOUDTRACKS, "scan", *ARGUMENTS, "--out", out, "--timeout", 600)
    with running(*command, "--scheduler", cluster.address, stdout=subprocess.PIPE) as scan:
        until(lambda: len(list(out.glob("composites.zarr/M*"))) == 2)
        kill(first)
        second = cluster.add_worker()
        assert "5 ok, 1 night" in scan.communicate()[0] and scan.returncode == 0
    journey.assert_clean(out)
    left = [" ".join(child.cmdline()) for child in psutil.Process(second.pid).children(recursive=True)]
    assert not any("LokyProcess" in command for command in left)
    assert archive.token not in cluster.log.read_text()


def test_a_worker_without_a_token_and_then_a_lost_scheduler_stop_the_scan(archive, cluster, run, out):
    worker = cluster.add_worker(EARTHDATA_TOKEN="")
    with pytest.raises(CredentialsError, match=r"On the Dask worker tcp.*EARTHDATA_TOKEN"):
        run(scheduler=cluster.address)
    assert not archive.downloads and "failed" not in statuses(out).values()

    kill(worker)
    command = (*CLOUDTRACKS, "scan", *ARGUMENTS, "--out", out, "--scheduler", cluster.address)
    with running(*command, stderr=subprocess.PIPE, env=os.environ | cluster.impatient) as scan:
        assert "no workers" in scan.stderr.readline()
        kill(cluster.scheduler)
        assert "was lost" in scan.communicate()[1].splitlines()[-1] and scan.returncode == 2


def test_a_scheduler_that_is_not_there_is_one_line(run, out):
    import dask

    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        for address in (f"127.0.0.1:{free_ports(1)[0]}", "ftp://127.0.0.1"):
            with pytest.raises(CloudtracksError, match="Cannot reach a Dask scheduler"):
                run(scheduler=address)
    assert not out.exists()
