"""Read and write pictures as (rows, columns, 3) uint8 RGB."""

import hashlib
import io
import re
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import replacing

COLOURS = ("red", "green", "blue")
MAX_PIXELS = 60_000_000
OVERLAY = ".overlay.png"

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
SUFFIXES = {*_FORMATS, ".bmp", ".jfif", ".webp"}

# For each EXIF orientation: whether a viewer swaps rows and columns, and then the direction of each.
type Turn = tuple[bool, int, int]
_TURNS: dict[object, Turn] = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_MARK = re.compile(rb"cloudtracks [0-9a-f]{16}")
# The bytes of a PNG text chunk, or of a JPEG comment, that lie before and after its text.
_AROUND_MARK = {"PNG": (17, 4), "JPEG": (4, 0), "TIFF": (0, 0)}


def read_image(path: Path | str, at_least: tuple[int, int] | None = None) -> np.ndarray:
    """Read a picture as a viewer shows it.

    Args:
        path: A PNG, JPEG, TIFF or other picture file.
        at_least: Rows and columns. A larger JPEG is reduced towards them as it is decoded, which is quicker.

    Returns:
        RGB as uint8. Transparent pixels, which is how satpy marks gaps, are black.

    Example:
        ```python
        image = cloudtracks.read_image("scene.png")
        ```
    """
    path = Path(path)
    start = _start(path)
    if is_tiff(path) or (start.startswith(b"\x89PNG") and start[24:25] == b"\x10"):  # 16 bits a sample
        from cloudtracks import rasters  # GDAL is slow to load.

        with rasters.opened(path, "GTiff" if is_tiff(path) else "PNG") as file:
            _check_size(path, file.width * file.height)
            return _turned(rasters.read_colours(path, file), turn_of(path))
    with _opened(path) as image:
        if image.mode in ("I", "F") or image.mode.startswith("I;"):
            raise CloudtracksError(f"{path} has one deep channel. Give an 8-bit colour composite.")
        turn = _turn(path, image.getexif())
        if at_least:
            image.draft(None, at_least if turn[0] else at_least[::-1])
        if not image.has_transparency_data:
            return _turned(np.array(image.convert("RGB")), turn)
        pixels = np.array(image.convert("RGBA"))
        return _turned(pixels[..., :3] * (pixels[..., 3:] > 0), turn)


def image_shape(path: Path) -> tuple[int, int]:
    if is_tiff(path):
        from cloudtracks import rasters

        with rasters.opened(path) as file:
            rows, columns = file.shape
    else:
        with _opened(path) as image:
            columns, rows = image.size
    return (columns, rows) if turn_of(path)[0] else (rows, columns)


def turn_of(path: Path) -> Turn:
    if not is_tiff(path):
        with _opened(path) as image:
            return _turn(path, image.getexif())
    # GDAL does not give this tag, and Pillow opens only some layouts.
    start = _start(path)
    header = b"II+\0" + start[4:16] if b"+" in start[2:4] else start[:8]  # Pillow knows BigTIFF only so.
    tags = TiffImagePlugin.ImageFileDirectory_v2(header, prefix=start[:2])
    with path.open("rb") as file:
        file.seek(tags.next)
        tags.load(file)
        return _turn(path, tags)


def _turn(path: Path, tags: Mapping[int, object]) -> Turn:
    try:
        return _TURNS.get(tags.get(ExifTags.Base.Orientation), _TURNS[1])
    except IndexError:
        raise CloudtracksError(f"{path} has a damaged orientation tag. Save the picture again.") from None


def _turned(pixels: np.ndarray, turn: Turn) -> np.ndarray:
    swapped, down, across = turn
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across])


def is_tiff(path: Path) -> bool:
    """By its content, as a name may mislead."""
    return _start(path).startswith(tuple(TiffImagePlugin.PREFIXES))


def _start(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:  # Opening it as a picture names the cause.
        return file.read(32)
    return b""


def pictures_in(folder: Path) -> list[Path]:
    """Leaves out hidden files and our own overlays."""
    found = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES]
    if not (found := [p for p in found if not p.name.endswith(OVERLAY) and not p.name.startswith(".")]):
        raise CloudtracksError(f"{folder} holds no PNG, JPEG or TIFF picture.")
    return found


def find_pictures(paths: Sequence[Path]) -> list[Path]:
    """Files, and those in folders, each once. Results are named by stem, so no two may share one."""
    by_stem: dict[str, Path] = {}
    for path in (path for given in paths for path in (pictures_in(given) if given.is_dir() else [given])):
        first = by_stem.setdefault(path.stem.casefold(), path)
        if first.resolve() != path.resolve():
            raise CloudtracksError(f"{first} and {path} would both write results as {path.stem}. Rename one.")
    return list(by_stem.values())


def stem_of(name: Path | str) -> str:
    """What identifies a picture, whose suffix and letter case may change when it is copied or resized."""
    path = Path(name)
    return (path.stem if path.suffix.lower() in SUFFIXES else path.name).casefold()


def _check_size(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> CloudtracksError:
    return CloudtracksError(f"{path} has over {MAX_PIXELS:,} pixels. Cut it into parts.")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            _check_size(path, image.width * image.height)
            yield image
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Image.UnidentifiedImageError as error:
        raise CloudtracksError(f"{path} is not a picture. Give a PNG, JPEG or TIFF composite.") from error
    except (OSError, SyntaxError) as error:
        raise CloudtracksError(f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}.") from error


def write_image(path: Path, pixels: np.ndarray) -> None:
    """The suffix chooses the format. Only a picture that is still as this wrote it is replaced."""
    if not (format := _FORMATS.get(path.suffix.lower())):
        raise CloudtracksError(f"{path}: end the picture's name in .png, .jpg or .tif.")
    content = encode_image(pixels, format)
    if path.exists() and path.stat().st_size and not is_marked(path):
        with suppress(CloudtracksError, OSError):
            if path.read_bytes() == content or np.array_equal(read_image(path), pixels):
                return
        raise CloudtracksError(
            f"{path} is not as cloudtracks wrote it, and would be lost. Move it, or choose another --out."
        )
    with replacing(path) as partial:
        partial.write_bytes(_marked(content, format))


def encode_image(pixels: np.ndarray, format: str) -> bytes:
    if format == "PNG" and pixels.shape[2:] == (3,):  # OpenCV is twice as quick.
        return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format, compress_level=1, quality=92)
    return buffer.getvalue()


def _marked(content: bytes, format: str) -> bytes:
    """The mark has a digest of the rest, because editors carry comments over to what they save."""
    text = b"cloudtracks " + hashlib.sha256(content).hexdigest()[:16].encode()
    if format == "PNG":
        chunk = b"tEXtSoftware\0" + text
        at, mark = 33, struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    elif format == "JPEG":
        at, mark = 20, b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text
    else:  # A TIFF's readers follow offsets, and never reach what comes last.
        at, mark = len(content), text
    return content[:at] + mark + content[at:]


def is_marked(path: Path) -> bool:
    """Whether the file is just as `write_image` left it."""
    format = _FORMATS[path.suffix.lower()]
    if not path.is_file() or not (found := _MARK.search(content := path.read_bytes())):
        return False
    before, after = _AROUND_MARK[format]
    return _marked(content[: found.start() - before] + content[found.end() + after :], format) == content
