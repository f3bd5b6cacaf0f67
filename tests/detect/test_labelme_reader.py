import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.detect.labelme import is_corrected, read_labelme, write_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line

POINTS = [[1.5, 2], [30, 4], [50, 40]]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "polygon", "shiptrack"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=8,
)


def test_what_detect_writes_is_read_back(tmp_path):
    path = tmp_path / "a.json"
    write_labelme(path, [Line(np.array(POINTS))], tmp_path / "a.png", (50, 60, 3), "model-labelled by x")
    labels = read_labelme(path)
    (shape,) = labels.shapes
    assert (shape.points.tolist(), labels.size, labels.image_path) == (POINTS, (50, 60), "a.png")
    assert (shape.by_model, shape.head_known, shape.closed, labels.simulated) == (True, False, False, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_old_file_saved_on_windows_is_read(tmp_path, encoding):
    ring = [[0, 0], [90, 0], [90, 10], [0, 10]]
    shapes = [{"label": "Ship Track ", "points": POINTS}, {"label": "ship_track", "points": ring}]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"shapes": shapes, "imagePath": "..\\a.png"}), encoding
    )
    labels = read_labelme(path)
    assert [(shape.label, shape.closed) for shape in labels.shapes] == [
        ("shiptrack", False),
        ("shiptrack", True),
    ]
    assert (labels.image_path, labels.size) == ("../a.png", None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"shapes": [], "note": "\xe9"}', "not UTF-8"),
        (b'{"annotations": []}', "not a labelme file"),
        (b'{"shapes": [], "imageHeight": 99999, "imageWidth": 99999}', "60,000,000 pixels"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "a.json").write_bytes(content)
    with pytest.raises(CloudtracksError, match=rf"a\.json.*{message}"):
        read_labelme(path)
    assert is_corrected(path)


@pytest.mark.parametrize("depth", [100, 900, 1400, 5000, 9900])
@pytest.mark.parametrize(
    "form", ['{"shapes": [], "imagePath": %s}', '{"shapes": [{"label": %s}], "fileDigest": 0}']
)
def test_deep_nesting_gives_no_traceback(tmp_path, form, depth):
    (path := tmp_path / "a.json").write_text(form % ("[" * depth + "]" * depth))
    assert is_corrected(path)
    try:
        assert read_labelme(path).shapes == []
    except CloudtracksError as error:
        assert "nested too deeply" in str(error)


@given(st.dictionaries(st.sampled_from(["label", "points", "shape_type", "flags"]), ANY_JSON))
def test_any_shape_is_either_usable_or_reported(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "any-shape.json"
    path.write_text(json.dumps({"shapes": [{"label": "shiptrack", "points": POINTS} | changes]}))
    labels = read_labelme(path)
    assert len(labels.shapes) + len(labels.oddities) == 1
    assert all(np.isfinite(shape.points).all() and len(shape.points) > 1 for shape in labels.shapes)
