"""The content of our labelme files, with digests that tell what a person has done to it since."""

import hashlib
import json
from typing import Any

import numpy as np

BY_MODEL = "model-labelled"
CHECKED = "checked"

type Document = dict[str, Any]

_VERSION = "5.5.0"
_VARYING = ("shapes", "shapesDigest", "imagePath", "imageHeight", "imageWidth")


def shape_entry(label: str, points: object, head_known: bool, score: float, origin: str) -> Document:
    return {
        "label": label,
        "points": np.round(np.array(points, float), 2).tolist(),
        "group_id": None,
        "description": origin,
        "shape_type": "linestrip",
        "flags": {"head_known": bool(head_known)},
        "score": round(float(score), 4),
    }


def sealed(
    shapes: list[Document], image: str, size: tuple[int, ...], origin: str, simulated: bool
) -> Document:
    flags = {"simulated": True} if simulated else {}
    document = {
        "version": _VERSION,
        # labelme shows each flag as a box to tick.
        "flags": flags | {CHECKED: False} if origin.startswith(BY_MODEL) else flags,
        "shapes": shapes,
        "imagePath": image,
        "imageData": None,
        "imageHeight": size[0],
        "imageWidth": size[1],
        "origin": origin,
        "shapesDigest": _digest(shapes),
    }
    return digested(document)


def digested(document: Document) -> Document:
    return document | {"fileDigest": _digest(document)}


def fits_digest(document: Document) -> bool:
    return document.get("fileDigest") == _digest({k: v for k, v in document.items() if k != "fileDigest"})


def is_as_written(document: Document) -> bool:
    if "fileDigest" in document:
        return fits_digest(document)
    # Version 0.1 took a digest of the shapes alone, so the rest is compared with what it always wrote.
    rest = {key: value for key, value in document.items() if key not in _VARYING}
    usual = [{"version": _VERSION, "flags": flags, "imageData": None} for flags in ({}, {"simulated": True})]
    return document.get("shapesDigest") == _digest(document["shapes"]) and rest in usual


def is_unchecked(document: Document) -> bool:
    """Whether the lines are a model's own. Saving the file again, or adding a note, does not correct them."""
    shapes = document["shapes"]
    if flag(document, CHECKED, False) or not all(isinstance(shape, dict) for shape in shapes):
        return False
    said = [document.get("origin"), *(shape.get("description") for shape in shapes)]
    origins = [text for text in said if isinstance(text, str) and text.startswith(BY_MODEL)]
    if "shapesDigest" not in document:  # Some editors drop it, and then no change can be proved.
        return bool(shapes) and all("score" in s and s.get("description") in origins for s in shapes)
    if not shapes and "origin" not in document and not flag(document, "simulated", False):
        origins = [BY_MODEL]  # Version 0.1 named the origin only in each shape.
    try:
        return bool(origins) and document["shapesDigest"] == _digest(
            [
                shape_entry(s["label"], s["points"], flag(s, "head_known", False), s["score"], origins[0])
                for s in shapes
            ]
        )
    except (ValueError, KeyError, TypeError, OverflowError):
        return False


def flag(owner: Document, name: str, default: bool) -> bool:
    flags = owner.get("flags")
    return flags.get(name, default) is True if isinstance(flags, dict) else default


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
