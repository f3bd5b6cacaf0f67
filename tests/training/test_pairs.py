import base64
import json

import cv2
import numpy as np
import pytest

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import encode_image, read_image, write_image
from cloudtracks.training.data.load import load
from cloudtracks.training.evaluate import evaluate

MASK = cv2.line(np.zeros((40, 60, 3), np.uint8), (5, 5), (50, 30), (255, 255, 255), 8)
BOX = {"points": [[5, 5], [50, 30]], "shape_type": "rectangle"}


@pytest.fixture
def data(tmp_path, labelled):
    labelled(tmp_path / "data/good.json")
    return tmp_path / "data"


def scene(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return cv2.resize(coarse, (60, 40))


def embedded(pixels, format="PNG"):
    return base64.b64encode(encode_image(pixels, format)).decode()


def read(data, **options):
    loaded = load(data, data.parent / "work", **options)
    return {e.name: e for e in loaded.dataset.examples if e.name != "good"}, " ".join(loaded.remarks)


@pytest.mark.parametrize(
    ("label", "named", "pictures", "right"),
    [
        ("labels/s", "s.jpg", ["labels/s.png*", "images/s.jpg"], 1),
        ("labels/s", "s.png", ["labels/s.png*", "images/s.png"], 1),
        ("labels/s", "s.jpg", ["labels/s.png", "images/s.jpg"], 1),
        ("labels/s", "../images/t.jpg", ["labels/s.png", "images/t.jpg"], 1),
        ("labels/s", "t.jpg", ["labels/s.png*", "images/t.jpg"], 1),
        ("labels/2017/s", "s.jpg", ["images/2016/s.jpg", "images/2017/s.jpg"], 1),
        ("labels_aqua/s", "s.jpg", ["images_aqua/s.jpg", "images_terra/s.jpg"], 0),
        ("labels/s", "D:\\x\\terra\\s.jpg", ["aqua/s.jpg", "terra/s.jpg"], 1),
        ("labels/s", "s.jpg", ["aqua/s.jpg", "terra/s.jpg"], "could label any of aqua/s.jpg, terra/s.jpg"),
        ("s", "good.png", ["s.png"], "could label any of good.png, s.png"),
        ("labels/2017/s", "s.jpg", ["images/2016/s.jpg"], "another file's"),
        ("labels/val/s", "s.jpg", ["images/train/s.jpg"], "another file's"),
        ("labels/s", "s.jpg", ["labels/s.png*"], "seems to be a mask"),
    ],
)
def test_a_file_gets_its_own_picture_or_none(data, labelled, label, named, pictures, right):
    labelled(data / f"{label}.json", image=False, imagePath=named)
    for seed, name in enumerate(pictures):
        write_image(data / name.rstrip("*"), MASK if "*" in name else scene(seed))
    examples, remarks = read(data)
    if isinstance(right, int):
        assert examples[label].image == data / pictures[right]
    else:
        assert not examples and right in remarks


def test_the_embedded_picture_decides(data, labelled):
    for seed, name in enumerate(["s.png", "x/s.png", "t.png"]):
        write_image(data / name, scene(seed))
    labelled(data / "s.json", image=False, imageData=embedded(scene(1), "JPEG"))
    labelled(data / "t.json", image=False, imageData=embedded(scene(3)))
    examples, remarks = read(data)
    assert examples["s"].image == data / "x/s.png"
    assert np.array_equal(examples["t"].pixels(), scene(3)) and "t.json holds an image unlike" in remarks


def test_a_mask_shape_is_a_track(data, labelled):
    shape = {"shape_type": "mask", "points": [[10, 20], [69, 59]], "mask": embedded(MASK[..., 0] // 255)}
    labelled(data / "s.json", [shape | {"label": "Ship tracks"}], (70, 80))
    mask, (line,) = read(data)[0]["s"].truth()
    assert np.array_equal(mask[20:60, 10:70], MASK[..., 0] > 0)
    assert line.mean(axis=0) == pytest.approx([37.5, 37.5], abs=2)


@pytest.mark.parametrize(
    "shapes",
    [
        [BOX],
        [BOX, [[5, 30], [50, 5]]],
        [BOX | {"shape_type": "mask", "mask": "AAAA"}],
        [[[0.1, 0.1], [0.8, 0.7]]],
        [[[1, "x"], [2, 2]]],
        [{"points": BOX["points"], "label": "ship trail"}],
        [{"points": BOX["points"], "label": ""}],
    ],
)
def test_a_picture_whose_track_cannot_be_used_is_not_an_empty_one(data, labelled, shapes):
    labelled(data / "s.json", shapes)
    examples, remarks = read(data, unlabelled_empty=True)
    assert not examples and "s.json is left out, as its tracks are not all known" in remarks
    assert evaluate(data, data).images == 1


def test_other_labels_are_background_once_the_tracks_are_named(data, labelled):
    labelled(data / "s.json", [BOX | {"label": "coast"}])
    assert read(data, labels=["shiptrack"])[0]["s"].tracks == []


@pytest.mark.parametrize(
    ("name", "text", "form"),
    [
        ("annotations.xml", '<annotations><image name="images/s.png"/></annotations>', "CVAT"),
        ("coco.json", json.dumps({"images": [{"file_name": "s.png"}], "annotations": []}), "COCO"),
        ("labels/s.txt", "0 0.5 0.5 0.1 0.2", "YOLO"),
        ("masks/s_mask.png", "", "Mask pictures"),
    ],
)
def test_labels_of_another_form_are_named_and_their_picture_is_not_empty(data, name, text, form):
    write_image(data / "images/s.png", scene(0))
    write_image(data / "images/clear.png", scene(1))
    (data / name).parent.mkdir(exist_ok=True)
    (data / name).write_bytes(text.encode() or encode_image(MASK, "PNG"))
    examples, remarks = read(data, unlabelled_empty=True)
    assert list(examples) == ["images/clear"] and f"{name} may label it" in remarks
    assert np.array_equal(examples["images/clear"].pixels(), read_image(data / "images/clear.png"))
    (data / "good.json").unlink()
    with pytest.raises(CloudtracksError, match=f"(?=.*{form}).*{name}"):
        read(data)
