from functools import partial

import pytest

from cloudtracks.dates import period
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings
from tests import oregon
from tests.catalogues import RELEASED_BUNDLE, variant
from tests.cluster import cluster  # noqa: F401
from tests.granules import name_at, statuses, table
from tests.grey_patterns import seal
from tests.journey import SETTINGS, journey  # noqa: F401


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


@pytest.mark.slow
def test_the_flow_maps_patterns(scan_archive, one_track, tmp_path):
    bundle, file = seal(tmp_path / "patterns"), one_track.granule().write(tmp_path / "l1b")
    scan_archive(tmp_path / "out", source=file, patterns=str(bundle.folder), workers=1)
    assert table(tmp_path / "out", "patterns").model_id.tolist() == [bundle.model_id] * 4


def test_the_flow_stops_too_when_the_search_is_down(scan_archive, archive, tmp_path):
    archive.fail_search("500")
    with pytest.raises(CloudtracksError, match="Every search of two months failed"):
        scan_archive(tmp_path, "2002-01-01", "2021-12-31", "ne-pacific", "terra", attempts=1)
    assert len(archive.requests) == 2


def test_a_deployment_needs_a_model_only_for_a_new_catalogue(scan_archive, released, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT__RUNTIME__DEPLOYMENT__ID", "deployed")
    monkeypatch.setattr(
        "cloudtracks.detect.bundle.STARTER", variant(tmp_path / "new", "tracer-starter").folder
    )
    scan = partial(scan_archive, source=released, start=2016, end=2016, platforms="aqua", workers=1)
    with pytest.raises(CloudtracksError, match="must name its model"):
        scan(tmp_path / "out", model="")
    with pytest.raises(CloudtracksError, match="Either rescan its store"):
        scan(released, model="starter")
    old = scan(released, model=RELEASED_BUNDLE).model_id
    assert scan(released, model="starter").model_id == scan(released, model="").model_id == old


@pytest.mark.slow
@pytest.mark.long
def test_the_flow_sends_its_granules_to_dask(scan_archive, archive, cluster, journey, tmp_path):  # noqa: F811
    from prefect_dask import DaskTaskRunner

    journey.list_in(archive)
    cluster.add_worker()
    scan_archive(tmp_path / "out", **SETTINGS | {"end": "2016-06-30"}, scheduler=cluster.address)
    scan_archive.with_options(task_runner=DaskTaskRunner(address=cluster.address))(
        tmp_path / "out", **SETTINGS
    )
    journey.assert_clean(tmp_path / "out")
    assert not (tmp_path / "out" / ".scratch").exists()  # where a local scan downloads


@pytest.mark.parametrize("day", [2016, 20160626, "2016-06", "2016-178", "2016-06-26T23:59:59Z"])
def test_the_flow_leaves_days_and_boxes_to_the_settings(day):
    given = {"out": "x", "start": day, "end": day, "regions": [-140, 20, -120, 45]}
    pytest.importorskip("prefect")
    from flows.scan_archive import scan_archive

    checked = scan_archive.validate_parameters(given)
    settings = ScanSettings(**{name: checked[name] for name in given})
    assert (settings.start, settings.end) == period(day) and settings.regions == ("-140.0,20.0,-120.0,45.0",)
