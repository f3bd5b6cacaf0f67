"""A Dask scheduler and workers on loopback, each its own process."""

import os
import sys
from contextlib import ExitStack

import pytest

from tests.processes import free_ports, running, until


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self.log = stack, folder / "dask.log"
        # Killed workers leave their scratch behind.
        self._folder = folder
        self._output = stack.enter_context(self.log.open("a"))
        self.address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
        self.impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s"}
        self.scheduler = self._start("scheduler", "--host", self.address)
        until(lambda: "Scheduler at" in self.log.read_text())

    def add_worker(self, **environment):
        count = self.log.read_text().count("Registered to")
        worker = self._start("worker", self.address, "--host", "127.0.0.1", "--nthreads", 2, **environment)
        until(lambda: self.log.read_text().count("Registered to") > count)
        return worker

    def _start(self, *arguments, **environment):
        command = (
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        environment = os.environ | {"TMPDIR": str(self._folder), "LOKY_MAX_CPU_COUNT": "1"} | environment
        return self._stack.enter_context(running(*command, stderr=self._output, env=environment))


@pytest.fixture
def cluster(archive, tmp_path):
    """Its workers take the environment as it is when they are added."""
    pytest.importorskip("distributed", reason="needs the dask extra")
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path)
