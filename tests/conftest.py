import ipaddress
import os
import socket
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from cloudtracks.simulate.archive import Archive
from tests.granules import plant, plume
from tests.s3 import bucket, s3_server  # noqa: F401

os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", HF_HUB_DISABLE_TELEMETRY="1")
# The hub's HTTP client overflows on a wait of over 24 days, which some caches ask for.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 10)), 600))
if "PYTEST_XDIST_WORKER" in os.environ:  # Workers that each spin on every core slow torch badly.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--passed", type=Path, help="Leave out the tests that this file lists, and add those that pass."
    )
    parser.addoption("--brief", action="store_true", help="Leave out the tests that are marked long.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("brief"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    if (path := config.getoption("passed")) and path.exists():
        passed = set(path.read_text("utf-8").splitlines())
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("passed"):
        with path.open("a", encoding="utf-8") as file:
            file.writelines(f"{report.nodeid}\n" for report in terminalreporter.stats.get("passed", ()))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("CLOUDTRACKS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real test data: set CLOUDTRACKS_TEST_DATA")
    return Path(folder)


@pytest.fixture
def released(tmp_path):
    """A fresh copy of the catalogue and store at format version 1. See tests/released/README.md."""
    with tarfile.open(Path(__file__).parent / "released" / "catalogue.tar.xz") as packed:
        packed.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released" / "catalogue"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    """Hide the developer's credentials, and fail a look-up of any outside host before it is sent."""
    for name in ("EARTHDATA_TOKEN", "EARTHDATA_USERNAME", "EARTHDATA_PASSWORD", "CLOUDTRACKS_CMR_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path_factory.getbasetemp() / "no-netrc"))
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        name = host.decode() if isinstance(host, bytes) else host or "localhost"
        if name not in ("localhost", "huggingface.co"):
            try:
                allowed = ipaddress.ip_address(name).is_loopback
            except ValueError:
                allowed = False
            if not allowed:
                pytest.fail(f"the test tried to reach {name}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture(scope="session")
def one_track():
    """A 16-scan granule over open ocean, with one track."""
    return plant([plume((-120, 30), (0, 70), (110, 125))])


@pytest.fixture
def archive(monkeypatch, offline):
    """An empty stand-in for NASA's archive, with the environment pointing at it."""
    with Archive() as archive:
        for name, value in archive.environment.items():
            monkeypatch.setenv(name, value)
        yield archive
