import base64
import shutil

import numpy as np
import pytest
import shapely

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image, write_image
from cloudtracks.training.data.examples import Track, draw_mask
from cloudtracks.training.data.load import load
from cloudtracks.training.data.splits import day_of


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def read(data, **options):
    return load(data, data.parent / "work", **options)


def names(loaded):
    return {example.name: example for example in loaded.dataset.examples}


def test_a_zipped_release_is_cut_at_row_1015_with_its_tracks(data, labelled):
    shapes = [
        [[20, 900], [20, 1200]],
        [[5, 5], [30, 90]],
        {"points": [[5, 1500], [30, 1600]], "label": "uncertain"},
    ]
    full = data / "CloudTracks/full"
    image = full / "images/mod2002121.1920D.png"
    labelled(full / "jsons/mod2002121.1920D.json", shapes, (2040, 40), image, imagePath="C:\\gone\\x.png")
    (data / "__MACOSX").mkdir()
    (data / "__MACOSX/._x.json").write_bytes(b"\0")
    loaded = load(data.parent / shutil.make_archive(data, "zip", data), data.parent / "work")
    top, bottom = loaded.dataset.examples
    assert top.name.endswith("1920D_crop_0")
    assert [(len(half.tracks), len(half.uncertain)) for half in (top, bottom)] == [(2, 0), (1, 1)]
    assert np.array_equal(bottom.pixels(), read_image(image)[1015:])
    assert bottom.truth()[0].sum() == 10 * (1200 - 1015 + 1)
    assert not loaded.remarks


def test_an_older_polygon_keeps_its_mask_and_gives_its_centre_line(data, labelled):
    middle = shapely.LineString([(20, 20), (90, 40), (150, 100)])
    outline = list(middle.buffer(5).exterior.coords)
    labelled(data / "a.json", [{"points": outline, "shape_type": "polygon"}], (130, 180))
    (track,) = read(data).dataset.examples[0].tracks
    assert shapely.LineString(track.points).hausdorff_distance(middle) < 3
    assert draw_mask([track], (130, 180)).sum() == pytest.approx(middle.buffer(5.4).area, rel=0.05)
    assert not track.head_known


def test_each_bad_file_and_odd_shape_is_named_and_the_rest_is_read(data, labelled):
    odd = [[[5, 5], [50, 30]], [[5, 5], [50, 30]], [[500, 5], [600, 5]], [[3, 3]], [[1, "x"], [2, 2]]]
    labelled(data / "odd.json", odd)
    labelled(data / "lonely.json", image=False)
    labelled(data / "resized.json", imageHeight=41)
    labelled(data / "cut.json").write_text('{"shapes": [')
    labelled(data / "torn.json").with_suffix(".png").write_bytes(b"\x89PNG")
    labelled(data / "twin.json", image=False)
    shutil.copy(data / "odd.png", data / "twin.png")
    loaded = read(data, unlabelled_empty=True)
    assert [(name, len(example.tracks)) for name, example in names(loaded).items()] == [("odd", 1)]
    expected = {
        "odd.json": ["repeats another", "outside the image", "shape 4 has no length", "shape 5 has points"],
        "lonely.json": ["has no image"],
        "resized.json": ["labels 60 x 41"],
        "cut.json": ["not valid JSON"],
        "torn.json": ["torn.png"],
        "twin.json": ["same as that of odd.json"],
    }
    for name, causes in expected.items():
        for cause in causes:
            assert any(remark.startswith(name) and cause in remark for remark in loaded.remarks), cause


def test_an_embedded_image_is_used(data, labelled):
    picture = labelled(data.parent / "x.json").with_suffix(".png")
    labelled(data / "a.json", image=False, imageData=base64.b64encode(picture.read_bytes()).decode())
    assert np.array_equal(read(data).dataset.examples[0].pixels(), read_image(picture))


def test_an_image_with_no_label_file_is_empty_only_if_that_is_known(data, labelled):
    labelled(data / "a.json")
    labelled(data / "b.json").unlink()
    assert list(names(loaded := read(data))) == ["a"]
    assert "b.png: left out" in loaded.remarks[0]
    assert names(read(data, unlabelled_empty=True))["b"].tracks == []


def test_ready_halves_and_split_lists_are_used(data, labelled):
    for stem in ("a", "a_crop_0", "a_crop_1", "b"):
        labelled(data / f"{stem}.json")
    (data / "train.csv").write_text("image,mask\n/their/disk/a_crop_0.png,/their/disk/a_crop_0.npy\n")
    (data / "val.txt").write_text("a_crop_1\r\n")
    (data / "test_list.txt").write_text("b.png")
    splits = {name: example.split for name, example in names(read(data, splitting="paper")).items()}
    assert splits == {"a_crop_0": "train", "a_crop_1": "validation", "b": "test"}


def test_both_splits_are_70_20_10_and_only_one_keeps_days_together(data, labelled):
    for number in range(40):
        labelled(data / f"{('mod', 'myd')[number % 2]}2010{number // 2 + 1:03}.1920D.json")
    for splitting, together in (("paper", False), ("day", True)):
        dataset = read(data, splitting=splitting, tile=(20, 60)).dataset
        assert [len(dataset.split(name)) for name in ("train", "validation", "test")] == [56, 16, 8]
        assert (len({(day_of(e.name), e.split) for e in dataset.examples}) == 20) == together


def test_a_stretch_that_gives_the_label_away_is_counted(data, labelled):
    labelled(data / "a.json")
    labelled(data / "b.json", [])
    write_image(data / "b.png", read_image(data / "b.png") // 2)
    assert read(data).stretches() == {(True, True): 1, (False, False): 1}


def test_the_fingerprint_follows_the_labels_and_not_the_folder(data, labelled):
    labelled(data / "a.json")
    first = read(data).dataset.fingerprint
    data = data.rename(data.with_name("moved"))
    assert read(data).dataset.fingerprint == first
    labelled(data / "a.json", [[[5, 5], [50, 31]]], image=False)
    assert read(data).dataset.fingerprint != first


def test_a_folder_with_nothing_to_learn_says_why(data, labelled):
    labelled(data / "a.json", image=False)
    with pytest.raises(CloudtracksError, match=r"no labelme file with a track.*a\.json has no image"):
        read(data)


def test_a_mask_is_ten_pixels_wide():
    assert draw_mask([Track(points=[(10, 20), (59, 20)])], (40, 70)).sum() == 500


def test_real_labels_keep_their_own_splits(real_data, tmp_path):
    loaded = load(real_data / "contrails", tmp_path)
    assert [len(loaded.dataset.split(name)) for name in ("train", "validation", "test")] == [24, 5, 10]
    assert sum(len(example.tracks) for example in loaded.dataset.examples) + len(loaded.remarks) == 845


def test_a_real_half_granule_counts_as_equalised(real_data, data, labelled):
    image = next((real_data / "ship-tracks/unlabelled").glob("*.jpg"))
    labelled(data / "a.json", size=(1015, 1354), image=False, imagePath=str(image))
    assert read(data).stretches() == {(True, True): 1}


def test_no_piece_of_a_wide_map_has_a_swaths_width(data, labelled):
    labelled(data / "a.json", size=(40, 2708))
    assert [example.box.shape for example in read(data).dataset.examples] == [(40, 1353)] * 2
