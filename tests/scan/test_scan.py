import json
import shutil
import threading

import duckdb
import geopandas
import numpy as np
import pytest
import xarray

from cloudtracks.composites.scene import read_composite
from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings, scan
from tests.granules import name_at, plant, plume, statuses, table


@pytest.fixture(scope="module")
def scanned(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("scanned") / "catalogue"
    scan(ScanSettings(source=files[0].parent, out=out, workers=1))
    return out


def other_model(folder, **changes):
    shutil.copytree(STARTER, folder)
    manifest = Bundle.open().manifest
    return Bundle.seal(folder, manifest.model_copy(update=changes), list(manifest.files))


def test_downloads_give_what_local_files_give_and_a_rerun_does_nothing(archive, run, out, scanned):
    summary = run(regions=None, platforms=None, workers=2)
    assert (summary.granules, summary.n_tracks) == ({"ok": 3}, 3)
    for name in ("tracks", "granules"):
        assert table(out, name).equals(table(scanned, name))
    assert set(table(out, "tracks").region) == {"ne-pacific"}
    archive.downloads.clear()
    assert run().already_done == 3
    assert not archive.downloads
    assert not any(archive.token.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_plain_readers_open_everything(scanned, files, one_track):
    tracks = table(scanned, "tracks")
    assert tracks.crs.equals("OGC:CRS84") and str(tracks.time.dt.tz) == "UTC"
    assert len(geopandas.read_parquet(scanned / "tracks", bbox=(-145, 25, -135, 35))) == 3
    assert len(geopandas.read_parquet(scanned / "tracks", bbox=(0, 25, 5, 35))) == 0
    assert duckdb.sql(f"select sum(n_tracks) from '{scanned}/granules/*.parquet'").fetchall() == [(3,)]
    about = json.loads((scanned / "catalogue.json").read_text())
    assert about["format_version"] == 2 and "imulated" in about["model"]["trained_on"]
    assert about["channels"]["blue"].endswith("[K]") and about["holds_simulated_data"]

    stored = xarray.open_zarr(scanned / "composites.zarr" / name_at().granule_id, chunks=None)
    assert np.array_equal(stored.composite, read_composite(files[0]))
    assert np.abs(stored.blue - one_track.scene.kelvin).max() < 0.05 + 0.01  # Half a step, and a count.
    assert (float(stored.red.lon[80, 676]), float(stored.red.lat[80, 676])) == pytest.approx(
        (-140, 30), abs=0.02
    )
    tree = xarray.open_datatree(scanned / "composites.zarr", engine="zarr", consolidated=False)
    assert sorted(tree.children) == sorted(statuses(scanned))


@pytest.mark.slow
def test_a_new_model_scans_the_store_with_no_download(archive, run, out, scanned, tmp_path):
    model = other_model(tmp_path / "model", name="other")
    run(source=scanned / "composites.zarr", model=model.folder)
    before, after = table(scanned, "tracks"), table(out, "tracks")
    assert set(after.model_id) == {model.model_id}
    assert after.drop(columns="model_id").equals(before.drop(columns="model_id"))
    assert run(out=tmp_path / "searched", composites=scanned / "composites.zarr").n_tracks == 3
    assert not archive.downloads and not (out / "composites.zarr").exists()


def test_a_catalogue_holds_one_model_and_a_store_one_recipe(run, out, scanned, files, tmp_path):
    model = other_model(tmp_path / "model", recipe="paper").folder
    with pytest.raises(CloudtracksError, match="holds model tracer-starter"):
        run(source=files[0].parent, out=scanned, model=model)
    with pytest.raises(
        CloudtracksError, match="holds day-microphysics composites, but the model needs paper"
    ):
        run(source=scanned, model=model)
    assert not out.exists()


@pytest.mark.slow
def test_a_stored_scene_with_a_lost_chunk_fails(run, out, scanned, tmp_path):
    store = shutil.copytree(scanned / "composites.zarr", tmp_path / "moved.zarr")
    shutil.rmtree(store / name_at().granule_id / "composite" / "c")
    assert run(source=store).granules == {"ok": 2, "failed": 1}


@pytest.mark.slow
def test_a_newer_production_replaces_the_old_unless_it_fails(archive, run, out, one_track, tmp_path):
    run()
    newer = plant([]).granule(name_at(production="2020001000000")).write(tmp_path)
    archive.add(newer, one_track.overpass.corners())
    archive.fail(newer.name, "404", times=1)
    assert run().unfinished == 1
    first = table(out, "granules").iloc[0]
    assert (first.status, first.n_tracks) == ("ok", 1) and "newer production failed" in first.reason
    assert run().unfinished == 0
    ledger = table(out, "granules")
    assert (ledger.n_tracks.tolist(), ledger.source[0], len(table(out, "tracks"))) == (
        [0, 1, 1],
        newer.name,
        2,
    )


@pytest.mark.slow
def test_days_and_regions_filter_local_files_only_when_given(run, out, files):
    folder = files[0].parent
    assert not run(source=folder, regions="se-atlantic").granules
    assert not run(source=folder, start="2016-06-27").granules
    assert len(table(out, "tracks")) == len(table(out, "granules")) == 0
    assert duckdb.sql(f"select count(*) from '{out}/tracks/*.parquet'").fetchall() == [(0,)]
    assert run(source=folder, regions="170,25,-135,35", keep_composites=False).n_tracks == 3
    assert set(table(out, "tracks").region) == {"170,25,-135,35"}
    run(source=folder, regions="-141,29,-139,31")
    assert set(table(out, "tracks").region) == {"-141,29,-139,31"}


@pytest.mark.slow
@pytest.mark.long
def test_scratch_stays_bounded(archive, run, out, one_track, tmp_path):
    for minutes in range(15, 50, 5):
        archive.add(one_track.granule(name_at(minutes)).write(tmp_path), one_track.overpass.corners())
    held, done = [], threading.Event()

    def watch():
        while not done.wait(0.01):
            held.append(len(list((tmp_path / "scratch").glob("*/*.hdf"))))

    threading.Thread(target=watch).start()
    try:
        assert run(downloads=2, scratch=tmp_path / "scratch").granules == {"ok": 10}
    finally:
        done.set()
    assert max(held) == 3


@pytest.mark.slow
def test_granules_of_204_scans_or_7_or_1_scan_normally(run, out, tmp_path):
    for minutes, scans, tracks in ((0, 204, 1), (5, 7, 1), (10, 1, 0)):
        plumes = [plume((-100, 10 * scans - 55), (100, 10 * scans - 15))] * tracks
        planted = plant(plumes, scans=scans, seed=minutes // 5)
        planted.granule(name_at(minutes)).write(tmp_path / "l1b", compress=False)
    run(source=tmp_path / "l1b")
    ledger = table(out, "granules")
    assert (ledger.n_scans.tolist(), ledger.n_tracks.tolist()) == ([204, 7, 1], [1, 1, 0])
    assert (ledger.ocean_km2 / ledger.n_scans)[:2].tolist() == pytest.approx([23_200] * 2, rel=0.01)
