"""Segment picture files: a submission, overlays, and polygons for those with a place on the Earth."""

import logging
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loky
import numpy as np

from cloudtracks.errors import CloudtracksError, some
from cloudtracks.images import find_pictures, is_tiff
from cloudtracks.patterns.masks import SHAPE, encode
from cloudtracks.patterns.model import PatternModel
from cloudtracks.patterns.outputs import Outputs
from cloudtracks.patterns.scenes import draw_masks, read_scene
from cloudtracks.progress import progress_bar
from cloudtracks.regions import Box, parse_box

# An image's runs, and its GeoParquet rows.
type _Segmented = tuple[list[np.ndarray], list[dict[str, Any]]]


@dataclass(frozen=True)
class Predicted:
    """What `predict_files` did.

    Attributes:
        images: How many pictures were segmented.
        errors: One for each picture that was not. Such a picture has no rows: it was not seen to be empty.
        written: The files and folders that were written.
    """

    images: int
    errors: list[CloudtracksError]
    written: list[Path]

    def __repr__(self) -> str:
        done = f"Segmented {self.images:,} of {self.images + len(self.errors):,} images."
        return "\n".join(
            [done, *(f"Wrote {path}" for path in self.written), *(f"Error: {e}" for e in self.errors)]
        )


def predict_files(
    images: Sequence[Path | str] | Path | str,
    model: Path | str,
    out: Path | str,
    box: str | Box | None = None,
    overlays: bool = True,
) -> Predicted:
    """Segment picture files, as `cloudtracks patterns predict` does. It needs no extra.

    Args:
        images: True-colour pictures or GeoTIFFs, or folders of them.
        model: A bundle from `cloudtracks patterns train`.
        out: The Kaggle submission, FILE.csv. Beside it go FILE-overlays/ and, if any picture has a place on
            the Earth, FILE.parquet with polygons and areas in km².
        box: West, south, east and north in degrees, for the pictures that do not say where they lie.
        overlays: Whether to draw each picture with its masks.

    Returns:
        What was written, and the errors. A picture that cannot be read does not stop the others.

    Example:
        ```python
        from cloudtracks.patterns.predict import predict_files

        predict_files("scene.jpg", "pattern-model", "found.csv", box=(-61, 10, -40, 24))
        ```
    """
    images = [images] if isinstance(images, Path | str) else images
    outputs, paths = Outputs(Path(out)), find_pictures([Path(image) for image in images])
    if missing := [str(path) for path in paths if not path.exists()]:
        raise CloudtracksError(f"There is no image {some(missing)}.")
    bounds = None if box is None else parse_box(box if isinstance(box, str) else ",".join(map(str, box)))
    outputs.check(polygons=bool(bounds) or any(map(is_tiff, paths)))
    # Images side by side keep the cores busier than threads within a network do.
    cores = loky.cpu_count()
    threads = max(1, min(cores, len(paths)))
    segmenter = PatternModel(model, cores // threads)

    if not segmenter.parameters.areas and (bounds or any(map(is_tiff, paths))):
        logging.warning(f"{model} has no calibration of its areas, which may be biased. Train it again.")

    def segment(path: Path) -> _Segmented | CloudtracksError:
        try:
            return _segment(path, segmenter, bounds, outputs if overlays else None)
        except CloudtracksError as error:
            return error

    runs, rows, errors = {}, [], []
    with ThreadPoolExecutor(threads) as pool, progress_bar("Segmenting", len(paths)) as advance:
        for path, result in zip(paths, pool.map(segment, paths), strict=True):
            if isinstance(result, CloudtracksError):
                errors.append(result)
            else:
                runs[path.name] = result[0]
                rows += result[1]
            advance(1)
    if not runs:
        return Predicted(0, errors, [])
    outputs.write(runs, rows, overlays)
    written = [outputs.submission, *[outputs.overlays] * overlays, *[outputs.polygons] * bool(rows)]
    return Predicted(len(runs), errors, written)


def _segment(path: Path, model: PatternModel, box: Box | None, outputs: Outputs | None) -> _Segmented:
    if any(unicodedata.category(letter) in ("Cs", "Cc") for letter in path.name):
        raise CloudtracksError(f"{str(path)!a} has a name that a table cannot hold. Rename it.")
    pixels, rows = read_scene(path, model.size), []
    found = model.predict(pixels)
    if not found.observed.any():
        logging.warning(f"{path} is all black. Its masks are blank because nothing was observed.")
    elif model.bundle.manifest.recipe != "grey" and not np.ptp(pixels[::8, ::8], axis=2).any():
        logging.warning(f"{path} is grey, but the model reads true colour.")
    if box or is_tiff(path):
        # Their libraries take longer to load than a picture takes to segment.
        from cloudtracks.patterns.placement import Placement, pattern_rows

        if placement := Placement.of(path, box, SHAPE):
            rows = pattern_rows(path, found, placement, model.bundle.model_id)
    if outputs:
        outputs.draw(path, draw_masks(pixels, found.masks))
    return list(map(encode, found.masks)), rows
