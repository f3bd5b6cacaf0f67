import shutil

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudtracks.detect.bundle import STARTER, Bundle, Manifest
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import image_shape, read_image, write_image
from cloudtracks.patterns import model
from cloudtracks.patterns.maps import VIEWS
from cloudtracks.patterns.masks import SHAPE
from cloudtracks.patterns.placement import Placement
from cloudtracks.patterns.predict import predict_files
from cloudtracks.patterns.scenes import read_scene
from cloudtracks.patterns.score import score_files
from cloudtracks.patterns.tables import read_masks
from tests import kaggle

# pytest undoes the filter that the product sets.
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

NORTH_WEST = {0: (0, 0, 0.5, 0.5)}


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """Its network knows the simulated patterns by their colours."""

    def network(planes):
        cover = (abs(planes - kaggle.COLOURS[..., None, None]).max(axis=1) < 60).astype(np.float32)
        return np.concatenate([cover, np.ones_like(cover) * cover.max(axis=(1, 2), keepdims=True)])[None]

    network.size = (64, 96)
    monkeypatch.setattr(model, "OnnxNetwork", lambda *_: network)
    (folder := tmp_path / "model").mkdir()
    (folder / "1.onnx").touch()
    cutoffs = {"patterns": [{"min_area": 0.05}] * 4}
    parameters = {"views": list(VIEWS), "cutoffs": cutoffs, "areas": {"curves": [(1, 0)] * 4}}
    manifest = Manifest(name="colours", kind="patterns", recipe="", trained_on="", parameters=parameters)
    return Bundle.seal(folder, manifest, ["1.onnx"]).folder


def geotiff(path, pixels, crs, bounds, **options):
    rows, columns = pixels.shape[:2]
    west, south, east, north = bounds
    transform = rasterio.Affine((east - west) / columns, 0, west, 0, (south - north) / rows, north)
    with rasterio.open(path, "w", "GTiff", columns, rows, 3, crs, transform, pixels.dtype, **options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def km2(*bounds):
    return (
        abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(*bounds).segmentize(0.1))[0]) / 1e6
    )


def test_results_print_as_a_few_lines_and_no_gap_prints_as_zero(bundle):
    segmenter, pixels = model.PatternModel(bundle), kaggle.picture(NORTH_WEST)
    assert segmenter.bundle.model_id in repr(segmenter) and len(repr(segmenter.bundle)) < 300
    fish, flower, *_ = repr(segmenter.predict(pixels)).splitlines()
    assert fish.startswith("Fish: presence 1.00, 2") and flower.startswith("Flower: presence 0.00, 0.0%")
    assert repr(segmenter.predict(0 * pixels)) == "Nothing was observed."


def test_pictures_of_any_size_give_a_submission_and_overlays(bundle, tmp_path):
    write_image(tmp_path / "in/large.jpg", kaggle.picture(NORTH_WEST, (1400, 2100)))
    write_image(
        tmp_path / "in/square.png", kaggle.picture({2: (0.5, 0, 1, 1), 3: (0, 0, 0.1, 0.1)}, (100, 100))
    )
    done = predict_files([tmp_path / "in"], bundle, tmp_path / "out/found.csv")
    assert [path.name for path in done.written] == ["found.csv", "found-overlays"]
    assert repr(done).startswith("Segmented 2 of 2 images.\nWrote ")
    lines = (tmp_path / "out/found.csv").read_text().splitlines()
    assert lines[0] == "Image_Label,EncodedPixels" and lines[2:5] == [
        f"large.jpg_{pattern}," for pattern in ("Flower", "Gravel", "Sugar")
    ]
    table = read_masks(tmp_path / "out/found.csv")
    assert (table.masks("large.jpg")[0] == kaggle.box(SHAPE, *NORTH_WEST[0])).mean() > 0.995
    assert table.masks("square.png").mean(axis=(1, 2)) == pytest.approx([0, 0, 0.5, 0], abs=0.01)
    assert read_image(tmp_path / "out/found-overlays/square.overlay.png").shape[1] == 525


def test_a_bad_image_is_named_and_gets_no_rows(bundle, tmp_path):
    write_image(good := tmp_path / "good.png", kaggle.picture({}))
    (bad := tmp_path / "bad.jpg").write_text("no picture")
    deep = geotiff(
        tmp_path / "deep.tif",
        kaggle.picture({}).astype("uint16"),
        "EPSG:4326",
        (0, 0, 21, 14),
        photometric="rgb",
    )
    off = geotiff(tmp_path / "off.tif", kaggle.picture({}), "EPSG:4326", (0, 0, 2e6, 1e6))
    done = predict_files([bad, deep, off, good], bundle, tmp_path / "found.csv")
    causes = ("bad.jpg is not a picture", "deep.tif holds uint16", "off.tif cannot be placed")
    assert all(cause in str(error) for cause, error in zip(causes, done.errors, strict=True))
    assert list(read_masks(tmp_path / "found.csv").runs) == ["good.png"]
    with pytest.raises(CloudtracksError, match=r"no image .*absent\.jpg"):
        predict_files([good, tmp_path / "absent.jpg"], bundle, tmp_path / "found.csv")
    with pytest.raises(CloudtracksError, match="finds ship tracks"):
        predict_files([good], STARTER, tmp_path / "found.csv")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"min_area"', '"minarea"', r"bundle\.json .* cutoffs\.patterns\.0\.minarea"),
        ("0.05", "5", r"min_area 5: Input should be less than or equal to 1"),
        ('"dim"', '"dark"', r"bundle\.json .* views\.3"),
    ],
)
def test_a_mistyped_parameter_is_named_and_not_left_at_its_default(bundle, old, new, cause):
    (bundle / "bundle.json").write_text((bundle / "bundle.json").read_text().replace(old, new))
    with pytest.raises(CloudtracksError, match=cause):
        model.PatternModel(bundle)


def test_labels_and_other_files_are_not_overwritten(bundle, tmp_path):
    data = kaggle.write_folder(tmp_path / "data", 1)
    for name in ("train.csv", "splits.csv"):
        with pytest.raises(CloudtracksError, match="would be lost"):
            predict_files([data / "train_images"], bundle, data / name)
    labels = kaggle.write_table(tmp_path / "labels.csv", {"a.png": NORTH_WEST}, (1400, 2100))
    small = kaggle.write_table(tmp_path / "small.csv", {"a.png": NORTH_WEST})
    predict_files([data / "train_images"], bundle, corrected := tmp_path / "corrected.csv")
    kaggle.write_table(corrected, {"000.png": NORTH_WEST})
    (tmp_path / "tracks.parquet").write_text("someone's")
    for out in (labels, small, corrected, tmp_path / "tracks.csv"):
        with pytest.raises(CloudtracksError, match="would be lost"):
            predict_files([data / "train_images"], bundle, out, box="0,0,21,14")
    predict_files([data / "train_images"], bundle, tmp_path / "tracks.csv")
    assert (tmp_path / "tracks.parquet").read_text() == "someone's"


def test_edits_saved_during_or_after_a_run_are_kept(bundle, tmp_path, monkeypatch):
    write_image(image := tmp_path / "a.png", kaggle.picture(NORTH_WEST))
    predict_files(image, bundle, out := tmp_path / "found.csv", "0,0,21,14")
    geopandas.read_parquet(polygons := tmp_path / "found.parquet")[:1].to_parquet(polygons)
    with pytest.raises(CloudtracksError, match=r"found\.parquet is not as `predict` left it"):
        predict_files(image, bundle, out, "0,0,21,14")
    predict_files(str(image), bundle, out)
    assert len(geopandas.read_parquet(polygons)) == 1
    monkeypatch.setattr("cloudtracks.patterns.outputs.write_image", lambda *_: out.write_text("an edit"))
    with pytest.raises(CloudtracksError, match=r"found\.csv is not as `predict` left it"):
        predict_files(image, bundle, out)
    assert out.read_text() == "an edit"


def test_a_rerun_leaves_no_polygons_or_overlays_of_the_run_before(bundle, tmp_path):
    write_image(image := tmp_path / "a.png", kaggle.picture(NORTH_WEST))
    for box in ("0,0,21,14", "1,0,22,14", None):
        predict_files([image], bundle, tmp_path / "found.csv", box)
        assert (tmp_path / "found.parquet").exists() == bool(box)
    predict_files([image.rename(tmp_path / "b.png")], bundle, tmp_path / "found.csv")
    assert [path.name for path in (tmp_path / "found-overlays").iterdir()] == ["b.overlay.png"]


@pytest.mark.parametrize(
    "options", [{"photometric": "minisblack", "interleave": "band"}, {"compress": "lerc"}]
)
def test_each_layout_of_tiff_gives_the_same_pixels(tmp_path, options):
    pixels = kaggle.picture(NORTH_WEST)
    image = geotiff(tmp_path / "a.TIF", pixels, "EPSG:4326", (0, 0, 21, 14), **options)
    assert np.array_equal(read_scene(image, SHAPE), pixels) and image_shape(image) == (64, 96)


def test_a_box_across_180_gives_polygons_and_fractions_of_the_observed_area(bundle, tmp_path):
    pixels = kaggle.picture(NORTH_WEST, (350, 525))
    pixels[:, 420:] = 0
    write_image(tmp_path / "in/gap.png", pixels)
    write_image(tmp_path / "in/night.png", 0 * pixels)
    predict_files([tmp_path / "in"], bundle, tmp_path / "found.csv", box="175,10,-165,24")
    rows = geopandas.read_parquet(tmp_path / "found.parquet").set_index(["image", "pattern"])
    fish, sugar = rows.loc["gap.png", "Fish"], rows.loc["gap.png", "Sugar"]
    expected = shapely.box(175, 17, 180, 24) | shapely.box(-180, 17, -175, 24)
    assert rows.crs.equals("OGC:CRS84") and fish.geometry.is_valid and (fish.geometry ^ expected).area < 1
    assert fish.observed_km2 == pytest.approx(km2(0, 10, 16, 24), rel=1e-3)
    assert fish.area_fraction == pytest.approx(km2(0, 17, 10, 24) / km2(0, 10, 16, 24), rel=0.01)
    assert sugar.geometry is None and sugar.area_fraction == pytest.approx(np.exp(-model.LOG_ODDS), rel=0.01)
    assert rows.loc["night.png"][["presence", "area_km2", "area_fraction"]].isna().all(axis=None)


def test_a_geotiff_is_placed_by_its_own_projection_and_its_nodata_is_not_observed(bundle, tmp_path, caplog):
    pixels = kaggle.picture(NORTH_WEST, (200, 300))
    pixels[:, 240:] = 255
    crs = "+proj=laea +lat_0=15 +lon_0=-50 +datum=WGS84"
    image = geotiff(tmp_path / "a.tif", pixels, crs, (-1.2e6, -8e5, 1.2e6, 8e5), nodata=255, compress="lzw")
    predict_files([image], bundle, tmp_path / "found.csv", box=(0, 0, 21, 14), overlays=False)
    rows = geopandas.read_parquet(tmp_path / "found.parquet")
    assert rows.to_crs(crs).geometry[0].bounds == pytest.approx((-1.2e6, 0, 0, 8e5), abs=5e3)
    assert rows.observed_km2[0] == pytest.approx(1920 * 1600, rel=0.005)
    assert rows.area_fraction.tolist() == pytest.approx([0.25 / 0.8, 0, 0, 0], abs=0.003)
    assert not caplog.text and not (tmp_path / "found-overlays").exists()
    predict_files([geotiff(image, pixels, crs, (0, 0, 3e5, 2e5))], bundle, tmp_path / "found.csv")
    assert "a.tif is far from Kaggle's 21° by 14°" in caplog.text


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(-180, 179), st.sampled_from([21, 100]))
def test_an_outline_is_valid_and_has_the_area_of_its_mask(seed, west, width):
    mask = np.kron(np.random.default_rng(seed).random((5, 7)) < 0.6, np.ones((70, 75), bool))
    shape = Placement.in_box((west, -7, (west + width + 179) % 360 - 179, 7), SHAPE).outline(mask)
    assert shape.is_valid and shapely.box(-180, -7, 180, 7).covers(shape)
    assert shape.area == pytest.approx(mask.mean() * width * 14)


def test_a_users_picture_is_kept_and_a_submission_is_not_truth(bundle, tmp_path):
    write_image(image := tmp_path / "a.png", kaggle.picture(NORTH_WEST))
    predict_files(image, bundle, out := tmp_path / "found.csv")
    with pytest.raises(CloudtracksError, match=r"copy\.csv is uncorrected model output"):
        score_files(shutil.copy(out, tmp_path / "copy.csv"), out)
    (overlay := tmp_path / "found-overlays/a.overlay.png").write_text("theirs")
    (error,) = predict_files(image, bundle, out).errors
    assert "a.overlay.png is not as cloudtracks wrote it" in str(error) and overlay.read_text() == "theirs"
