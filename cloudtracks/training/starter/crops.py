"""The starter model's training crops: skies with painted tracks, as users' pictures might show them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.maps import draw_maps
from cloudtracks.training.starter.backgrounds import LAND, SHOWS, SIDE, UNSURE, Background
from cloudtracks.training.starter.painting import DrawnPlume, Stretch, paint_decoy, paint_tracks

_SHARES = {"simulated": 0.56, "real": 0.22, "misleading": 0.22}
_TRUE_COLOUR_SHARE = 0.2
_SHIP_FREE_SHARE = 0.5
_NADIR_BLUR = 0.35
# Tracks are far commoner in these crops than in the archive, so a false line costs more than a missed one.
# Less so in a real sky, whose labels may lack a track, or a reduced picture, which was chosen by a person.
_FALSE_COSTS = {"simulated": 8, "real": 3, "reduced": 2}


@dataclass(frozen=True)
class Crops:
    """`misleading` are pieces of sky where the network saw a track."""

    plumes: Sequence[DrawnPlume]
    simulated: Sequence[Background]
    real: Sequence[Background] = ()
    misleading: Sequence[Background] = ()

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """A uint8 image, its target maps, the cells that count in the loss, and the cost of a false line."""
        kind = rng.choice(list(_SHARES), p=list(_SHARES.values()))
        pool = getattr(self, str(kind)) or self.simulated
        # Much of a granule could not show a track, so favour the crops that could.
        tries = 1 if pool is self.misleading else rng.integers(1, 3)
        sky = max((_cut(rng, pool) for _ in range(tries)), key=lambda s: s.layers[::8, ::8, SHOWS].mean())
        if pool is not self.misleading and rng.random() < _TRUE_COLOUR_SHARE:
            sky = replace(sky, true_colour=True)

        unsure = sky.layers[..., UNSURE].copy()
        if pool is self.misleading and rng.random() < _SHIP_FREE_SHARE:
            image, tracks = sky.brightness(), list[Stretch]()
        else:
            image, tracks = paint_tracks(rng, sky, self.plumes, unsure)
        for _ in range(rng.poisson(0.2)):
            paint_decoy(rng, image, self.plumes, sky.true_colour)
        if sky.true_colour:  # Land is green or brown.
            tint = rng.uniform((-0.3, -0.3, -0.9), (0.5, 0.1, -0.2)).astype(np.float32) / 255
            image += image * (1 - image) * sky.layers[..., LAND, None] * tint
        picture, reduced = _degrade(rng, _recolour(rng, image, sky.true_colour), sky)
        cost = _FALSE_COSTS["reduced" if reduced or sky.blurred else "real" if sky.real else "simulated"]

        target = draw_target(tracks)
        if rng.random() < 0.15:
            depth = _random_gap(rng)
            picture[depth > 0] = 0
            target[maps.TRACK] *= depth[2 :: maps.STRIDE, 2 :: maps.STRIDE] < 3  # A track reaches the edge.
        return picture, target, counted_cells(target, unsure), np.array(cost, np.float32)


def draw_target(tracks: Sequence[Stretch]) -> np.ndarray:
    return draw_maps(
        [t.points for t in tracks], (SIDE, SIDE), [t.from_head for t in tracks], [t.widths for t in tracks]
    )


def counted_cells(target: np.ndarray, unsure: np.ndarray) -> np.ndarray:
    """1 in the cells that count in the loss. A known track counts even where its sky does not."""
    sure = cv2.resize(unsure, target.shape[1:], interpolation=cv2.INTER_AREA) < 64
    return (sure | (target[maps.TRACK] > 0.5)).astype(np.float32)


def _cut(rng: np.random.Generator, pool: Sequence[Background]) -> Background:
    whole = pool[int(rng.integers(len(pool)))]
    rows, columns = whole.layers.shape[:2]
    # Reaching past the sides gives the swath's edges their full share.
    beyond = SIDE // 2 if columns > 2 * SIDE else 0
    row, column = rng.integers((0, -beyond), (rows - SIDE + 1, columns - SIDE + beyond + 1)).tolist()
    return whole.cut(row, column, SIDE)


def _random_gap(rng: np.random.Generator) -> np.ndarray:
    """How deep each cell lies in missing data beyond a straight edge, which is mostly a row or a column."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.25 else rng.integers(4) * np.pi / 2
    y, x = np.ogrid[-SIDE // 2 : SIDE // 2, -SIDE // 2 : SIDE // 2]
    distance = x * np.cos(angle) + y * np.sin(angle) - rng.uniform(20, 110)
    return np.minimum(distance, rng.choice([7, 20, 400, 400, 400]) - distance)


def _recolour(rng: np.random.Generator, image: np.ndarray, grey: bool) -> np.ndarray:
    """Equalisation depends on the rest of the granule, so any rising curve is a possible stretch."""
    count = 1 if grey else 3
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.28, count))
    low, high = rng.normal(0, 0.07 if grey else 0.13, (2, count)).clip(0, 0.35)
    table = low + (1 - low - high) * levels
    if grey:  # The sea is blue, and cloud is not quite white.
        table = table + (1 - table) ** 2 * rng.uniform(0, 0.2) * np.array([-0.4, 0, 1]) * (rng.random() < 0.7)
        table += rng.normal(0, 0.01, 3)
    table = np.rint(255 * table.clip(0, 1)).astype(np.uint8)
    return cv2.LUT(cv2.convertScaleAbs(np.maximum(image, 0), alpha=255), table[:, None])


def _degrade(rng: np.random.Generator, image: np.ndarray, sky: Background) -> tuple[np.ndarray, bool]:
    """Pictures also come as JPEGs, with a bow-tie left in, or reduced. The flag says which are reduced."""
    across, along = sky.blur[SIDE // 2] / _NADIR_BLUR
    if not sky.real and along > 1.2 and rng.random() < 0.15:
        y, x = np.indices((SIDE, SIDE), np.float32)
        rows = rng.uniform(6, 7.5)
        y += ((y + rng.uniform(0, rows)) % rows - rows / 2) * np.float32((along - 1) * rng.uniform(0.3, 1))
        image = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    # Or on a blurred background, sharpness alone would tell the tracks from the cloud.
    if reduced := rng.random() < (0.6 if sky.blurred else 0.17):
        shrink = rng.uniform(1, 2.2) * (1 if sky.real else max(across, 1)), rng.uniform(1, 3)
        smaller = [int(SIDE / factor) for factor in shrink]
        image = cv2.resize(image, smaller, interpolation=int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR])))
        image = cv2.resize(
            image, (SIDE, SIDE), interpolation=int(rng.choice([cv2.INTER_CUBIC, cv2.INTER_LINEAR]))
        )
    if rng.random() < 0.12:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(80, 98))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image, reduced
