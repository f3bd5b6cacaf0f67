"""True-colour pictures: made ready for a network, and shown with their masks."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from cloudtracks.images import read_image
from cloudtracks.patterns.masks import PATTERNS, SHAPE, Shape

# What a network looks at. Grey is true colour's red channel, which a scan can make from the bands it has.
type Picture = Literal["grey", "true-colour"]

# The gap between two orbits is black, but for the noise of compression. The darkest sea is twice as bright.
_BLACK = (12, 12, 12)
# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ((86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167))
_KEY_HEIGHT = 22
_FILL = 0.25


def read_scene(path: Path, size: Shape) -> np.ndarray:
    """The picture, at no less than the network's `size` and a mask's."""
    return read_image(path, at_least=(max(size[0], SHAPE[0]), max(size[1], SHAPE[1])))


def resized(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    smaller = shape[0] <= pixels.shape[0] and shape[1] <= pixels.shape[1]
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA if smaller else cv2.INTER_LINEAR)


def network_input(pixels: np.ndarray, size: Shape) -> np.ndarray:
    """Sugar is told by its grain. Averaging would blur that, and a filter that aliases would invent it."""
    return np.array(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.LANCZOS, reducing_gap=3))


def observed(pixels: np.ndarray) -> np.ndarray:
    """Where the satellite saw the scene, as a mask. The labels stop at the gap, and so do predictions."""
    black = cv2.inRange(resized(pixels, SHAPE), (0, 0, 0), _BLACK)
    return cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) == 0


def draw_masks(pixels: np.ndarray, masks: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Masks are tinted and outlined, above a key. With `labels`, the outlines are those of the labels."""
    rows = round(SHAPE[1] * pixels.shape[0] / pixels.shape[1])
    shape = (min(max(rows, 1), 4 * SHAPE[1]), SHAPE[1])
    picture = resized(pixels, shape)
    key = np.zeros((_KEY_HEIGHT, SHAPE[1], 3), np.uint8)
    for index, (name, colour) in enumerate(zip(PATTERNS, COLOURS, strict=True)):
        if found := masks[index].any():
            tint = cv2.transform(
                picture, np.column_stack([np.eye(3) * (1 - _FILL), np.multiply(colour, _FILL)])
            )
            cv2.copyTo(tint, resized(masks[index].view(np.uint8), shape), picture)
        text = (
            name if found or labels is not None else f"no {name.lower()}" if pixels.any() else "not observed"
        )
        cv2.putText(key, text, (12 + 130 * index, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
    for mask, colour in zip(masks if labels is None else labels, COLOURS, strict=True):
        edges, _ = cv2.findContours(
            resized(mask.view(np.uint8), shape), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.drawContours(picture, edges, -1, colour, 2)
    return np.vstack([picture, key])
