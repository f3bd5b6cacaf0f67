"""A small archive that has the awkward cases, and the test that a catalogue equals a clean run's."""

from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from cloudtracks.catalogue.reader import pending, read_files
from cloudtracks.catalogue.records import partitions, read_records
from cloudtracks.catalogue.schemas import RECORD
from cloudtracks.catalogue.verify import verify
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.archive import Archive
from cloudtracks.simulate.granules import Granule
from cloudtracks.storage.files import locate
from tests.granules import name_at, plant, plume

SETTINGS = {
    "start": "2016-06-26",
    "end": "2016-07-02",
    "regions": ["ne-pacific", "nw-pacific"],
    "platforms": "terra",
}
ARGUMENTS = ("--start", "2016-06-26", "--end", "2016-07-02", "--platform", "terra")
ARGUMENTS += ("--region", "ne-pacific", "--region", "nw-pacific")
JULY = datetime(2016, 7, 1, tzinfo=UTC)


@dataclass
class Journey:
    """Five granules by day, one at night. A track crosses from `files[2]` in June to `files[3]` in July."""

    files: list[Path]
    corners: list
    clean: Path

    def list_in(self, archive):
        for index, (path, corners) in enumerate(zip(self.files, self.corners, strict=True)):
            archive.add(path, corners, night=index == 5)

    def assert_clean(self, out):
        out = locate(out)
        for table in ("tracks", "granules", "segments"):
            assert _rows(out, table) == _rows(self.clean, table), table
        assert _records(out) == _records(self.clean)
        for name in ("composites.zarr", "exposure.zarr", "sums"):
            assert _contents(out / name) == _contents(self.clean / name), name
        found = verify(out)
        assert (found.problems, found.notes, pending(out)) == ([], [], [])
        assert not [path for path in out.rglob("*.partial") if path.is_file()]


def _rows(folder, table):
    # As text, so that NaN equals NaN.
    return repr([row for part in read_files(folder, table) for row in part.to_pylist()])


def _records(folder):
    return repr(
        [row for name in partitions(folder) for row in read_records(folder, name, RECORD.names).to_pylist()]
    )


def _contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path).removeprefix(str(folder)): path.read_bytes() for path in paths}


def _half(granule, index, start):
    def part(array):
        return array[index * len(array) // 2 : (index + 1) * len(array) // 2].copy()

    swath = Swath(*(part(getattr(granule.swath, field.name)) for field in fields(Swath)))
    counts = {band: part(values) for band, values in granule.counts.items()}
    return Granule(replace(granule.name, start=start), swath, counts)


@pytest.fixture(scope="session")
def journey(one_track, tmp_path_factory):
    folder = tmp_path_factory.mktemp("journey")
    long = plant([plume((-60, 40), (0, 160), (70, 280))], lon=160, lat=38, scans=32)
    whole = long.granule(GranuleName("MOD021KM", JULY, "061", "2017001000000"))
    granules = [one_track.granule(name_at(minutes)) for minutes in (0, 100)]
    granules += [_half(whole, 0, JULY - timedelta(minutes=5)), _half(whole, 1, JULY)]
    granules += [one_track.granule(name_at(minutes)) for minutes in (6 * 24 * 60, 740)]
    corners = [one_track.overpass.corners()] * 6
    # Each half is listed with its own outline, or a scan would take its file for a subset.
    a, b, c, d = np.array(long.overpass.corners())
    left, right = (a + d) / 2, (b + c) / 2
    corners[2:4] = (np.array(half).tolist() for half in ((a, b, right, left), (left, right, c, d)))
    found = Journey([granule.write(folder / "l1b") for granule in granules], corners, folder / "clean")
    with Archive() as archive, pytest.MonkeyPatch.context() as patch:
        found.list_in(archive)
        for name, value in archive.environment.items():
            patch.setenv(name, value)
        assert scan(ScanSettings(**SETTINGS, out=found.clean, workers=1)).granules == {"ok": 5, "night": 1}
    return found
