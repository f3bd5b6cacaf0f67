"""The map of the change, the control area, and track area."""

from dataclasses import replace
from datetime import timedelta

import geopandas
import numpy as np
import pandas
import pytest
import shapely
from pyproj import Geod
from scipy import stats

from cloudtracks import analysis, eca, parse_region
from cloudtracks.analysis import plots
from cloudtracks.analysis.cells import discoveries, p_values
from cloudtracks.demo.history import DEMO
from cloudtracks.demo.history_catalogue import write_history
from cloudtracks.errors import CloudtracksError
from cloudtracks.ocean import is_ocean
from tests.drawn import BEFORE_MIDNIGHT, line, publish, record, scenes

EARTH = Geod(ellps="WGS84")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """The demo's lanes and falls, in calm Julys."""
    calm = {"weather_spread": 0.1, "month_spread": 0.02, "year_spread": 0.01, "tracks_per_million_km2": 100}
    write_history(folder := tmp_path_factory.mktemp("lanes"), replace(DEMO, months=[7], **calm))
    return folder


def test_the_control_area_reaches_200_miles_from_the_coast_and_takes_in_its_bays():
    area = parse_region("ECA Pacific").geometry
    # Cape Mendocino is the nearest land to the sea west of it.
    (inner, outer), (lat, _), _ = EARTH.fwd([-124.41] * 2, [40.44] * 2, [270] * 2, [360e3, 380e3])
    assert shapely.contains_xy(area, [inner, outer], lat).tolist() == [True, False]
    bays = {"Cook Inlet": (-151, 61), "Puget Sound": (-122.4, 47.6), "San Francisco": (-122.3, 37.7)}
    others = {"Bristol Bay": (-158, 58), "Ensenada": (-116.8, 31.8), "Gulf of California": (-114.5, 31)}
    assert shapely.contains_xy(area, list(bays.values())).all()
    assert not shapely.contains_xy(area, list(others.values())).any()
    inland = shapely.get_coordinates(area.exterior)[len(eca.edge()) : -1]
    assert not is_ocean(*shapely.get_coordinates(shapely.LineString(inland).segmentize(0.02)).T).any()


def test_the_boundary_is_the_published_one(real_data):
    published = pandas.read_csv(real_data / "eca" / "north-american-pacific.csv")
    assert shapely.distance(shapely.points(published[["lon", "lat"]]), eca.area().exterior).max() < 1e-4


def test_a_zone_holds_the_places_at_its_distance():
    lon, lat = np.random.default_rng(0).uniform((-160, 24), (-112, 62), (300, 2)).T
    edge = shapely.get_coordinates(shapely.LineString(eca.edge()).segmentize(0.05))
    km = np.array(
        [EARTH.inv(*edge.T, *np.broadcast_to(at, edge.shape).T)[2].min() for at in zip(lon, lat, strict=True)]
    )
    km = km / np.where(shapely.contains_xy(eca.area(), lon, lat), -1000, 1000)
    zone, edges = eca.zone_at(lon, lat), np.array(eca.ZONE_EDGES_KM)
    # Half the diagonal of a cell.
    assert (km[zone < 0] > 800 - 20).all() and len(set(zone)) == eca.ZONES + 1
    assert ((km > edges[zone] - 20) & (km < edges[zone + 1] + 20))[(zone >= 0) & is_ocean(lon, lat)].all()


def test_the_area_is_cut_finer_than_a_degree_on_any_day(tmp_path):
    """Off California the edge halves a cell, at 128.5°W. A track lies on each side."""
    records = []
    for days in (0, 12):
        (scene,) = scenes(start=BEFORE_MIDNIGHT - timedelta(days, hours=4), lon=-128.5, lat=39.6)
        lon, lat = scene.swath.pixels
        ends = [
            [np.unravel_index(np.hypot(lon - x, lat - y).argmin(), lon.shape)[::-1] for y in (39.3, 39.9)]
            for x in (-128.1, -128.9)
        ]
        records.append(record(scene, line(*ends[0]), line(*ends[1], score=0.5)))
    publish(tmp_path, *records)
    inner = analysis.read_tracks(tmp_path, score="high").length_km
    assert analysis.rates(tmp_path, (), regions="eca-pacific").track_km[0] == pytest.approx(inner.sum())
    part = analysis.rates(tmp_path, (), regions="eca-pacific", start="2016-06-20")
    assert part.track_km[0] == pytest.approx(inner[1])
    zones = analysis.control_area(tmp_path).set_index("zone")
    assert zones.tracks_after[["inside", "outside"]].tolist() == [2, 2]
    assert zones.loc["band"].query("tracks_after > 0").from_km.tolist() == [-50, 0]
    assert zones.change_pct.isna().all() and zones.rate_before.isna().all()


@pytest.mark.slow
def test_the_planted_step_comes_back_inside_the_area_alone(history, run):
    zones = analysis.control_area(history)
    whole, bands = zones[:3].set_index("zone"), zones[3:]
    planted = pandas.Series({"inside": -60, "outside": 0, "inside/outside": -60})
    assert ((whole.change_low_pct < planted) & (planted < whole.change_high_pct)).all()
    assert (whole.change_pct - planted).abs().max() < 12
    assert bands.query("to_km <= 0").change_pct.max() < -40 < bands.query("from_km >= 0").change_pct.min()
    assert (str(zones.day[0].date()), zones.last_day[0].year) == ("2015-01-01", 2019)
    as_region = analysis.compare(history, 2015, regions="eca-pacific").change_pct[0]
    assert as_region == pytest.approx(whole.change_pct["inside"])
    # The global rule took as many inside as outside.
    later = analysis.control_area(history, 2020).iloc[2]
    assert later.change_low_pct < 0 < later.change_high_pct
    status, said = run("stats", history, "--eca")
    assert status == 0 and "inside/outside" in said and "-50 to 0" in said
    assert run("stats", history, "--eca", "--by", "year")[0] == 2


@pytest.mark.slow
def test_the_map_gives_the_fall_in_spite_of_a_change_in_coverage(history, run, tmp_path):
    assert run("stats", history, "--compare", 2020, "--by", "cell", "--out", tmp_path / "a.parquet")[0] == 0
    cells = geopandas.read_parquet(tmp_path / "a.parquet").dropna(subset="change_pct")
    assert 100 * cells.rate_after.sum() / cells.rate_before.sum() - 100 == pytest.approx(-25, abs=6)
    assert ((cells.change_low_pct < -25) & (cells.change_high_pct > -25)).mean() > 0.9
    one = cells.iloc[10]
    alone = analysis.compare(history, regions=one.geometry, start=2015).iloc[0]
    assert (one.change_pct, one.change_low_pct) == pytest.approx(
        (alone.change_pct, alone.change_low_pct), 1e-4
    )
    fine = analysis.change_map(history, degrees=2, regions="-140,30,-120,40")
    # One of the box's 50 cells is all land.
    assert len(fine) == 49 and fine.change_pct.median() == pytest.approx(-25, abs=12)
    with pytest.raises(CloudtracksError, match="give 1, 2 or 5"):
        analysis.change_map(history, degrees=3)


def test_cells_are_marked_by_their_false_discovery_rate():
    for seed in range(20):
        p = np.random.default_rng(seed).random(40) ** (1 + seed / 4)
        assert (discoveries(np.append(p, np.nan))[:-1] == (stats.false_discovery_control(p) <= 0.05)).all()
    found = p_values(*np.array([[-20, -40, 0], [30, 0, 70], [-100, -100, -50], [0, -30, 30.0]]).T)
    assert found[[0, 1, 3]] == pytest.approx([0.05, 0.05, 1]) and 0 < found[2] < 0.05


@pytest.mark.slow
def test_track_area_is_length_times_width(history):
    tracks = analysis.read_tracks(history, start=2016, end=2016)
    (row,) = analysis.rates(history, (), measure="area", start=2016, end=2016).itertuples()
    assert row.track_km2 == pytest.approx((tracks.length_km * tracks.width_km).sum(), 1e-4)
    assert (row.rate, row.units) == (
        pytest.approx(1e6 * row.track_km2 / row.low_cloud_km2),
        "km² of track per million km² of low cloud",
    )
    grid = analysis.density(history, measure="area", start="2016-07-02", end=2016)
    later = tracks[tracks.time.dt.day > 1]
    assert float(grid.track_km2.sum()) == pytest.approx((later.length_km * later.width_km).sum(), 1e-4)


@pytest.mark.slow
def test_a_figure_states_its_period_and_comes_with_its_numbers(history, run, tmp_path):
    assert run("plot", history, "--out", tmp_path, "--kind", "change,eca", "--format", "SVG")[0] == 0
    assert "2015-07-01 to 2019-07-31, against 2013-07-01 to 2014-07-31" in (tmp_path / "eca.svg").read_text()
    numbers = pandas.read_csv(tmp_path / "change.numbers.csv")
    assert numbers.change_pct.tolist() == pytest.approx(
        analysis.change_map(history).change_pct.tolist(), nan_ok=True
    )
    assert numbers.simulated.all()
    figure = plots.plot_season(history)
    assert not figure.axes and "six calendar months" in figure.texts[-1].get_text()
    plots.save(figure, tmp_path / "a.pdf")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF") and (tmp_path / "a.numbers.csv").exists()
