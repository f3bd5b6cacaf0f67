import numpy as np
import pandas
import pyarrow as pa
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudtracks.catalogue.records import as_table, flattened
from cloudtracks.catalogue.seams import join_tracks
from cloudtracks.catalogue.shapes import EARTH
from tests.drawn import ROWS, line, publish, record, scenes
from tests.granules import table

FIRST, SECOND, THIRD = scenes(3)


def joined(*records):
    granules = as_table(records)
    return join_tracks(flattened(granules, "tracks"), granules).to_pylist()


@given(st.floats(300, 1000), st.floats(-1.1, 1.1), st.floats(0, 25), st.booleans(), st.booleans())
@settings(max_examples=15)
def test_a_cut_line_is_whole_again_whichever_way_its_pieces_point(x, angle, short, flip_first, flip_second):
    course = np.array([np.sin(angle) / 1.5, np.cos(angle)])
    ends = [(x, ROWS) + course * km for km in (-120, -1 - short)], [(x, 0) + course * km for km in (2, 90)]
    pieces = [
        line(*(own[::-1] if flip else own)) for own, flip in zip(ends, (flip_first, flip_second), strict=True)
    ]
    records = record(FIRST, pieces[0]), record(SECOND, pieces[1])
    (track,) = joined(*records)
    assert [track] == joined(*records[::-1])
    assert track["sinuosity"] == pytest.approx(1, abs=0.01)
    drawn_km = EARTH.geometry_length(shapely.from_wkb(track["geometry"])) / 1000
    assert track["length_km"] == pytest.approx(drawn_km, rel=1e-3)
    assert track["length_km"] == pytest.approx(sum(s["length_km"] for s in track["profile"]), rel=1e-5)
    assert (track["head_stop"], track["tail_stop"], track["head_known"]) == ("faded", "faded", False)
    assert shapely.from_wkt(track["pixels_wkt"]).bounds[3] == pytest.approx(ROWS + ends[1][1][1], abs=0.1)


def test_the_ship_decides_the_direction_and_an_end_at_the_seam_is_no_ship():
    cut = line((700, ROWS - 2), (700, 20), score=0.6, head_known=True)
    young = line((700, 73), (700, 1), score=1, head_known=True)
    (track,) = joined(record(FIRST, cut), record(SECOND, young))
    assert (track["head_known"], track["head_stop"]) == (True, "ship")
    assert track["piece_ids"].split() == [f"{scene.name.granule_id}.001" for scene in (SECOND, FIRST)]
    assert (track["granule_id"], track["score"]) == (FIRST.name.granule_id, pytest.approx(0.7, abs=0.01))
    assert track["profile"][0]["granule_id"] == SECOND.name.granule_id


def test_neighbours_keep_their_own_pieces_and_strangers_stay_apart():
    before = [line((x, 100), (x, ROWS - 2)) for x in (600, 612, 900)] + [line((300, 150), (400, ROWS - 2))]
    after = [line((x, 1), (x, 100)) for x in (612, 600, 940)] + [line((400, 1), (300, 90))]
    tracks = joined(record(FIRST, *before), record(SECOND, *after))
    whole = [shapely.from_wkt(track["pixels_wkt"]).bounds for track in tracks if " " in track["piece_ids"]]
    assert (len(tracks), sorted(whole)) == (6, [(x, 100, x, ROWS + 100) for x in (600, 612)])
    assert len(joined(record(FIRST, before[0]), record(THIRD, after[1]))) == 2


def test_a_track_through_three_granules_and_one_that_turns_back():
    first = (
        line((600, 100), (600, ROWS - 1)),
        line((800, 150), (800, ROWS - 1)),
        line((900, 160), (900, ROWS - 1)),
    )
    second = line((600, 0), (600, ROWS - 1)), line((800, 0), (800, 60), (900, 60), (900, 0))
    tracks = joined(record(FIRST, *first), record(SECOND, *second), record(THIRD, line((600, 0), (600, 50))))
    assert [len(track["piece_ids"].split()) for track in tracks] == [3, 3]
    assert tracks[0]["length_km"] == pytest.approx(2 * ROWS - 50, rel=0.01)


def test_a_track_across_midnight_and_a_months_end_is_one_row_whatever_the_order_of_the_runs(tmp_path):
    records = record(FIRST, line((700, 100), (700, ROWS - 2))), record(SECOND, line((700, 1), (700, 200)))
    assert table(publish(tmp_path / "a", records[1]), "tracks").head_stop.tolist() == ["seam"]
    publish(tmp_path / "a", records[0])
    for one in records:
        publish(tmp_path / "b", one)
    for name in ("tracks", "granules", "segments", "sums"):
        results = (pa.parquet.read_table(tmp_path / run / name).to_pandas() for run in "ab")
        pandas.testing.assert_frame_equal(*results)
    (track,), ledger = table(tmp_path / "a", "tracks").itertuples(), table(tmp_path / "a", "granules")
    assert (track.geometry.geom_type, track.length_km) == ("LineString", pytest.approx(340, rel=0.01))
    assert (ledger.n_tracks.tolist(), ledger.track_km.sum()) == ([1, 0], track.length_km)
    # Its length is shared between the months as their exposure is, and it counts once.
    sums = [pandas.read_parquet(path).query("area == 'all'") for path in sorted(tmp_path.glob("a/sums/*"))]
    assert [month.track_km_0.sum() for month in sums] == pytest.approx([141, 199], abs=2)
    assert [month.tracks_0.sum() for month in sums] == [0, 1]


def test_files_are_sorted_by_place(tmp_path, monkeypatch):
    monkeypatch.setattr("cloudtracks.catalogue.tables._ROWS_PER_GROUP", 2)
    far = scenes(lon=-120, start=FIRST.name.start.replace(day=20))[0]
    near = [scenes(start=FIRST.name.start.replace(day=day))[0] for day in (10, 25)]
    publish(tmp_path, *(record(scene, line((700, 100), (700, 200))) for scene in (far, *near)))
    assert table(tmp_path, "tracks").time.dt.day.tolist() == [10, 25, 20]
