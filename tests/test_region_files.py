import json
import shutil
import zipfile

import geopandas
import pytest
import shapely
from shapely import box

from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import parse_region

WEST, EAST = box(-150, 20, -120, 45), box(10, 0, 14, 3)
RING = [[0, 0], [4, 0], [4, 3], [0, 3], [0, 0]]
POLYGON = {"type": "Polygon", "coordinates": [RING]}
FEATURE = {"type": "Feature", "properties": {}, "geometry": POLYGON}


def save(path, *shapes, crs=4326, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    geopandas.GeoDataFrame(geometry=list(shapes), crs=4326).to_crs(crs).to_file(path, **options)
    return path


def read(path):
    return parse_region(str(path)).geometry


@pytest.mark.parametrize("suffix", ["geojson", "shp", "gpkg"])
@pytest.mark.parametrize("ccw", [True, False])
def test_a_wide_box_is_never_taken_for_the_rest_of_the_globe(tmp_path, suffix, ccw):
    for bounds in [(-179.9, -60, 179.9, 60), (-179, 20, 179, 45)]:
        assert read(save(tmp_path / f"a.{suffix}", box(*bounds, ccw=ccw))).equals(box(*bounds))
    for bounds in [(-170, -60, 20, 60), (-170, -60, 170, 60), (-100, 0, 100, 10), (5, -60, 355, 60)]:
        with pytest.raises(CloudtracksError, match="either way round the globe: put a vertex"):
            read(save(tmp_path / f"a.{suffix}", box(*bounds, ccw=ccw)))
        # The advice works.
        area = read(save(tmp_path / f"a.{suffix}", box(*bounds, ccw=ccw).segmentize(180)))
        assert area.equals(parse_region(",".join(map(str, bounds))).geometry)


@pytest.mark.parametrize(("name", "ccw"), [("a.geojson", True), ("a.shp", True), ("a.shp", False)])
def test_a_small_jump_needs_its_direction_to_vouch_for_it(tmp_path, name, ccw):
    with pytest.raises(CloudtracksError, match="either way"):
        read(save(tmp_path / name, box(-170, 30, 170, 50, ccw=ccw)))


def test_a_ring_that_plainly_crosses_180_does_so_in_either_direction(tmp_path):
    hexagon = shapely.Polygon([(160, -50), (210, -60), (260, 0), (210, 60), (160, 50), (120, 0)])
    for shape in (hexagon, shapely.Point(175, 40).buffer(12)):
        ring = [((lon + 180) % 360 - 180, lat) for lon, lat in shape.exterior.coords]
        for name, points in (("a.geojson", ring), ("b.geojson", ring[::-1]), ("a.shp", ring)):
            assert read(save(tmp_path / name, shapely.Polygon(points))).area == pytest.approx(shape.area)


@pytest.mark.parametrize("laps", [-1, 1, 2])
def test_longitudes_from_a_panned_map(tmp_path, laps):
    assert read(save(tmp_path / "a.geojson", shapely.affinity.translate(WEST, 360 * laps))).equals(WEST)


def test_every_layer_counts_and_is_named(tmp_path, caplog):
    save(path := tmp_path / "a.gpkg", WEST, layer="west")
    save(path, EAST, layer="east", crs=3857)
    save(path, shapely.Point(0, 0), layer="ports")
    assert read(path).area == pytest.approx(762)
    assert "a.gpkg:west" in caplog.text and "a.gpkg:east" in caplog.text and "1 Point left out" in caplog.text


def test_a_folder_or_a_zip_gives_all_its_files_at_any_depth(tmp_path, caplog):
    save(tmp_path / "all/lanes/west.shp", WEST, crs=3857)
    save(tmp_path / "all/lanes/more/east.geojson", EAST)
    (tmp_path / "all/notes.txt").touch()
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "all")
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("__MACOSX/lanes/._west.shp", "a resource fork")
    assert read(packed).area == read(tmp_path / "all").area == pytest.approx(762)
    assert "packed.zip: notes.txt left out" in caplog.text


def test_a_shapefile_without_its_coordinate_system(tmp_path):
    for crs in (4326, 3857):
        save(tmp_path / f"{crs}.shp", WEST, crs=crs).with_suffix(".prj").unlink()
    assert read(tmp_path / "4326.shp").equals(WEST)
    with pytest.raises(CloudtracksError, match="with its coordinate system"):
        read(tmp_path / "3857.shp")


def test_holes_and_nested_collections(tmp_path):
    shape = WEST.difference(box(-140, 30, -130, 40))
    for _ in range(4):
        shape = shapely.GeometryCollection([shape, EAST])
    assert read(save(tmp_path / "a.geojson", shape)).area == 662


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"type": "MultiPolygon", "coordinates": [[RING], RING]}, "only 5 of its 10 points"),
        ({"type": "FeatureCollection", "features": [FEATURE, POLYGON]}, "only 5 of its 10 points"),
        ({"type": "Polygon", "coordinates": [RING, [[x + 9, y] for x, y in RING]]}, "hole that lies outside"),
        ({"type": "LineString", "coordinates": RING}, "closed line"),
        ("\n".join([json.dumps(FEATURE)] * 3)[:-20], "cannot be read"),
        ('{"type": "Polygon", "coordinates": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
    ],
    ids=range(6),
)
def test_no_part_is_dropped_unsaid(tmp_path, content, cause):
    (path := tmp_path / "a.geojson").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(CloudtracksError, match=rf"a\.geojson .*{cause}"):
        read(path)
