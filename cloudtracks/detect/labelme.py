"""Write lines as labelme files, so that they can be corrected there, and read such files."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import MAX_PIXELS
from cloudtracks.lines import Line, length

LABEL = "shiptrack"
MAX_BYTES = 256 << 20

_LONGEST_SHAPE_PX = 100_000
_CLOSING_PX = 15


class NotLabelme(CloudtracksError):
    """The file is JSON of another kind."""


@dataclass(frozen=True, eq=False)
class Shape:
    """A line, or if `closed` the outline of one. `label` is lower case, with letters and digits only."""

    label: str
    points: np.ndarray
    closed: bool
    head_known: bool
    by_model: bool


@dataclass(frozen=True, eq=False)
class Labels:
    """`size` is (rows, columns), if the file gives it. `oddities` says which shapes were left out."""

    shapes: list[Shape]
    oddities: list[str]
    size: tuple[int, int] | None
    image_path: str
    image_data: str
    simulated: bool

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
        {
            "label": LABEL,
            # Few vertices are quicker to correct.
            "points": np.round(shapely.LineString(line.points).simplify(0.4).coords, 2).tolist(),
            "group_id": None,
            "description": description,
            "shape_type": "linestrip",
            "flags": {"head_known": bool(line.head_known)},
            "score": round(line.score, 4),
        }
        for line in found
    ]
    document: dict[str, object] = {
        "version": "5.5.0",
        "flags": {"simulated": True} if simulated else {},
        "shapes": shapes,
        "imagePath": os.path.relpath(image.resolve(), path.resolve().parent),
        "imageData": None,
        "imageHeight": shape[0],
        "imageWidth": shape[1],
        "shapesDigest": _digest(shapes),
    }
    with replacing(path) as partial:
        partial.write_text(json.dumps(document) + "\n", encoding="utf-8")


def is_corrected(path: Path) -> bool:
    """Whether `path` exists and holds anything but shapes as `write_labelme` left them."""
    if not path.exists():
        return False
    try:
        document = json.loads(path.read_bytes())
        return document["shapesDigest"] != _digest(document["shapes"])
    except (ValueError, KeyError, TypeError):
        return True


def _digest(shapes: object) -> str:
    return hashlib.sha256(json.dumps(shapes, sort_keys=True).encode()).hexdigest()[:16]


def plain_label(label: object) -> str:
    """Make "Ship track" and "ship_track" one label."""
    return "".join(filter(str.isalnum, str(label).casefold()))


def read_labelme(path: Path) -> Labels:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CloudtracksError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a label file.")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise CloudtracksError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise CloudtracksError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise CloudtracksError(f"{path} is not valid JSON ({error}).") from error
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise NotLabelme(f'{path} is not a labelme file: it has no list of "shapes".')
    shapes, oddities = [], []
    for number, entry in enumerate(document["shapes"], 1):
        try:
            shapes.append(_shape(entry))
        except ValueError as error:
            oddities.append(f"shape {number} {error}, so it is left out")
    image_path = str(document.get("imagePath") or "").replace("\\", "/")
    image_data, simulated = str(document.get("imageData") or ""), _flag(document, "simulated", False)
    return Labels(shapes, oddities, _size(document, path), image_path, image_data, simulated)


def _size(document: dict[str, Any], path: Path) -> tuple[int, int] | None:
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


def _shape(entry: Any) -> Shape:
    if not isinstance(entry, dict) or not plain_label(entry.get("label") or ""):
        raise ValueError("has no label")
    kind = str(entry.get("shape_type") or "").strip().lower()
    if kind not in ("", "line", "linestrip", "polygon"):
        raise ValueError(f"is a {kind[:20]!r}, not a line or a polygon")
    try:
        points = np.array(entry.get("points"), float)
    except (ValueError, TypeError, OverflowError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not np.all(abs(points) < _LONGEST_SHAPE_PX):
        raise ValueError("has points that are not [x, y] in pixels")
    if not 0 < length(points) < _LONGEST_SHAPE_PX:
        raise ValueError("has no length" if length(points) == 0 else "is impossibly long")
    # Files from before shape_type existed hold both kinds. An outline comes back to its start.
    returns = len(points) > 3 and np.hypot(*(points[0] - points[-1])) < min(_CLOSING_PX, length(points) / 3)
    closed = len(points) > 2 and bool(kind == "polygon" or (not kind and returns))
    by_model = str(entry.get("description")).startswith("model-labelled")
    return Shape(
        plain_label(entry["label"]), points, closed, _flag(entry, "head_known", not closed), by_model
    )


def _flag(owner: dict[str, Any], name: str, default: bool) -> bool:
    flags = owner.get("flags")
    return flags.get(name, default) is True if isinstance(flags, dict) else default
