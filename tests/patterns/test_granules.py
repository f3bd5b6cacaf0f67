"""A granule's north-up picture, and the patterns mapped on it."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.detect.bundle import Bundle, Manifest
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName
from cloudtracks.modis.recipes import Channel
from cloudtracks.patterns import model
from cloudtracks.patterns.granules import NO_PATTERN, NOT_OBSERVED, map_patterns, open_for_scan
from cloudtracks.patterns.north_up import Frame, NorthUp, air_reflectance, grey_levels
from cloudtracks.simulate.orbit import Overpass

GEOD = Geod(ellps="WGS84")
RADIUS_KM = 300


def scene_with_disc(lon, lat, heading=192, scans=120):
    """Dark sea, with one round cloud that is 2° east of the granule's centre."""
    swath = Overpass(lon, lat, heading, scans).swath(
        datetime(2016, 6, 26, int(12 - lon / 15) % 24, tzinfo=UTC)
    )
    lons, lats = (np.radians(degrees) for degrees in swath.pixels)
    centre = np.radians([lon + 2, lat]).astype(np.float32)
    near = np.sin(lats) * np.sin(centre[1]) + np.cos(lats) * np.cos(centre[1]) * np.cos(lons - centre[0])
    visible = np.where(near > np.cos(RADIUS_KM / 6371), 50, 1) + air_reflectance(swath, "2")
    red = StoredChannel.of(Channel("", "%", visible.astype(np.float32)), 0.25)
    name = GranuleName.parse("MOD021KM.A2016178.1200.061.2018059014343.hdf")
    return Scene(
        name, "day-microphysics", None, [red], np.full(lons.shape, Flag.VALID, np.uint8), swath, True
    )


def km2(scene, found):
    """Each pattern's expected area, and the valid area that is not mapped."""
    lon, lat, _, areas = scene.swath.blocks()
    chances = found.at(lon, lat)[1]
    return np.nansum(
        [*chances, np.isnan(chances[0])] * (20 * areas * (scene.flags[::10, ::2] > 0)), axis=(1, 2)
    )


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """Its network calls what is bright a flower, and its calibration halves the odds."""

    def network(planes):
        cover = np.zeros((8, *planes.shape[2:]), np.float32)
        cover[1], cover[5] = 0.8 * (planes[0, 0] > 110), 1
        return cover[None]

    network.size = (128, 192)
    monkeypatch.setattr(model, "OnnxNetwork", lambda *_: network)
    (tmp_path / "1.onnx").touch()

    def seal(recipe="grey", areas=True):
        parameters = {
            "views": ["original"],
            "cutoffs": {"patterns": [{"threshold": 0.4, "min_area": 0.05}] * 4},
        }
        parameters |= {"areas": {"curves": [(1, np.log(2))] * 4}} if areas else {}
        manifest = Manifest(
            name="bright", kind="patterns", recipe=recipe, trained_on="", parameters=parameters
        )
        return Bundle.seal(tmp_path, manifest, ["1.onnx"]).folder

    return seal


@pytest.mark.parametrize("place", [(-50, 17, 192), (178, -8, 348), (-150, 58, 200)])
def test_a_round_cloud_keeps_its_place_and_area_and_is_counted_by_its_probability(bundle, place):
    lon, lat = np.array([place[0] + 2, place[0] - 7, place[0] + 90.0]), np.full(3, place[1], float)
    scene = scene_with_disc(*place)
    found = map_patterns(scene, open_for_scan(bundle(), scene.recipe))
    fish, flower, *_ = found.outlines()
    disc = np.pi * RADIUS_KM**2
    assert fish.is_empty and flower.is_valid and shapely.box(-180, -90, 180, 90).covers(flower)
    assert sum(
        abs(GEOD.geometry_area_perimeter(p)[0]) for p in shapely.get_parts(flower)
    ) / 1e6 == pytest.approx(disc, rel=0.04)
    x, y = shapely.get_coordinates(flower).T
    distances = GEOD.inv(x, y, np.full_like(x, lon[0]), np.full_like(x, lat[0]))[2] / 1000
    assert distances.max() == pytest.approx(RADIUS_KM, abs=15)
    areas = km2(scene, found)
    assert areas[:4] == pytest.approx([0, disc * 2 / 3, 0, 0], rel=0.05, abs=100) and areas[4] == 0
    assert found.at(lon, lat)[0].tolist() == [1, NO_PATTERN, NOT_OBSERVED]
    assert found.at(lon, lat)[1][1] == pytest.approx([2 / 3, 0, np.nan], abs=0.01, nan_ok=True)


def test_a_little_ocean_can_hold_a_pattern_up_to_its_edge(bundle):
    scene = scene_with_disc(-50, 17, scans=20)
    scene.flags[:, :750] = scene.flags[:, 1000:] = 0
    scene.channels[0].levels[:] = scene.channels[0].level(50)
    lon, lat = (degrees[:, 750:1000] for degrees in scene.swath.pixels)
    assert (map_patterns(scene, open_for_scan(bundle(), "paper")).at(lon, lat)[0] == 1).mean() > 0.97


def test_grey_follows_nasas_stretch_and_only_valid_ocean_is_shown():
    scene = scene_with_disc(-50, 17, scans=70)
    scene.flags[:, :300], scene.flags[5::10, 300:] = 0, Flag.VALID | Flag.BAD
    scene.channels[0].levels[5::10, 300:] = 0
    # 1% and 50% of 110% are bytes 2.3 and 116, which NASA's curve takes to 8.5 and 207.
    grey = grey_levels(scene)[:, 300:]
    assert np.percentile(grey, [0, 50, 100]) == pytest.approx([8.5, 8.5, 207], abs=2.5)
    sky = NorthUp.of(scene)
    picture, seen = sky.picture((200, 300)), sky.observed((200, 300))
    assert np.percentile(picture[seen], 2) >= 6 and np.percentile(picture[~seen], 98) == 0
    assert NorthUp.of(replace(scene, flags=0 * scene.flags)) is None


def test_a_granule_of_two_scans_is_mapped_once_and_one_at_the_pole_is_not(bundle):
    segmenter, scene = open_for_scan(bundle(), "paper"), scene_with_disc(-50, 17, scans=2)
    found = map_patterns(scene, segmenter)
    assert found.observed.sum() * 4.448**2 * np.cos(np.radians(17)) == pytest.approx(20 * 2330, rel=0.15)
    assert km2(scene, found)[4] == 0
    assert map_patterns(scene_with_disc(0, 84, 270, scans=20), segmenter) is None


@settings(max_examples=30)
@given(st.floats(-180, 180), st.floats(-55, 55), st.floats(1, 30))
def test_a_frame_holds_its_places_and_finds_them_again(lon, lat, width):
    lons, lats = np.meshgrid(
        (lon + np.linspace(-width, width, 9) + 180) % 360 - 180, lat + np.linspace(-9, 9, 9)
    )
    frame = Frame.around(lons, lats)
    points = frame.points(lons, lats)
    assert abs(np.subtract(points, 0.5)).max() <= 0.5 + 0.25 / 64
    again = frame.places(*points)
    assert np.allclose(np.cos(np.radians(again[0] - lons)), 1) and np.allclose(again[1], lats)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(-180, 180))
def test_an_outline_with_holes_and_specks_is_valid_and_has_the_area_of_its_mask(seed, lon):
    rng = np.random.default_rng(seed)
    mask = np.kron(rng.random((5, 7)) < 0.7, np.ones((70, 75), bool)) ^ (rng.random((350, 525)) < 1e-4)
    shape = Frame(lon, 0, (64, 96)).outline(mask)
    assert shape.is_valid and shapely.box(-180, -7, 180, 7).covers(shape)
    assert shape.area == pytest.approx(mask.mean() * 21 * 14, rel=0.01)


def test_a_scan_refuses_another_picture_no_calibration_and_scenes_without_visible_light(bundle):
    with pytest.raises(CloudtracksError, match="wants a true-colour picture"):
        open_for_scan(bundle("true-colour"), "paper")
    with pytest.raises(CloudtracksError, match="no calibration"):
        open_for_scan(bundle(areas=False), "paper")
    with pytest.raises(CloudtracksError, match="satpy's dust"):
        open_for_scan(bundle(), "dust")


def test_a_model_that_does_not_run_is_refused(bundle, monkeypatch):
    monkeypatch.setattr(model.PatternModel, "answer", lambda *_: 1 / 0)
    with pytest.raises(CloudtracksError, match="does not run as a pattern model"):
        open_for_scan(bundle(), "paper")
