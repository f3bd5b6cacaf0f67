"""Write lines as labelme files, so that they can be corrected there, and read such files."""

import base64
import io
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from cloudtracks.detect import provenance
from cloudtracks.detect.provenance import Document, flag
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import MAX_PIXELS
from cloudtracks.lines import Line, length
from cloudtracks.storage.files import replacing

LABEL = "shiptrack"
MAX_BYTES = 256 << 20

_LONGEST_SHAPE_PX = 100_000
_CLOSING_PX = 15
_KINDS = ("", "line", "linestrip", "polygon", "mask")


class NotLabelme(CloudtracksError):
    """The file is JSON of another kind."""


@dataclass(frozen=True, eq=False)
class Shape:
    """A line, or if `closed` the outline of one. `label` is lower case, with letters and digits only.

    A shape with a `mask`, which is a PNG file, has the corners of that mask as its points.
    """

    label: str
    points: np.ndarray
    closed: bool
    head_known: bool
    by_model: bool
    mask: bytes = b""

    def mask_pixels(self) -> np.ndarray:
        with Image.open(io.BytesIO(self.mask), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError
            return np.array(image.convert("L")) > 0


@dataclass(frozen=True)
class Oddity:
    """A shape that was left out. If it `covers` part of the picture, that part is not known to be clear."""

    remark: str
    label: str
    covers: bool


@dataclass(frozen=True, eq=False)
class Labels:
    """`size` is (rows, columns), if the file gives it. `unchecked` lines are just as a model drew them."""

    shapes: list[Shape]
    oddities: list[Oddity]
    size: tuple[int, int] | None
    image_path: str
    image_data: str
    simulated: bool
    unchecked: bool = False

    def without_image(self) -> "Labels":
        """Small enough to keep for a whole data set."""
        return replace(self, image_data="")


def write_labelme(
    path: Path,
    found: Sequence[Line],
    image: Path,
    shape: tuple[int, ...],
    description: str,
    simulated: bool = False,
) -> None:
    """`description` says where the lines came from, and `simulated` that the image is not real."""
    shapes = [
        # Few vertices are quicker to correct.
        provenance.shape_entry(
            LABEL,
            shapely.LineString(line.points).simplify(0.4).coords,
            line.head_known,
            line.score,
            description,
        )
        for line in found
    ]
    image_path = os.path.relpath(image.resolve(), path.resolve().parent)
    document = provenance.sealed(shapes, image_path, shape, description, simulated)
    check_uncorrected(path)
    with replacing(path) as partial:
        partial.write_text(json.dumps(document) + "\n", encoding="utf-8")


def is_corrected(path: Path) -> bool:
    """Whether `path` exists and holds anything but what `write_labelme` left in it."""
    try:
        return path.exists() and not provenance.is_as_written(_document(path))
    except (CloudtracksError, RecursionError):
        return True


def check_uncorrected(path: Path) -> None:
    if is_corrected(path):
        raise CloudtracksError(f"{path} holds someone's labels. Move it, or choose another --out.")


def plain_label(label: object) -> str:
    """Make "Ship track", "ship_tracks" and "shiptrack-2" one label."""
    plain = "".join(filter(str.isalnum, str(label).casefold()))
    return LABEL if re.fullmatch(rf"{LABEL}s?\d*", plain) else plain


def read_labelme(path: Path) -> Labels:
    try:
        return _labels(_document(path), path)
    except RecursionError:
        raise CloudtracksError(f"{path} is not valid JSON for labels: it is nested too deeply.") from None


def _document(path: Path) -> Document:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CloudtracksError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a label file.")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise CloudtracksError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise CloudtracksError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise CloudtracksError(f"{path} is not valid JSON ({error}).") from error
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise NotLabelme(f'{path} is not a labelme file: it has no list of "shapes".')
    return document


def _labels(document: Document, path: Path) -> Labels:
    shapes, oddities = [], []
    for number, given in enumerate(document["shapes"], 1):
        entry = given if isinstance(given, dict) else {}
        label, kind = (
            plain_label(entry.get("label") or ""),
            str(entry.get("shape_type") or "").strip().lower(),
        )
        try:
            shapes.append(_shape(entry, label, kind))
        except ValueError as error:
            covers = kind == "mask" or kind not in (*_KINDS, "point")
            oddities.append(Oddity(f"shape {number} {error}, so it is left out", label, covers))
    return Labels(
        shapes,
        oddities,
        _size(document, path),
        str(document.get("imagePath") or "").replace("\\", "/"),
        str(document.get("imageData") or ""),
        flag(document, "simulated", False),
        provenance.is_unchecked(document),
    )


def _size(document: Document, path: Path) -> tuple[int, int] | None:
    given = document.get("imageHeight"), document.get("imageWidth")
    if None in given:
        return None
    try:
        rows, columns = (int(side or 0) for side in given)
    except (ValueError, TypeError, OverflowError):
        rows = columns = 0
    if min(rows, columns) < 1 or rows * columns > MAX_PIXELS:
        raise CloudtracksError(f"{path}: imageHeight and imageWidth must make 1 to {MAX_PIXELS:,} pixels.")
    return rows, columns


def _shape(entry: dict[str, Any], label: str, kind: str) -> Shape:
    if not label:
        raise ValueError("has no label")
    if kind not in _KINDS:
        raise ValueError(f"is a {kind[:20]!r}, not a line, a polygon or a mask")
    try:
        points = np.array(entry.get("points"), float)
    except (ValueError, TypeError, OverflowError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not np.all(abs(points) < _LONGEST_SHAPE_PX):
        raise ValueError("has points that are not [x, y] in pixels")
    if not 0 < length(points) < _LONGEST_SHAPE_PX:
        raise ValueError("has no length" if length(points) == 0 else "is impossibly long")
    by_model = str(entry.get("description")).startswith(provenance.BY_MODEL)
    if kind == "mask":
        try:
            shape = Shape(label, points, True, False, by_model, base64.b64decode(entry.get("mask") or ""))
            shape.mask_pixels()
        except (ValueError, TypeError, OSError, SyntaxError, Image.DecompressionBombError):
            raise ValueError("has a mask that is not a PNG in base64") from None
        return shape
    # Files from before shape_type existed hold both kinds. An outline comes back to its start.
    returns = len(points) > 3 and np.hypot(*(points[0] - points[-1])) < min(_CLOSING_PX, length(points) / 3)
    closed = len(points) > 2 and bool(kind == "polygon" or (not kind and returns))
    return Shape(label, points, closed, flag(entry, "head_known", not closed), by_model)
