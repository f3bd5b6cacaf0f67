import ast
import shutil
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from pyarrow import parquet
from scipy.spatial import KDTree

import cloudtracks
from cloudtracks import match_ships, read_ships
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.plots import plot_track
from cloudtracks.analysis.plots.drawing import draw
from cloudtracks.analysis.ships.results import ship_results
from cloudtracks.catalogue.verify import verify
from cloudtracks.composites.groups import store_scene
from cloudtracks.composites.store import STORE, CompositeStore
from cloudtracks.ships import tables
from cloudtracks.ships.schemas import IDENTIFYING
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from cloudtracks.simulate.lanes import age_map
from cloudtracks.simulate.window import Window
from cloudtracks.simulate.winds import place_of
from cloudtracks.storage.files import locate
from tests import lanes
from tests.drawn import ROWS, command, publish

pytest.importorskip("dask")
pytest.importorskip("h5netcdf")


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder, traffic = tmp_path_factory.mktemp("ships"), lanes.traffic()
    terra, aqua = lanes.sighting(traffic, 0), lanes.sighting(traffic, 3, backwards=True)
    catalogue = publish(folder / "catalogue", terra[1], aqua[1])
    assert not ship_results(Basis.of(catalogue)).sheets
    lanes.winds(traffic).to_netcdf(folder / "winds.nc")
    lanes.reports(traffic).to_csv(folder / "ais.csv", index=False)
    summary = match_ships(catalogue, folder / "winds.nc", folder / "ais.csv")
    files = folder / "winds.nc", folder / "ais.csv"
    return SimpleNamespace(**locals())


@pytest.fixture
def catalogue(day, tmp_path):
    return shutil.copytree(day.catalogue, tmp_path / "catalogue")


@pytest.fixture
def run(monkeypatch, capsys):
    return partial(command, monkeypatch, capsys)


def numbers(catalogue):
    return sorted(read_ships(catalogue).mmsi.dropna())


def test_tracks_get_their_ships_ages_and_links_whichever_way_they_were_traced(day):
    ships = pandas.read_parquet(day.catalogue / "ships").set_index("track_id")
    segments = cloudtracks.read_segments(day.catalogue).merge(read_ships(day.catalogue, "ages"))
    assert (day.summary.matched, day.summary.links) == (6, 3) and not ships.chance_match.any()
    for name, track in segments.groupby("track_id"):
        ship = ships.loc[name]
        (trail,) = (own for own in (day.aqua if name[1] == "Y" else day.terra)[2] if own.mmsi == ship.mmsi)
        apart, nearest = KDTree(trail.places).query(place_of(track.lon.to_numpy(), track.lat.to_numpy()))
        assert 6371 * apart.max() < 5 and np.median(abs(track.age_h - trail.ages_h[nearest])) < 0.7
        assert 6371 * np.linalg.norm(place_of(ship.head_lon, ship.head_lat) - trail.places[0]) < 3
    for link in read_ships(day.catalogue, "links").itertuples():
        assert ships.mmsi[link.terra_track_id] == ships.mmsi[link.aqua_track_id]
        assert link.hours == pytest.approx(3, abs=0.02)
        head = place_of(ships.head_lon[link.terra_track_id], ships.head_lat[link.terra_track_id])[None]
        moved_km = 6371 * np.linalg.norm(day.traffic.wind.carry(head, np.zeros(1), 3) - head)
        assert link.shift_km == pytest.approx(moved_km, abs=1.5 * 3.6 * 3)  # the wind's error


def test_a_ship_with_no_track_is_kept(day):
    passages = read_ships(day.catalogue, "passages")
    assert passages.query("outcome == 'none'").mmsi.unique().tolist() == [lanes.SILENT]
    shares = cloudtracks.ship_shares(day.catalogue, "type").set_index("ship_type")
    assert shares.with_track["passenger"] == 0 < shares.ships["passenger"]
    assert shares.with_track["tanker"] == shares.ships["tanker"] == 2 and shares.share_pct.isna().all()


def test_a_rerun_does_nothing_and_one_without_ais_keeps_the_ships(day, catalogue):
    for ais in (day.files[1], None):
        done = match_ships(catalogue, day.files[0], ais)
        assert (done.worked, done.already_done, done.matched, done.ais_rows) == (0, 2, 6, {})


@pytest.mark.slow
def test_results_follow_a_rescan_and_changed_files(day, catalogue, tmp_path):
    publish(catalogue, lanes.sighting(day.traffic, 3, production="2018001000000")[1])
    assert numbers(catalogue) == lanes.MAKING and read_ships(catalogue, "links").empty
    assert "Left out: 1 of the overpasses" in str(ship_results(Basis.of(catalogue)).sheets["ship-shares"])
    ais = shutil.copy(day.files[1], tmp_path)
    assert match_ships(catalogue, day.files[0], ais).links == 3 and len(numbers(catalogue)) == 6
    pandas.read_csv(ais).query(f"MMSI != {lanes.MAKING[1]}").to_csv(ais)
    assert match_ships(catalogue, day.files[0], ais).unmatched.total() == 2
    assert set(numbers(catalogue)) == {lanes.MAKING[0], lanes.MAKING[2]} and not verify(catalogue).problems


@pytest.mark.slow
def test_tracks_outside_the_winds_say_why_and_other_days_files_erase_nothing(day, catalogue, tmp_path):
    winds, path = lanes.winds(day.traffic), tmp_path / "winds.nc"
    later = winds.assign_coords(valid_time=winds.valid_time + np.timedelta64(300, "D"))
    later.to_netcdf(path)
    assert match_ships(catalogue, path, day.files[1]).kept == 2 and len(numbers(catalogue)) == 6
    for dataset, reason in (
        (winds.isel(latitude=slice(9)), "outside_wind_area"),
        (later, "outside_wind_times"),
    ):
        dataset.to_netcdf(path)
        assert match_ships(catalogue, path, day.files[1]).unmatched == {reason: 6}
        assert read_ships(catalogue).wind_east_ms.isna().all() and read_ships(catalogue, "passages").empty


@pytest.mark.slow
@pytest.mark.parametrize("writes", [1, 2, 5])
def test_a_run_that_dies_between_two_tables_loses_and_mixes_nothing(
    day, catalogue, tmp_path, monkeypatch, writes
):
    left, write = iter(range(writes)), tables.write_parquet
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(tables, "write_parquet", lambda *given: (next(left), write(*given)))
        match_ships(catalogue, day.files[0], shutil.copy(day.files[1], tmp_path))
    assert set(read_ships(catalogue, "ages").track_id) == set(read_ships(catalogue).track_id)
    assert match_ships(catalogue, *day.files).worked == 1
    assert read_ships(catalogue).mmsi.equals(read_ships(day.catalogue).mmsi)


@pytest.mark.slow
def test_the_command_takes_what_a_shell_makes_of_a_pattern(day, catalogue, run, tmp_path):
    winds = lanes.winds(day.traffic)
    halves = [winds.sel(longitude=slice(0, 179.9)), winds.sel(longitude=slice(180, 360))]
    for name, half in zip("ab", halves, strict=True):
        half.assign_coords(longitude=(half.longitude + 180) % 360 - 180).to_netcdf(tmp_path / f"{name}.nc")
    halves = tmp_path / "a.nc", tmp_path / "b.nc"
    status, said = run("ships", catalogue, "--winds", *halves, f"--ais={day.files[1]}")
    assert status == 0 and "2 worked out" in said and "Links from Terra to Aqua: 3" in said
    assert numbers(catalogue) == numbers(day.catalogue)


@pytest.mark.slow
def test_it_works_in_a_bucket(day, bucket):
    publish(locate(bucket), day.terra[1], day.aqua[1])
    assert [match_ships(bucket, *day.files).worked for _ in range(2)] == [2, 0]
    assert numbers(bucket) == numbers(day.catalogue)


def test_the_request_covers_the_hours_and_both_sides_of_180(day, run):
    status, said = run("ships", day.catalogue, "--era5-request")
    requests = ast.literal_eval(ast.parse(said).body[2].value)
    assert status == 0 and [own["day"] for own in requests.values()] == [["29", "30"]] * 2 + [["01"]] * 2
    (north, west, south, edge), (_, other_edge, _, east) = (own["area"] for own in [*requests.values()][:2])
    assert south < 20 and north > 40 and west < 160 and (edge, other_edge) == (180, -180) and east > -160


def test_a_missing_extra_is_named(day, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    monkeypatch.delitem(sys.modules, "cloudtracks.ships.wind_files")
    monkeypatch.delattr(cloudtracks.ships, "wind_files")
    status, said = run("ships", day.catalogue, "--winds", day.files[0])
    assert status == 2 and "the 'ships' extra" in said


@pytest.mark.slow
@pytest.mark.long
def test_a_response_comes_back_at_its_age_and_no_result_needs_identities(day, catalogue, tmp_path):
    scene, _, trails = day.terra
    change = -0.2 * np.exp(-((age_map(trails, Window(ROWS)) - 3) ** 2) / 3)
    plumes = [trail.plume for trail in trails]
    write_clouds(tmp_path, scene.name, simulate_clouds(np.random.default_rng(0), scene.swath, plumes, change))
    cloudtracks.sample_clouds(catalogue, tmp_path, workers=1, platforms="terra")
    radius = cloudtracks.cloud_effects(catalogue, by="age").query("filter == 'loose' and property == 're_um'")
    assert radius.age_h[radius.change_pct.idxmin()] == 3 and radius.change_pct.min() < -15

    store_scene(CompositeStore.for_recipe(catalogue / STORE, scene.recipe), scene)
    figure = plot_track(catalogue, name := f"{scene.name.granule_id}.001")
    assert "MMSI 21100000" in figure.axes[1].get_title() and figure.numbers.age_h.max() > 5
    whole = ship_results(Basis.of(catalogue))
    credit = "Title", "Author", "CC0-1.0"
    release = cloudtracks.publish(catalogue, tmp_path / "release", *credit).folder
    for table, columns in IDENTIFYING.items():
        rows = parquet.read_table(release / table).to_pandas()
        assert len(rows) and rows[list(columns)].isna().all(axis=None)
    bare = ship_results(Basis.of(release))
    assert bare.sheets == whole.sheets and len(bare.sheets) == 4
    assert len(plot_track(release, name, catalogue / STORE).axes) == 3
    assert [len(draw(chart).axes) for chart in bare.charts.values()] == [0, 0, 3]
    cloudtracks.write_report(release, tmp_path / "a.html")
    assert "Ships under low cloud that made a track" in (tmp_path / "a.html").read_text()
    named = cloudtracks.publish(catalogue, tmp_path / "named", *credit, ship_identities=True).folder
    assert numbers(named) == numbers(catalogue)
