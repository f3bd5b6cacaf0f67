"""The same tracks give the same rate, whatever is wrong with the file."""

from dataclasses import replace

import numpy as np
import pytest

from cloudtracks.composites.scene import Flag, build_scene
from cloudtracks.detect.bundle import Bundle
from cloudtracks.images import read_image
from cloudtracks.measure.tracks import measure_scene
from cloudtracks.modis import radiometry
from cloudtracks.modis.faults import miscalibrated_rows, without_misplaced
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.l1b import open_l1b
from cloudtracks.scan.granule import load_model, trace_scene
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.orbit import Overpass
from tests.granules import NOON, kill_detector, misplace, name_at, plant, plume, warm


@pytest.fixture
def measure(tmp_path):
    bundle = Bundle.open()

    def measure(granule, recipe="day-microphysics", trace=True):
        with open_l1b(granule.write(tmp_path, compress=False)) as opened:
            scene = build_scene(opened, recipe)
        tracks = trace_scene(scene, load_model(bundle.folder, bundle.model_id)) if trace else []
        record = measure_scene(scene, tracks, "test")
        parts = [part for track in record.tracks for part in track["profile"]]
        counted = sum(part["length_km"] * part["low_cloud_share"] for part in parts)
        return record.granule | {"counted_km": counted, "scene": scene}

    return measure


def with_sky(planted, **channels):
    return replace(planted, scene=replace(planted.scene, **channels)).granule()


@pytest.mark.parametrize("dead", [[("20", 3)], [("31", 0)], [("33", 9)], [("20", 4), ("20", 5)], [("2", 1)]])
def test_dead_detectors_change_neither_tracks_nor_area(one_track, measure, dead):
    clean, granule = measure(one_track.granule()), one_track.granule()
    for band, detector in dead:
        kill_detector(granule, band, detector)
    found = measure(granule)
    assert found["low_cloud_km2"] == pytest.approx(clean["low_cloud_km2"], rel=1e-3)
    assert found["counted_km"] == pytest.approx(clean["counted_km"], rel=0.02)
    assert (found["n_tracks"], found["n_faulty_scans"]) == (1, 0)


def test_holes_in_broken_cloud_keep_its_share(measure):
    broken = plant([], weather=Weather(low_cloud=0.5, texture=1.2))
    clean, granule = measure(broken.granule(), trace=False), broken.granule()
    granule.counts["20"][np.random.default_rng(0).random((160, 1354)) < 0.2] = 65533
    assert 0.2 < clean["low_cloud_km2"] / clean["ocean_km2"] < 0.8
    assert measure(granule, trace=False)["low_cloud_km2"] == pytest.approx(clean["low_cloud_km2"], rel=0.01)


def test_a_cold_deck_counts_like_a_warm_one_and_high_cloud_counts_for_nothing(one_track, measure):
    kelvin = one_track.scene.kelvin - one_track.scene.kelvin.mean()
    mild, cold, high = (measure(with_sky(one_track, kelvin=kelvin + mean)) for mean in (285, 267, 240))
    for key in ("counted_km", "low_cloud_km2"):
        assert cold[key] == pytest.approx(mild[key], rel=0.02)
        assert high[key] == 0
    assert high["n_tracks"] == 1 and mild["counted_km"] == pytest.approx(mild["track_km"], rel=0.02)


def test_a_track_that_is_brighter_than_its_dim_deck_does_not_count_without_it(one_track, measure):
    scene = one_track.scene
    found = measure(with_sky(one_track, visible=scene.visible * 0.3, shortwave=scene.shortwave * 0.5))
    assert found["low_cloud_km2"] < 0.1 * found["ocean_km2"]
    assert found["counted_km"] < 0.1 * found["track_km"]


@pytest.mark.parametrize("recipe", ["day-microphysics", "paper"])
@pytest.mark.parametrize(
    ("visible", "shortwave", "kelvin", "share"),
    [(50, 12, 283, 1), (50, 12, 260, 1), (30, 32, 292, 0), (3, 1, 290, 0), (65, 1.5, 262, 0)],
    ids=["deck", "supercooled deck", "glint", "sea", "sea ice"],
)
def test_what_is_low_cloud(measure, recipe, visible, shortwave, kelvin, share):
    planted, even = plant([], scans=2), np.ones((20, 1354))
    sky = with_sky(planted, visible=visible * even, shortwave=shortwave * even, kelvin=kelvin * even)
    found = measure(sky, recipe, trace=False)
    assert found["low_cloud_km2"] == pytest.approx(share * found["ocean_km2"])


@pytest.mark.parametrize(
    ("band", "where", "kelvin", "scans"),
    [
        ("20", np.s_[70:80], 2, 1),
        ("31", np.s_[70:80], -2, 1),
        ("20", np.s_[140:160], 2, 2),
        ("20", np.s_[:10], 2, 1),
        ("20", np.s_[10:20, 100:450], 2, 1),
        ("20", np.s_[13:16], 2, 0),
        ("20", np.s_[142:147, 200:500], 2, 0),
        ("20", np.s_[:, 400:408], 2, 0),
    ],
)
def test_miscalibrated_rows_make_no_track(one_track, measure, band, where, kelvin, scans):
    clean, granule = measure(one_track.granule()), one_track.granule()
    warm(granule, band, where, kelvin)
    kill_detector(granule, "33", 9)
    found = measure(granule)
    assert (found["n_tracks"], found["n_faulty_scans"]) == (1, scans)
    assert found["track_km"] == pytest.approx(clean["track_km"], rel=0.12)
    assert found["low_cloud_km2"] == pytest.approx(clean["low_cloud_km2"] * (1 - scans / 16), rel=0.01)
    assert found["scene"].mask(Flag.FAULT)[where].all()
    assert not found["scene"].channels[1].levels[where].any()


@pytest.mark.parametrize(("row", "width_km"), [(74.5, 9), (79.5, 4), (72, 2.5)])
def test_a_smooth_track_along_a_whole_scan_is_no_fault(measure, row, width_km):
    along = plume((-1100, row), (1100, row), roughness=0, head_width_km=width_km, tail_width_km=width_km)
    assert not measure(plant([along]).granule(), trace=False)["scene"].mask(Flag.FAULT).any()


def test_tracks_along_a_scan_are_kept_as_the_detector_finds_them(measure):
    bundle, kept = Bundle.open(), []
    for seed in range(4):
        found = measure(plant([plume((-250, 74.5), (250, 74.5))], seed=seed).granule())
        seen = load_model(bundle.folder, bundle.model_id).detect(found["scene"].image)
        assert (found["n_tracks"], found["n_faulty_scans"]) == (len(seen), 0)
        kept.append(found["track_km"])
    assert kept == pytest.approx([500] * 4, rel=0.1)


@pytest.mark.parametrize("rows", [np.arange(160) // 10 % 2 == 0, np.s_[0::10], np.s_[3::10]])
def test_stripes_cost_neither_track_nor_ground(one_track, measure, rows):
    clean, granule = measure(one_track.granule()), one_track.granule()
    warm(granule, "20", rows, 1)
    found = measure(granule)
    assert found["ocean_km2"] == clean["ocean_km2"]
    assert found["track_km"] == pytest.approx(clean["track_km"], rel=0.03)


@pytest.mark.parametrize(
    ("lost", "warmed", "scans"),
    [([], {13: 4, 14: 2}, 2), ([], {13: 2, 14: 4}, 2), ([13, 15], {14: 2}, 1), ([13], {14: 2}, 2)],
)
def test_faults_side_by_side_make_no_track(one_track, measure, lost, warmed, scans):
    clean, granule = measure(one_track.granule()), one_track.granule()
    for scan, kelvin in warmed.items():
        warm(granule, "20", np.s_[10 * scan : 10 * scan + 10], kelvin)
    for scan in lost:
        granule.counts["20"][10 * scan : 10 * scan + 10] = 65535
    found = measure(granule)
    assert (found["n_tracks"], found["n_faulty_scans"]) == (1, scans)
    assert found["track_km"] == pytest.approx(clean["track_km"], rel=0.05)


@pytest.mark.parametrize("picture", ["labelled/val52_image.png", "unlabelled/mod2002121.1920D_crop_0.jpg"])
def test_real_scenes_have_no_faults(real_data, picture):
    """Equalised, which magnifies stripes: a grey level is about 0.08% of reflectance at 3.7 µm."""
    image = read_image(real_data / "ship-tracks" / picture)[:1010].astype(np.uint16) + 1
    assert not any(miscalibrated_rows(plane, 3).any() for plane in np.moveaxis(image, 2, 0))


@pytest.mark.parametrize("detector", [0, 9])
def test_a_dead_detector_at_a_scans_edge_does_not_hide_its_fault(one_track, measure, detector):
    granule = one_track.granule()
    warm(granule, "20", np.s_[140:150], 2)
    kill_detector(granule, "20", detector)
    found = measure(granule)
    assert (found["n_tracks"], found["n_faulty_scans"]) == (1, 1)


def test_a_scan_at_0_0_stretches_no_track(one_track, measure):
    clean, granule = measure(one_track.granule()), one_track.granule()
    misplace(granule, 7)
    found = measure(granule)
    assert (found["n_tracks"], found["n_faulty_scans"]) == (1, 1)
    assert 0.85 < found["track_km"] / clean["track_km"] < 1
    assert found["ocean_km2"] == pytest.approx(clean["ocean_km2"] * 15 / 16, rel=2e-3)
    assert found["bbox"] == pytest.approx(clean["bbox"], abs=0.01)


@pytest.mark.parametrize(
    ("ties", "east", "north", "scans"),
    [
        (np.s_[20:22], 0.2, 0, [10]),
        (np.s_[20:22], 0, -0.1, [10]),
        (np.s_[:6], 3, 3, [0, 1, 2]),
        (np.s_[30:54], 1, 0, list(range(15, 27))),
        (np.s_[21, 100], 1, 0, [10]),
        (np.s_[21], 0, 0.3, [10]),
    ],
)
def test_misplaced_scans_lose_their_positions(ties, east, north, scans):
    swath = Overpass(-140, 30, scans=40).swath(NOON)
    swath.lon[ties] += east
    swath.lat[ties] += north
    assert np.flatnonzero(np.isnan(without_misplaced(swath).lon[::2, 0])).tolist() == scans


def test_a_missing_tie_point_does_not_hide_a_misplaced_scan():
    swath = Overpass(-140, 30, scans=8).swath(NOON)
    swath.lon[6:8] += 3
    swath.lon[6:8, 0] = np.nan
    assert np.flatnonzero(np.isnan(without_misplaced(swath).lon[::2, 100])).tolist() == [3]


def test_real_positions_are_kept(real_data):
    """A whole granule across 180°, near the pole."""
    with np.load(real_data / "modis/geolocation/MOD05_L2.A2019336.2330_latlon_5km.npz") as ties:
        lon, lat = (next(ties[key] for key in ties if axis in key.lower()) for axis in ("lon", "lat"))
    # The cloud product lacks the last tie column.
    lon, lat = (np.pad(axis, ((0, 0), (0, 1)), "edge") for axis in (lon, lat))
    assert np.isfinite(without_misplaced(Swath(lon, lat, *[lon * 0] * 4)).lon).all()


@pytest.mark.parametrize(
    ("platform", "curve", "per_um"),
    [("terra", "terra_rsr.20.inb.final", 1), ("aqua", "aqua_20.tv.1pct.det", 1000)],
)
def test_band_20_reads_a_black_body_by_nasas_response_curve(real_data, platform, curve, per_um):
    table = np.loadtxt(real_data / "modis" / "spectral-response" / curve)
    _, _, um, response = table[(table[:, 1] == 5) & (table[:, 3] >= 0)].T
    um, kelvin = um / per_um, np.array([250.0, 285, 310])
    seen = np.trapezoid(response * radiometry.planck(1e-6 * um, kelvin[:, None]), um) / np.trapezoid(
        response, um
    )
    assert radiometry.temperature("20", seen, platform) == pytest.approx(kelvin, abs=0.05)


def test_terra_and_aqua_measure_the_same_sky_alike(one_track, measure):
    for product in ("MOD021KM", "MYD021KM"):
        green = measure(one_track.granule(name_at(product=product)), trace=False)["scene"].channels[1]
        assert (green.values() - one_track.scene.shortwave).mean() == pytest.approx(0, abs=0.03)
