import h5py
import numpy as np
import pyproj
import pytest
from geotiepoints.modisinterpolator import modis_5km_to_1km
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.modis import geometry
from cloudtracks.modis.geolocation import Swath, lon_lat
from cloudtracks.regions import split_polygon
from cloudtracks.simulate.orbit import Overpass
from tests.granules import NOON

EARTH = pyproj.Geod(ellps="WGS84")


def metres(a, b):
    return EARTH.inv(*a, *b)[2]


def swath_of(lon, lat):
    return Swath(lon.astype("f4"), lat.astype("f4"), *[np.zeros(lon.shape, "f4")] * 4)


def real_cases(folder):
    with h5py.File(folder / "modis_test_data.h5") as file:
        lon, lat, zenith = (file[name][:] for name in ("lon_1km", "lat_1km", "satz_1km"))
    yield (lon[2::5, 2::5], lat[2::5, 2::5]), zenith[2::5, 2::5], (lon, lat)
    ties, truth = (
        [
            h5py.File(folder / f"test_5_to_1_geoloc_{size}.h5")[name][:] / 1000
            for name in ("longitude", "latitude")
        ]
        for size in ("5km", "full")
    )
    yield ties, np.tile(zenith[2, 2::5], (10, 1)), truth


def test_pixels_agree_with_real_truth_as_well_as_geotiepoints(real_data):
    for ties, zenith, truth in real_cases(real_data / "modis" / "geolocation"):
        ours = metres(swath_of(*ties).pixels, truth)
        theirs = metres(modis_5km_to_1km(*(np.ascontiguousarray(a, "f4") for a in (*ties, zenith))), truth)
        print(
            "mean and worst metres, ours then theirs:", ours.mean(), ours.max(), theirs.mean(), theirs.max()
        )
        assert ours.mean() <= theirs.mean() + 1
        assert ours.max() <= theirs.max() + 1


def test_simulated_scan_geometry_is_the_real_one(real_data):
    (_, _, (lon, lat)), _ = real_cases(real_data / "modis" / "geolocation")
    simulated = Overpass(-140, -35, scans=2).swath(NOON).pixels
    for (row, column), (next_row, next_column) in [((4, 0), (4, 1)), ((0, 0), (9, 0)), ((0, 676), (9, 676))]:
        real_step, our_step = (
            metres((x[row, column], y[row, column]), (x[next_row, next_column], y[next_row, next_column]))
            for x, y in ((lon, lat), simulated)
        )
        assert our_step == pytest.approx(real_step, rel=0.05)


def test_a_real_granule_across_180_has_a_split_footprint(real_data):
    ties = np.load(real_data / "modis" / "geolocation" / "MOD05_L2.A2019336.2330_latlon_5km.npz")
    swath = swath_of(*(np.pad(ties[name], ((0, 0), (0, 1)), "edge") for name in ("longitude", "latitude")))
    shape = split_polygon(*swath.outline())
    assert (shape.bounds[0], shape.bounds[2], len(shape.geoms)) == (-180, 180, 2)
    assert abs(EARTH.geometry_area_perimeter(shape)[0]) / 1e6 == pytest.approx(2330 * 2030, rel=0.05)
    assert np.abs(swath.pixels[0]).max() <= 180


@given(st.floats(-180, 180), st.floats(-89, 89), st.floats(0, 360), st.integers(1, 4))
def test_positions_are_right_anywhere_on_earth(lon, lat, heading, scans):
    overpass = Overpass(lon, lat, heading, scans)
    swath = overpass.swath(NOON)
    y, x = (axis.ravel() for axis in np.mgrid[0 : overpass.rows : 3, 0:1354:41])
    seen = overpass.ground(np.column_stack([geometry.across_km(x), geometry.along_km(y, x)]))
    assert metres([field[y, x] for field in swath.pixels], seen).max() < 60
    if scans > 1:
        smooth = overpass.ground(np.column_stack([geometry.across_km(x), y]))
        assert metres(lon_lat(swath.locate(x, y)), smooth).max() < 60
        assert geometry.along_km(swath.row_seeing(x, y), x) == pytest.approx(y, abs=0.1)


def test_a_line_down_the_swath_edge_does_not_step_backwards():
    swath = Overpass(-140, 30, scans=10).swath(NOON)
    assert EARTH.line_length(swath.pixels[0][:, 3], swath.pixels[1][:, 3]) > 230_000
    assert EARTH.line_length(*lon_lat(swath.locate(np.full(100, 3), np.arange(100)))) == pytest.approx(
        97_400, rel=0.01
    )
