"""Draw masks over their picture."""

import cv2
import numpy as np

from cloudtracks.patterns.masks import PATTERNS, SHAPE
from cloudtracks.patterns.scenes import resized

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ((86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167))

_KEY_HEIGHT = 22
_FILL = 0.25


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
