"""Whatever goes wrong on the way, the catalogue ends up as that of a clean run."""

import os
import random
import resource
import signal
import struct
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import duckdb
import psutil
import pytest

from cloudtracks.errors import CloudtracksError, CredentialsError
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, plan, scan
from cloudtracks.scan.run import run_scan
from tests.granules import plant, statuses, table
from tests.journey import ARGUMENTS, SETTINGS
from tests.processes import CLOUDTRACKS, cloudtracks, running, until

pytestmark = pytest.mark.slow


def scanning(out, *arguments, **options):
    return running(*CLOUDTRACKS, "scan", *(arguments or ARGUMENTS), "--out", out, "--workers", 1, **options)


def workers_of(process):
    found = []
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.Error):
            found += [child] if "LokyProcess" in " ".join(child.cmdline()) else []
    return found


def test_the_clean_run_has_a_track_across_two_months(journey):
    tracks = table(journey.clean, "tracks")
    joined = tracks[
        tracks.piece_ids.str.contains("A2016182.2355") & tracks.piece_ids.str.contains("A2016183.0000")
    ]
    assert len(joined) == 1 and len(tracks) == table(journey.clean, "granules").n_tracks.sum()


def test_kill_9_again_and_again(archive, run, out, journey):
    """test_kills.py stops the writer at every one of its steps. This kills the whole command."""
    rng = random.Random(5)
    for moment in (
        "catalogue.json",
        "composites.zarr/M*",
        "pending/*06",
        "tracks/terra*06*",
        "records/*07/*",
    ):
        with scanning(out):
            until(lambda: any(out.glob(moment)) or any(out.glob("visits/*")))  # noqa: B023
            time.sleep(rng.uniform(0, 0.1))
    run()
    journey.assert_clean(out)
    assert not list((out / ".scratch").glob("*/"))


def test_a_worker_is_killed(archive, out, journey):
    archive.fail(journey.files[0].name, "stall", times=1)  # keeps the scan going
    with scanning(out, *ARGUMENTS, "--timeout", 3) as process:
        until(lambda: any(out.glob("composites.zarr/M*")))
        workers_of(process)[0].kill()
        assert process.wait() == 0
    journey.assert_clean(out)


def test_ctrl_c_while_the_workers_start_prints_no_traceback(archive, out):
    archive.fail(next(iter(archive._listings)), "stall")
    with scanning(
        out, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        until(lambda: workers_of(process))
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130


def test_a_file_that_crashes_the_hdf4_library(archive, run, out, journey, tmp_path):
    content = bytearray(journey.files[1].read_bytes())
    # Lengths that overflow the library's buffers: of its version, and of number types, which stop our reader.
    for at in range(10, 10 + 12 * struct.unpack_from(">H", content, 4)[0], 12):
        if struct.unpack_from(">H", content, at)[0] in (30, 106):
            struct.pack_into(">I", content, at + 8, 2000)
    (bad := tmp_path / journey.files[1].name).write_bytes(content)
    archive.add(bad, journey.corners[1])
    summary = run()
    assert summary.granules == {"ok": 4, "night": 1, "failed": 1} and "crashed" in summary.problems[0]
    journey.list_in(archive)
    run()
    journey.assert_clean(out)


@pytest.mark.parametrize("source", [False, True], ids=["scratch", "store"])
def test_a_full_disk(archive, run, out, journey, source):
    """The kernel refuses to write past a limit. test_kills.py fills the disk at each catalogue write."""
    arguments = ("--from", journey.files[0]) if source else ARGUMENTS

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    def assert_refused():
        result = cloudtracks("scan", *arguments, "--out", out, "--workers", 1, preexec_fn=fill)
        assert result.returncode == 2 and "File too large" in result.stderr and result.stderr.count("\n") == 1

    assert_refused()  # At the copy of the model, which a day with no granules then makes.
    run(start="2016-06-01", end="2016-06-01")
    assert_refused()
    assert "failed" not in statuses(out).values()
    run()
    journey.assert_clean(out)


def test_a_storm_of_429_and_5xx_is_ridden_out(archive, run, out, journey):
    archive.storm(times=10, every=3)
    assert run(attempts=12).unfinished == 0
    journey.assert_clean(out)


def test_a_storm_that_outlasts_the_retries_stops_the_scan(archive, run, out, journey, monkeypatch):
    archive.storm()
    with pytest.raises(CloudtracksError, match="Every search of two months failed"):
        run(attempts=1)
    archive.heal()
    for path, fault in zip(journey.files, ["429", "503"] * 3, strict=True):
        archive.fail(path.name, fault)
    monkeypatch.setattr("cloudtracks.scan.run.MAX_FAILED_DOWNLOADS", 2)
    with pytest.raises(CloudtracksError, match="2 downloads in a row failed"):
        run(attempts=1)
    archive.heal()
    run()
    journey.assert_clean(out)


def test_a_token_that_expires_midway(archive, run, out, journey, monkeypatch):
    archive.expire_token(after=4)
    with pytest.raises(CredentialsError, match="expired"):
        run()
    assert "ok" in statuses(out).values() and "failed" not in statuses(out).values()
    monkeypatch.setenv("EARTHDATA_TOKEN", archive.renew_token())
    run()
    journey.assert_clean(out)


def test_a_token_that_expires_is_renewed_where_there_is_another(archive, out, journey):
    tokens = iter([lambda: archive.token, archive.renew_token])
    archive.expire_token(after=4)
    summary = run_scan(ScanSettings(**SETTINGS, out=out, workers=1), token=lambda: next(tokens)())
    assert (summary.granules, summary.already_done) == ({"ok": 5, "night": 1}, 0)
    journey.assert_clean(out)


def test_overlapping_scans_while_readers_query(archive, out, journey):
    both = ("--region", "nw-pacific", "--region", "ne-pacific", "--platform", "terra")
    scans = [
        ("--start", "2016-07-01", "--end", "2016-07-02", *both),
        ("--start", "2016-06-26", "--end", "2016-07-01", *both),
        ("--start", "2016-06-26", "--end", "2016-07-02", *both[2:]),
    ]
    with ExitStack() as stack:
        processes = [stack.enter_context(scanning(out, *arguments)) for arguments in scans]
        until((out / "granules" / "empty.parquet").exists)
        counts = set()
        while any(process.poll() is None for process in processes):
            assert table(out, "granules").granule_id.is_unique
            queried = duckdb.sql(f"select piece_ids from '{out}/tracks/*.parquet'").fetchall()
            for texts in (table(out, "tracks").piece_ids, [text for (text,) in queried]):
                pieces = " ".join(texts).split()
                assert len(pieces) == len(set(pieces))
                counts.add(len(pieces))
            time.sleep(0.2)
        assert [process.returncode for process in processes] == [0] * 3 and len(counts) > 1
    journey.assert_clean(out)


def test_a_region_and_a_month_added_later(archive, run, out, journey):
    run(regions="ne-pacific")
    run(start="2016-07-01")
    run()
    assert len(archive.downloads) == 5
    journey.assert_clean(out)


def test_a_granule_reprocessed_by_nasa(archive, run, out, journey, tmp_path):
    """The first production of July's granule shows no track, so June's row changes too."""
    name = replace(GranuleName.parse(journey.files[3].name), production="2016200000000")
    first = plant([], lon=160, lat=38).granule(name).write(tmp_path / "first")
    del archive._listings[journey.files[3].name]
    archive.add(first, journey.corners[3])
    run()
    assert not table(out, "tracks").piece_ids.str.contains(" ").any()
    journey.list_in(archive)
    assert run().granules == {"ok": 1}
    journey.assert_clean(out)


def test_workers_that_share_one_network_find_the_same_tracks(run, out, journey):
    run(workers=2, inference_batch=2)
    found, clean = table(out, "tracks"), table(journey.clean, "tracks")
    assert list(found.piece_ids) == list(clean.piece_ids)
    assert list(found.length_km) == pytest.approx(list(clean.length_km), rel=1e-3)


def test_a_large_store_is_scanned_in_parts(out, journey, monkeypatch):
    monkeypatch.setattr(plan, "PART_GRANULES", 3)  # which falls on the seam
    summary = scan(ScanSettings(source=journey.clean, out=out, workers=1))
    assert summary.batches == 2 and table(out, "tracks").equals(table(journey.clean, "tracks"))
