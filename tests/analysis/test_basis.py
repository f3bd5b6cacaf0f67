"""What a rate rests on: the same ground for its tracks and its area, one method, and the scanned regions."""

from dataclasses import replace
from datetime import timedelta

import duckdb
import pandas
import pytest
import shapely
import xarray

from cloudtracks import analysis
from cloudtracks.catalogue.records import Record
from cloudtracks.regions import parse_region
from tests.drawn import BEFORE_MIDNIGHT, line, publish, record, scenes

LINES = [line((x, 40), (x + 30, 200)) for x in range(500, 860, 18)]
BOX = "-174,28,-166,32"


def look(year=2016, day=10, method=2, found=LINES, **where):
    (scene,) = scenes(start=BEFORE_MIDNIGHT.replace(year=year, day=day), **where)
    made = record(scene, *found)
    return replace(made, granule=made.granule | {"method": method})


def test_against_low_cloud_a_track_counts_only_as_far_as_it_lies_in_it(tmp_path):
    made = look(found=LINES[:3])
    for track, share in zip(made.tracks, (1, 0.6, 0.1), strict=True):
        for segment in track["profile"]:
            segment["low_cloud_share"] = share
    lengths = [track["length_km"] for track in made.tracks]
    cloudy = lengths[0] + 0.6 * lengths[1] + 0.1 * lengths[2]
    publish(tmp_path, made)
    for per, tracks, km in (("low-cloud", 2, cloudy), ("ocean", 3, sum(lengths))):
        for days in ({}, {"start": "2016-06-05"}):
            row = analysis.rates(tmp_path, (), per=per, **days).iloc[0]
            grid = analysis.density(tmp_path, per=per, **days).sum()
            assert (row.tracks, row.track_km) == pytest.approx((tracks, km))
            assert (float(grid.tracks), float(grid.track_km)) == pytest.approx((tracks, km))
            assert row.rate == pytest.approx(1e6 * km / made.granule["ocean_km2"])
        assert analysis.compare(tmp_path, per=per).tracks_before[0] == tracks
    totals = "sum(track_km_0), sum(ocean_track_km_0), max(method)"
    query = f"select {totals} from '{tmp_path}/sums/*.parquet' where area = 'all'"
    assert duckdb.sql(query).fetchall()[0] == pytest.approx((cloudy, sum(lengths), 2))
    june = xarray.open_zarr(tmp_path / "exposure.zarr" / "terra-2016-06", chunks=None).sel(day="2016-06-10")
    assert (june.method, float(june.tracks[0].sum()), float(june.ocean_tracks[0].sum())) == (2, 2, 3)


def test_only_the_newest_method_counts_and_methods_are_never_compared(tmp_path, run, caplog):
    newest = look(2020, found=LINES[:10])
    publish(tmp_path, look(2018, method=1), look(2019, method=1), look(2020, day=20, method=1), newest)
    years = analysis.rates(tmp_path).set_index("year")
    assert years.tracks.dropna().to_dict() == {2020: 10} and "3 granules of an older method" in caplog.text
    assert years.ocean_km2[2020] == pytest.approx(newest.granule["ocean_km2"])
    for days in ({}, {"start": "2018-06-05"}):
        assert float(analysis.density(tmp_path, **days).tracks.sum()) == 10
    assert float(analysis.read_grids(tmp_path, regions=BOX).tracks[0, 0].sum()) == 10

    assert analysis.compare(tmp_path).change_pct.isna().all()
    said = run("stats", tmp_path, "--compare", "2020")[1]
    assert "different methods" in said
    for advice in (said, run("status", tmp_path)[1]):
        assert f"scan --from {tmp_path} --out {tmp_path} --composites STORE`" in advice
    alike = analysis.compare(tmp_path, "2019", end=2019).iloc[0]
    assert (alike.method, alike.change_pct) == (1, pytest.approx(0, abs=0.1))


def test_a_released_catalogue_gives_its_numbers_and_asks_to_be_brought_up_to_date(released, run, tmp_path):
    for options in ({}, {"start": "2016-06-20"}):
        for per, rates in (("low-cloud", [832, 2675]), ("ocean", [831, 819])):
            found = analysis.rates(released, per=per, **options).dropna(subset="rate")
            assert found.rate.tolist() == pytest.approx(rates, abs=1) and found.anomaly_pct.isna().all()
    grids = analysis.read_grids(released, regions="-150,25,-130,35", end=2016)
    assert grids.ocean_track_km.equals(grids.track_km) and float(grids.tracks[0, 0].sum()) == 1
    assert analysis.read_segments(released).low_cloud_share.isna().all()
    # One track on each side.
    assert (
        analysis.compare(released, regions="all")
        .loc[:, "change_pct":"unadjusted_change_pct"]
        .isna()
        .all(axis=None)
    )
    for out in ([], ["--out", tmp_path / "a.csv"]):
        said = run("stats", released, *out)[1]
        assert "brings the catalogue up to date" in said and "starter model is unvalidated" in said
        assert "--composites" not in said + run("status", released)[1]


@pytest.mark.parametrize(
    "boxes", [[BOX], ["-174,28,-169,32", "-171,28,-166,32"], ["-174,28,-169.5,32", "-169.5,28,-166,32"]]
)
def test_rates_are_of_the_scanned_regions_each_place_counted_once(tmp_path, run, boxes):
    looks = look(), look(day=12, lon=-140), look(day=14, lon=170, found=[])
    publish(tmp_path, *looks, regions=[parse_region(box) for box in boxes])
    plain, box, whole = (analysis.rates(tmp_path, (), regions=r).iloc[0] for r in (None, BOX, "all"))
    assert (plain.rate, plain.ocean_km2) == pytest.approx((box.rate, box.ocean_km2))
    assert plain.rate > 2 * whole.rate and (plain.tracks, whole.tracks) == (20, 40)
    assert float(analysis.density(tmp_path).ocean_km2.sum()) == pytest.approx(box.ocean_km2)
    assert analysis.rates(tmp_path, "region").region.tolist() == boxes
    assert len(analysis.read_tracks(tmp_path)) == 40
    assert "2 granules wholly outside the scanned regions" in run("stats", tmp_path)[1]


def test_stats_counts_the_selections_unfinished_granules(tmp_path, run):
    here, there = parse_region(BOX).geometry, shapely.box(0, 0, 5, 5)
    lost = [
        Record.of(scenes(start=BEFORE_MIDNIGHT - timedelta(day))[0].name, status, footprint, reason="Lost.")
        for day, (status, footprint) in enumerate(
            [("failed", here), ("failed", None), ("missing", here), ("failed", there)]
        )
    ]
    folder = publish(tmp_path / "a", look(), *lost, regions=[parse_region(BOX)])
    for out in ([], ["--out", tmp_path / "a.csv"]):
        assert "2 failed granules, 1 missing granule." in run("stats", folder, *out)[1]
    assert "3 failed granules" in run("stats", folder, "--region", "all")[1]
    assert "failed" not in run("stats", folder, "--end", "2016-06-15")[1]


@pytest.mark.parametrize("name", ["map", "all", "cells", "ne-pacific"])
def test_a_region_file_gives_its_own_area_whatever_its_name(tmp_path, run, name):
    other = "-172,29,-169,31"
    files = [tmp_path / f"{name}.geojson", tmp_path / f"{name}.json"]
    for path, box in zip(files, (BOX, other), strict=True):
        path.write_text(shapely.to_geojson(parse_region(box).geometry))
    folder = publish(tmp_path / "a", look(), regions=[parse_region(str(files[0]))])
    for arguments, box in (
        ([], BOX),
        (["--by", "region"], BOX),
        (["--region", files[0]], BOX),
        (["--region", files[1]], other),
    ):
        run("stats", folder, *arguments, "--out", tmp_path / "a.csv")
        (row,) = pandas.read_csv(tmp_path / "a.csv").itertuples()
        (tmp_path / "a.csv").unlink()
        seen = float(analysis.density(folder, regions=box).ocean_km2.sum())
        assert (row.region, row.ocean_km2) == (name, pytest.approx(seen, rel=1e-5))


def test_too_little_area_gives_no_rate(tmp_path, run):
    publish(tmp_path, look())
    assert "too little seen" in run("stats", tmp_path, "--region=-170.2,29.9,-170,30.1")[1]
    grid = analysis.density(tmp_path)
    assert float(grid.low_cloud_km2.min()) < 2500 <= float(grid.low_cloud_km2.where(grid.rate >= 0).min())


@pytest.mark.parametrize(
    ("lon", "lat", "options", "first", "last"),
    [
        (-125, 33, {}, 2015, 2019),
        (-170, 30, {}, 2014, 2019),
        (-125, 33, {"start": 2014, "end": 2020}, 2014, 2020),
        (-125, 33, {"baseline_years": 5}, 2014, 2019),
    ],
)
def test_a_comparison_stays_between_the_rules_that_apply(tmp_path, run, lon, lat, options, first, last):
    """Tracks halve in 2020. Only the first place is in an emission control area."""
    counts = {2014: 20, 2015: 20, 2019: 20, 2020: 10}
    publish(tmp_path, *(look(year, found=LINES[:n], lon=lon, lat=lat) for year, n in counts.items()))
    box = f"{lon - 4},{lat - 2},{lon + 4},{lat + 2}"
    row = analysis.compare(tmp_path, "2019-01-01", regions=box, measure="tracks", **options).iloc[0]
    assert (row.first_day.year, row.last_day.year) == (first, last)
    assert row.change_pct == pytest.approx(0 if last == 2019 else -25, abs=0.1)
    if first == 2015:
        said = run("stats", tmp_path, "--compare", "2019-01-01")[1]
        assert (
            "from 2019-06-10 to 2019-06-10, against 2015-06-10 to 2015-06-10: a baseline of 1 year\n" in said
        )
        assert "ends at the next rule, on 2020-01-01" in said
