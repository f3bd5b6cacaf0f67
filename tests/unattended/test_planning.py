"""--dry-run, --catch-up, status and verify."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.records import Record
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.verify import verify
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.cli.app import app
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings
from cloudtracks.scan.estimate import estimate
from tests.granules import name_at
from tests.journey import ARGUMENTS, SETTINGS


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def copy(journey, out):
    return shutil.copytree(journey.clean, out)


def test_a_dry_run_counts_what_a_scan_would_do_and_writes_nothing(archive, out, journey, monkeypatch):
    monkeypatch.delenv("EARTHDATA_TOKEN")
    planned = estimate(ScanSettings(**SETTINGS, out=out, workers=2), link_mbit=0.1)
    size = sum(path.stat().st_size for path in journey.files[:5])
    assert (planned.to_scan, planned.not_needed, planned.fetch_bytes) == (5, 1, size)
    assert planned.link_seconds == pytest.approx(size * 8 / 1e5) and planned.disk_bytes > 0
    assert (
        "5 to scan, 0 already done, 1 at night"
        in command("scan", *ARGUMENTS, "--out", out, "--dry-run").stdout
    )
    assert not out.exists() and not archive.downloads

    stored = estimate(ScanSettings(**SETTINGS, out=out, composites=journey.clean / "composites.zarr"))
    assert (stored.to_scan, stored.fetch_bytes, stored.to_store) == (5, 0, 0)
    done = estimate(ScanSettings(**SETTINGS, out=journey.clean))
    assert (done.to_scan, done.already_done, done.disk_bytes) == (0, 6, 0)
    archive.fail_search("500", times=1)
    result = command("scan", *ARGUMENTS, "--out", out, "--dry-run", "--attempts", 1)
    assert result.exit_code == 1 and "too low" in result.stdout


@pytest.mark.slow
def test_catching_up_works_through_the_range_then_takes_failed_and_late_granules(archive, run, out, journey):
    def searched():
        months = {r.query["temporal"][:7] for r in archive.requests if "temporal" in r.query}
        archive.requests.clear()
        return months

    archive.fail(journey.files[0].name, "404", times=1)
    late = archive._listings.pop(journey.files[4].name)
    brief = {"catch_up": True, "hours": 1e-9}
    first, second = run(**brief), run(**brief)
    assert (first.unfinished, first.months_left, second.granules) == (1, 1, {"ok": 1})
    searched()
    assert run(catch_up=True).granules == {"ok": 1} and searched() == {"2016-06"}
    assert "No month is due" in str(run(catch_up=True)) and not searched()

    archive._listings[late.path.name] = late
    (path,) = (out / "visits").iterdir()
    visits = json.loads(path.read_text())
    visits["2016-07"][2] = (datetime.now(UTC) - timedelta(91)).isoformat()
    path.write_text(json.dumps(visits))
    assert run(catch_up=True).granules == {"ok": 1} and searched() == {"2016-07"}
    journey.assert_clean(out)


def test_a_catch_up_with_no_end_keeps_looking_at_recent_months(run):
    recent = {"start": datetime.now(UTC).date() - timedelta(20), "end": None, "catch_up": True}
    assert run(**recent).batches == run(**recent).batches >= 1


def test_status_shows_months_and_causes(copy):
    writer = CatalogueWriter(copy, Description.read(copy), [])
    for days, cause in ((70, "HTTP 503"), (71, "HTTP 503"), (72, "a login page")):
        name = name_at(days * 24 * 60)
        writer.put(Record.of(name, "failed", None, reason=f"{name.filename} was not downloaded: {cause}."))
    writer.publish()
    found = read_status(copy)
    assert [(name, month.days, month.n_tracks is None) for name, month in found.months.items()] == [
        ("2016-06", 2, False),
        ("2016-07", 2, False),
        ("2016-08", 0, True),
        ("2016-09", 0, True),
    ]
    text = command("status", copy).stdout
    assert "2 failed: FILE was not downloaded: HTTP 503." in text and "1 failed: FILE" in text
    assert text.split("\n2016-09")[1].split()[:7] == ["0", "0", "0", "0", "0", "3", "-"]


def rewrite(path, change):
    parquet.write_table(change(parquet.read_table(path)), path)


JUNE = "terra-2016-06.parquet"
FIRST = name_at().granule_id
DAMAGE = {
    "lacks MOD": lambda c: rewrite(c / "tracks" / JUNE, lambda t: t[1:]),
    "has rows twice": lambda c: rewrite(c / "tracks" / JUNE, lambda t: pa.concat_tables([t, t[:1]])),
    "differs from the records in status": lambda c: rewrite(
        c / "granules" / JUNE, lambda t: t.set_column(t.column_names.index("status"), "status", t["platform"])
    ),
    f"tracks/{JUNE} is damaged": lambda c: (c / "tracks" / JUNE).write_text("?"),
    "granules/empty.parquet is missing": lambda c: shutil.rmtree(c / "granules"),
    f"segments/{JUNE} is damaged": lambda c: (c / "segments" / JUNE).write_text("?"),
    f"sums/{JUNE} differs": lambda c: shutil.copy(c / "sums" / "terra-2016-07.parquet", c / "sums" / JUNE),
    "track_km/c/0/0/0/0/0 is missing": lambda c: shutil.rmtree(c / "exposure.zarr/terra-2016-06/track_km/c"),
    f"sums/{JUNE} is missing": lambda c: (c / "sums" / JUNE).unlink(),
}


@pytest.mark.slow
@pytest.mark.parametrize("problem", DAMAGE)
def test_verify_finds_and_repairs_wrong_tables(copy, journey, problem):
    DAMAGE[problem](copy)
    assert any(problem in text for text in verify(copy).problems)
    assert not verify(copy, repair=True).problems
    journey.assert_clean(copy)


def test_verify_finds_what_it_cannot_repair(copy):
    assert not verify(copy, deep=True).problems
    shutil.rmtree(copy / "composites.zarr" / FIRST / "composite" / "c")
    assert not verify(copy).problems and FIRST in verify(copy, deep=True).problems[0]
    shutil.rmtree(copy / "composites.zarr" / FIRST)
    assert f"no composite in the store: {FIRST}" in verify(copy).notes[0]
    shutil.copy(copy / "tracks" / JUNE, copy / "tracks" / "backup.parquet")
    (copy / "records" / "terra-2016-06" / "26.arrow").write_text("?")
    stray, damaged = verify(copy).problems
    assert "backup.parquet is not ours" in stray and "26.arrow is damaged. Delete it" in damaged


@pytest.mark.slow
def test_a_deleted_day_is_scanned_again(run, copy, journey):
    (copy / "records" / "terra-2016-07" / "01.arrow").unlink()
    assert any("whose records are gone" in text for text in verify(copy).problems)
    assert run(catch_up=True).granules == {"ok": 1}
    journey.assert_clean(copy)
    (kept,) = copy.glob("lost/terra-2016-07.*/granules.parquet")
    assert kept.read_bytes() == (journey.clean / "granules" / "terra-2016-07.parquet").read_bytes()


def test_tables_without_their_records_are_left_alone(run, copy, journey):
    shutil.rmtree(copy / "records")
    assert "Restore records/terra-2016-06" in verify(copy, repair=True).problems[0]
    with pytest.raises(CloudtracksError, match="has tables but no records"):
        run(regions="australia")
    assert (copy / "tracks" / JUNE).read_bytes() == (journey.clean / "tracks" / JUNE).read_bytes()
