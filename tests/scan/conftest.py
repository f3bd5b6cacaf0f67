import pytest

from cloudtracks.scan import ScanSettings, scan
from tests.granules import DAY, name_at


@pytest.fixture(scope="session")
def files(one_track, tmp_path_factory):
    """Three granules of the same scene, five minutes apart."""
    folder = tmp_path_factory.mktemp("l1b")
    return [one_track.granule(name_at(5 * index)).write(folder) for index in range(3)]


@pytest.fixture
def archive(archive, files, one_track):
    archive.page_size = 2
    for path in files:
        archive.add(path, one_track.overpass.corners())
    return archive


@pytest.fixture
def out(tmp_path):
    return tmp_path / "catalogue"


@pytest.fixture
def run(out):
    def run(**changes):
        days = {} if "source" in changes else {"start": DAY, "end": DAY, "regions": "ne-pacific"}
        usual = {"out": out, "platforms": "terra", "workers": 1, "timeout_s": 2, "attempts": 1}
        return scan(ScanSettings(**days | usual | changes))

    return run
