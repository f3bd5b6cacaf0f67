"""Planted tracks, through the whole pipeline with the starter model."""

import numpy as np
import pyproj
import pytest
import shapely

from cloudtracks.catalogue.reader import read_exposure
from cloudtracks.ocean import is_ocean
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.granules import FILL, SATURATED
from cloudtracks.simulate.orbit import Overpass
from tests.granules import name_at, offsets_km, plant, plume, table

EARTH = pyproj.Geod(ellps="WGS84")
PLUMES = [
    plume((-150, 60), (0, 130), (160, 170)),  # Across 180°.
    plume((90, 40), (20, 160), (-20, 300)),  # Crosses the first.
    plume((-420, 340), (-330, 250), (-200, 260), head_width_km=10, tail_width_km=10),
    plume((1000, 50), (930, 200), (900, 350), head_width_km=6, tail_width_km=10),  # In the bow-tie.
    plume((-600, 60), (-750, 330), head_width_km=4, tail_width_km=4),
]


@pytest.fixture(scope="module")
def planted():
    return plant(PLUMES, lon=180, lat=35, scans=40)


@pytest.fixture(scope="module")
def catalogue(planted, one_track, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy")
    planted.granule().write(folder / "l1b")
    spotted = one_track.granule(name_at(5))
    x, y = np.rint(one_track.scene.tracks[0].points[[15, 30, 45]]).astype(int).T
    for band in ("1", "2", "20"):
        for row, column in zip(y, x, strict=True):
            spotted.counts[band][row - 3 : row + 3, column - 3 : column + 3] = SATURATED
    spotted.write(folder / "l1b")
    lost = one_track.granule(name_at(10))
    for counts in lost.counts.values():
        counts[70:80] = FILL
    lost.swath.lon[14:16] = lost.swath.lat[14:16] = lost.swath.solar_zenith[14:16] = np.nan
    lost.write(folder / "l1b")
    one_track.granule(name_at(15), Overpass(-124.1, 44, scans=16)).write(folder / "l1b")
    one_track.granule(name_at(20), Overpass(-100, 45, scans=16)).write(folder / "l1b")
    scan(ScanSettings(source=folder / "l1b", out=folder / "out", workers=1))
    return folder / "out"


def tracks_at(catalogue, minutes):
    tracks = table(catalogue, "tracks")
    return tracks[tracks.granule_id == name_at(minutes).granule_id]


def matches(catalogue, planted):
    tracks = tracks_at(catalogue, 0)
    return [
        min(tracks.itertuples(), key=lambda t: offsets_km(t.geometry, true)[0].mean())
        for true in planted.truth()
    ]


def test_each_track_comes_back_once_within_3_km_and_15_percent(catalogue, planted):
    found, tracks = matches(catalogue, planted), tracks_at(catalogue, 0)
    near = [
        any(offsets_km(line, truth)[0].min() < 30 for truth in planted.truth()) for line in tracks.geometry
    ]
    assert sorted(track.track_id for track in found) == sorted(tracks.track_id[near])
    for track, truth in zip(found, planted.truth(), strict=True):
        offsets, length = offsets_km(track.geometry, truth)
        assert np.percentile(offsets, 95) < 3
        assert track.length_km == pytest.approx(length, rel=0.15)


@pytest.mark.xfail(strict=True, reason="The starter takes a natural streak, 105 km long, for a track.")
def test_nothing_else_comes_back(catalogue):
    assert len(tracks_at(catalogue, 0)) == len(PLUMES)


def test_a_track_across_180_is_one_row_in_two_parts(catalogue, planted):
    track = matches(catalogue, planted)[0]
    first, second = track.geometry.geoms
    assert {first.coords[-1][0], second.coords[0][0]} == {-180, 180}
    assert track.length_km == pytest.approx(EARTH.geometry_length(track.geometry) / 1000, rel=1e-3)


def test_widths_directions_angles_and_values_are_measured(catalogue, planted):
    first, _, wide, edge, narrow = matches(catalogue, planted)
    assert (wide.width_km, narrow.width_km) == pytest.approx((10, 4.3), rel=0.25)
    assert edge.width_km == pytest.approx(9, rel=0.3)
    lon, lat = planted.truth()[0]
    assert first.head_known
    assert EARTH.inv(first.head_lon, first.head_lat, lon[0], lat[0])[2] < 15_000
    assert first.bearing_deg == pytest.approx(EARTH.inv(lon[0], lat[0], lon[-1], lat[-1])[0] % 360, abs=4)
    assert first.view_zenith_deg < 10
    assert edge.view_zenith_deg == pytest.approx(59, abs=2)
    x, y = np.rint(planted.scene.tracks[2].points).astype(int).T
    assert wide.green_track == pytest.approx(planted.scene.shortwave[y, x].mean(), rel=0.1)
    assert wide.green_track / wide.green_beside == pytest.approx(1.4, abs=0.15)
    assert wide.blue_beside == pytest.approx(planted.scene.kelvin[y, x].mean(), abs=1)


def test_a_few_saturated_pixels_do_not_cut_a_track(catalogue, one_track):
    (track,) = tracks_at(catalogue, 5).itertuples()
    assert track.geometry.geom_type == "LineString"
    assert track.length_km == pytest.approx(offsets_km(track.geometry, one_track.truth()[0])[1], rel=0.1)


def test_nothing_is_reported_in_a_lost_scan(catalogue):
    lines = shapely.from_wkt(tracks_at(catalogue, 10).pixels_wkt)
    assert shapely.length(lines).sum() > 150
    assert not shapely.intersects(lines, shapely.box(0, 69.6, 1354, 79.4)).any()
    ledger = table(catalogue, "granules").set_index("granule_id").ocean_km2
    assert ledger[name_at(10).granule_id] / ledger[name_at(5).granule_id] == pytest.approx(15 / 16, rel=1e-3)


def test_nothing_is_reported_over_land(catalogue):
    (track,) = tracks_at(catalogue, 15).itertuples()
    assert 60 < track.length_km < 170
    assert is_ocean(*shapely.get_coordinates(track.geometry).T).all()
    inland = table(catalogue, "granules").set_index("granule_id").loc[name_at(20).granule_id]
    assert inland.status == "skipped"
    assert np.isnan(inland.n_tracks)


def test_exposure_adds_up_to_the_footprint(catalogue):
    granule = table(catalogue, "granules").iloc[0]
    area = abs(EARTH.geometry_area_perimeter(granule.geometry)[0]) / 1e6
    exposure = read_exposure(catalogue, granule.granule_id)
    assert granule.ocean_km2 == pytest.approx(area, rel=0.01) == exposure.ocean_km2.sum()
    assert 0.9 < granule.low_cloud_km2 / granule.ocean_km2 <= 1
    assert set(exposure.view_class) == {0, 1, 2, 3}
    assert shapely.dwithin(granule.geometry, shapely.points(exposure.lon, exposure.lat), 0.2).all()
    cells = exposure.groupby(["lon", "lat"]).ocean_km2.sum()
    assert cells.median() == pytest.approx(27.8**2 * np.cos(np.radians(35)), rel=0.1)
