"""The starter model's training crops, with tracks and decoys painted on them through the scan geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.maps import draw_maps
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.simulate.noise import fractal, log_uniform, ramp
from cloudtracks.simulate.plumes import render, traffic
from cloudtracks.simulate.window import Window
from cloudtracks.training.starter.backgrounds import (
    LAND,
    LOW_CLOUD,
    UNSURE,
    Background,
    Stretch,
    clutter_of,
    contrast_of,
    plain_stretches,
)

SIDE = 224

_SHARES = {"polluted": 0.28, "clean": 0.26, "real": 0.24, "misleading": 0.22}
_SHIP_FREE_SHARE = 0.6

_SHIPS = [0.1, 0.18, 0.22, 0.18, 0.13, 0.09, 0.06, 0.04]


@dataclass(frozen=True)
class Crops:
    """`polluted` skies have tracks of their own, and the rest get painted ones.

    `misleading` are pieces of clean skies where the network saw a track.
    """

    clean: Sequence[Background]
    polluted: Sequence[Background] = ()
    real: Sequence[Background] = ()
    misleading: Sequence[Background] = ()

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A uint8 image, its target maps, and the cells that count in the loss."""
        kind = rng.choice(list(_SHARES), p=list(_SHARES.values()))
        pool = getattr(self, str(kind)) or self.clean
        # Most of a granule could not show a track, so favour the crops that could.
        tries = 1 if pool is self.misleading else rng.choice([1, 3])
        crop = max((_cut(rng, pool) for _ in range(tries)), key=_susceptibility)
        layers = crop.layers
        if pool is self.real and rng.random() < 0.3:  # Blends make more of the few real backgrounds.
            other, share = _cut(rng, [pool, self.clean][rng.integers(2)]).layers, rng.uniform(0.3, 0.7)
            layers = (share * layers + (1 - share) * other).astype(np.uint8)
            layers[..., UNSURE] = crop.layers[..., UNSURE] | other[..., UNSURE]

        window, unsure = Window(SIDE, SIDE, *crop.corner), layers[..., UNSURE].copy()
        image, tracks = _recolour(rng, layers[..., :3]), crop.tracks
        for _ in range(rng.poisson(0.25)):
            paint_decoy(rng, image, window)
        if pool is not self.polluted and (pool is not self.misleading or rng.random() > _SHIP_FREE_SHARE):
            tracks = paint_tracks(rng, image, layers, window, unsure)

        # Flips keep the scan pattern valid, and a turn would not.
        across, down = signs = rng.choice([-1, 1], 2)
        points = [track.points * signs + (SIDE - 1) * (signs < 0) for track in tracks]
        target = draw_maps(points, (SIDE, SIDE), [track.from_head_px for track in tracks])
        # Or on a blurred background, sharpness alone would tell the tracks from the cloud.
        picture = _degrade(rng, image, 0.75 if crop.resized else 0.2)[::down, ::across]
        counted = cv2.resize(unsure[::down, ::across], target.shape[1:], interpolation=cv2.INTER_AREA) < 64
        if rng.random() < 0.07:
            gap = _random_gap(rng, SIDE)
            picture = picture * ~gap[..., None]
            target[maps.TRACK] *= ~gap[2 :: maps.STRIDE, 2 :: maps.STRIDE]
        return picture, target, (counted | (target[maps.TRACK] > 0.5)).astype(np.float32)


def _cut(rng: np.random.Generator, pool: Sequence[Background]) -> Background:
    whole = pool[int(rng.integers(len(pool)))]
    rows, columns = whole.layers.shape[:2]
    side = int(SIDE / rng.uniform(1, 2.4)) if whole.resized else SIDE
    # Reaching past the sides gives the swath's edges more than their share.
    beyond = side // 2 if columns > 2 * SIDE else 0
    crop = whole.cut(
        int(rng.integers(rows - side + 1)), int(rng.integers(-beyond, columns - side + beyond + 1)), side
    )
    if not crop.resized:
        return crop
    # With no scan pattern to keep, it can be enlarged, turned and placed anywhere.
    layers = cv2.resize(np.rot90(crop.layers, rng.integers(4)).copy(), (SIDE, SIDE))
    return replace(crop, layers=layers, corner=(0, int(rng.integers(COLUMNS - SIDE))))


def _susceptibility(crop: Background) -> float:
    layers = crop.layers[::8, ::8]
    return float(np.mean(layers[..., LOW_CLOUD] * ramp(layers[..., 1].astype(float), 240, 170)))


def _random_gap(rng: np.random.Generator, side: int) -> np.ndarray:
    """Missing data beyond a straight edge, which is often a row or a column."""
    angle = rng.choice([rng.uniform(0, 2 * np.pi), rng.integers(4) * np.pi / 2])
    y, x = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
    distance = x * np.cos(angle) + y * np.sin(angle) - rng.uniform(-20, 90)
    return (distance > 0) & (distance < rng.choice([10, 30, 400, 400]))


def _recolour(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Equalisation depends on the rest of the granule, so any rising curve is a possible stretch."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.28, 3))
    low, high = (np.maximum(rng.normal(0, 0.13, 3), 0).clip(max=0.35) for _ in range(2))
    table = (low + (1 - low - high) * levels).astype(np.float32)
    return cv2.LUT(np.ascontiguousarray(image), table[:, None])


def _degrade(rng: np.random.Generator, image: np.ndarray, blurred_share: float) -> np.ndarray:
    """Pictures also reach `detect` resized, as JPEGs, and with scans missing."""
    if rng.random() < blurred_share:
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


def paint_tracks(
    rng: np.random.Generator, image: np.ndarray, layers: np.ndarray, window: Window, unsure: np.ndarray
) -> list[Stretch]:
    """`image` runs from 0 to 1 and is changed, as is `unsure`. Lines of cloud over land are no tracks."""
    low_cloud, sea = layers[..., LOW_CLOUD] / np.float32(255), 1 - layers[..., LAND] / np.float32(255)
    clutter = clutter_of(image[..., 1])
    gain = log_uniform(rng, 0.2, 0.8) * max(1.0, float(np.median(clutter[::8, ::8])) / 0.05)
    if glaring := rng.random() < 0.3:
        gain *= rng.uniform(1.5, 5)
    fills = rng.random() < (0.7 if glaring else 0.3)
    shows = np.maximum(low_cloud, 0.8 * ramp(image[..., 2], 0.3, 0.5)) if fills else low_cloud
    # Polluted cloud is already near the top of the stretch, and has few large droplets left to shrink.
    response = gain * np.maximum(shows, 1 - sea) * (1.06 - image[..., 1]) ** rng.uniform(0.4, 1)
    response *= np.exp(rng.uniform(0, 0.3) * fractal(rng, sea.shape, rng.uniform(2.5, 6), 1.2))

    tracks, lift = [], np.zeros(sea.shape, np.float32)
    for plume in traffic(rng, window, int(rng.choice(len(_SHIPS), p=_SHIPS))):
        own = window.observe(render(rng, plume, window)) * response
        lift = np.hypot(lift, own)
        tracks += plain_stretches(window.to_pixels(plume.path_km), contrast_of(own * sea, clutter), unsure)

    if glaring:  # The stretch saturates.
        ceiling = np.maximum(rng.uniform(0.7, 1.3) - image[..., 1], 0.15)
        lift = ceiling * np.tanh(lift / ceiling)
    if glaring or rng.random() < 0.2:  # Thicker cloud is colder.
        image[..., 2] *= 1 - lift.clip(0, 1) * rng.uniform(0, 0.9)
    image[..., 1] += lift
    reddening = rng.uniform(-0.05, 0.45) if rng.random() < 0.7 else rng.uniform(0.45, 1.4)
    image[..., 0] += lift * (reddening + (1 - low_cloud) * rng.uniform(0.4, 1.2)) * (1.2 - image[..., 0])
    image[..., 2] -= lift * (rng.uniform(-0.03, 0.08) + (1 - low_cloud) * rng.uniform(0, 0.4))
    return tracks


def paint_decoy(rng: np.random.Generator, image: np.ndarray, window: Window) -> None:
    """Lines that are no tracks: contrails and cirrus, clear lanes, and ropes of thick, drizzling cloud."""
    colours = [(0.1, -0.5, -1.0), (0.0, 0.15, -1.0), (-1.0, -0.8, 0.6), (1.0, -0.5, -0.3), (0.0, -1.0, 0.0)]
    colour = (np.array(colours[rng.integers(len(colours))]) * rng.uniform(0.1, 0.45)).astype(np.float32)
    (plume,) = traffic(rng, window, 1)
    image += window.observe(render(rng, plume, window))[..., None] * colour
    np.clip(image, 0, 1, out=image)
