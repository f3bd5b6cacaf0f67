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
from cloudtracks.patterns.masks import encode
from cloudtracks.patterns.model import PatternModel
from cloudtracks.patterns.outputs import Outputs
from cloudtracks.patterns.scenes import draw_masks, read_scene
from cloudtracks.progress import progress_bar
from cloudtracks.regions import Box, parse_box

# An image's runs, and its GeoParquet rows.
type _Result = tuple[list[np.ndarray], list[dict[str, Any]]]


@dataclass(frozen=True)
class Predicted:
    """An image with an error has no rows: it was not seen to be empty."""

    images: int
    errors: list[CloudtracksError]
    written: list[Path]


def predict_files(
    images: Sequence[Path | str] | Path | str,
    model: Path | str,
    out: Path | str,
    box: str | Box | None = None,
    overlays: bool = True,
) -> Predicted:
    """Write `out`, which is FILE.csv, with FILE-overlays/ and perhaps FILE.parquet beside it.

    `box` is west, south, east and north, for the pictures that do not say where they lie.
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

    def segment(path: Path) -> _Result | CloudtracksError:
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


def _segment(path: Path, model: PatternModel, box: Box | None, outputs: Outputs | None) -> _Result:
    if any(unicodedata.category(letter) in ("Cs", "Cc") for letter in path.name):
        raise CloudtracksError(f"{str(path)!a} has a name that a table cannot hold. Rename it.")
    pixels, rows = read_scene(path, model.size), []
    found = model.predict(pixels)
    if not found.observed.any():
        logging.warning(f"{path} is all black. Its masks are blank because nothing was observed.")
    elif not np.ptp(pixels[::8, ::8], axis=2).any():
        logging.warning(f"{path} is grey, but the model reads true colour.")
    if box or is_tiff(path):
        # Their libraries take longer to load than a picture takes to segment.
        from cloudtracks.patterns.placement import pattern_rows, placement_of

        if placement := placement_of(path, box):
            rows = pattern_rows(path, found, placement, model.bundle.model_id)
    if outputs:
        outputs.draw(path, draw_masks(pixels, found.masks))
    return list(map(encode, found.masks)), rows
