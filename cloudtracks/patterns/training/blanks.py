"""What a granule shows and the labelled pictures hardly do: clear sea, solid decks, and wide unseen areas.

Every labelled picture holds a pattern, so a network that saw only those would find one anywhere.
"""

import cv2
import numpy as np
from numpy.random import Generator

from cloudtracks.patterns.training.augment import Pair, identity
from cloudtracks.simulate.noise import cells, fractal, log_uniform, ramp

# The shares of the pictures that are replaced whole, that are replaced on one side, and that lose corners.
_WHOLE, _SIDE, _CORNERS = 0.04, 0.08, 0.2
# Sunglint is darker than this grey level, and sugar is seen against it.
_DIMMEST_DECK = 140
# How much brighter than red the darkest sea is, in red, green and blue.
_SEA_TINT = np.array([0, 6, 22], np.float32)


def with_blanks(rng: Generator, image: np.ndarray, target: np.ndarray) -> Pair:
    """Most pictures come back as they are. In the others, the target is 0 wherever they were changed."""
    if (chance := rng.random()) < _WHOLE + _SIDE:
        kept = (
            np.zeros(image.shape[:2], np.float32) if chance < _WHOLE else ramp(_side(rng, image), 0.1, -0.1)
        )
        grey = (clear_sea if rng.random() < 0.5 else solid_deck)(rng, image)[..., None]
        blank = (grey + _SEA_TINT * (1 - grey / 255)).clip(0, 255).astype(np.uint8)
        image, target = cv2.blendLinear(image, blank, kept, 1 - kept), target * (kept > 0.5)[..., None]
    if rng.random() < _CORNERS:
        seen = ((_side(rng, image) < 0.15) & (_side(rng, image) < 0.3))[..., None]
        image, target = image * seen, target * seen
    return image, target


def clear_sea(rng: Generator, like: np.ndarray) -> np.ndarray:
    """Grey levels: dark water under a little haze, and perhaps a band of sunglint."""
    shape, (x, y) = like.shape[:2], cv2.split(identity(like))
    across = (x + rng.uniform(-0.25, 0.25) * y - rng.uniform(-1, 1)) / rng.uniform(0.12, 0.3)
    glint = max(0, rng.uniform(-40, 130)) * np.exp(-across * across)
    haze = log_uniform(rng, 3, 45) * (1 + rng.uniform(0, 0.25) * fractal(rng, shape, 128, 4))
    return glint + haze + rng.uniform(0, 2) * rng.standard_normal(shape, np.float32)


def solid_deck(rng: Generator, like: np.ndarray) -> np.ndarray:
    """Grey levels of cloud with no holes. Half of the decks take their texture from the real picture."""
    shape = like.shape[:2]
    if rng.random() < 0.5:
        texture = like[..., 0] / np.float32(255)
    else:
        rough = fractal(rng, shape, 128, 2, rng.uniform(0.5, 0.9))
        texture = ramp(rough + rng.random() * cells(rng, shape, log_uniform(rng, 3, 14)), -3, 3)
    dimmest = rng.uniform(_DIMMEST_DECK, 210)
    return dimmest + (255 - dimmest) * rng.uniform(0, 1.3) * texture


def _side(rng: Generator, image: np.ndarray) -> np.ndarray:
    """The distance beyond a random straight line, in image heights. The centre is never beyond it."""
    (x, y), angle = cv2.split(identity(image)), rng.uniform(0, 2 * np.pi)
    return x * float(np.cos(angle)) + y * float(np.sin(angle)) - rng.uniform(0, 0.4)
