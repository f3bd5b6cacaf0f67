"""The layout of the tracer network's output, which training and the linker share.

Channel 0 is the track map: a ridge along each centre line. Channel 1 is the head map: how near the ship
a track is at that place. The rest say, for a track that is there, whether it runs in each orientation.
"""

import numpy as np

STRIDE = 4
ORIENTATIONS = 12
TRACK, HEAD, FIRST_ORIENTATION = 0, 1, 2
CHANNELS = FIRST_ORIENTATION + ORIENTATIONS
SIDE_MULTIPLE = 32

ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS


def to_cells(pixels: np.ndarray) -> np.ndarray:
    return (pixels + 0.5) / STRIDE - 0.5


def to_pixels(cells: np.ndarray) -> np.ndarray:
    return (cells + 0.5) * STRIDE - 0.5
