from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from scipy.spatial import KDTree

from cloudtracks import analysis, lines
from cloudtracks.analysis.clouds import sample_clouds
from cloudtracks.catalogue.records import as_table
from cloudtracks.catalogue.tables import write_parquet
from cloudtracks.composites.groups import store_scene
from cloudtracks.composites.store import STORE, CompositeStore
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.measure.cloud_bands import sample_granule
from cloudtracks.modis import mod06
from cloudtracks.modis.geolocation import unit_vectors
from cloudtracks.modis.l1b import open_source
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.window import Window
from cloudtracks.storage.files import locate
from tests.drawn import BEFORE_MIDNIGHT, ROWS, SCANS, line, publish, record, scenes
from tests.granules import plume

WIDE = {"head_width_km": 7, "tail_width_km": 7}
PLUMES = [plume((x, 10), (x + 90, 110), (x + 120, 230), **WIDE) for x in range(-820, 700, 210)]
PLUMES.append(plume((-100, 200), (150, 40), **WIDE))
LINES = [lines.Line(Window(ROWS).to_pixels(lines.resample(p.path_km, 4)), 0.9, True) for p in PLUMES]
CORNERS = Overpass(-170, 30, scans=SCANS).corners()


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Five days' scenes and cloud products, with droplets 15% smaller in the tracks."""
    folder, made = tmp_path_factory.mktemp("mod06"), []
    for day in range(5):
        (scene,) = scenes(start=BEFORE_MIDNIGHT - timedelta(day))
        arrays = simulate_clouds(np.random.default_rng(day), scene.swath, PLUMES, -0.15)
        made.append((scene, arrays, write_clouds(folder, scene.name, arrays)))
    return made


def sampled(scene, arrays, folder, *found):
    (granule,) = as_table([record(scene, *found)]).to_pylist()
    return sample_granule(write_clouds(folder, scene.name, arrays), granule).to_pandas()


def test_the_formulas_give_the_published_values():
    assert mod06.droplets_cm3(np.array(10), np.array(10)) == pytest.approx(137, abs=0.1)
    assert mod06.water_path_gm2(np.array(10), np.array(10)) == pytest.approx(55.6, abs=0.1)


@pytest.mark.slow
def test_a_planted_change_in_radius_comes_back_with_a_null_near_zero(days, archive, run, tmp_path):
    for _, _, path in days:
        archive.add(path, CORNERS)
    publish(tmp_path, *(record(scene, *LINES) for scene, *_ in days[1:]), record(days[0][0]))
    status, said = run("clouds", tmp_path, "--workers", 1)
    assert status == 0 and "4 sampled" in said and "droplet effective radius" in said
    assert sorted(archive.downloads) == sorted(path.name for *_, path in days[1:])
    for _, effects in analysis.cloud_effects(tmp_path).groupby("filter"):
        effects = effects.set_index("property")
        planted = {"re_um": -15, "tau": 17.6, "nd_cm3": 62.8, "lwp_gm2": 0, "liquid_fraction": 0}
        assert effects.change_pct[list(planted)].to_dict() == pytest.approx(planted, rel=0.05, abs=1)
        radius = effects.loc["re_um"]
        assert radius.change_high_pct < -13 and radius.null_low_pct < 0 < radius.null_high_pct
        assert abs(radius.null_pct) < 0.5 and radius.null_segments > radius.segments / 2 > 300
    along = analysis.cloud_effects(tmp_path, along_track=True).query(
        "filter == 'loose' and property == 're_um'"
    )
    assert along.from_head_km.tolist() == [0, 20, 50, 100, 200] and (along.change_pct < -12).all()
    assert run("plot", tmp_path, "--kind", "clouds", "--out", tmp_path / "clouds.png")[0] == 0
    assert "4 already done" in run("clouds", tmp_path)[1] and len(archive.downloads) == 4
    print(said)


@pytest.mark.slow
def test_a_failure_loses_nothing_and_a_reprocessed_granule_is_sampled_again(days, tmp_path):
    (first, _, path), (second, *_) = days[:2]
    folder = publish(tmp_path / "out", record(first, LINES[3]), record(second, LINES[3]))
    (tmp_path / path.name).write_bytes(path.read_bytes())
    done = sample_clouds(folder, tmp_path, workers=1)
    assert (done.sampled, list(done.failed)) == (1, [second.name.granule_id])
    publish(folder, record(scenes(production="2018001000000")[0], LINES[4]))
    assert analysis.read_clouds(folder).empty
    assert sample_clouds(folder, path.parent, workers=1).sampled == 2
    assert len(analysis.read_clouds(folder)) == 4 * len(analysis.read_segments(folder))
    with pytest.raises(CloudtracksError, match="holds no files named like MOD06"):
        sample_clouds(folder, folder)


@pytest.mark.slow
@pytest.mark.long
def test_every_command_works_in_a_bucket(days, bucket, run, tmp_path):
    scene, _, path = days[0]
    for folder in (locate(bucket), tmp_path / "local"):
        publish(folder, record(scene, *LINES))
        store_scene(CompositeStore.for_recipe(folder / STORE, scene.recipe), scene)
    for arguments in (
        ["clouds", "--from", path.parent, "--workers", 1],
        ["stats", "--by", "month,view", "--start", "2016-06-15", "--region", "-175,25,-170,35"],
        ["stats", "--compare", "2016-06"],
        ["plot", "--track", f"{scene.name.granule_id}.001", "--out", tmp_path / "a.png"],
        ["export", "--out", tmp_path / "labels"],
        ["export", "--out", f"{bucket}-out/a.gpkg"],
        ["report", "--out", f"{bucket}-out/a.html"],
    ):
        remote, local = (run(arguments[0], folder, *arguments[1:]) for folder in (bucket, tmp_path / "local"))
        assert remote == local and remote[0] == 0
    assert b"droplet effective radius" in locate(f"{bucket}-out/a.html").read_bytes()
    assert float(analysis.read_grids(bucket, regions="ne-pacific").tracks[0, 0].sum()) == len(
        analysis.read_tracks(bucket)
    )


def test_each_filter_drops_its_own_pixels_and_left_is_left(days, tmp_path):
    scene, arrays, _ = days[0]
    arrays = {name: values.copy() for name, values in arrays.items()}
    faults = {
        "phase": 3,
        "tau": 3,
        "layers": 2,
        "top_k": 260,
        "inhomogeneity_pct": 40,
        "re_uncertainty_pct": 20,
    }
    for number, (name, value) in enumerate((faults | {"re_um": np.nan}).items()):
        arrays[name][20 * number : 20 * number + 20] = value
    arrays["cloud_fraction"][28:32] = 0.8
    # The line runs south, so its left is the east.
    arrays["top_m"][:] = np.where(scene.swath.pixels[0] > scene.swath.pixels[0][:, 677:678], 2000, 1000)
    rows = sampled(scene, arrays, tmp_path, line((677, 0), (677, 180))).query("line == 'track'")
    passing = {name: (own.core_valid.to_numpy()[1::2] > 5).tolist() for name, own in rows.groupby("filter")}
    assert passing["strict"] == [False] * 5 + [True, False, False, True]
    assert passing["loose"] == [False] + [True] * 4 + [False, False, True, True]
    last = rows.iloc[-1]
    assert (last.left_top_km, last.right_top_km, last.core_top_k) == pytest.approx((2, 1, 284))
    assert rows.core_liquid.iloc[0] == 0 < rows.core_pixels.iloc[0] and np.isnan(rows.core_re_um.iloc[0])


def test_partly_cloudy_pixels_count_under_the_loose_filter_alone(days, tmp_path):
    scene, arrays, _ = days[0]
    broken = np.arange(ROWS)[:, None] < 90
    arrays = dict(arrays)
    for name, value in (("re_um", 18), ("re37_um", 17), ("tau", 5)):
        arrays[f"{name}_pcl"] = np.where(broken, value, arrays[f"{name}_pcl"])
        arrays[name] = np.where(broken, np.nan, arrays[name])
    rows = sampled(scene, arrays, tmp_path, line((677, 0), (677, 180))).query("line == 'track'")
    strict, loose = (rows[rows["filter"] == name].iloc[3] for name in ("strict", "loose"))
    assert (strict.left_valid, loose.left_valid) == (0, loose.left_pixels)
    assert (loose.left_re_um, loose.core_re37_um, loose.core_tau) == pytest.approx((18, 17, 5))
    del arrays["tau_pcl"]
    with pytest.raises(GranuleError, match="it has no Cloud_Optical_Thickness_PCL"):
        sampled(scene, arrays, tmp_path, line((677, 0), (677, 180)))


def sample_into(folder, scene, arrays, granule):
    (row,) = as_table([granule]).to_pylist()
    rows = sample_granule(write_clouds(folder / "mod06", scene.name, arrays), row)
    write_parquet(rows, publish(folder, granule) / "clouds" / f"{granule.partition}.parquet")
    return rows


@pytest.mark.parametrize("maker", ["simulator", "distance on the globe"])
@pytest.mark.slow
def test_a_uniform_change_comes_back_flat_from_tracks_that_widen(days, tmp_path, maker):
    """The lines start 8 km before the ship, as a detector's do."""
    scene = days[0][0]
    starts = range(-840, 800, 90)
    plumes = [
        plume((x, 25), (x + 50, 120), (x + 70, 225), head_width_km=2.5, tail_width_km=9) for x in starts
    ]
    arrays, clean = (simulate_clouds(np.random.default_rng(0), scene.swath, plumes, c) for c in (-0.15, 0))
    # Without the cloud's own variation, what is left is the sampling's bias.
    arrays["re_um"] *= 13 / clean["re_um"]
    if maker != "simulator":
        pixels = 6371 * unit_vectors(*scene.swath.pixels).reshape(3, -1).T
        places = [6371 * unit_vectors(*Overpass(-170, 30, scans=SCANS).ground(p.path_km)).T for p in plumes]
        widths = np.concatenate([np.linspace(2.5, 9, len(path)) for path in places] + [[0]])
        apart, nearest = KDTree(np.concatenate(places)).query(pixels, distance_upper_bound=5)
        arrays["re_um"] = 13 * np.where(apart < widths[nearest] / 2, 0.85, 1).reshape(ROWS, -1)
    paths = [np.vstack([p.path_km[0] - 8 * lines.tangents(p.path_km)[0], p.path_km]) for p in plumes]
    traced = [lines.Line(Window(ROWS).to_pixels(lines.resample(path, 4)), 0.9, True) for path in paths]
    sample_into(tmp_path, scene, arrays, record(scene, *traced))
    along = analysis.cloud_effects(tmp_path, along_track=True).query("property == 're_um'")
    assert along.from_head_km.tolist() == [0, 20, 50, 100, 200] * 2
    assert along.change_pct.tolist() == pytest.approx([-15] * 10, abs=0.7)


def test_effects_are_split_by_period_and_background_with_no_slope_from_noise(tmp_path):
    """Droplets are 15% smaller in June and 5% in July, whatever the background."""
    for start, change in ((BEFORE_MIDNIGHT, -0.15), (BEFORE_MIDNIGHT + timedelta(1), -0.05)):
        (scene,), rng = scenes(start=start), np.random.default_rng(start.day)
        arrays = simulate_clouds(rng, scene.swath, PLUMES, change)
        arrays["re_um"] *= np.where(np.arange(arrays["re_um"].shape[1]) < 600, 0.8, 1.25)
        arrays["re_um"] *= np.exp(rng.normal(0, 0.1, (SCANS, 136)).repeat(10, 0).repeat(10, 1)[:, :1354])
        sample_into(tmp_path, scene, arrays, record(scene, *LINES))
    wanted = "filter == 'loose' and property == 're_um'"
    found = analysis.cloud_effects(tmp_path, by="period", day="2016-07").query(wanted)
    assert found.period.tolist() == ["before 2016-07-01", "from 2016-07-01"]
    assert found.change_pct.tolist() == pytest.approx([-15, -5], abs=2.5)
    found = analysis.cloud_effects(tmp_path, by="background", end="2016-06").query(
        f"{wanted} and segments > 15"
    )
    assert found.background_re_um.min() <= 10 and found.background_re_um.max() >= 15
    assert found.change_pct.tolist() == pytest.approx([-15] * len(found), abs=3.5)


def test_rows_of_an_older_sampling_or_an_older_scan_are_never_passed_off_as_new(days, tmp_path, caplog):
    scene, arrays, _ = days[0]
    granule = record(scene, LINES[3])
    old = replace(granule, granule=granule.granule | {"method": 1})
    rows, name = sample_into(tmp_path / "old", scene, arrays, old), "clouds/terra-2016-06.parquet"
    write_parquet(rows, publish(tmp_path / "rescanned", granule) / name)
    assert analysis.read_clouds(tmp_path / "rescanned").empty
    write_parquet(rows.drop_columns("l1b_method"), tmp_path / "old" / name)
    assert len(analysis.read_clouds(tmp_path / "old")) == len(rows)
    assert analysis.cloud_effects(tmp_path / "old").change_pct[0] == pytest.approx(-15, abs=2)
    assert analysis.cloud_effects(tmp_path / "old", along_track=True).empty
    assert "samples them again" in caplog.text
    assert sample_clouds(tmp_path / "old", tmp_path / "old" / "mod06", workers=1).sampled == 1


def test_a_file_of_another_place_or_size_is_refused(days, tmp_path):
    scene, arrays, _ = days[0]
    with pytest.raises(GranuleError, match="does not show the same place"):
        sampled(scene, arrays | {"lat": arrays["lat"] + 1}, tmp_path, LINES[0])
    with pytest.raises(GranuleError, match="but its granule has"):
        sampled(scene, arrays | {"tau": arrays["tau"][:-10]}, tmp_path, LINES[0])


def test_a_real_atmosphere_product_is_read_as_nasa_codes_it(real_data, monkeypatch):
    """MOD05 has the layout of MOD06, of which there is no real file here."""
    (path,) = (real_data / "modis" / "other-products").glob("MOD05*")
    pixels = np.array([2, 1002, 2027]), np.array([2, 677, 1353])
    with open_source(path) as source:
        with pytest.raises(GranuleError, match="it has no Cloud_Phase"):
            mod06.read_pixels(source, path.name, 2030, *pixels)
        monkeypatch.setattr(
            mod06, "FINE", dict.fromkeys(("phase", "re_um", "tau"), "Water_Vapor_Near_Infrared")
        )
        monkeypatch.delitem(mod06.COARSE, "cloud_fraction")
        found = mod06.read_pixels(source, path.name, 2030, *pixels)
    assert found["view_zenith"] == pytest.approx([65, 0, 65], abs=1)
