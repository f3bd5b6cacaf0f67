import json

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import Region, great_circle_polygon, parse_region, split_line, split_polygon

WORLD = shapely.box(-180, -90, 180, 90)
ACROSS = shapely.MultiPolygon([shapely.box(-180, 30, -170, 50), shapely.box(170, 30, 180, 50)])

longitudes = st.one_of(st.floats(-180, 180), st.floats(170, 180), st.sampled_from([-180.0, 180.0]))


def wrapped(lon):
    return (np.asarray(lon) + 180) % 360 - 180


def geojson(tmp_path, geometry):
    path = tmp_path / "study area.geojson"
    path.write_text(json.dumps(shapely.geometry.mapping(geometry)))
    return str(path)


@pytest.mark.parametrize("text", ["ne-pacific", " NE_Pacific ", "ne pacific"])
def test_names(text):
    region = parse_region(text)
    assert (region.name, region.boxes) == ("ne-pacific", ((-180, 15, -110, 60),))


@pytest.mark.parametrize(
    "text",
    [
        "170,30,-170,50",
        "170 30 -170 50",
        "[170.0, 30, \u2212170, 50]",
        "(170°; 30°; -170°; 50°)",
        "170,0;30,0;-170,0;50,0",
        "170,30,190,50",
        "-190,30,-170,50",
        "530,30,550,50",
        "170E,30N,170W,50N",
        "170°E, 30°N, 170°W, 50°N",
        "170 e 30 n 170 w 50 n",
        "50N,30N,170E,170W",
        "170E-170W, 30N\u201350N",
        "170E,30,170W,50",
    ],
)
def test_box_across_180(text):
    region = parse_region(text)
    assert region.name == "170,30,-170,50"
    assert region.boxes == ((-180, 30, -170, 50), (170, 30, 180, 50))


@pytest.mark.parametrize(
    ("text", "box"),
    [
        ("0,-10,360,10", (-180, -10, 180, 10)),
        ("340,-35,15,-5", (-20, -35, 15, -5)),
        ("180,0,200.1,5", (-180, 0, -159.9, 5)),
        ("170,0,-180,5", (170, 0, 180, 5)),
        ("-100,0,100,5", (-100, 0, 100, 5)),
        ("-510,20,-480,45", (-150, 20, -120, 45)),
        ("-360,-1e1,0,1e-1", (-180, -10, 180, 0.1)),
        ("150W,20N,120W,45N", (-150, 20, -120, 45)),
        ("20W,35S,15E,0", (-20, -35, 15, 0)),
    ],
)
def test_boxes_in_one_piece(text, box):
    assert parse_region(text).boxes == (box,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("atlantis", "give one of ne-pacific"),
        ("", "not a known name"),
        ("x" * 5000, "not a known name"),
        ("1,2,3", "not four numbers"),
        ("-150W,20N,-120W,45N", "not a known name"),
        ("150W,20N,120N,45N", "does not have a longitude"),
        ("20,-140,45,-120", "latitude outside"),
        ("0,0,400,10", "longitudes outside"),
        ("nan,0,10,10", "longitudes outside"),
        ("0,10,10,0", "south below its north"),
        ("180,0,-180,10", "no width"),
    ],
    ids=lambda value: value[:20],
)
def test_impossible_regions(text, cause):
    with pytest.raises(CloudtracksError, match=cause) as caught:
        parse_region(text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "geometry",
    [
        ACROSS,
        shapely.box(170, 30, 190, 50),
        shapely.box(-190, 30, -170, 50),
        shapely.Polygon([(170, 30), (-170, 30), (-170, 50), (170, 50)]),
        shapely.Polygon([(170, 30), (180, 30), (-180, 30), (-170, 30), (-170, 50), (180, 50), (170, 50)]),
        shapely.GeometryCollection([shapely.force_3d(ACROSS), shapely.Point(0, 0)]),
    ],
)
def test_file_across_180(tmp_path, geometry):
    region = parse_region(geojson(tmp_path, geometry))
    assert region.name == "study area"
    assert region.geometry.equals(ACROSS)


@pytest.mark.parametrize(
    ("box", "area"), [((-180, -10, 180, 10), 7200), ((-180, 0, 20, 10), 2000), ((100, 0, 300, 10), 2000)]
)
def test_wide_polygons_are_read_as_drawn(tmp_path, box, area):
    assert parse_region(geojson(tmp_path, shapely.box(*box))).geometry.area == area


def test_hole_across_180(tmp_path):
    ring = shapely.box(170, 30, -170, 50).exterior
    polygon = shapely.Polygon(ring, [shapely.box(175, 35, -175, 45).exterior])
    assert parse_region(geojson(tmp_path, polygon)).geometry.area == 300


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "parquet"])
def test_projected_files(tmp_path, suffix):
    frame = geopandas.GeoDataFrame(geometry=[shapely.box(170, 30, -170, 50)], crs=4326).to_crs(3832)
    path = tmp_path / f"pacific.{suffix}"
    (frame.to_parquet if suffix == "parquet" else frame.to_file)(path)
    assert parse_region(str(path)).geometry.symmetric_difference(ACROSS).area < 1e-6


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [(shapely.Point(0, 0), "no polygon"), (shapely.box(20, -140, 45, -120), "longitude first")],
)
def test_unusable_files(tmp_path, geometry, cause):
    with pytest.raises(CloudtracksError, match=cause):
        parse_region(geojson(tmp_path, geometry))


@pytest.mark.parametrize("name", ["a.geojson", "a.parquet", "a.csv"])
def test_unreadable_files(tmp_path, name):
    (tmp_path / name).write_text("west,south\n1,2\n")
    with pytest.raises(CloudtracksError, match="cannot be read"):
        parse_region(str(tmp_path / name))


def test_open_ring_is_closed_but_a_malformed_feature_is_named(tmp_path):
    ring = [[0, 0], [4, 0], [4, 3], [0, 3]]
    shapes = [{"type": kind, "coordinates": [ring]} for kind in ("Polygon", "Poligon")]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    path = tmp_path / "typed.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features[:1]}))
    assert parse_region(str(path)).geometry.area == 12
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(CloudtracksError, match="Feature 2 of"):
        parse_region(str(path))


def test_many_parts_need_few_searches():
    islands = shapely.MultiPolygon([shapely.box(x, 0, x + 1, 1) for x in range(-50, 50, 10)])
    assert Region("islands", islands).boxes == ((-50, 0, -9, 1), (0, 0, 41, 1))


@given(st.integers(-180, 359), st.integers(1, 359), st.integers(-90, 80))
def test_any_box_keeps_its_area_and_its_name_reads_back(west, width, south):
    region = parse_region(
        f"{west},{south},{(west + width) % 360 if west >= 0 else west + width},{south + 10}"
    )
    assert region.geometry.area == width * 10
    assert parse_region(region.name) == region


@given(longitudes, st.lists(st.floats(1, 40), min_size=4, max_size=12))
def test_split_polygon_keeps_the_area(centre, radii):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    lon, lat = centre + radii * np.cos(angles), radii * np.sin(angles)
    area = split_polygon(wrapped(lon), lat)
    assert area.is_valid and WORLD.covers(area)
    assert area.area == pytest.approx(shapely.Polygon(np.column_stack([lon, lat])).area)


@given(longitudes, st.lists(st.floats(50, 89), min_size=3, max_size=12), *[st.sampled_from([-1, 1])] * 2)
def test_split_polygon_around_a_pole(first, lat, pole, direction):
    lon = first + direction * np.linspace(0, 360, len(lat), endpoint=False)
    cap = split_polygon(wrapped(lon), pole * np.array(lat))
    assert cap.geom_type == "Polygon" and cap.is_valid and WORLD.covers(cap)
    assert cap.contains(shapely.Point(0, pole * 89.5))
    assert cap.area == pytest.approx(360 * (90 - np.mean(lat)))


def test_great_circle_edges_bulge_towards_the_pole():
    assert great_circle_polygon([-45, 45, 45, -45], [0, 0, 45, 45]).bounds[3] == pytest.approx(54.7356)


def test_split_line():
    assert split_line([10, 11], [0, 1]).wkt == "LINESTRING (10 0, 11 1)"
    assert split_line([179, -177], [0, 4]).wkt == "MULTILINESTRING ((179 0, 180 1), (-180 1, -177 4))"
    assert split_line([183, 179], [4, 0]).wkt == "MULTILINESTRING ((-177 4, -180 1), (180 1, 179 0))"
    assert split_line([180, -179], [0, 1]).length == pytest.approx(2**0.5)


@given(longitudes, st.lists(st.floats(-30, 30), min_size=1, max_size=12))
def test_split_line_keeps_length_and_order(first, steps):
    lon = first + np.cumsum([0, *steps])
    lat = np.arange(len(lon))
    line = split_line(wrapped(lon), lat)
    assert line.is_valid and WORLD.covers(line)
    assert line.length == pytest.approx(np.hypot(steps, 1).sum())
    assert (np.diff(shapely.get_coordinates(line)[:, 1]) >= 0).all()
