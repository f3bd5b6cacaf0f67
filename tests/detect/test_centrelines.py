from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapely import LineString

from cloudtracks.detect.masks import detector as semantic
from cloudtracks.detect.masks.centrelines import centreline, join_tiles, trace_mask
from cloudtracks.detect.tiles import Box, cut
from cloudtracks.lines import Line
from cloudtracks.training.data.examples import Track, draw_mask
from cloudtracks.training.metrics import compare, summarise


def traced(*drawn):
    mask = draw_mask([Track(points=points) for points in drawn], (300, 300))
    return trace_mask(mask, mask)


def assert_same(found, drawn, within):
    assert len(found) == len(drawn)
    for points in drawn:
        assert min(LineString(f.points).hausdorff_distance(LineString(points)) for f in found) < within


@pytest.mark.parametrize(
    "drawn",
    [
        [[(20, 30), (150, 60), (200, 250)]],
        [[(20, 150), (280, 150)], [(150, 20), (150, 280)]],
        [[(20, 100), (280, 200)], [(20, 200), (280, 100)]],
        [[(20, 50), (280, 50)], [(20, 70), (280, 70)]],
    ],
    ids=["bent", "cross", "shallow cross", "side by side"],
)
def test_a_mask_gives_one_line_for_each_track(drawn):
    assert_same(traced(*drawn), drawn, 7)


def test_an_instance_in_fragments_is_one_line_and_specks_are_none():
    mask = draw_mask([Track(points=[(20, 50), (280, 90)])], (300, 300))
    mask[:, 120:170] = False
    assert_same([Line(centreline(mask))], [[(20, 50), (280, 90)]], 7)
    assert centreline(np.eye(3, dtype=bool)) is None


def test_tracks_are_joined_across_a_seam_but_not_inside_a_tile():
    top = [[(10, 10), (50, 96)], [(100, 20), (150, 20)], [(160, 20), (220, 20)]]
    bottom = [[(95, 190), (54, 104)], [(75, 104), (115, 190)]]
    found = join_tiles([Line(np.array(p, float)) for p in top + bottom], cut((200, 300), (100, 300)))
    expected = [
        [(10, 10), (95, 190)],
        [(100, 20), (150, 20)],
        [(160, 20), (220, 20)],
        [(75, 104), (115, 190)],
    ]
    assert_same(found, expected, 1)


def test_a_semantic_track_survives_a_network_that_is_blind_at_its_edges(monkeypatch):
    seen = np.pad(np.ones((88, 88), np.float32), 4)
    network = SimpleNamespace(run=lambda _, given: [given["image"][:, :1] * seen])
    monkeypatch.setattr(semantic, "open_network", lambda *_: network)
    parameters = {"tile": [96, 96], "size": 96, "threshold": 0.6}
    detector = semantic.SemanticDetector(SimpleNamespace(manifest=SimpleNamespace(parameters=parameters)))
    drawn = [(30, 15), (70, 175)]
    image = np.dstack([draw_mask([Track(points=drawn)], (192, 96)).view(np.uint8)] * 3)
    assert_same(detector.detect(image), [drawn], 7)


@pytest.mark.parametrize("rows", [2030, 2040])
def test_a_granule_is_cut_as_in_the_paper(rows):
    assert cut((rows, 1354)) == [Box(0, 1015, 0, 1354), Box(1015, rows, 0, 1354)]


@given(st.integers(1, 300), st.integers(1, 300))
def test_stitched_tiles_cover_an_image_of_any_size_in_place(rows, columns):
    ramp = np.add.outer(np.arange(rows), np.arange(columns)) / 3
    image = np.dstack([ramp.round().astype(np.uint8)] * 3)
    assert abs(semantic.probabilities(image, lambda planes: planes, (64, 64), 64) - ramp).max() < 1.5


def test_lines_traced_from_real_masks_give_those_masks_back(real_data):
    comparisons = []
    for path in sorted((real_data / "ship-tracks/masks-only").glob("*_truth.png"))[::4]:
        mask = np.array(Image.open(path)) > 0
        comparisons.append(compare(mask, draw_mask(map(Track.of, trace_mask(mask, mask)), mask.shape)))
    assert summarise(comparisons)["relaxed_iou"] > 95
