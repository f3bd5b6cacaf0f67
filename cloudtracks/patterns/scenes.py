"""A true-colour picture, made ready for a network."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cloudtracks.images import read_image
from cloudtracks.patterns.masks import SHAPE, Shape

# The gap between two orbits is black, but for the noise of compression. The darkest sea is twice as bright.
_BLACK = (12, 12, 12)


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
