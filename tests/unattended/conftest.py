import pytest

from cloudtracks.scan import ScanSettings, scan
from tests.cluster import cluster  # noqa: F401
from tests.journey import SETTINGS, journey  # noqa: F401


@pytest.fixture
def archive(archive, journey):  # noqa: F811
    journey.list_in(archive)
    return archive


@pytest.fixture
def out(tmp_path):
    return tmp_path / "catalogue"


@pytest.fixture
def run(archive, out):
    def run(**changes):
        workers = None if "scheduler" in changes else 1
        return scan(ScanSettings(**SETTINGS | {"out": out, "workers": workers} | changes))

    return run
