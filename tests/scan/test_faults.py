"""Bad input gets a ledger row, the rest goes on, and a rerun heals it."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from cloudtracks.catalogue.records import read_records
from cloudtracks.detect.bundle import STARTER
from cloudtracks.errors import CloudtracksError, CredentialsError, GranuleError
from cloudtracks.simulate.granules import FILL
from cloudtracks.workers import Workers
from tests.granules import DAY, name_at, statuses, table

ALL_OK = {name_at(minutes).granule_id: "ok" for minutes in (0, 5, 10)}


@pytest.mark.slow
def test_bad_downloads_and_bad_files(archive, run, out, one_track, tmp_path):
    def serve(minutes, spoil=lambda good: good, **listing):
        path = one_track.granule(name_at(minutes)).write(tmp_path / "served")
        path.write_bytes(spoil(path.read_bytes()))
        archive.add(path, one_track.overpass.corners(), **listing)
        return path.name

    faults = {15: "login-page", 20: "404", 25: "stall", 30: "truncate", 35: "corrupt"}
    for minutes, fault in faults.items():
        archive.fail(serve(minutes), fault)
    serve(40, lambda good: good[: len(good) // 2])
    serve(45, lambda good: good[:200_000] + bytes(50) + good[200_050:], checksum=False)
    serve(50, lambda good: good.replace(b'"MOD021KM"', b'"MOD05_L2"'))
    causes = {15: "login page", 20: "404", 25: "not downloaded", 30: "not downloaded", 35: "checksum"}
    causes |= {40: "truncated", 45: "damaged inside", 50: "MOD05_L2"}

    summary = run()
    ledger = table(out, "granules").set_index("granule_id")
    assert (summary.granules["ok"], summary.unfinished) == (3, 8)
    for minutes, cause in causes.items():
        row = ledger.loc[name_at(minutes).granule_id]
        assert row.status == ("missing" if minutes == 20 else "failed")
        assert cause in row.reason and name_at(minutes).filename in row.reason
        assert row[["n_tracks", "ocean_km2"]].isna().all() and row.geometry.area > 0
    assert set(table(out, "tracks").granule_id) == set(ALL_OK)
    assert not list((out / ".scratch").glob("*/"))

    archive.heal()
    for minutes in (40, 45, 50):
        serve(minutes)
    archive.downloads.clear()
    summary = run()
    assert (summary.already_done, summary.unfinished) == (3, 0)
    assert sorted(archive.downloads) == [name_at(minutes).filename for minutes in causes]
    assert set(statuses(out).values()) == {"ok"}
    assert len(table(out, "tracks")) == 11


@pytest.mark.parametrize("fault", ["lost-items", "timed-out", "no-cursor"])
@pytest.mark.slow
def test_an_incomplete_search_is_a_failed_row_until_it_succeeds(archive, run, out, fault):
    archive.fail_search(fault)
    assert run().unfinished == 1
    assert statuses(out) == {"MOD021KM.A2016178.search.ne-pacific": "failed"}
    archive.heal()
    archive.fail_search("short-page")
    assert run().unfinished == 0
    assert statuses(out) == ALL_OK


def test_a_search_that_is_down_does_not_grind_through_twenty_years(archive, run):
    archive.fail_search("500")
    with pytest.raises(CloudtracksError, match="Every search of two months failed"):
        run(start="2002-01-01", end="2021-12-31")
    assert len(archive.requests) == 2


def test_night_is_not_zero_tracks(archive, run, out, one_track, tmp_path):
    listed, unlisted, dark = (one_track.granule(name_at(m)) for m in (-700, -705, 15))
    dark.counts["1"][:] = dark.counts["2"][:] = FILL
    for granule in (listed, unlisted, dark):
        archive.add(granule.write(tmp_path), one_track.overpass.corners(), night=granule is listed)
    summary = run()
    night = table(out, "granules").query("status == 'night'")
    assert (len(night), summary.unfinished) == (3, 0)
    assert night.n_tracks.isna().all() and night.reason.notna().all()
    assert listed.name.filename not in archive.downloads


def test_credentials_stop_the_scan_at_once(archive, run, out, monkeypatch):
    monkeypatch.delenv("EARTHDATA_TOKEN")
    with pytest.raises(CredentialsError, match="set EARTHDATA_TOKEN"):
        run()
    assert not out.exists()
    monkeypatch.setenv("EARTHDATA_TOKEN", archive.token)
    archive.expire_token()
    with pytest.raises(CredentialsError, match="EARTHDATA_TOKEN"):
        run()
    assert statuses(out) == {}


@pytest.mark.slow
def test_a_messy_folder(run, out, files, tmp_path):
    folder = tmp_path / "l1b"
    (folder / "2016").mkdir(parents=True)
    shutil.copy(files[0], folder / "2016" / files[0].name.upper())
    shutil.copy(files[1], folder / "my granule.hdf")
    for name in ("MOD03.A2016178.2100.061.2017001000000.hdf", "junk.hdf", f"._{files[0].name}", "notes.txt"):
        (folder / name).write_text("?")
    assert run(source=folder).unfinished == 1
    good = {name_at(minutes).granule_id: "ok" for minutes in (0, 5)} | {"MOD03.A2016178.2100": "skipped"}
    assert statuses(out) == good | {"junk.hdf": "failed"}
    shutil.copy(files[2], folder / "junk.hdf")
    run(source=folder)
    assert statuses(out) == good | ALL_OK
    (folder / "gone.hdf").write_text("?")
    assert run(source=folder).unfinished == 1
    (folder / "gone.hdf").unlink()
    run(source=folder)
    assert statuses(out) == good | ALL_OK


def test_data_that_is_mostly_lost_is_not_zero_tracks(run, out, one_track, tmp_path):
    scattered, striped = one_track.granule(), one_track.granule(name_at(5))
    scattered.counts["20"][np.random.default_rng(0).random((160, 1354)) < 0.9] = FILL
    striped.counts["20"][np.arange(160) % 8 > 0, :677] = FILL
    for granule in (scattered, striped):
        granule.write(tmp_path / "l1b")
    run(source=tmp_path / "l1b")
    ledger = table(out, "granules")
    assert ledger.status.tolist() == ["failed", "ok"]
    assert ledger.ocean_km2[1] == pytest.approx(16 * 23_200 / 2, rel=0.02)


def test_a_model_that_cannot_run_is_refused_before_a_catalogue_is_tied_to_it(run, out, files, tmp_path):
    manifest = shutil.copytree(STARTER, tmp_path / "model") / "bundle.json"
    manifest.write_text(manifest.read_text().replace("min_score", "min_scoer"))
    with pytest.raises(CloudtracksError, match=r"bad parameter.*min_scoer"):
        run(source=files[0], model=manifest.parent)
    assert not out.exists()


def test_a_worker_that_crashes_is_replaced():
    with Workers(1) as workers:
        with pytest.raises(GranuleError, match="crashed"):
            workers.call(os.kill, workers.call(os.getpid), signal.SIGKILL)
        assert workers.call(os.getpid) != os.getpid()


@pytest.mark.slow
def test_a_killed_scan_leaves_no_process_and_a_rerun_finishes_it(archive, run, out, files):
    archive.fail(files[2].name, "stall")
    command = [sys.executable, "-m", "cloudtracks", "scan", "--start", DAY, "--end", DAY, "--out", out]
    with subprocess.Popen([*command, "--region", "ne-pacific", "--workers", "1"]) as process:
        deadline = time.monotonic() + 60
        while len(read_records(out, "terra-2016-06", ["status"])) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    _, alive = psutil.wait_procs(children, timeout=5)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)

    archive.heal()
    assert run().already_done == 2
    assert statuses(out) == ALL_OK
    assert table(out, "tracks").track_id.tolist() == [f"{granule_id}.001" for granule_id in ALL_OK]
    assert not list(out.rglob("*.partial/*/")) and not list(out.rglob("*.hdf*"))
