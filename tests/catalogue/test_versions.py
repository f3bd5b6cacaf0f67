"""A catalogue at format version 1 is read as it is, and migrated by the first writer."""

import itertools
import json
import os
import shutil
from dataclasses import replace

import duckdb
import geopandas
import pandas
import pytest
from pyarrow import compute

from cloudtracks.analysis.export import export
from cloudtracks.catalogue import grids
from cloudtracks.catalogue.reader import pending, read_exposure, read_table
from cloudtracks.catalogue.records import Record, flattened, has_checksum, read_records
from cloudtracks.catalogue.schemas import GRANULES, RECORD, SEGMENTS
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.verify import verify
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from tests.catalogues import RELEASED_BUNDLE, contents, open_writer
from tests.granules import name_at

FIRST, JUNE = "MOD021KM.A2016178.2100", "terra-2016-06"


def rows(folder):
    return repr([read_table(folder, name).to_pylist() for name in ("granules", "tracks", "segments")])


def test_version_1_is_read_whole_with_no_write(released, tmp_path):
    before = contents(released)
    ledger = read_table(released, "granules")
    assert ledger.column_names == GRANULES.names
    assert sorted(zip(*ledger.select(["status", "method", "n_faulty_scans"]).to_pydict().values())) == [  # noqa: B905
        ("night", None, None),
        ("ok", 1, None),
        ("ok", 1, None),
    ]
    assert read_table(released, "granules", ["method"]).column_names == ["method"]
    assert set(read_table(released, "segments")["low_cloud_share"].to_pylist()) == {None}
    status = read_status(released)
    assert (status.outdated, status.n_tracks, status.strays) == (2, 2, [])
    assert 2 * read_exposure(released, FIRST).ocean_km2.sum() == pytest.approx(status.ocean_km2, rel=1e-3)
    found = verify(released, deep=True)
    (note,) = found.notes
    assert (found.problems, found.composites) == ([], 2) and "has no copy of its model" in note
    assert export(released, tmp_path / "tracks.gpkg").count == 2
    assert export(released, tmp_path / "labels").count == 2
    export(released, tmp_path / "segments.csv", table="segments")
    assert pandas.read_csv(tmp_path / "segments.csv").low_cloud_share.isna().all()
    assert contents(released) == before


def test_a_writer_migrates_it_to_one_schema(released):
    before = rows(released)
    assert open_writer(released).entries(JUNE)[FIRST]["method"] == 1
    assert json.loads((released / "catalogue.json").read_text())["format_version"] == 2
    assert [has_checksum(path) for path in released.glob("records/*/*")] == [True, True]
    assert rows(released) == before and not pending(released) and not (released / "lost").exists()
    assert geopandas.read_parquet(released / "granules").method.sum() == 2
    for name, schema in (("granules", GRANULES), ("segments", SEGMENTS)):
        for path in (released / name).iterdir():
            assert duckdb.sql(f"select * from '{path}'").columns == schema.names
    assert not verify(released).problems


def test_a_month_of_two_methods_verifies(released):
    writer = open_writer(released)
    day = read_records(released, JUNE, RECORD.names).filter(compute.field("status") == "ok")
    later = GranuleName.parse("MOD021KM.A2016179.2100.061.2018059014343.hdf")
    record = Record.of(
        later,
        "ok",
        None,
        **day.select(["ocean_km2", "model_id", "n_scans"]).to_pylist()[0],
        method=2,
        n_tracks=0,
    )
    writer.put(replace(record, exposure=flattened(day, "exposure")))
    writer.publish()
    assert not verify(released).problems and read_status(released).outdated == 2
    (released / "exposure.zarr" / JUNE / "lon/c/0").unlink()
    assert f"exposure.zarr/{JUNE}/lon/c/0 is missing" in verify(released).problems[0]


def test_a_scan_adds_to_it(released, one_track, tmp_path):
    (source := tmp_path / "l1b").mkdir()
    one_track.granule(name := name_at(30)).write(source)
    assert not scan(ScanSettings(source=source, out=released, model=RELEASED_BUNDLE, workers=1)).unfinished
    ledger = geopandas.read_parquet(released / "granules").set_index("granule_id")
    assert ledger.method[name.granule_id] == 2 and ledger.n_tracks.sum() == 3
    assert not verify(released, deep=True).problems


@pytest.mark.slow
def test_a_migration_killed_at_any_write_is_finished_by_the_next_writer(released, tmp_path, monkeypatch):
    # The grids are slow to make, and are not what is migrated.
    monkeypatch.setattr(grids, "_zarr_files", lambda *month: [])
    before, rename = rows(released), os.replace
    open_writer(clean := shutil.copytree(released, tmp_path / "clean"))
    for step in itertools.count():
        out, writes = shutil.copytree(released, tmp_path / str(step)), itertools.count()

        def replace_or_stop(source, target, step=step, writes=writes):
            if next(writes) == step:
                raise KeyboardInterrupt
            rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_stop)
            try:
                open_writer(out)
                break
            except KeyboardInterrupt:
                assert rows(out) == before
                assert len(duckdb.sql(f"select * from '{out}/granules/*.parquet'").fetchall()) == 3
        open_writer(out)
        assert contents(out) == contents(clean), step
    assert step > 12


@pytest.mark.parametrize(
    ("status", "method", "wanted"),
    [
        ("ok", 2, ("ok", 2, 7)),
        ("ok", 1, ("ok", 1, 8)),
        ("skipped", None, ("skipped", None, 7)),
        ("night", None, ("night", None, 7)),
        ("failed", None, ("ok", 1, 8)),
    ],
)
def test_only_a_result_by_a_later_method_replaces_one_of_the_same_file(
    released, monkeypatch, status, method, wanted
):
    monkeypatch.setattr(grids, "_zarr_files", lambda *month: [])
    writer = open_writer(released)
    name = GranuleName.parse(writer.entries(JUNE)[FIRST]["source"])
    writer.put(Record.of(name, status, None, method=method, n_scans=7))
    if status == "ok" and method == 2:
        writer.put(Record.of(name, "skipped", None), Record.of(name, "ok", None, method=1))
    writer.publish()
    (row,) = (row for row in read_table(released, "granules").to_pylist() if row["granule_id"] == FIRST)
    assert (row["status"], row["method"], row["n_scans"]) == wanted
