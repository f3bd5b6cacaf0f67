import io
import zipfile

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.masks import SHAPE, decode, dice_of, encode, format_runs, parse_runs
from cloudtracks.patterns.scenes import observed, read_scene
from cloudtracks.patterns.tables import read_masks, write_submission
from tests import kaggle

CLEAN = (
    "Image_Label,EncodedPixels\na_1.jpg_Fish,1 3 352 2\na_1.jpg_Flower,\na_1.jpg_Gravel,\na_1.jpg_Sugar,9 1\n"
)
BOXES = {"a.png": {0: (0.2, 0.2, 0.6, 0.8), 3: (0, 0, 0.04, 0.5)}}


def read(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8", newline="")
    return read_masks(tmp_path / "labels.csv")


def test_runs_count_from_one_and_go_down_the_columns():
    assert np.argwhere(decode(parse_runs("1 2 350 2 183750 1"))).tolist() == [
        [0, 0], [0, 1], [1, 0], [349, 0], [349, 524],
    ]  # fmt: skip


@given(st.integers(0, 1000), st.sampled_from([0, 0.001, 0.01, 0.999, 1]))
def test_a_mask_survives_its_code(seed, share):
    mask = np.random.default_rng(seed).random(SHAPE) < share
    assert (text := format_runs(encode(mask))) == kaggle.runs(mask)
    assert np.array_equal(decode(parse_runs(text)), mask)


@given(st.text("0123456789  -.e\t٣", max_size=30))
def test_any_text_is_refused_or_gives_ordered_runs(text):
    try:
        edges = parse_runs(text)
    except ValueError:
        return
    words = [] if text.strip() == "-1" else text.split()  # Kaggle's sign for an empty mask
    assert format_runs(edges).split() == [str(int(word)) for word in words]
    assert (np.diff(edges, prepend=0) >= 0).all()


def test_dice_is_one_for_two_empty_masks_and_zero_for_one():
    half, empty = kaggle.box(SHAPE, 0, 0, 1, 0.5), np.zeros(SHAPE, bool)
    scores = dice_of(np.stack([empty, half, empty, half]), np.stack([empty, empty, half, ~empty]))
    assert scores.tolist() == pytest.approx([1, 0, 0, 2 / 3])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "Cloud labels,\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("Image_Label,EncodedPixels", '"image label", "ENCODED_PIXELS"').replace("Fish", "FISH"),
        CLEAN.replace(",\n", ",NaN\n"),
        CLEAN.replace(",\n", ",-1\n"),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert np.array_equal(read(tmp_path, text).masks("a_1.jpg"), read(tmp_path, CLEAN).masks("a_1.jpg"))


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ("1 3 7", "no length"),
        ("1 3.5", "'3.5' is not a positive whole number"),
        ("-1 3", "'-1' is not"),
        ("0 4", "count from 1"),
        ("10 5 12 5", "the run at 12 starts before"),
        ("183750 2", "ends at pixel 183,751, outside a mask 525 wide"),
        ("1 " + "9" * 30, "larger than any image"),
    ],
)
def test_a_malformed_row_is_named(tmp_path, runs, cause):
    with pytest.raises(CloudtracksError, match=rf"labels\.csv, line 5 \(a_1\.jpg_Sugar\): .*{cause}"):
        read(tmp_path, CLEAN.replace("9 1", runs)).masks("a_1.jpg")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("a_1.jpg_Gravel,\n", ""), "has no row a_1.jpg_Gravel"),
        (CLEAN + "a_1.jpg_Fish,\n", "line 6 .* line 2 has this image and pattern already"),
        (CLEAN + "a_1.jpg_Cirrus,\n", "line 6 .* one of Fish"),
        (CLEAN.replace("9 1", "9,1"), "line 5 has more columns"),
        (CLEAN.replace("9 1", '"9 1'), "line 5: unexpected end"),
        (CLEAN.partition("\n")[2], "has no header"),
        (CLEAN.partition("\n")[0], "has no rows"),
    ],
)
def test_a_broken_table_is_explained(tmp_path, text, cause):
    with pytest.raises(CloudtracksError, match=cause):
        read(tmp_path, text)


def test_a_name_that_a_spreadsheet_would_run_stays_text(tmp_path):
    names = ["=1+1.jpg", "'=1+1.jpg", "'plain.jpg", 'a,"b".jpg']
    write_submission(tmp_path / "out.csv", {name: [np.zeros(0, int)] * 4 for name in names})
    assert not any(line.startswith("=") for line in (tmp_path / "out.csv").read_text().splitlines())
    assert list(read_masks(tmp_path / "out.csv").runs) == names


@pytest.mark.parametrize("grid", [(1400, 2100), (350, 525), (700, 1050)])
def test_labels_are_read_on_the_grid_that_they_were_counted_on(tmp_path, grid):
    kaggle.write_table(tmp_path / "train.csv", BOXES, grid)
    kaggle.write_image(tmp_path / "train_images/a.jpg", kaggle.picture({}, (700, 1050)))
    folder = KaggleFolder(tmp_path)
    assert folder.grid("a.png") == grid
    assert np.array_equal(folder.table.masks("a.png", grid)[0], kaggle.box(SHAPE, *BOXES["a.png"][0]))


@pytest.mark.parametrize("grid", [(700, 1050), (384, 576), (525, 350)])
def test_labels_on_an_unknown_grid_are_refused(tmp_path, grid):
    with pytest.raises(CloudtracksError, match=f"columns of {grid[0]} pixels"):
        read_masks(kaggle.write_table(tmp_path / "train.csv", BOXES, grid)).grid()


def test_a_held_out_image_cannot_leak_through_its_group_or_a_copy(tmp_path):
    kaggle.write_folder(tmp_path, 2)
    kaggle.write_image(tmp_path / "test_images/001.jpg", kaggle.picture({}))
    assert [path.name for path in KaggleFolder(tmp_path).unlabelled()] == ["unlabelled.png"]
    (tmp_path / "splits.csv").write_text("image,split,group\n000,train,may\n001,test,may")
    with pytest.raises(CloudtracksError, match="line 3: the group may is in two splits"):
        _ = KaggleFolder(tmp_path).splits


def test_a_missing_image_or_split_is_named(tmp_path):
    kaggle.write_folder(tmp_path, 6)
    (tmp_path / "train_images/004.png").unlink()
    (tmp_path / "splits.csv").write_text("Image;Split\n000.png;Training\n")
    with pytest.raises(CloudtracksError, match=r"train_images lacks 004\.png"):
        _ = KaggleFolder(tmp_path).images
    with pytest.raises(CloudtracksError, match=r"splits\.csv gives no split for 001\.png"):
        _ = KaggleFolder(tmp_path).splits


def test_the_real_originals_are_read_and_their_labels_avoid_the_gap(real_data):
    folder = KaggleFolder(real_data / "cloud-patterns/full-size")
    for name, path in folder.images.items():
        assert folder.grid(name) == (1400, 2100)
        labelled, seen = folder.table.masks(name, (1400, 2100)).any(axis=0), observed(read_scene(path, SHAPE))
        assert labelled.mean() > 0.05 and seen.mean() > 0.75 and seen[labelled].mean() > 0.99


@pytest.mark.parametrize("suffix", ["zip", "gz", "bz2", "xz"])
def test_a_compressed_table_is_read_and_half_of_one_is_named(tmp_path, suffix):
    path = tmp_path / f"train.csv.{suffix}"
    pandas.read_csv(io.StringIO(CLEAN)).to_csv(path, index=False)
    assert format_runs(KaggleFolder(tmp_path).table.runs["a_1.jpg"][0]) == "1 3 352 2"
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(CloudtracksError, match="cannot be unpacked"):
        read_masks(path)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (["a.csv", "b.csv", "__MACOSX/._a.csv"], "a zip of a.csv, b.csv. "),
        (["[Content_Types].xml"], "a spreadsheet"),
    ],
)
def test_a_zip_that_is_not_one_table_is_named_for_what_it_is(tmp_path, members, cause):
    with zipfile.ZipFile(path := tmp_path / "a.csv", "w") as archive:
        for name in members:
            archive.writestr(name, CLEAN)
    with pytest.raises(CloudtracksError, match=cause):
        read_masks(path)
