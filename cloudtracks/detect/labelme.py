"""Write lines as labelme files, so that they can be corrected there."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from cloudtracks.atomic import replacing
from cloudtracks.lines import Line

LABEL = "shiptrack"


def write_labelme(
    path: Path, found: Sequence[Line], image: Path, shape: tuple[int, ...], description: str
) -> None:
    """`description` says where the lines came from."""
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
        "flags": {},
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
