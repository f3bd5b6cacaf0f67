from dataclasses import replace

import numpy as np
import pytest
import xarray

from cloudtracks.composites.groups import read_stored, store_scene
from cloudtracks.composites.scene import Flag, build_scene
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.errors import GranuleError
from cloudtracks.images import COLOURS, read_image
from cloudtracks.modis.l1b import open_l1b
from cloudtracks.modis.recipes import DEFAULT_RECIPE
from cloudtracks.ocean import is_ocean
from cloudtracks.scan.granule import trace_scene
from tests import oregon
from tests.granules import plant, plume


def scene_of(granule, folder):
    with open_l1b(granule.write(folder)) as opened:
        return build_scene(opened, DEFAULT_RECIPE)


@pytest.mark.parametrize("lon", [-125, 180])
def test_zarr_and_xarray_read_what_we_encode(tmp_path, lon):
    granule = plant([], lon=lon, scans=5).granule()
    granule.swath.lon[2:4] = granule.swath.lat[2:4] = np.nan
    scene, store = scene_of(granule, tmp_path), CompositeStore.for_recipe(tmp_path / "s.zarr", DEFAULT_RECIPE)
    store_scene(store, scene)
    stored = xarray.open_zarr(store.location(name := scene.name.granule_id), chunks=None, consolidated=True)
    for found, expected in zip((stored.lon, stored.lat), scene.swath.pixels, strict=True):
        np.testing.assert_allclose(found, expected, atol=0.0005, rtol=0)
    assert np.isnan(stored.lon[10:20]).all() and np.nanmax(abs(stored.lon)) <= 180
    assert np.array_equal(stored.composite, scene.image)
    again = read_stored(store, name)
    assert np.array_equal(again.flags, scene.flags) and np.array_equal(again.stretch, scene.stretch)
    for colour, written, read in zip(COLOURS, scene.channels, again.channels, strict=True):
        np.testing.assert_allclose(stored[colour], written.values(), atol=1e-4)
        assert np.array_equal(written.levels, read.levels)

    chunk = store.folder / name / "green" / "c" / "0" / "0"
    chunk.write_bytes(chunk.read_bytes()[:-9] + b"?" * 5 + chunk.read_bytes()[-4:])
    with pytest.raises(GranuleError, match="is damaged"):
        read_stored(store, name)


@pytest.mark.parametrize("highest", [1, 32639, 32640, 65535])
def test_the_largest_steps_between_levels_are_kept(tmp_path, highest):
    scene = scene_of(plant([], scans=2).granule(), tmp_path)
    scene.channels[0].levels[:] = np.random.default_rng(0).choice([0, highest], scene.flags.shape)
    store_scene(store := CompositeStore.for_recipe(tmp_path / "s.zarr", DEFAULT_RECIPE), scene)
    assert np.array_equal(
        read_stored(store, scene.name.granule_id).channels[0].levels, scene.channels[0].levels
    )


@pytest.mark.parametrize("stretch_is_kept", [True, False])
def test_changed_channels_are_shown_in_the_scan_s_own_stretch(tmp_path, stretch_is_kept):
    scene = scene_of(plant([], scans=10).granule(), tmp_path)
    if not stretch_is_kept:  # As in a store of format version 1.
        scene = replace(scene, stretch=None)
    assert np.array_equal(scene.showing(scene.channels).image, scene.image)

    # A patch that is given the values of another place must look as that place does.
    here, there = np.s_[40:50, 600:700], np.s_[50:60, 750:850]
    changed = [replace(channel, levels=channel.levels.copy()) for channel in scene.channels]
    for channel in changed:
        channel.levels[here] = channel.levels[there]
    image = scene.showing(changed).image.astype(int)
    assert (
        np.median(abs(image[here] - scene.image[there]))
        <= 2
        < np.median(abs(image[here] - scene.image[here]))
    )
    image[here] = scene.image[here]
    assert np.array_equal(image, scene.image)


def test_a_real_composite_takes_5_bytes_a_pixel(tmp_path, real_data):
    picture = read_image(real_data / "ship-tracks/labelled/val52_image.png")
    scene = scene_of(oregon.granule_showing(picture), tmp_path)
    store_scene(store := CompositeStore.for_recipe(tmp_path / "s.zarr", DEFAULT_RECIPE), scene)
    assert (
        sum(path.stat().st_size for path in store.folder.rglob("*") if path.is_file())
        < 5.2 * scene.flags.size
    )


def test_the_shortcut_over_open_ocean_misses_no_island():
    rng = np.random.default_rng(0)
    for centre in [(-157, 21), (-140, 30), (-5.7, -16), *rng.uniform((-175, -60), (175, 60), (20, 2))]:
        lon, lat = (centre + rng.uniform(-0.5, 0.5, (4000, 2))).T
        # With a far point among them, the box around the points holds land.
        assert np.array_equal(is_ocean(lon, lat), is_ocean(np.append(lon, 20), np.append(lat, 10))[:-1])


def test_leaving_out_land_moves_no_track(tmp_path):
    scene = scene_of(plant([plume((400, 30), (520, 70), (630, 125))]).granule(), tmp_path)
    detector = load_detector(Bundle.open(None), threads=1)
    [[whole]] = trace_scene(scene, detector)
    scene.flags[:, :750] &= ~np.uint8(Flag.VALID)
    [[cropped]] = trace_scene(scene, detector)
    np.testing.assert_allclose(cropped.points, whole.points, atol=0.05)
