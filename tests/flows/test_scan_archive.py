import pytest

from cloudtracks.errors import CloudtracksError
from tests import oregon
from tests.granules import name_at, statuses


@pytest.fixture
def scan_archive(prefect_server):
    from flows.scan_archive import scan_archive

    return scan_archive


def test_the_real_scene_goes_through_the_flow(scan_archive, archive, real_data, tmp_path):
    archive.add(oregon.write_granule(real_data, tmp_path), oregon.OVERPASS.corners())
    summary = scan_archive(out=str(tmp_path / "out"), start=oregon.DAY, end=oregon.DAY)
    assert (scan_archive.name, summary.granules) == ("scan-archive", {"ok": 1})
    oregon.assert_catalogued(tmp_path / "out")


def test_the_flow_does_every_month_before_it_fails(scan_archive, archive, one_track, tmp_path):
    june, july = name_at(), name_at(minutes=10 * 24 * 60)
    for name in (june, july):
        archive.add(one_track.granule(name).write(tmp_path), one_track.overpass.corners())
    archive.fail(june.filename, "404", times=1)
    settings = {
        "out": tmp_path / "out",
        "start": "2016-06-01",
        "end": "2016-07-31",
        "regions": ["ne-pacific"],
    }
    with pytest.raises(CloudtracksError, match="1 left unfinished"):
        scan_archive(**settings)
    assert statuses(tmp_path / "out") == {june.granule_id: "missing", july.granule_id: "ok"}
    summary = scan_archive(**settings)
    assert (summary.granules, summary.already_done) == ({"ok": 1}, 1)
