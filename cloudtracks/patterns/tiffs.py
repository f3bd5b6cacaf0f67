"""Read TIFFs through GDAL: Pillow misreads some of the layouts that GeoTIFFs have, and ignores nodata."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import COLOURS, check_size, read_image

# A plain TIFF is welcome. Threads read them, so catch_warnings would not be safe.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module="rasterio")


@contextmanager
def opened(path: Path) -> Iterator[rasterio.DatasetReader]:
    try:
        with rasterio.open(path.resolve(), driver="GTiff") as file:
            yield file
    except rasterio.errors.RasterioError as error:
        raise CloudtracksError(f"{path} cannot be read as a TIFF: {error.__cause__ or error}") from error


def read_tiff(path: Path) -> np.ndarray:
    """The bands marked red, green and blue, or else the first three. What has no data comes out black."""
    with opened(path) as file:
        check_size(path, file.width * file.height)
        if file.dtypes[0] != "uint8":
            raise CloudtracksError(
                f"{path} holds {file.dtypes[0]} values. Give an 8-bit true-colour picture."
            )
        if file.count < 3:  # a palette, or grey
            pixels = read_image(path)
        else:
            marked = {colour.name: band for band, colour in enumerate(file.colorinterp, 1)}
            bands = [marked.get(colour, band) for band, colour in enumerate(COLOURS, 1)]
            pixels = np.dstack([file.read(band) for band in bands])
        pixels[file.dataset_mask() == 0] = 0
        return pixels
