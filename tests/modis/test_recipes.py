import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.composites.scene import read_composite
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.l1b import open_l1b
from cloudtracks.modis.recipes import Fields, build_composite
from cloudtracks.modis.stretch import equalise
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import FILL, SATURATED
from tests.granules import name_at, plant


def test_channels_are_the_simulated_ones(one_track, tmp_path):
    with open_l1b(one_track.granule().write(tmp_path)) as granule:
        red, green, blue = build_composite(Fields(granule), "day-microphysics").channels
    assert np.abs(red.values - one_track.scene.visible).max() < 0.02
    assert np.abs(green.values - one_track.scene.shortwave).max() < 0.15
    assert np.abs(blue.values - one_track.scene.kelvin).max() < 0.01


def test_band_1_stands_in_for_band_2_and_other_gaps_are_black(one_track, tmp_path):
    granule = one_track.granule()
    clean = read_composite(granule.write(tmp_path / "clean"))
    granule.counts["2"][10:14, 100:200] = SATURATED
    granule.counts["33"][50:52, 100:200] = 40000
    image = read_composite(granule.write(tmp_path))
    assert np.abs(image[10:14, 100:200].astype(int) - clean[10:14, 100:200]).max() < 16
    assert not image[50:52, 100:200].any()


def test_the_fixed_stretch_does_not_depend_on_the_scene(one_track, tmp_path):
    image = read_composite(one_track.granule().write(tmp_path), "Day_Microphysics_Fixed")
    assert np.abs(image[..., 2] - 255 * (one_track.scene.kelvin - 236.6) / 64.2).max() < 0.6


@given(st.integers(0, 10_000), st.floats(1e-2, 1e3), st.sampled_from([0, 3, 200]))
def test_equalising_by_counting_matches_sorting(seed, spread, steps):
    rng = np.random.default_rng(seed)
    values = rng.integers(steps, size=(90, 120)) if steps else rng.normal(size=(90, 120))
    values = (values * spread + 280).astype("f4")
    values[rng.random(values.shape) < 0.1] = np.nan
    shares = np.arange(2048) / 2048
    expected = np.rint(255 * np.interp(values, np.nanquantile(values, shares), shares))
    assert np.abs(equalise(values) - np.nan_to_num(expected)).max() <= 1


@pytest.mark.parametrize("recipe", ["day-microphysics", "paper"])
@pytest.mark.parametrize(
    ("product", "lon", "weather"),
    [
        ("MOD021KM", -140, Weather(0.7, high_cloud=0.2, land=0.2)),
        ("MYD021KM", -140, Weather(0.03, glint=0.5)),
        ("MYD021KM", 125, Weather(0.8, high_cloud=0.1)),  # Across the terminator.
    ],
)
def test_recipes_match_satpy(real_data, tmp_path, recipe, product, lon, weather):
    pytest.importorskip("satpy")
    from benchmarks.satpy_reference import local_responses, satpy_composite

    granule = plant([], lon=lon, scans=60, weather=weather).granule(name_at(product=product))
    granule.counts["2"][20:30, 300:500] = SATURATED
    granule.counts["20"][100:110] = FILL
    path = granule.write(tmp_path)
    with local_responses(real_data / "modis" / "spectral-response"):
        expected, _, _ = satpy_composite(path, recipe)
    errors = np.abs(read_composite(path, recipe).astype(int) - expected)
    assert expected.any(axis=2).mean() > 0.3
    assert np.percentile(errors, 99.9, axis=(0, 1)).max() <= 2


def test_any_satpy_composite_is_available_by_name(one_track, tmp_path):
    pytest.importorskip("satpy")
    path = one_track.granule().write(tmp_path).rename(tmp_path / "renamed.hdf")
    image = read_composite(path, "dust")
    assert image.shape == (160, 1354, 3)
    assert np.corrcoef(image[..., 2].ravel(), one_track.scene.kelvin.ravel())[0, 1] > 0.95


def test_an_unknown_recipe_lists_the_known_ones(tmp_path):
    with pytest.raises(CloudtracksError, match="day-microphysics, day-microphysics-fixed, paper"):
        read_composite(tmp_path / "unread.hdf", "sepia")
