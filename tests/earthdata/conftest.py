import random
from contextlib import ExitStack, closing

import pytest

from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.simulate.archive_server import LoopbackServer
from tests.s3 import s3_server  # noqa: F401

CALIFORNIA = [(-140, 25), (-118, 25), (-118, 43), (-140, 43)]


@pytest.fixture
def quick():
    return RetryPolicy(attempts=3, timeout_s=10, backoff_s=0)


@pytest.fixture
def add(archive, tmp_path):
    """List a small file that starts like HDF4, and return its path."""

    def add(stem="MYD021KM.A2016178.2130.061.2018059014343", footprint=CALIFORNIA, size=40_000, **options):
        path = tmp_path / f"{stem}.hdf"
        path.write_bytes(b"\x0e\x03\x13\x01" + random.Random(stem).randbytes(size - 4))
        archive.add(path, footprint, **options)
        return path

    return add


@pytest.fixture
def serve():
    """Start a loopback server that answers with a function, and return its address."""
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(closing(LoopbackServer(answer))).url
