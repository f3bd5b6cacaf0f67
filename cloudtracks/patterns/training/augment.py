"""The augmentations of the paper's section 4.2. An image and its target are uint8, and of one size."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

type Pair = tuple[np.ndarray, np.ndarray]


def flips(rng: Generator, image: np.ndarray, target: np.ndarray) -> Pair:
    code = int(rng.integers(-1, 3))
    return (image, target) if code == 2 else (cv2.flip(image, code), cv2.flip(target, code))


def gentle(rng: Generator, image: np.ndarray, target: np.ndarray) -> Pair:
    """Ours, for short runs: flips, a shift by whole pixels, and a little gain, haze and sharpness."""
    shift = np.column_stack([np.eye(2), np.rint(len(image) * rng.uniform(-0.12, 0.12, 2))])
    image, target = (
        cv2.warpAffine(planes, shift, planes.shape[1::-1], None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT_101)
        for planes in flips(rng, image, target)
    )
    # A scan's picture comes from another band, in which the sea is a little brighter or darker.
    levels = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.15, 0.15))
    image = cv2.LUT(image, _levels(levels))
    return _sharpened(image, rng.uniform(-0.25, 0.25), rng.uniform(0.87, 1.13)), target


def augment(rng: Generator, image: np.ndarray, target: np.ndarray) -> Pair:
    """Flips, and at least one of the others."""
    image, target = flips(rng, image, target)
    chosen: list[Callable[..., np.ndarray]] = []
    while not chosen:
        chosen = [change for change, chance in CHANCES.items() if rng.random() < chance]
    if warps := [change for change in chosen if change in WARPS]:
        points = identity(image)
        for warp in warps:
            points = warp(rng, points)
        image, target = resample(image, points), resample(target, points)
    for change in chosen:
        if change not in WARPS:
            image = change(rng, image)
    return image, target


# A warp changes the points that are read: (rows, columns, 2), as x and y from the centre, in image heights.


def identity(image: np.ndarray) -> np.ndarray:
    rows, columns = image.shape[:2]
    return np.dstack(
        np.meshgrid(*((np.arange(n, dtype=np.float32) - (n - 1) / 2) / rows for n in (columns, rows)))
    )


def resample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    rows, columns = image.shape[:2]
    x, y = cv2.split((points * rows).astype(np.float32))
    return cv2.remap(
        image, x + (columns - 1) / 2, y + (rows - 1) / 2, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT_101
    )


def grid_shuffle(rng: Generator, points: np.ndarray) -> np.ndarray:
    """Four tiles, each about as large as a labelled box."""
    tiles = [tile for half in np.vsplit(points, 2) for tile in np.hsplit(half, 2)]
    first, second, third, fourth = (tiles[index] for index in rng.permutation(4))
    return np.vstack([np.hstack([first, second]), np.hstack([third, fourth])])


def shift_scale_rotate(rng: Generator, points: np.ndarray) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(-20, 20), rng.uniform(0.9, 1.1))
    matrix[:, 2] = rng.uniform(-0.1, 0.1, 2)
    return cv2.transform(points, matrix)


def optical_distortion(rng: Generator, points: np.ndarray) -> np.ndarray:
    return points * (1 + rng.uniform(-0.1, 0.1) * (points[..., :1] ** 2 + points[..., 1:] ** 2))


def grid_distortion(rng: Generator, points: np.ndarray) -> np.ndarray:
    """Bands of rows, and of columns, each stretch by their own amount."""
    knots = np.linspace(-1, 1, 9)
    moved = (np.interp(axis, knots, rng.uniform(-0.025, 0.025, 9)) for axis in cv2.split(points))
    return points + np.dstack(list(moved))


def piecewise_affine(rng: Generator, points: np.ndarray) -> np.ndarray:
    """The corners of a 4 x 4 mesh move at random, and what lies between follows them."""
    return points + cv2.resize(rng.normal(0, 0.02, (4, 4, 2)), points.shape[1::-1])


def coarse_dropout(rng: Generator, image: np.ndarray) -> np.ndarray:
    image, side = image.copy(), len(image) // 16
    for row, column in rng.integers(image.shape[:2], size=(8, 2)):
        image[row : row + side, column : column + side] = 0
    return image


def rgb_shift(rng: Generator, image: np.ndarray) -> np.ndarray:
    return _levels(image + rng.uniform(-10, 10, 3).astype(np.float32))


def gaussian_noise(rng: Generator, image: np.ndarray) -> np.ndarray:
    return _levels(image + rng.uniform(2, 7) * rng.standard_normal(image.shape, np.float32))


def motion_blur(rng: Generator, image: np.ndarray) -> np.ndarray:
    kernel = np.eye(3) if rng.random() < 0.5 else np.outer([0, 1, 0], [1, 1, 1])
    return cv2.filter2D(image, -1, np.rot90(kernel, int(rng.integers(2))) / 3)


def median_blur(rng: Generator, image: np.ndarray) -> np.ndarray:
    return cv2.medianBlur(image, 3)


def gaussian_blur(rng: Generator, image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (3, 3), rng.uniform(0.4, 0.9))


def sharpen(rng: Generator, image: np.ndarray) -> np.ndarray:
    return _sharpened(image, rng.uniform(0.2, 0.8))


def emboss(rng: Generator, image: np.ndarray) -> np.ndarray:
    depth = rng.uniform(0.1, 0.4)
    return cv2.filter2D(image, -1, np.rot90(np.diag([-depth, 1, depth]), int(rng.integers(4))).copy())


def brightness_contrast(rng: Generator, image: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, _levels(np.arange(256) * rng.uniform(0.8, 1.2) + rng.uniform(-20, 20)))


def gamma(rng: Generator, image: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, _levels(255 * np.linspace(0, 1, 256) ** rng.uniform(0.8, 1.2)))


def _sharpened(image: np.ndarray, amount: float, gain: float = 1) -> np.ndarray:
    return cv2.addWeighted(image, gain * (1 + amount), cv2.blur(image, (3, 3)), -gain * amount, 0)


def _levels(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


# Sugar and gravel differ only in grain, so what blurs is rare.
WARPS: dict[Callable[..., np.ndarray], float] = {
    grid_shuffle: 0.3,
    shift_scale_rotate: 0.5,
    optical_distortion: 0.15,
    grid_distortion: 0.15,
    piecewise_affine: 0.15,
}
CHANCES: dict[Callable[..., np.ndarray], float] = WARPS | {
    motion_blur: 0.05,
    median_blur: 0.05,
    gaussian_blur: 0.05,
    sharpen: 0.1,
    emboss: 0.1,
    brightness_contrast: 0.4,
    gamma: 0.3,
    rgb_shift: 0.2,
    gaussian_noise: 0.15,
    coarse_dropout: 0.2,
}
AUGMENTATIONS = {"paper": augment, "gentle": gentle, "flips": flips}
