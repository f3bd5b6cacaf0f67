"""Read and write pictures as (rows, columns, 3) uint8 RGB."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError

COLOURS = ("red", "green", "blue")
MAX_PIXELS = 60_000_000


def read_image(path: Path) -> np.ndarray:
    """Transparent pixels, which is how satpy marks gaps, come out black."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.mode in ("I", "F") or image.mode.startswith("I;"):
                raise CloudtracksError(f"{path} has one deep channel. Give an 8-bit colour composite.")
            if not image.has_transparency_data:
                return np.array(image.convert("RGB"))
            pixels = np.array(image.convert("RGBA"))
            return pixels[..., :3] * (pixels[..., 3:] > 0)
    except Image.DecompressionBombError as error:
        raise CloudtracksError(f"{path} has over {MAX_PIXELS:,} pixels. Cut it into parts.") from error
    except Image.UnidentifiedImageError as error:
        raise CloudtracksError(f"{path} is not a picture. Give a PNG, JPEG or TIFF composite.") from error
    except (OSError, SyntaxError) as error:
        raise CloudtracksError(f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}.") from error


def write_image(path: Path, pixels: np.ndarray) -> None:
    """The suffix chooses the format."""
    kind = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
    if path.suffix.lower() not in kind:
        raise CloudtracksError(f"{path}: end the picture's name in .png, .jpg or .tif.")
    with replacing(path) as partial:
        if path.suffix.lower() == ".png" and pixels.shape[2:] == (3,):  # OpenCV is twice as quick.
            partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].data)
        else:
            Image.fromarray(pixels).save(partial, kind[path.suffix.lower()], compress_level=1, quality=92)
