"""A release reads as its catalogue does, and nothing writes to it."""

import shutil
from datetime import timedelta

import geopandas
import numpy as np
import pandas
import pyarrow as pa
import pytest
import shapely

from cloudtracks import CloudtracksError, analysis, export, read_exposure, read_status
from cloudtracks.catalogue.parquet_files import write_parquet
from cloudtracks.catalogue.records import as_table
from cloudtracks.demo.history import History
from cloudtracks.demo.history_catalogue import write_history
from cloudtracks.measure.cloud_bands import sample_granule
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from cloudtracks.storage import files
from tests import drawn
from tests.analysis.test_clouds import LINES, PLUMES
from tests.catalogues import contents, open_writer
from tests.release.common import assert_same, released_as


def test_the_analyses_give_the_same(catalogue, release):
    assert assert_same("rates", catalogue, release, "month").rate.notna().sum() == 3
    part = {"start": "2019-12-31", "end": "2020-01-15", "regions": "170,20,180,40", "max_view": 55}
    assert assert_same("rates", catalogue, release, "year", **part).track_km.min() > 0
    assert len(assert_same("read_tracks", catalogue, release)) == 5
    assert len(assert_same("read_segments", catalogue, release, start=2020)) > 100
    ours, theirs = read_status(catalogue), read_status(release)
    assert (ours.months, ours.granules, theirs.strays) == (theirs.months, theirs.granules, [])


@pytest.mark.slow
def test_grids_and_zones_are_the_same(catalogue, release):
    assert assert_same("rates", catalogue, release, "month", regions="eca-pacific").track_km.sum() > 0
    assert assert_same("density", catalogue, release, start="2020-03-09", measure="area").rate.max() > 0
    # One box lies across 180°, and the other partly off the release's map.
    for regions in ("178,28,-178,32", "-130,35,-110,50"):
        assert assert_same("read_grids", catalogue, release, regions=regions).track_km2.sum() > 0


@pytest.mark.slow
def test_stats_prints_the_same_with_every_option(run, tmp_path):
    catalogue, shape = tmp_path / "catalogue", tmp_path / "lane.geojson"
    write_history(catalogue, History(years=range(2019, 2021), months=[6], days=range(1, 31, 5)))
    release = released_as(catalogue, tmp_path / "release")
    shape.write_text(shapely.to_geojson(shapely.Polygon([(-150.3, 27), (-128, 31.5), (-133, 44.2)])))
    for options in (
        "--by month --by view --by region --score high --per ocean",
        f"--start 2019-06-10 --end 2020-06-20 --platform aqua --region {shape} --measure area",
        f"--compare 2020-01-01 --by platform --region {shape} --max-view 45 --measure tracks",
    ):
        said = [run("stats", folder, *options.split()) for folder in (catalogue, release)]
        assert said[0] == said[1] and said[0][0] == 0, options
    run("stats", catalogue, "--out", tmp_path / "years.csv")
    assert (tmp_path / "years.csv").read_text("utf-8") == (release / "rates-by-year.csv").read_text("utf-8")


@pytest.mark.slow
def test_cloud_effects_are_the_same_and_stale_rows_are_left_out(tmp_path):
    days = [drawn.scenes(start=drawn.BEFORE_MIDNIGHT - timedelta(day))[0] for day in range(2)]
    records, sampled = [drawn.record(scene, LINES[4]) for scene in days], []
    for scene, granule in zip(days, as_table(records).to_pylist(), strict=True):
        clouds = simulate_clouds(np.random.default_rng(0), scene.swath, PLUMES[4:5], -0.15)
        sampled.append(sample_granule(write_clouds(tmp_path, scene.name, clouds), granule))
    reprocessed = drawn.record(drawn.scenes(production="2018001000000")[0], LINES[4])
    catalogue = drawn.publish(tmp_path / "catalogue", reprocessed, records[1])
    write_parquet(pa.concat_tables(sampled), catalogue / "clouds" / "terra-2016-06.parquet")
    release = released_as(catalogue, tmp_path / "release")
    assert assert_same("cloud_effects", catalogue, release).change_pct.min() < -10
    rows = assert_same("read_clouds", catalogue, release)
    assert len(pandas.read_parquet(release / "clouds")) == len(rows) and rows.granule_id.nunique() == 1


@pytest.mark.slow
def test_a_catalogue_at_format_version_1_is_published_as_it_is(released, tmp_path):
    before, release = contents(released), released_as(released, tmp_path / "release")
    assert contents(released) == before
    for options in ({}, {"start": "2016-06-20", "per": "ocean"}):
        assert assert_same("rates", released, release, "year", **options).rate.notna().sum() == 2
    assert "track_km2" not in assert_same("read_grids", released, release, regions="-150,25,-130,35")
    assert len(assert_same("read_segments", released, release))
    readme = (release / "README.md").read_text("utf-8")
    assert "unvalidated" in readme and "method 1" in readme and "track_km2" not in readme
    assert "Not in this release" in (release / "MODEL_CARD.md").read_text("utf-8")
    with pytest.raises(CloudtracksError, match="the catalogue that this release came from"):
        analysis.rates(release, measure="area")


@pytest.mark.slow
def test_a_bucket_can_hold_the_catalogue_or_the_release(catalogue, release, bucket, tmp_path):
    for folder in (catalogue, release):
        held = {path.as_posix(): content for path, content in contents(folder).items()}
        files.write_files(files.locate(f"{bucket}/{folder.name}"), held)
    assert contents(released_as(f"{bucket}/catalogue", tmp_path / "again")) == contents(release)
    assert assert_same("rates", catalogue, f"{bucket}/release", "year", end="2020-03-15").rate.min() > 0
    assert len(assert_same("read_tracks", catalogue, f"{bucket}/release")) == 5


def test_what_writes_or_needs_records_refuses_it(release, run, tmp_path):
    before = contents(release)
    for words in (
        ("scan", "--start", 2020, "--end", 2020, "--out", release),
        ("scan", "--from", release, "--out", release),
        ("clouds", release),
        ("verify", release, "--repair"),
        ("export", release, "--out", tmp_path / "labels"),
        (
            "publish",
            release,
            "--out",
            tmp_path / "again",
            "--title",
            "T",
            "--author",
            "A",
            "--license",
            "MIT",
        ),
    ):
        status, said = run(*words)
        assert (status, said.count("\n")) == (2, 1) and "is a release" in said, said
    for call in (open_writer, lambda folder: read_exposure(folder, "MOD021KM.A2019365.2355")):
        with pytest.raises(CloudtracksError, match="is a release"):
            call(release)
    assert contents(release) == before and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["granules/granules-2020.parquet", "sums/sums-2020.parquet", "grids/grids-2020.nc"]
)
@pytest.mark.slow
def test_a_lost_or_damaged_file_is_named_and_never_taken_for_no_data(release, copy, run, name):
    path = (folder := copy(release)) / name
    for spoil, fault in (
        (lambda: path.write_bytes(path.read_bytes()[:900]), "damaged"),
        (path.unlink, "missing"),
    ):
        spoil()
        with pytest.raises(CloudtracksError, match=f"{path.name} is {fault}. Download it"):
            analysis.rates(folder, start="2020-01-05")
        status, said = run("verify", folder)
        assert status == 1 and said.startswith(f"Problem: {name} is") and "1 problem(s)" in said
    assert analysis.rates(folder, end=2019).rate.item() > 0


def test_a_table_that_another_program_has_saved_is_refused(release, copy):
    path = copy(release) / "tracks" / "tracks-2020.parquet"
    geopandas.read_parquet(path).iloc[::-1].to_parquet(path)
    with pytest.raises(CloudtracksError, match=r"tracks-2020\.parquet is damaged"):
        analysis.read_tracks(path.parents[1])


def test_export_writes_geoparquet(catalogue, release, tmp_path):
    validator = pytest.importorskip("geoparquet_validator")
    for table, read in (("tracks", analysis.read_tracks), ("segments", analysis.read_segments)):
        done = export(release, out := tmp_path / f"{table}.parquet", table=table)
        key, wanted = f"{table[:-1]}_id", read(catalogue)
        found = geopandas.read_parquet(out).set_index(key).loc[wanted[key]].reset_index()
        pandas.testing.assert_frame_equal(found[wanted.columns], wanted)
        assert done.count == len(wanted) and found.simulated.all() and found.crs == "OGC:CRS84"
        assert not validator.failed(validator.check(str(out)))
    assert 0 < len(geopandas.read_parquet(out, bbox=(-140, 30, -120, 45))) < done.count
    assert export(catalogue, tmp_path / "none", "GeoParquet", start=2030).count == 0
    assert geopandas.read_parquet(tmp_path / "none").empty
    shutil.copy(out, mine := tmp_path / "mine.parquet")
    with pytest.raises(CloudtracksError, match="would be lost"):
        export(catalogue, mine)
