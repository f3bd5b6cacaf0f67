"""TIFFs and 16-bit PNGs, through GDAL: Pillow misreads some of their layouts, and ignores nodata."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags

from cloudtracks.errors import CloudtracksError

# A plain TIFF is welcome. Threads read them, so catch_warnings would not be safe.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module="rasterio")

_WANTED = "Give an 8-bit colour picture."


@contextmanager
def opened(path: Path, driver: str = "GTiff") -> Iterator[rasterio.DatasetReader]:
    try:
        with rasterio.open(path.resolve(), driver=driver) as file:
            yield file
    except rasterio.errors.RasterioError as error:
        raise CloudtracksError(f"{path} cannot be read: {error.__cause__ or error}") from error


def read_colours(path: Path, file: rasterio.DatasetReader) -> np.ndarray:
    """8-bit RGB in the order that it is stored. What has no data, or is transparent, comes out black."""
    if file.dtypes[0] not in ("uint8", "uint16"):
        raise CloudtracksError(f"{path} holds {file.dtypes[0]} values, which are not colours. {_WANTED}")
    bands = _shown_bands(path, file)
    values, seen = np.dstack([file.read(band) for band in bands]), np.ones(file.shape, bool)
    if MaskFlags.all_valid not in file.mask_flag_enums[bands[0] - 1]:
        seen = file.read_masks(bands).any(axis=0)
    if ColorInterp.alpha in file.colorinterp:  # GDAL's mask ignores it beside nodata or further bands.
        seen &= file.read(file.colorinterp.index(ColorInterp.alpha) + 1) > 0
    if file.colorinterp[bands[0] - 1] == ColorInterp.palette:
        table = np.array(list(file.colormap(bands[0]).values()), np.uint8)
        pixels = table[values[..., 0], :3]
    else:
        bits = int(file.tags(bands[0], "IMAGE_STRUCTURE").get("NBITS", 8 * values.itemsize))
        if bits == 16:
            _check_depth(path, values[seen])
        pixels = values >> (bits - 8) if bits > 8 else values * (255 // (2**bits - 1)) if bits < 8 else values
        pixels = pixels.astype(np.uint8, copy=False)
        if file.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES":
            pixels = 255 - pixels
    if pixels.shape[2] == 1:
        pixels = pixels.repeat(3, axis=2)
    pixels[~seen] = 0
    return pixels


def _shown_bands(path: Path, file: rasterio.DatasetReader) -> list[int]:
    """Those named or marked red, green and blue; or else the only one, or the first three."""
    colours, marks = ("red", "green", "blue"), [mark.name for mark in file.colorinterp]
    for names in ([(text or "").strip().lower() for text in file.descriptions], marks):
        if set(colours) <= set(names):
            return [names.index(colour) + 1 for colour in colours]
    bands = [band for band, mark in enumerate(marks, 1) if mark != "alpha"]
    if len(bands) == 1 and file.subdatasets:
        raise CloudtracksError(f"{path} has {len(file.subdatasets)} pages of one band each. {_WANTED}")
    if len(bands) not in (1, 3, 4):
        raise CloudtracksError(
            f"{path} has {len(bands)} bands, and marks none as red, green and blue. {_WANTED}"
        )
    return bands[:3]


def _check_depth(path: Path, values: np.ndarray) -> None:
    """Data of fewer bits looks black, and the file does not say which value is white."""
    # The highest value is often a fill, and a few hot pixels prove nothing.
    values = values[values < 65535]
    if np.count_nonzero(values >> 14) <= values.size // 1000:
        used = int(np.percentile(values, 99.8)).bit_length() if values.size else 0
        raise CloudtracksError(
            f"{path} holds uint16 values, but uses only {used} of their 16 bits. {_WANTED}"
        )
