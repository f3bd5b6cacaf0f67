import json
import threading
from dataclasses import replace

import pytest
import shapely

from cloudtracks.catalogue import records
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.records import Record, geometry_columns
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import Region
from scripts import write_columns
from tests.granules import name_at, table

ABOUT = Description(
    model=Model(id="m", kind="tracer", trained_on="", parameters={}, files={}), recipe="paper"
)


def record(minutes, production="2017001000000"):
    name = name_at(minutes, production=production)
    track = {"track_id": name.granule_id, "granule_id": name.granule_id, "middle_lon": 0, "middle_lat": 0}
    track |= geometry_columns(shapely.LineString([(0, 0), (1, 1)]))
    return replace(Record.of(name, "ok", None, n_tracks=1), tracks=[track])


def test_a_reader_never_sees_a_duplicate_or_half_a_file_while_two_scans_write(tmp_path):
    def write(writer):
        for minutes in range(0, 200, 5):
            writer.put(record(minutes))
            writer.publish()

    threads = [threading.Thread(target=write, args=[CatalogueWriter(tmp_path, ABOUT, [])]) for _ in range(2)]
    for thread in threads:
        thread.start()
    counts = []
    while any(thread.is_alive() for thread in threads):
        ledger, tracks = table(tmp_path, "granules"), table(tmp_path, "tracks")
        assert tracks.track_id.is_unique and set(ledger.granule_id) <= set(tracks.track_id)
        counts.append(len(tracks))
    assert counts == sorted(counts) and len(table(tmp_path, "tracks")) == 40


def test_the_next_scan_publishes_what_a_killed_one_had_recorded(tmp_path):
    CatalogueWriter(tmp_path, ABOUT, []).put(record(0))
    assert read_status(tmp_path).n_tracks is None
    CatalogueWriter(tmp_path, ABOUT, [])
    assert read_status(tmp_path).n_tracks == 1


def test_an_old_production_or_a_failure_does_not_replace_a_result(tmp_path):
    writer = CatalogueWriter(tmp_path, ABOUT, [])
    for given in (record(0), record(0, "2016001000000"), Record.of(name_at(), "failed", None, reason="No.")):
        writer.put(given)
    writer.publish()
    assert table(tmp_path, "granules")[["status", "source"]].to_numpy().tolist() == [
        ["ok", name_at().filename]
    ]


def test_what_is_not_ours_to_change_is_refused(tmp_path):
    (tmp_path / "other" / "tracks").mkdir(parents=True)
    with pytest.raises(CloudtracksError, match="is no catalogue"):
        CatalogueWriter(tmp_path / "other", ABOUT, [])
    CatalogueWriter(tmp_path, ABOUT, [Region("lane", shapely.box(0, 0, 1, 1))])
    with pytest.raises(CloudtracksError, match="another region named lane"):
        CatalogueWriter(tmp_path, ABOUT, [Region("lane", shapely.box(0, 0, 2, 2))])
    (tmp_path / "catalogue.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(CloudtracksError, match="newer cloudtracks"):
        CatalogueWriter(tmp_path, ABOUT, [])


def test_the_column_reference_is_current():
    assert write_columns.PAGE.read_text(encoding="utf-8") == write_columns.page()


def test_records_written_before_a_column_was_added_read_as_null_there(tmp_path, monkeypatch):
    path, today = (
        tmp_path / "01.arrow",
        records.as_table([Record.of(name_at(), "ok", None, method=2, n_faulty_scans=3)]),
    )
    earlier = today.drop_columns("n_faulty_scans")
    with monkeypatch.context() as patch:
        patch.setattr(records, "RECORD", earlier.schema)
        records.write_records(path, earlier)
    found = records.read_columns(path, ["source", "n_faulty_scans", "method"]).to_pylist()
    assert found == [{"source": today["source"][0].as_py(), "n_faulty_scans": None, "method": 2}]
