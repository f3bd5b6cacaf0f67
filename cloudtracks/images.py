"""Read and write pictures as (rows, columns, 3) uint8 RGB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError

COLOURS = ("red", "green", "blue")
MAX_PIXELS = 60_000_000
OVERLAY = ".overlay.png"

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}


def read_image(path: Path, at_least: tuple[int, int] | None = None) -> np.ndarray:
    """Transparent pixels, which is how satpy marks gaps, come out black.

    With `at_least` rows and columns, a larger JPEG is reduced as it is decoded, which is quicker.
    """
    with _opened(path) as image:
        if image.mode in ("I", "F") or image.mode.startswith("I;"):
            raise CloudtracksError(f"{path} has one deep channel. Give an 8-bit colour composite.")
        if at_least:
            image.draft(None, at_least[::-1])
        if not image.has_transparency_data:
            return np.array(image.convert("RGB"))
        pixels = np.array(image.convert("RGBA"))
        return pixels[..., :3] * (pixels[..., 3:] > 0)


def image_shape(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return image.height, image.width


def pictures_in(folder: Path) -> list[Path]:
    """Leaves out hidden files and our own overlays."""
    found = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in _FORMATS]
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
    return (path.stem if path.suffix.lower() in _FORMATS else path.name).casefold()


def is_tiff(path: Path) -> bool:
    return _FORMATS.get(path.suffix.lower()) == "TIFF"


def check_size(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> CloudtracksError:
    return CloudtracksError(f"{path} has over {MAX_PIXELS:,} pixels. Cut it into parts.")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            check_size(path, image.width * image.height)
            yield image
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Image.UnidentifiedImageError as error:
        raise CloudtracksError(f"{path} is not a picture. Give a PNG, JPEG or TIFF composite.") from error
    except (OSError, SyntaxError) as error:
        raise CloudtracksError(f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}.") from error


def write_image(path: Path, pixels: np.ndarray) -> None:
    """The suffix chooses the format."""
    if path.suffix.lower() not in _FORMATS:
        raise CloudtracksError(f"{path}: end the picture's name in .png, .jpg or .tif.")
    with replacing(path) as partial:
        if path.suffix.lower() == ".png" and pixels.shape[2:] == (3,):  # OpenCV is twice as quick.
            partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].data)
        else:
            Image.fromarray(pixels).save(partial, _FORMATS[path.suffix.lower()], compress_level=1, quality=92)
