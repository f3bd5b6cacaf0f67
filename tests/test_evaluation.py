"""`evaluate` on catalogues and polygon files. The catalogues' lines are given, so each count is known."""

import json
import shutil
from datetime import timedelta

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.records import Record
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.errors import CloudtracksError
from cloudtracks.evaluation import evaluate
from cloudtracks.evaluation.points import Points
from cloudtracks.evaluation.shape_files import read_shapes
from cloudtracks.lines import Line, resample
from cloudtracks.measure.tracks import footprint, measure_scene
from cloudtracks.simulate.orbit import Overpass
from tests.drawn import command
from tests.granules import NOON, name_at

ABOUT = Description(model=Model(id="m", kind="", trained_on="", parameters={}, files={}), recipe="paper")
OVERPASS = Overpass(180, 30, scans=20)
SWATH = OVERPASS.swath(NOON)
# The first crosses 180°. The last lies where the data can be bad.
A, B, C, D = ([(x, 40), (x + 150, 160)] for x in (600, 350, 850, 1100))
DAY = 24 * 60


def record(minutes, tracks, product="MYD021KM", bad_from=1354):
    flags = np.zeros((OVERPASS.rows, 1354), np.uint8)
    flags[:, :bad_from] = Flag.OCEAN | Flag.VALID
    channels = [StoredChannel("", "%", np.ones(flags.shape, np.uint16), 1, 0)] * 3
    scene = Scene(name_at(minutes, product), "paper", np.dstack([flags] * 3), channels, flags, SWATH, False)
    return measure_scene(
        scene, [[Line(resample(np.array(t, float), 4))] for t in tracks], "m", footprint(SWATH)
    )


def catalogue(folder, *records):
    writer = CatalogueWriter(folder, ABOUT, [])
    for each in records:
        writer.put(each)
    writer.publish()
    return folder


def outline(track, wrap=lambda lon: lon):
    ring = shapely.LineString(track).buffer(5).segmentize(5).exterior
    lon, lat = SWATH.lon_lat_at(*shapely.get_coordinates(ring).T)
    return shapely.Polygon(np.column_stack([wrap(lon), lat]))


def polygons(path, *rows, column="start_time"):
    times = [str(NOON.replace(tzinfo=None) + timedelta(minutes=minutes, seconds=0.5)) for minutes, _ in rows]
    geopandas.GeoDataFrame({column: times}, geometry=[shape for _, shape in rows], crs=4326).to_file(path)
    return path


def counts(evaluation):
    return [(share.matched, share.count) for share in (evaluation.tracks.precision, evaluation.tracks.recall)]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """A granule with bad data on one side, Terra's at that time, a later one, and one that failed."""
    return catalogue(
        tmp_path_factory.mktemp("evaluation") / "ours",
        record(0, [A, B], bad_from=1050),
        record(-100, [C], "MOD021KM"),
        record(100, [C]),
        Record.of(name_at(DAY, "MYD021KM"), "failed", footprint(SWATH), reason="No."),
    )


def test_two_catalogues_are_compared_only_where_both_looked(ours, tmp_path, monkeypatch, capsys):
    halves = [[A[0], (670, 96)], [(680, 104), A[1]]]
    theirs = catalogue(tmp_path / "t", record(0, [*halves, np.add(B, 3), C, D]), record(DAY, [A]))
    evaluation = evaluate(theirs, ours)
    assert (counts(evaluation), evaluation.images) == ([(1, 2), (1, 4)], 1)
    assert "2 of the 6 tracks" in evaluation.remarks[0]
    alone = sorted((row["side"], row["covered"]) for row in evaluation.tracks.unmatched)
    assert alone == [("predicted", 1), ("truth", 0), ("truth", 1), ("truth", 1)]
    assert counts(evaluate(ours, theirs)) == counts(evaluation)[::-1]

    out = tmp_path / "alone.parquet"
    status, printed = command(
        monkeypatch, capsys, "evaluate", "--truth", theirs, "--predicted", ours, "--out", out
    )
    assert status == 0 and "25.0% (0.6 to 80.6): 1 of 4 true tracks" in printed
    assert geopandas.read_parquet(out).source.str.startswith("MYD021KM.A2016178.2100").sum() == 4


@pytest.mark.parametrize("wrap", [lambda lon: lon, lambda lon: lon % 360])
def test_polygons_count_only_where_and_when_the_catalogue_looked(ours, tmp_path, wrap):
    elsewhere = shapely.box(10, -30, 11, -29.9)
    rows = [(0, outline(track, wrap)) for track in (A, C, D)] + [(0, elsewhere), (DAY, outline(B))]
    file = polygons(tmp_path / "theirs.geojson", *rows)
    evaluation = evaluate(file, ours)
    assert counts(evaluation) == [(1, 2), (1, 2)]
    missed, extra = evaluation.tracks.unmatched
    assert missed["source"] == "feature 2" and outline(B).contains(shapely.Point(extra["lon"], extra["lat"]))
    assert "no shape in 1 other granules" in evaluation.remarks[0]
    assert counts(evaluate(file, ours, whole_days=True)) == [(1, 3), (1, 2)]
    assert counts(evaluate(ours, file, region="179.3,20,-179.3,40")) == [(1, 1), (1, 1)]


@pytest.mark.slow
def test_an_export_matches_its_catalogue(ours, tmp_path):
    geopandas.read_parquet(ours / "tracks").drop(columns="bbox", errors="ignore").to_crs(3832).to_file(
        tmp_path / "lines.gpkg"
    )
    assert counts(evaluate(tmp_path / "lines.gpkg", ours)) == [(4, 4), (4, 4)]


@pytest.mark.parametrize(("lost", "message"), [("tracks", "is missing"), ("records", "lacks the record")])
def test_a_lost_file_does_not_pass_for_a_lack_of_tracks(ours, tmp_path, lost, message):
    shutil.rmtree(shutil.copytree(ours, tmp_path / "damaged") / lost)
    with pytest.raises(CloudtracksError, match=message):
        evaluate(ours, tmp_path / "damaged")


def test_a_release_is_refused(ours, tmp_path):
    about = json.loads((ours / "catalogue.json").read_text())
    about["release"] = {"title": "Title", "authors": ["Author"], "license": "CC0-1.0"}
    (tmp_path / "catalogue.json").write_text(json.dumps(about))
    with pytest.raises(CloudtracksError, match="is a release"):
        evaluate(ours, tmp_path)


def test_a_released_catalogue_matches_itself(released):
    tracks = len(geopandas.read_parquet(released / "tracks"))
    assert counts(evaluate(released, released)) == [(tracks, tracks)] * 2


@pytest.mark.parametrize(
    ("properties", "geometry", "message"),
    [
        ({"date": "2016-06-26"}, None, "its date has no time of day"),
        ({"time": "06/07/2016 21:00"}, None, "feature 1 has time '06/07/2016 21:00'"),
        ({"area": 3}, None, "its columns are area"),
        ({"time": "2016-06-26T21:00:00+09:00"}, None, "no scanned granule in common"),
        ({"time": "2016-06-26T21:00"}, shapely.Point(0, 0), "Feature 1 .* no polygon or line"),
        ({"time": "2016-06-26T21:00"}, shapely.box(30, 170, 31, 171), "longitude and then latitude"),
    ],
)
def test_a_file_that_cannot_be_placed_is_refused(ours, tmp_path, properties, geometry, message):
    feature = {
        "type": "Feature",
        "properties": properties,
        "geometry": (geometry or outline(A)).__geo_interface__,
    }
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    with pytest.raises(CloudtracksError, match=message):
        evaluate(tmp_path / "a.geojson", ours)
    with pytest.raises(CloudtracksError, match="only with a catalogue"):
        evaluate(tmp_path / "a.geojson", tmp_path / "a.geojson")


def test_a_feature_that_gdal_would_skip_is_not_lost(tmp_path):
    file = polygons(tmp_path / "a.geojson", (0, outline(A)), (0, outline(B)))
    file.write_text(file.read_text().replace('"Feature"', '"feature "', 1))
    with pytest.raises(CloudtracksError, match="malformed"):
        read_shapes(file)


@pytest.mark.slow
@given(st.floats(-180, 180), st.floats(-75, 75), st.floats(0.02, 0.3))
def test_a_line_down_a_polygon_covers_it_by_its_width_wherever_it_lies(lon, lat, half_width):
    corners = shapely.get_coordinates(
        shapely.box(lon - 1, lat - half_width, lon + 1, lat + half_width).segmentize(0.2)
    )
    corners[:, 0] = (corners[:, 0] + 180) % 360 - 180
    polygon = Points.of([shapely.Polygon(corners)])
    line = Points.of([shapely.LineString([(lon - 1, lat), (lon + 1, lat)]).segmentize(0.2)])
    assert line.covered_by(polygon) == 1
    assert polygon.covered_by(line)[0] == pytest.approx(min(1, 10 / 111.2 / half_width), abs=0.3)


@pytest.mark.slow
def test_the_real_polygons_are_read_and_sampled_near_their_middles(real_data):
    shapes = read_shapes(real_data / "watson-parris/full_detail_2016-06-26.geojson")
    assert len(shapes) == 173 and set(shapes.time.dt.date) == {NOON.date()}
    assert shapely.intersects_xy(shapes.envelope.to_numpy(), shapes.lon, shapes.lat).all()
    assert Points.of(shapes.geometry.to_numpy()).sizes().min() > 1
