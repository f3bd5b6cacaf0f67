import io
import shutil
import sys
from datetime import timedelta

import geopandas
import numpy as np
import pandas
import pytest
import shapely
import xarray

from cloudtracks import analysis
from cloudtracks.errors import CloudtracksError
from tests.drawn import ABOUT, BEFORE_MIDNIGHT, line, publish, record, scenes
from tests.granules import table


def test_a_rate_is_track_over_area_and_the_sums_are_the_catalogues(small):
    tracks, ledger = table(small, "tracks"), table(small, "granules")
    (row,) = analysis.rates(small, "region", regions="all").itertuples()
    assert (row.tracks, row.track_km) == (4, pytest.approx(tracks.length_km.sum()))
    assert row.rate == pytest.approx(1e6 * tracks.length_km.sum() / ledger.low_cloud_km2.sum())
    counted = analysis.rates(small, (), measure="tracks", per="ocean")
    assert counted.rate[0] == pytest.approx(4e6 / ledger.ocean_km2.sum())
    by_score = [analysis.rates(small, (), score=score).iloc[0] for score in ("low", "medium", "high")]
    assert [(row.min_score, row.tracks) for row in by_score] == [(0.4, 4), (0.6, 3), (0.8, 2)]


def test_doubling_the_looks_leaves_a_rate_unchanged(tmp_path):
    found = []
    for product, days in (("MOD021KM", 9), ("MYD021KM", 20)):
        (scene,) = scenes(start=BEFORE_MIDNIGHT - timedelta(days), product=product)
        found.append(analysis.rates(publish(tmp_path, record(scene, line((600, 50), (700, 150)))), "month"))
    once, twice = (frame.iloc[0] for frame in found)
    assert (twice.rate, twice.ocean_km2) == pytest.approx((once.rate, 2 * once.ocean_km2))
    # One week cannot show how weeks differ.
    assert np.isnan(once.rate_low) and twice.rate_low < twice.rate < twice.rate_high


def test_a_selection_sees_a_later_scan(tmp_path):
    chosen = analysis.Selection(publish(tmp_path))
    for count in (1, 2):
        (scene,) = scenes(start=BEFORE_MIDNIGHT - timedelta(count))
        publish(tmp_path, record(scene, line((600, 50), (700, 150))))
        assert analysis.rates(chosen).tracks.tolist() == [count]


def test_an_unobserved_month_is_null_and_an_empty_one_is_zero_with_room_above(small):
    months = analysis.rates(small, "month", start="2016-03").set_index("month")
    assert months.index.month.tolist() == [3, 4, 5, 6, 7]
    assert months.loc[["2016-03-01", "2016-05-01"], "tracks":"anomaly_high_pct"].isna().all(axis=None)
    april = months.loc["2016-04-01"]
    assert (april.tracks, april.rate, april.rate_low) == (0, 0, 0) and april.rate_high > 100
    assert analysis.rates(small, "platform").set_index("platform").rate.isna().tolist() == [False, True]
    assert analysis.rates(small, "year", regions="australia").rate.isna().all()


def test_regions_views_and_days_cut_tracks_and_exposure_alike(small):
    totals = ["track_km", "ocean_km2"]
    whole = analysis.rates(small, ())[totals].sum()
    sides = analysis.rates(small, (), regions=["150,10,179.5,50", "179.5,10,-150,50"])
    assert (sides[totals] > 0).all(axis=None)
    views = analysis.rates(small, "view")
    days = pandas.concat(
        [analysis.rates(small, (), end="2016-06-29"), analysis.rates(small, (), start="2016-06-30")]
    )
    for parts in (sides, views, days):
        assert parts[totals].sum().tolist() == pytest.approx(whole.tolist())
    assert days.tracks.tolist() == [0, 4]
    assert views.track_km[3] == pytest.approx(100, rel=0.03)
    assert analysis.rates(small, (), max_view=55)[totals].sum().tolist() == pytest.approx(
        views[totals][:3].sum()
    )
    named, drawn = (
        analysis.rates(small, (), regions=r) for r in ("nw-pacific", shapely.box(140, 30, 180, 60))
    )
    assert named.rate[0] == pytest.approx(drawn.rate[0])


def test_the_grids_open_in_plain_xarray_and_agree_with_the_tables(small):
    june = xarray.open_zarr(small / "exposure.zarr" / "terra-2016-06", chunks=None).sel(lat=slice(20, 40))
    assert june.ocean_km2.dims == ("day", "view_class", "lat", "lon")
    assert float(june.ocean_km2.sel(day="2016-06-30").sum()) == pytest.approx(
        table(small, "granules").ocean_km2[2]
    )
    assert june.ocean_km2.sel(day="2016-06-29").isnull().all()
    grids = analysis.read_grids(small, regions="160,20,-160,40", start="2016-06-30", end="2016-07-01")
    assert (grids.sizes["day"], grids.platform.values.tolist()) == (2, ["terra"])
    assert grids.tracks.sum(["platform", "day", "view_class", "lat", "lon"]).values.tolist() == [4, 3, 2]
    density = analysis.density(small)
    assert float(density.track_km.sum()) == pytest.approx(table(small, "tracks").length_km.sum())
    assert float(density.rate.min()) == 0 and density.rate.sel(lat=0.5, lon=0.5).isnull()
    assert float(analysis.density(small, max_view=55).tracks.sum()) == 3


def test_rows_are_chosen_by_where_the_line_lies_and_when_it_was_seen(small):
    assert analysis.read_tracks(small, regions="0,20,10,40").empty
    assert len(analysis.read_tracks(small, regions="179.9,20,-179.9,40")) == 1
    assert len(analysis.read_tracks(small, start="2016-07-01")) == 2
    tracks, segments = analysis.read_tracks(small, score="high"), analysis.read_segments(small, score="high")
    lengths = segments.groupby("track_id").length_km.sum()
    assert lengths[tracks.track_id].tolist() == pytest.approx(tracks.length_km.tolist())


def test_stats_prints_or_writes_its_result(small, run, tmp_path):
    status, said = run("stats", small, "--by", "Month, platform", "--platform", "Terra")
    assert status == 0 and said.startswith("SIMULATED") and said.count("not observed") == 1
    assert "nothing to compare" in run("stats", small, "--compare", "1 Jan 2020")[1]
    lane = tmp_path / "=1+1.geojson"
    lane.write_text(shapely.to_geojson(shapely.box(170, 20, 180, 40)))
    for name in ("a.csv", "a.parquet"):
        assert (
            run("stats", small, "--region", lane, "--region=-180,20,-170,40", "--out", tmp_path / name)[0]
            == 0
        )
    text, shapes = pandas.read_csv(tmp_path / "a.csv"), geopandas.read_parquet(tmp_path / "a.parquet")
    assert text.region.tolist() == ["'=1+1", "-180,20,-170,40"]
    assert (shapes.rate.tolist(), shapes.geometry[0].area) == (pytest.approx(text.rate.tolist()), 200)


def test_stats_prints_on_a_console_that_has_only_ascii(small, run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
        assert run("stats", small, "--by", "view")[0] == 0
    assert b"per million km" in console.buffer.getvalue()


def test_regions_may_be_joined_with_a_plus_but_not_share_a_label(small, run, tmp_path):
    apart = run("stats", small, "--by", "region", "--region", "ne-pacific", "--region", "nw-pacific")
    assert apart[0] == 0
    assert run("stats", small, "--by", "region", "--region", "ne-pacific + nw-pacific") == apart
    files = [tmp_path / "lane.geojson", tmp_path / "lane.json"]
    for west, path in zip((160, 170), files, strict=True):
        path.write_text(shapely.to_geojson(shapely.box(west, 20, 180, 40)))
    with pytest.raises(CloudtracksError, match="Two regions would be labelled 'lane'"):
        analysis.rates(small, "region", regions=files)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--by", "week"], "choose from region, month"),
        (["--by", "month,year"], "group by month, or"),
        (["--by", "year", "--compare", "2020"], "no grouping for a comparison"),
        (["--compare", "01/02/2020"], "year first"),
        (["--compare", "2020", "--end", "2019"], "between the start and the end"),
        (["--start", "2017", "--end", "2016-12"], "swap them"),
        (["--start", "1016"], "MODIS"),
        (["--max-view", "40"], "30, 45 or 55"),
        (["--out", "a.xlsx"], ".csv or .parquet"),
    ],
)
def test_mistakes_get_one_line(small, run, arguments, advice):
    status, said = run("stats", small, *arguments)
    assert status == 2 and advice in said and said.count("\n") == 1


def test_a_damaged_lost_or_unfinished_month_is_never_read_as_unobserved(small, tmp_path, caplog):
    folder = shutil.copytree(small, tmp_path / "copy")
    shutil.rmtree(folder / "exposure.zarr" / "terra-2016-07" / "track_km" / "c")
    with pytest.raises(CloudtracksError, match="terra-2016-07 is incomplete"):
        analysis.rates(folder, end="2016-07-02")
    (folder / "tracks" / "terra-2016-07.parquet").unlink()
    with pytest.raises(CloudtracksError, match=r"terra-2016-07.parquet is missing"):
        analysis.read_tracks(folder)
    (folder / "sums" / "terra-2016-06.parquet").write_bytes(b"PAR1")
    with pytest.raises(CloudtracksError, match=r"terra-2016-06.parquet is damaged"):
        analysis.rates(folder)
    (folder / "sums" / "terra-2016-06.parquet").unlink()
    with pytest.raises(CloudtracksError, match=r"terra-2016-06.parquet is missing"):
        analysis.rates(folder)
    (folder / "pending" / "terra-2016-06").touch()
    analysis.rates(folder)
    assert "A scan is at work on terra-2016-06" in caplog.text


def test_a_catalogue_with_nothing_in_it_gives_no_rates(tmp_path, run):
    publish(tmp_path / "empty", about=ABOUT)
    for by in ("month", "year", "region,platform,view"):
        assert analysis.rates(tmp_path / "empty", by).rate.isna().all()
    assert analysis.compare(tmp_path / "empty").change_pct.isna().all()
    assert analysis.read_tracks(tmp_path / "empty").empty
    assert "Nothing was observed" in run("stats", tmp_path / "empty")[1]
