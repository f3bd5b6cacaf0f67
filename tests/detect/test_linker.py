"""The linker, given perfect maps."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.grids import PixelGrid
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer.detector import in_pixels
from cloudtracks.detect.tracer.linker import link
from cloudtracks.detect.tracer.maps import draw_maps

SHAPE = (400, 400)
LINKING = Linking(sharpest_turn=Linking(**Bundle.open().manifest.parameters).sharpest_turn)


def straight(degrees, centre=(200, 200), length=300):
    step = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]) * length / 2
    return np.array([centre - step, centre + step])


def assert_found(tracks, drawn=None, within=6, from_head=()):
    found = [
        shapely.LineString(line.points)
        for line in link(draw_maps(drawn or tracks, SHAPE, from_head), LINKING)
    ]
    assert len(found) == len(tracks)
    for track in tracks:
        assert shapely.hausdorff_distance(shapely.LineString(track), found).min() < within


@given(st.floats(0, 360), st.floats(0, 4), st.floats(0, 4))
def test_a_line_comes_back_within_a_pixel_and_head_first(degrees, x, y):
    track = straight(degrees, (200 + x, 200 + y))
    (line,) = link(draw_maps([track], SHAPE), LINKING)
    assert (
        shapely.distance(
            shapely.LineString(straight(degrees, (200 + x, 200 + y), 400)), shapely.points(line.points[1:-1])
        ).max()
        < 1
    )
    assert line.head_known and np.linalg.norm(line.points[0] - track[0]) < 7
    assert lines.length(line.points) == pytest.approx(300, abs=12)


@given(st.floats(0, 180), st.floats(25, 90))
def test_crossing_tracks_stay_whole(degrees, between):
    assert_found([straight(degrees), straight(degrees + between, (205, 195))], within=8)


@given(st.floats(0, 180), st.floats(12, 40))
def test_parallel_tracks_stay_apart(degrees, apart):
    side = apart * np.array([-np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    assert_found([straight(degrees), straight(degrees) + side], within=8)


@pytest.mark.parametrize("turn", [30, 60])
def test_a_kink_does_not_cut_a_track(turn):
    assert_found([np.array([(40, 200), (200, 200), straight(turn)[1]])], within=8)


@given(
    st.floats(0, 360),
    st.floats(80, 140),
    st.floats(0, 12),
    st.sampled_from([1, -1]),
    st.sampled_from([1, -1]),
)
def test_tracks_that_meet_at_a_sharp_corner_stay_apart(degrees, turn, apart, first, second):
    arms = [
        (straight(angle, length=2 * apart)[1], straight(angle)[1])
        for angle in (degrees + 180, degrees + turn)
    ]
    tracks = [np.array(arms[0])[::first], np.array(arms[1])[::second]]
    assert_found(tracks, within=12, from_head=[np.inf, np.inf])


def test_a_tight_bend_is_no_corner():
    angle = np.linspace(0, np.pi, 50)
    bend = 200 + 30 * np.column_stack([np.sin(angle), -np.cos(angle)])
    assert_found([np.vstack([(40, 170), bend, (40, 230)])])


@given(st.floats(0, 360))
def test_a_track_whose_ship_is_far_off_still_shows_which_way_it_ages(degrees):
    track = straight(degrees)
    (line,) = link(draw_maps([track], SHAPE, [500]), LINKING)
    assert line.head_known and np.linalg.norm(line.points[0] - track[0]) < 7
    assert not link(draw_maps([track], SHAPE, [np.inf]), LINKING)[0].head_known


def test_a_short_gap_is_bridged_and_a_long_one_is_not():
    left, near, far = (np.array([(a, 200.0), (b, 200.0)]) for a, b in ((20, 150), (190, 380), (260, 380)))
    assert_found([np.array([left[0], near[1]])], [left, near], from_head=[0, 170])
    assert_found([left, far], from_head=[0, 240])


def test_tracks_in_a_row_are_told_apart_by_their_heads():
    left, right = (np.array([(a, 200.0), (b, 200.0)]) for a, b in ((20, 170), (220, 380)))
    assert_found([np.array([left[0], right[1]])], [left, right], from_head=[0, 200])
    assert_found([left, right])
    assert_found([left, right[::-1]])


def test_a_closed_ring_ends():
    angle = np.linspace(0, 2 * np.pi, 200)
    (line,) = link(draw_maps([200 + 100 * np.column_stack([np.cos(angle), np.sin(angle)])], SHAPE), LINKING)
    assert lines.length(line.points) == pytest.approx(628, rel=0.1)


def test_zoom_parts_close_lines_and_reports_them_unzoomed():
    tracks, grid = [np.array([(10.0, y), (90, y)]) for y in (40, 45)], PixelGrid(4)
    found = in_pixels(link(draw_maps([grid.to_grid(t) for t in tracks], SHAPE), LINKING), grid, (100, 100))
    assert sorted(line.points[:, 1].mean() for line in found) == pytest.approx([40, 45], abs=0.2)
