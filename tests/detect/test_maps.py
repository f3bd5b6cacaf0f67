"""Maps of known lines, in the projections that people have. A stand-in model traces whatever is bright."""

import json
import shutil
import subprocess
import sys

import cv2
import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from rasterio import Affine
from rasterio.control import GroundControlPoint

from cloudtracks import lines
from cloudtracks.detect import pictures
from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.grids import MapLayout
from cloudtracks.detect.pictures import find_tracks
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image, write_image
from tests.drawn import command

EARTH = pyproj.Geod(ellps="WGS84")
SEA, CLOUD = 60, 250


class Bright:
    """Gives a straight line for each bright patch, and remembers what it was shown."""

    def detect(self, image, layout=None, wanted=None):
        self.image, self.layout, self.found = image, layout, []
        count, patches = cv2.connectedComponents((image[..., 0] > 150).view(np.uint8))
        for patch in range(1, count):
            points = np.argwhere(patches == patch)[:, ::-1]
            middle = points.mean(axis=0)
            way = np.linalg.eigh(np.cov(points.T))[1][:, 1]
            reach = (points - middle) @ way
            ends = middle + np.outer([reach.min(), reach.max()], way)
            self.found.append(lines.Line(lines.resample(ends, 4), 0.75, True))
        return self.found


def with_parameters(bundle, **changed):
    manifest = bundle.manifest.model_copy(update={"parameters": bundle.manifest.parameters | changed})
    return Bundle(bundle.folder, manifest)


GRIDDED, GRIDLESS = (with_parameters(Bundle.open(), grid_km=km) for km in (1.0, None))


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(pictures, "load_detector", lambda bundle: bright)
    return (bright := Bright())


def detect(path, bundle=GRIDDED, **options):
    ((_, found),) = pictures.detect_files([path], path.parent / "out", bundle, **options)
    return found


def written(path):
    return geopandas.read_file(path.parent / "out" / f"{path.stem}.geojson")


def geotiff(path, image, crs, transform, **options):
    rows, columns, count = image.shape
    with rasterio.open(path, "w", "GTiff", columns, rows, count, crs, transform, "uint8", **options) as file:
        file.write(image.transpose(2, 0, 1))
    return path


def streak(shape, *ends, width=5, sea=SEA):
    image = np.full((*shape, 3), sea, np.uint8)
    for start, end in ends:
        cv2.line(image, start, end, (CLOUD,) * 3, width)
    return image


def mapped(path, crs, middle, step, shape, tracks):
    """A map about the lon/lat `middle`, with a geodesic 6 km wide between each pair of lon/lat ends."""
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True, force_over=True).transform
    transform = (
        Affine.translation(*project(*middle)) @ step @ Affine.translation(-shape[1] / 2, -shape[0] / 2)
    )
    image = streak(shape)
    for start, end in tracks:
        lon, lat = np.array(EARTH.npts(*start, *end, 30, initial_idx=0, terminus_idx=0)).T
        across = EARTH.inv(*start, *end)[0] + 90
        sides = [EARTH.fwd(lon, lat, 0 * lon + across, 0 * lon + metres)[:2] for metres in (3000, -3000)]
        lon, lat = np.hstack([sides[0], np.flip(sides[1], 1)])
        lon = (lon - middle[0] + 180) % 360 - 180 + middle[0]
        outline = np.column_stack(~transform @ project(lon, lat)) - 0.5
        cv2.fillPoly(image, [np.rint(16 * outline).astype(np.int32)], (CLOUD,) * 3, shift=4)
    return geotiff(path, image, crs, transform)


def north_up(size):
    return Affine.scale(size, -size)


def assert_follows(row, start, end, km=3):
    points = shapely.get_coordinates(row.geometry)
    ends = sorted(points[[0, -1]].tolist(), key=lambda point: EARTH.inv(*point, *start)[2])
    assert max(EARTH.inv(*a, *b)[2] for a, b in zip(ends, (start, end), strict=True)) < 1000 * km
    assert row.length_km == pytest.approx(EARTH.inv(*start, *end)[2] / 1000, abs=2 * km)
    assert abs(points[:, 0]).max() <= 180


@pytest.mark.parametrize(
    ("crs", "middle", "step", "side"),
    [
        (4326, (-140, 30), north_up(0.002197265625), 1000),
        (4326, (-145, 55), north_up(0.01), 400),
        (4326, (215, 55), north_up(0.01), 400),
        (4326, (180, 40), north_up(0.01), 400),
        (4326, (-180, 40), north_up(0.02), 900),
        (4326, (220, 40), north_up(0.02), 900),
        (4326, (-140, 30), Affine.scale(0.01), 400),
        (4269, (220, 40), north_up(0.02), 900),
        (3857, (-145, 55), north_up(1000), 500),
        (3857, (180, 45), north_up(2000), 900),
        (32609, (-129, 35), north_up(500), 500),
        (32660, (180, 40), Affine.rotation(30) @ Affine.scale(500, -1500), 500),
        (3413, (0, 70), north_up(1000), 300),
        (3031, (180, -65), north_up(1000), 300),
        (2225, (-128, 40), north_up(3000), 300),  # in feet
        ("+proj=sinu +R=6371007.181", (-135, 35), north_up(926.6), 600),
    ],
)
def test_a_geotiff_is_traced_at_its_own_scale_and_its_lines_are_placed(
    tmp_path, model, crs, middle, step, side
):
    start, end = (EARTH.fwd(*middle, bearing, 80_000)[:2] for bearing in (240, 70))
    crs = f"EPSG:{crs}" if isinstance(crs, int) else crs
    (found,) = detect(path := mapped(tmp_path / "a.tif", crs, middle, step, (side, side), [(start, end)]))
    (row,) = written(path).itertuples()
    assert_follows(row, start, end)
    assert (row.number, row.score, row.head_known, row.model_id) == (1, 0.75, True, GRIDDED.model_id)
    assert row.geometry.geom_type == ("MultiLineString" if abs(middle[0]) == 180 else "LineString")
    assert model.layout == MapLayout(1, 1)
    assert lines.length(model.found[0].points) == pytest.approx(row.length_km, rel=0.02)
    x, y = np.rint(found.points[1:-1]).astype(int).T
    assert (read_image(path)[y, x] == CLOUD).all()


def test_a_tall_map_has_one_scale_from_top_to_bottom(tmp_path, model):
    tracks = [((-146, 56), (-143, 56)), ((-146, 8), (-144, 8))]
    found = detect(
        path := mapped(tmp_path / "a.tif", "EPSG:4326", (-145, 32), north_up(0.02), (2600, 250), tracks)
    )
    assert "reprojected" in found.taken_as
    for row, ends, seen in zip(written(path).itertuples(), tracks, model.found, strict=True):
        assert_follows(row, *ends)
        assert lines.length(seen.points) == pytest.approx(row.length_km, rel=0.05)


def test_a_map_round_a_pole_shows_nothing_twice(tmp_path, model):
    image = streak((100, 3600), ((1700, 40), (1900, 40)), width=3)
    (found,) = detect(geotiff(tmp_path / "a.tif", image, "EPSG:4326", Affine(0.1, 0, -180, 0, -0.05, 90)))
    assert found.points[:, 0].mean() == pytest.approx(1800, abs=20)
    assert len(model.found) == 1


@pytest.mark.parametrize(
    ("shape", "step", "cause"),
    [((2000, 4000), 0.06, "km from its middle.*Cut it"), ((50, 50), 0.1, "tracks do not show beyond 8 km")],
)
def test_a_map_that_is_too_wide_or_too_coarse_is_refused(tmp_path, model, shape, step, cause):
    path = geotiff(tmp_path / "a.tif", streak(shape), "EPSG:4326", Affine(step, 0, -120, 0, -step, 60))
    with pytest.raises(CloudtracksError, match=f"a.tif: .*{cause}"):
        raise detect(path)
    assert not (tmp_path / "out").exists()


def test_lines_stop_at_the_coast(tmp_path, model):
    tracks = [((-126, 44), (-122.5, 44)), ((-123, 43), (-121.5, 43))]
    path = mapped(tmp_path / "a.tif", "EPSG:4326", (-124, 43.5), north_up(0.01), (200, 600), tracks)
    (found,), (row,) = detect(path), written(path).itertuples()
    assert_follows(row, (-126, 44), (-124.14, 44), km=5)
    assert found.points[:, 0].max() < 290 and len(model.found) == 2


def test_a_box_places_a_plain_picture(tmp_path, model):
    write_image(path := tmp_path / "a.png", streak((200, 400), ((100, 100), (300, 100)), width=2))
    assert len(detect(path, GRIDLESS, box="178,39,-178,41")) == 1
    assert_follows(next(written(path).itertuples()), (179, 40), (-179, 40))


def test_a_model_with_no_grid_sees_a_geotiff_as_it_is_unless_a_scale_is_stated(tmp_path, model, caplog):
    image = streak((400, 800), ((100, 200), (700, 200)), width=20)
    path = geotiff(tmp_path / "a.tif", image, "EPSG:32610", Affine(250, 0, 320e3, 0, -250, 4920e3))
    (whole,) = detect(path, GRIDLESS)
    assert np.array_equal(model.image, image) and np.array_equal(whole.points, model.found[0].points)
    assert len(written(path)) == 1 and "0.25 km a pixel, but this model has no ground grid" in caplog.text
    (at_sea,) = detect(path, GRIDLESS, km_per_pixel=0.25)
    assert model.image.shape == (100, 200, 3) and at_sea.points[:, 0].max() < 400
    assert at_sea.points[:, 1] == pytest.approx(200, abs=2)
    detect(path, km_per_pixel=1)
    assert model.image.shape == image.shape and "but the stated 1 km is used" in caplog.text


def test_the_width_tells_a_swath_from_a_map_unless_a_scale_is_stated(tmp_path, model):
    for name, columns in (("swath", 1354), ("map", 1353)):
        write_image(tmp_path / f"{name}.png", streak((40, columns)))
    assert (detect(tmp_path / "swath.png").taken_as, model.layout) == ("a MODIS swath", None)
    assert detect(tmp_path / "map.png").taken_as == "a map at 1 km a pixel"
    assert detect(tmp_path / "swath.png", km_per_pixel=1).taken_as == "a map at 1 km a pixel"
    assert model.layout == MapLayout(1, 1)
    assert detect(tmp_path / "swath.png", GRIDLESS).taken_as == "pixel for pixel"
    assert not list(tmp_path.rglob("*.geojson"))


@pytest.mark.parametrize("km", [0, -1, np.nan, np.inf, 0.002, 250, 1000])
def test_a_bad_scale_is_named_with_the_file(tmp_path, model, km):
    write_image(path := tmp_path / "a.png", streak((9, 9)))
    message = str(detect(path, km_per_pixel=km))
    assert message.startswith(f"{path}: The scale must be") and ("give 0.25." in message) == (km == 250)


@pytest.mark.parametrize("km", [0.25, 1, 2])
@pytest.mark.parametrize(("gap_km", "count"), [(6, 1), (20, 1), (50, 2)])
def test_gaps_are_judged_in_kilometres(km, gap_km, count):
    class Across:
        def detect(self, image, layout):
            self.least = image.min()
            return [lines.Line(np.array([(0.0, 40), (299, 40)]))]

    image = streak((round(80 / km), round(300 / km)))
    image[:, round(100.25 / km) : round((100.25 + gap_km) / km)] = 0
    assert len(find_tracks(image, across := Across(), km)) == count
    assert across.least == (SEA if gap_km < 9 else 0)


@pytest.mark.parametrize("km", [0.25, 1])
def test_a_track_over_black_sea_is_kept_whole(km):
    ends = (round(20 / km), round(30 / km)), (round(180 / km), round(70 / km))
    (found,) = find_tracks(
        streak((round(100 / km), round(200 / km)), ends, width=round(3 / km), sea=0), Bright(), km
    )
    assert lines.length(found.points) * km == pytest.approx(168, abs=5)


@pytest.mark.parametrize("options", [{"nodata": CLOUD}, {"photometric": "rgb", "alpha": "yes"}])
def test_no_data_is_a_gap_and_a_file_with_no_tracks_opens(tmp_path, model, options):
    image = streak((200, 400), ((0, 100), (400, 100)), width=60)
    if "alpha" in options:
        image = np.dstack([image, 255 * (image[..., 0] == SEA).astype(np.uint8)])
    path = geotiff(tmp_path / "a.tif", image, "EPSG:32609", Affine(250, 0, 5e5, 0, -250, 4e6), **options)
    assert detect(path) == [] and set(np.unique(model.image)) == {0, SEA}
    assert written(path).empty and written(path).crs == "EPSG:4326"


def test_only_our_own_lon_lat_file_is_replaced(tmp_path, model):
    path = mapped(
        tmp_path / "a.tif", "EPSG:4326", (-140, 30), north_up(0.01), (99, 99), [((-140.3, 30), (-139.7, 30))]
    )
    assert len(detect(path)) == len(detect(path)) == 1
    ours = (file := tmp_path / "out" / "a.geojson").read_text()
    for theirs in (ours.replace("0.75", "1"), json.dumps({"type": "FeatureCollection"}), "[]", "notes"):
        file.write_text(theirs)
        assert "a.geojson is not as cloudtracks wrote it" in str(detect(path)) and file.read_text() == theirs


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("crs", "transform", "cause"),
    [
        ("EPSG:4326", Affine(250, 0, 5e5, 0, -250, 4e6), "off the Earth"),
        ('LOCAL_CS["plan",UNIT["metre",1]]', north_up(250), "not the Earth's"),
        (None, north_up(250), "names no coordinate system"),
        ("EPSG:4326", None, "control points"),
    ],
)
def test_a_tiff_that_cannot_be_placed_is_a_plain_picture(tmp_path, model, caplog, crs, transform, cause):
    points = {} if transform else {"gcps": [GroundControlPoint(0, 0, -140, 30)]}
    found = detect(
        geotiff(tmp_path / "a.tif", streak((50, 99), ((9, 9), (90, 40))), crs, transform, **points)
    )
    assert (len(found), found.taken_as) == (1, "a map at 1 km a pixel") and cause in caplog.text
    assert not list(tmp_path.rglob("*.geojson"))


def test_the_starter_finds_one_track_at_any_scale(one_track):
    detector, image = load_detector(Bundle.open(), threads=1), one_track.scene.image()[:, 500:850].copy()
    truth = shapely.LineString(one_track.scene.tracks[0].points - (500, 0))
    for km in (0.25, 1, 1.25):
        (found,) = find_tracks(cv2.resize(image, None, fx=1 / km, fy=1 / km), detector, km)
        points = (found.points + 0.5) * km - 0.5
        assert np.median(shapely.distance(truth, shapely.points(points))) < 2
        assert lines.length(points) > 0.7 * truth.length


def test_the_command_says_how_it_took_each_picture(tmp_path, model, monkeypatch, capsys):
    folder = shutil.copytree(STARTER, tmp_path / "model")
    Bundle.seal(folder, GRIDDED.manifest, list(GRIDDED.manifest.files))
    write_image(tmp_path / "plain.png", streak((40, 1354)))
    mapped(
        tmp_path / "land.tif",
        "EPSG:32611",
        (-117, 40),
        north_up(500),
        (99, 300),
        [((-117.5, 40), (-116.5, 40))],
    )
    words = ["detect", tmp_path, "--out", tmp_path / "out", "--model", folder]
    status, printed = command(monkeypatch, capsys, *words)
    assert status == 0 and "plain.png: 0 tracks (a MODIS swath)" in printed
    assert "land.tif: 0 tracks (a map at 0.5 km a pixel; lon/lat written, land dropped)" in printed
    status, printed = command(monkeypatch, capsys, *words, "--km-per-pixel", 500)
    assert status == 1 and "plain.png: The scale must be" in printed


def test_a_plain_picture_loads_no_library_for_maps(tmp_path):
    write_image(path := tmp_path / "a.png", streak((9, 9)))
    code = (
        "import sys, pathlib, cloudtracks; from cloudtracks.detect.pictures import detect_files;"
        "path = pathlib.Path(sys.argv[1]);"
        "((_, found),) = detect_files([path], path.parent, cloudtracks.Bundle.open(), 0.5);"
        "print(found, {'rasterio', 'pyproj', 'geopandas', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[] set()\n"
