import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps, PngImagePlugin
from rasterio.enums import ColorInterp

from cloudtracks.detect.places import Place
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import image_shape, read_image, write_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PIXELS = np.random.default_rng(0).integers(1, 255, (20, 30, 3), np.uint8)
GREY = PIXELS[..., :1]
DEEP = PIXELS.astype(np.uint16)


def tiff(path, pixels, marks=None, **options):
    rows, columns, count = pixels.shape
    with rasterio.open(path, "w", "GTiff", columns, rows, count, dtype=pixels.dtype, **options) as file:
        if marks:
            file.colorinterp = [ColorInterp[mark] for mark in marks.split()]
        file.write(pixels.transpose(2, 0, 1))
    return path


def oriented(path, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(PIXELS).save(path, exif=exif)
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_picture_is_turned_as_its_orientation_says(tmp_path, suffix):
    for orientation in range(1, 9):
        path = oriented(tmp_path / f"a.{suffix}", orientation)
        with path.open("rb") as file:
            shown = np.array(ImageOps.exif_transpose(Image.open(file)))
        assert np.array_equal(read_image(path), shown)
        assert image_shape(path) == ((30, 20) if orientation > 4 else (20, 30))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_geotiff_keeps_each_pixel_in_its_place(tmp_path, orientation):
    with rasterio.open(path := oriented(tmp_path / "a.tif", orientation), "r+") as file:
        file.crs, file.transform = "EPSG:4326", rasterio.Affine(1, 0, 100, 0, -1, 50)
    shown = read_image(path)
    ((lon, lat),) = Place.of(path, None, shown.shape).lon_lat(np.array([(2, 0)]))
    assert np.array_equal(shown[0, 2], PIXELS[int(50 - lat), int(lon - 100)])


@pytest.mark.parametrize(
    ("stored", "options", "shown"),
    [
        (PIXELS, {"photometric": "minisblack", "interleave": "band"}, PIXELS),
        (PIXELS, {"photometric": "minisblack", "bigtiff": "yes"}, PIXELS),
        (PIXELS, {"endianness": "big"}, PIXELS),
        (PIXELS, {"endianness": "big", "bigtiff": "yes"}, PIXELS),
        (PIXELS[..., ::-1], {"photometric": "minisblack", "marks": "blue green red"}, PIXELS),
        (np.dstack([PIXELS, 0 * GREY]), {"photometric": "rgb", "alpha": "unspecified"}, PIXELS),
        (np.dstack([PIXELS, GREY, 0 * GREY]), {"marks": "red green blue undefined alpha"}, 0 * PIXELS),
        (np.dstack([255 - PIXELS, 0 * GREY]), {"photometric": "cmyk"}, PIXELS),
        (DEEP * 257, {}, PIXELS),
        (DEEP * 16, {"nbits": 12}, PIXELS),
        (GREY, {}, GREY.repeat(3, 2)),
        (255 - GREY, {"photometric": "miniswhite"}, GREY.repeat(3, 2)),
        (GREY, {"nodata": GREY[0, 0, 0]}, (GREY * (GREY[0, 0] != GREY)).repeat(3, 2)),
    ],
)
def test_a_tiff_is_read_as_its_tags_say_whatever_its_name(tmp_path, stored, options, shown):
    assert np.array_equal(read_image(tiff(tmp_path / "a.png", stored, **options)), shown)


def test_a_palette_and_a_deep_png_give_their_colours(tmp_path):
    (indexed := Image.fromarray(PIXELS).quantize(200)).save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif"), indexed.convert("RGB"))
    cv2.imwrite(tmp_path / "a.png", DEEP[..., ::-1] * 257)
    assert np.array_equal(read_image(tmp_path / "a.png"), PIXELS)


def test_values_that_are_not_known_colours_are_refused(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.vstack([DEEP * 16, 0 * DEEP + 65535]))
    for path, cause in (
        (tmp_path / "a.png", "only 12 of their 16 bits"),
        (tiff(tmp_path / "b.tif", PIXELS / 255), "float64"),
        (tiff(tmp_path / "c.tif", np.dstack([PIXELS, PIXELS])), "6 bands"),
    ):
        with pytest.raises(CloudtracksError, match=f"{path.name}.*{cause}"):
            read_image(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_only_our_own_picture_is_replaced(tmp_path, suffix):
    for level in (10, 200):
        write_image(path := tmp_path / f"a.{suffix}", 0 * PIXELS + level)
        assert np.all(np.array(Image.open(path)) == level) and np.all(read_image(path) == level)
    Image.fromarray(PIXELS).save(path)
    theirs = path.read_bytes()
    write_image(path, read_image(path))
    with pytest.raises(CloudtracksError, match=rf"a\.{suffix} is not as cloudtracks wrote it"):
        write_image(path, 0 * PIXELS)
    assert path.read_bytes() == theirs


def test_our_picture_is_the_users_once_they_have_drawn_on_it(tmp_path):
    write_image(path := tmp_path / "a.png", PIXELS)
    (info := PngImagePlugin.PngInfo()).add_text("Software", Image.open(path).info["Software"])
    Image.fromarray(255 - PIXELS).save(path, pnginfo=info)
    with pytest.raises(CloudtracksError, match="would be lost"):
        write_image(path, PIXELS)
