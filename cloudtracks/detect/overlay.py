"""Draw lines over their composite."""

from collections.abc import Sequence

import cv2
import numpy as np

from cloudtracks import lines

_COLOURS = [(0, 0, 0), (0, 40, 220), (200, 0, 0), (130, 0, 160), (0, 105, 60), (120, 60, 0)]
_WHITE = (255, 255, 255)


def draw_overlay(image: np.ndarray, found: Sequence[lines.Line], caption: str = "") -> np.ndarray:
    """Outline each track, so that it stays visible inside, and number it. A dot marks a known head."""
    picture = image.copy()
    for index, line in enumerate(found):
        colour, points = _COLOURS[index % len(_COLOURS)], lines.resample(line.points, 4)
        side = 7 * lines.tangents(points)[:, ::-1] * (-1, 1)
        outline = np.rint(16 * np.concatenate([points + side, (points - side)[::-1]])).astype(np.int32)
        cv2.polylines(picture, [outline], True, _WHITE, 2, cv2.LINE_AA, shift=4)
        cv2.polylines(picture, [outline], True, colour, 1, cv2.LINE_AA, shift=4)
        x, y = np.rint(points[0]).astype(int).tolist()
        if line.head_known:
            cv2.circle(picture, (x, y), 4, colour, -1, cv2.LINE_AA)
        _label(picture, str(index + 1), (x + 10, y - 8), colour, 0.45)
    if caption:
        _label(picture, caption, (8, 26), (0, 0, 0), 0.8)
    return picture


def _label(picture: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, ...], size: float) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    x, y = max(2, min(at[0], picture.shape[1] - width - 2)), max(height + 2, at[1])
    cv2.rectangle(picture, (x - 2, y - height - 1), (x + width + 2, y + 4), _WHITE, -1)
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)
