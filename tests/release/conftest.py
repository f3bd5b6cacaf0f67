import shutil
from datetime import UTC, datetime
from functools import partial

import pytest

from cloudtracks.catalogue.records import Record
from cloudtracks.modis.names import GranuleName
from tests import drawn
from tests.drawn import ROWS, command, line, record, scenes
from tests.release.common import released_as

NEW_YEAR = datetime(2019, 12, 31, 23, 55, tzinfo=UTC)


@pytest.fixture
def run(monkeypatch, capsys):
    return partial(command, monkeypatch, capsys)


@pytest.fixture(scope="session")
def catalogue(tmp_path_factory):
    """Terra crosses 180° and the start of 2020, and Aqua the control area's edge. Two files failed."""
    first, second = scenes(2, NEW_YEAR, lon=179)
    (coastal,) = scenes(1, datetime(2020, 3, 9, 21, tzinfo=UTC), -131, 38, "MYD021KM")
    lost = GranuleName("MYD021KM", datetime(2020, 3, 10, 21, tzinfo=UTC), "061")
    path = "/home/secret person/scan.hdf"
    return drawn.publish(
        tmp_path_factory.mktemp("published") / "catalogue",
        record(first, line((500, 60), (900, 80), score=0.5), line((400, 100), (400, ROWS - 2))),
        record(second, line((400, 1), (400, 100)), line((20, 60), (20, 160)), line((900, 90), (900, 190))),
        record(coastal, line((200, 60), (1100, 180), score=0.7)),
        Record.of(
            lost, "failed", None, reason=f"{lost.filename} was not downloaded: secret answered HTTP 503."
        ),
        Record({"granule_id": "scan.hdf", "source": path, "status": "failed", "reason": f"{path} is odd."}),
        about=drawn.ABOUT.model_copy(update={"settings": {"platforms": ["terra"], "source": "/secret"}}),
    )


@pytest.fixture(scope="session")
def release(catalogue):
    return released_as(catalogue, catalogue.with_name("release"))


@pytest.fixture
def copy(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / folder.name)
