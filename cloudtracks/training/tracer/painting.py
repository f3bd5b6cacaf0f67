"""Training crops: simulated tracks and decoys, sampled through the scan geometry, on a background."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import binary_closing, uniform_filter1d

from cloudtracks import lines
from cloudtracks.detect import maps
from cloudtracks.detect.perfect import draw_maps
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.simulate.noise import fractal, log_uniform, ramp
from cloudtracks.simulate.plumes import Plume, random_path, random_plume, render
from cloudtracks.simulate.window import Window
from cloudtracks.training.tracer.backgrounds import Background

# Contrast over clutter. Above the first a track must be found; below the second it must not be.
_PLAIN, _INVISIBLE = 1.15, 0.55


@dataclass(frozen=True)
class Painter:
    """`bold` adds glaring tracks and large gaps, which a network takes for other cloud and for lines."""

    simulated: Sequence[Background]
    real: Sequence[Background]
    side: int = 224
    bold: bool = False

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A uint8 image, its target maps, and the cells that count in the loss."""
        # Most of a granule could not show a track, so favour the crops that could.
        crops = [self._crop(rng) for _ in range(rng.choice([1, 3]))]
        window, layers = max(crops, key=lambda crop: _susceptibility(crop[1][::8, ::8]))
        if rng.random() < 0.12:  # Blends make new backgrounds, which matters for the few real ones.
            other, share = self._crop(rng)[1], rng.uniform(0.3, 0.7)
            blend = (share * layers[..., :4] + (1 - share) * other[..., :4]).astype(np.uint8)
            layers = np.dstack([blend, layers[..., 4] | other[..., 4]])
        image, low_cloud = _recolour(rng, layers[..., :3]), layers[..., 3] / np.float32(255)
        for _ in range(rng.poisson(0.35)):
            _paint_decoy(rng, image, window)
        clutter = _clutter(image[..., 1])

        tracks, from_head, unsure = [], [], np.ascontiguousarray(layers[..., 4])
        plumes = _traffic(rng, window)
        total = np.zeros(image.shape[:2], np.float32)
        gain = log_uniform(rng, 0.2, 0.8) * max(1.0, float(np.median(clutter[::8, ::8])) / 0.05)
        gain *= rng.uniform(1.5, 4) if rng.random() < 0.08 else 1
        fills = rng.random() < 0.3
        if glaring := self.bold and rng.random() < 0.35:
            gain, fills = gain * rng.uniform(1.5, 5), rng.random() < 0.7
        gap = _random_gap(rng, self.side) if self.bold and rng.random() < 0.1 else np.zeros(total.shape, bool)
        shows = np.maximum(low_cloud, 0.8 * ramp(image[..., 2], 0.3, 0.5)) if fills else low_cloud
        # Polluted cloud is already near the top of the stretch, and has few large droplets left to shrink.
        response = gain * shows * (1.06 - image[..., 1]) ** rng.uniform(0.4, 1) * ~gap
        grain = np.exp(rng.uniform(0, 0.3) * fractal(rng, (self.side, self.side), rng.uniform(2.5, 6), 1.2))
        for plume in plumes:
            aerosol = window.observe(render(rng, plume, window)) * grain
            total = np.hypot(total, aerosol)
            points = lines.resample(window.to_pixels(plume.path_km), 2)
            plain, doubtful = _judge(points, aerosol * response, clutter)
            for start, stop in lines.runs(plain):
                tracks.append(points[start:stop])
                from_head.append(2.0 * start)
            pieces = [points[start:stop].astype(np.int32) for start, stop in lines.runs(doubtful)]
            cv2.polylines(unsure, pieces, False, 255, 13)

        lift = total * response
        if glaring:  # The stretch saturates, and thicker cloud is colder.
            ceiling = np.maximum(rng.uniform(0.7, 1.3) - image[..., 1], 0.15)
            lift = ceiling * np.tanh(lift / ceiling)
            image[..., 2] *= 1 - lift.clip(0, 1) * rng.uniform(0, 0.6)
        image[..., 1] += lift
        reddening = rng.uniform(-0.05, 0.45) if rng.random() < 0.75 else rng.uniform(0.45, 1.4)
        image[..., 0] += lift * (reddening + (1 - low_cloud) * rng.uniform(0.4, 1.2)) * (1.2 - image[..., 0])
        image[..., 2] -= lift * (rng.uniform(-0.03, 0.08) + (1 - low_cloud) * rng.uniform(0, 0.4))

        target = draw_maps(tracks, (self.side, self.side), from_head)
        counted = cv2.resize(unsure, target.shape[:0:-1], interpolation=cv2.INTER_AREA) < 64
        counted |= target[maps.TRACK] > 0.5
        return _degrade(rng, image) * ~gap[..., None], target, counted.astype(np.float32)

    def _crop(self, rng: np.random.Generator) -> tuple[Window, np.ndarray]:
        """Flips keep the scan pattern valid, and a turn would not."""
        pool = self.real if self.real and rng.random() < 0.28 else self.simulated
        layers = pool[int(rng.integers(len(pool)))].layers
        if rng.random() < 0.5:
            layers = layers[:, ::-1]
        if rng.random() < 0.5:
            layers = layers[::-1]
        rows, columns = layers.shape[:2]
        # A squashed scene has lost its scan pattern, so it can be enlarged and placed anywhere.
        size = self.side if columns == COLUMNS else int(self.side / rng.uniform(1, 2.4))
        row = int(rng.integers(rows - size + 1))
        column = int(np.clip(rng.integers(-size // 3, columns - 2 * size // 3), 0, columns - size))
        crop = layers[row : row + size, column : column + size]
        if columns != COLUMNS:
            crop = np.rot90(crop, rng.integers(2))
            crop = cv2.resize(np.ascontiguousarray(crop), (self.side,) * 2, interpolation=cv2.INTER_LINEAR)
            column = int(rng.integers(COLUMNS - self.side))
        return Window(self.side, self.side, row, column), crop


def _susceptibility(layers: np.ndarray) -> float:
    return float(np.mean(layers[..., 3] * ramp(layers[..., 1].astype(float), 240, 170)))


def _anywhere(rng: np.random.Generator, window: Window) -> np.ndarray:
    return window.origin_km + rng.uniform(0.05, 0.95, 2) * window.ground_shape[::-1]


def _random_gap(rng: np.random.Generator, side: int) -> np.ndarray:
    """Missing data beyond a straight edge, which is often a row or a column."""
    angle = rng.choice([rng.uniform(0, 2 * np.pi), rng.integers(4) * np.pi / 2])
    y, x = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
    distance = x * np.cos(angle) + y * np.sin(angle) - rng.uniform(-20, 90)
    return (distance > 0) & (distance < rng.choice([10, 30, 400, 400]))


def _traffic(rng: np.random.Generator, window: Window) -> list[Plume]:
    """Ships share a lane and a wind, so their tracks are often alike and side by side."""
    paths: list[np.ndarray] = []
    for _ in range(rng.choice(8, p=[0.15, 0.16, 0.2, 0.17, 0.13, 0.09, 0.06, 0.04])):
        if paths and rng.random() < 0.25:
            turn = rng.normal(0, 0.15)
            pivot = paths[-1][rng.integers(len(paths[-1]))]
            rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
            paths.append((paths[-1] - pivot) @ rotation + pivot + rng.normal(0, 30, 2))
        else:
            paths.append(random_path(rng, _anywhere(rng, window)))
    return [random_plume(rng, path) for path in paths]


def _recolour(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Equalisation depends on the rest of the granule, so any rising curve is a possible stretch."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.28, 3))
    low, high = (np.maximum(rng.normal(0, 0.13, 3), 0).clip(max=0.35) for _ in range(2))
    table = (low + (1 - low - high) * levels).astype(np.float32)
    return cv2.LUT(np.ascontiguousarray(image), table[:, None])


def _paint_decoy(rng: np.random.Generator, image: np.ndarray, window: Window) -> None:
    """Lines that are no tracks: contrails and cirrus, clear lanes, and ropes of thick, drizzling cloud."""
    colours = [(0.1, -0.5, -1.0), (0.0, 0.25, -1.0), (-1.0, -0.8, 0.6), (1.0, -0.5, -0.3), (0.0, -1.0, 0.0)]
    colour = (np.array(colours[rng.integers(len(colours))]) * rng.uniform(0.1, 0.45)).astype(np.float32)
    plume = random_plume(rng, random_path(rng, _anywhere(rng, window)))
    image += window.observe(render(rng, plume, window))[..., None] * colour
    np.clip(image, 0, 1, out=image)


def _clutter(green: np.ndarray) -> np.ndarray:
    """How much the background varies at the scale of a track's width."""
    detail = cv2.GaussianBlur(green, (0, 0), 1.2) - cv2.blur(green, (17, 17))
    return 1.4 * cv2.blur(abs(detail), (25, 25)) + 0.014


def _judge(points: np.ndarray, lift: np.ndarray, clutter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which points of a track are plain to see, and which are too faint to call either way."""
    x, y = np.rint(points).astype(int).T
    inside = (x >= 0) & (x < lift.shape[1]) & (y >= 0) & (y < lift.shape[0])
    if not inside.any():
        return inside, inside
    x, y = x[inside], y[inside]
    contrast = cv2.GaussianBlur(lift, (0, 0), 1.2)[y, x] / clutter[y, x]
    # A track goes on beyond the crop as it left it.
    contrast = np.interp(np.arange(len(points)), np.flatnonzero(inside), contrast)
    contrast = uniform_filter1d(np.minimum(contrast, 2.5), 9, mode="nearest")
    plain = contrast > _PLAIN
    plain |= binary_closing(plain, np.ones(13, bool))
    for start, stop in lines.runs(plain):
        plain[start:stop] = stop - start >= 12
    doubtful = (contrast > _INVISIBLE) & ~plain
    return plain, doubtful


def _degrade(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Pictures also reach `detect` resized, as JPEGs, and with scans missing."""
    if rng.random() < 0.18:
        size = image.shape[1::-1]
        smaller = int(size[0] / rng.uniform(1.2, 3)), int(size[1] / rng.uniform(1.2, 4.2))
        image = cv2.resize(image, smaller, interpolation=int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR])))
        image = cv2.resize(image, size, interpolation=int(rng.choice([cv2.INTER_CUBIC, cv2.INTER_LINEAR])))
    levels = (np.clip(image, 0, 1) * 255 + 0.5).astype(np.uint8)
    if rng.random() < 0.2:
        encoded = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))])[1]
        levels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    if rng.random() < 0.04:
        row = rng.integers(len(levels))
        levels[row : row + rng.choice([1, 10])] = 0
    return levels
