import json
import shutil

import numpy as np
import pytest
from PIL import Image

from cloudtracks import lines
from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.gaps import keep_valid
from cloudtracks.detect.labelme import write_labelme
from cloudtracks.detect.pictures import detect_files, find_tracks
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import encode_image, read_image, write_image
from cloudtracks.simulate.scenes import simulate_scene
from cloudtracks.simulate.window import Window


@pytest.fixture(scope="module")
def detector():
    return load_detector(Bundle.open(), threads=1)


def test_black_specks_do_not_cut_a_track_and_a_black_area_does(detector, one_track):
    image = one_track.scene.image()
    (whole,) = find_tracks(image, detector)
    x, y = np.rint(whole.points[len(whole.points) // 2]).astype(int)
    image[y - 3 : y + 3, x - 3 : x + 3] = 0
    (spotted,) = find_tracks(image, detector)
    assert lines.length(spotted.points) == pytest.approx(lines.length(whole.points), rel=0.03)
    image[:, x:] = 0
    (half,) = find_tracks(image, detector)
    assert half.points[:, 0].max() < x


def test_a_long_picture_gives_the_same_maps_in_strips(detector, one_track):
    image = np.tile(one_track.scene.image()[:, 600:760], (20, 1, 1))
    assert (
        np.abs(detector.predict(image)[:, 480:560] - detector.predict(image[1600:2560])[:, 80:160]).max()
        < 0.02
    )


def test_short_gaps_leave_one_track_and_long_ones_two():
    line, valid = lines.Line(np.array([(0.0, 5), (299, 5)]), head_known=True), np.ones((10, 300), bool)
    valid[:, 50:60] = valid[:, 150:200] = False
    first, second = keep_valid(line, valid)
    assert (len(first), len(second), first[0].head_known, second[0].head_known) == (2, 1, True, False)


def test_corrected_labels_are_not_overwritten(one_track, tmp_path):
    write_image(tmp_path / "a.png", one_track.scene.image())
    for _ in range(2):
        ((_, found),) = detect_files([tmp_path], tmp_path, Bundle.open())
        assert len(found) == 1
    corrected = json.dumps(json.loads((tmp_path / "a.json").read_text()) | {"shapes": []})
    (tmp_path / "a.json").write_text(corrected)
    ((_, error),) = detect_files([tmp_path], tmp_path, Bundle.open())
    assert "holds someone's labels" in str(error) and (tmp_path / "a.json").read_text() == corrected


def test_an_unmarked_overlay_is_replaced_only_if_detect_drew_it(one_track, tmp_path):
    write_image(picture := tmp_path / "a.png", image := one_track.scene.image())
    (overlay := tmp_path / "a.overlay.png").write_bytes(theirs := encode_image(255 - image, "PNG"))
    ((_, error),) = detect_files([picture], tmp_path, Bundle.open())
    assert "would be lost" in str(error) and overlay.read_bytes() == theirs
    write_labelme(tmp_path / "a.json", [], picture, image.shape, "model-labelled by another")
    overlay.write_bytes(encode_image(image, "PNG"))
    ((_, found),) = detect_files([picture], tmp_path, Bundle.open())
    assert len(found) == 1 and not np.array_equal(read_image(overlay), image)


def test_pictures_with_one_stem_are_refused(tmp_path):
    with pytest.raises(CloudtracksError, match=r"would both write results as a"):
        list(detect_files([tmp_path / "a.png", tmp_path / "a.jpg"], tmp_path, Bundle.open()))


def test_unusable_pictures_are_named(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    Image.new("I;16", (9, 9)).save(tmp_path / "deep.png")
    write_image(tmp_path / "cut.png", np.random.default_rng(0).integers(0, 255, (99, 99, 3), "u1"))
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:9000])
    for name, cause in (
        ("huge", "over 60,000,000"),
        ("deep", "8-bit"),
        ("cut", "truncated"),
        ("no", "No such"),
    ):
        with pytest.raises(CloudtracksError, match=f"{name}.png.*{cause}"):
            read_image(tmp_path / f"{name}.png")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.onnx", "other", "wrong checksum"),
        ("bundle.json", "{", "not a bundle manifest"),
        ("bundle.json", '{"format_version": 99}', "newer cloudtracks"),
        ("bundle.json", '{"format_version": 1}', "name: Field required"),
    ],
)
def test_a_spoilt_bundle_is_refused(tmp_path, file, content, cause):
    (shutil.copytree(STARTER, tmp_path / "model") / file).write_text(content)
    with pytest.raises(CloudtracksError, match=cause):
        Bundle.open(tmp_path / "model")


def test_the_starter_is_small_and_says_what_it_learnt_from():
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 10e6
    assert Bundle.open().manifest.trained_on.startswith("Simulated tracks")


@pytest.mark.parametrize("gap_rows", [0, 60])
def test_a_lone_scan_is_no_track(detector, gap_rows):
    for seed in range(4):
        strip = simulate_scene(np.random.default_rng(seed), Window(10)).image()
        assert find_tracks(np.pad(strip, [(gap_rows, gap_rows), (0, 0), (0, 0)]), detector) == []
