"""The skies that training crops are cut from, and the stretches of their tracks that can be seen."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from scipy.ndimage import binary_closing, uniform_filter1d

from cloudtracks import lines
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.noise import log_uniform, ramp
from cloudtracks.simulate.plumes import traffic
from cloudtracks.simulate.scenes import SimulatedScene, simulate_scene
from cloudtracks.simulate.window import Window

# Contrast over clutter. Above the first a track must be found; below the second it must not be.
_PLAIN, _INVISIBLE = 1.15, 0.55
_STEP_PX = 2


LOW_CLOUD, LAND, UNSURE = 3, 4, 5

_TILE_KM = 111
_ROWS = 500
_SHIPS = 45


@dataclass(frozen=True, eq=False)
class Stretch:
    points: np.ndarray
    from_head_px: float


def clutter_of(green: np.ndarray) -> np.ndarray:
    """How much the background varies at the scale of a track's width."""
    detail = cv2.GaussianBlur(green, (0, 0), 1.2) - cv2.blur(green, (17, 17))
    return 1.4 * cv2.blur(abs(detail), (25, 25)) + 0.014


def contrast_of(lift: np.ndarray, clutter: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(lift, (0, 0), 1.2) / clutter


def plain_stretches(track: np.ndarray, contrast: np.ndarray, unsure: np.ndarray) -> list[Stretch]:
    """The stretches that are plain to see. Those too faint to call either way are drawn on `unsure`."""
    points = lines.resample(track, _STEP_PX)
    x, y = np.rint(points).astype(int).T
    inside = (x >= 0) & (x < contrast.shape[1]) & (y >= 0) & (y < contrast.shape[0])
    if not inside.any():
        return []
    # A track goes on beyond the picture as it left it.
    along = np.interp(np.arange(len(points)), np.flatnonzero(inside), contrast[y[inside], x[inside]])
    along = uniform_filter1d(np.minimum(along, 2.5), 9, mode="nearest")
    plain = along > _PLAIN
    plain |= binary_closing(plain, np.ones(13, bool))
    for start, stop in lines.runs(plain):
        plain[start:stop] = stop - start >= 12
    doubtful = [points[a:b].astype(np.int32) for a, b in lines.runs((along > _INVISIBLE) & ~plain)]
    cv2.polylines(unsure, doubtful, False, 255, 13)
    return [Stretch(points[start:stop], _STEP_PX * start) for start, stop in lines.runs(plain)]


@dataclass(frozen=True, eq=False)
class Background:
    """`layers` is uint8: red, green, blue, how plainly low cloud shows, land, and what is not to be taught.

    `corner` is its (row, column) in a granule. A `resized` one is blurred, and has lost its scan pattern.
    """

    layers: np.ndarray
    corner: tuple[int, int] = (0, 0)
    tracks: Sequence[Stretch] = ()
    resized: bool = False

    @classmethod
    def clean(cls, rng: np.random.Generator, tiles: list[np.ndarray]) -> Self:
        return cls(_layers(simulate_scene(rng, Window(_ROWS), weather=Weather.random(rng), tiles=tiles)))

    @classmethod
    def twins(cls, rng: np.random.Generator, tiles: list[np.ndarray]) -> tuple[Self, Self]:
        """One sky without ships and with them. The difference says where their tracks show."""
        window, weather = Window(_ROWS), Weather.random(rng)
        gain = log_uniform(rng, 0.4, 1.6)
        plumes = [replace(p, strength=gain * p.strength) for p in traffic(rng, window, _SHIPS)]
        before = simulate_scene(deepcopy(rng), window, (), weather, tiles)
        after = simulate_scene(rng, window, plumes, weather, tiles, *rng.spawn(1))
        clean, polluted = _layers(before), _layers(after)
        # Both through one stretch, or the ships would darken the rest of the picture.
        levels = np.sort(after.shortwave[::7, ::7], axis=None)
        green = (np.searchsorted(levels, before.shortwave) / len(levels)).astype(np.float32)
        lift = (polluted[..., 1] / np.float32(255) - green) * (1 - after.land)
        contrast, unsure = contrast_of(lift, clutter_of(green)), np.zeros(green.shape, np.uint8)
        tracks = [part for track in after.tracks for part in plain_stretches(track.points, contrast, unsure)]
        polluted[..., UNSURE] = unsure
        return cls(clean), cls(polluted, tracks=tracks)

    @classmethod
    def real(cls, path: Path) -> Self:
        """Read NAME_image.png and the mask of its own tracks, NAME_mask.png."""
        if "_image" not in path.name:
            raise CloudtracksError(f"{path}: name a background NAME_image.png, beside its NAME_mask.png.")
        image, mask = read_image(path), read_image(path.with_name(path.name.replace("_image", "_mask")))
        return cls.of(image, mask[..., 0])

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray) -> Self:
        """A real composite. `mask` is 255 on its own tracks."""
        red, green, blue = np.moveaxis(image.astype(np.float32), 2, 0)
        low_cloud = (255 * ramp(red, 15, 50) * ramp(green, 25, 70) * ramp(blue, 20, 60)).astype(np.uint8)
        unsure = cv2.dilate(mask, np.ones((1 + 20 * image.shape[1] // COLUMNS,) * 2, np.uint8))
        return cls(np.dstack([image, low_cloud, 0 * unsure, unsure]), resized=image.shape[1] != COLUMNS)

    def cut(self, row: int, column: int, side: int) -> Self:
        """A square, moved as far as it must be to fit. It shares no memory with the whole."""
        row, column = np.clip((row, column), 0, np.array(self.layers.shape[:2]) - side).tolist()
        moved = (Stretch(track.points - (column, row), track.from_head_px) for track in self.tracks)
        return type(self)(
            self.layers[row : row + side, column : column + side].copy(),
            (self.corner[0] + row, self.corner[1] + column),
            [track for track in moved if (abs(track.points - side / 2).max(axis=1) < side / 2 + 8).any()],
            self.resized,
        )


def _layers(scene: SimulatedScene) -> np.ndarray:
    shares = [(255 * share.clip(0, 1)).astype(np.uint8) for share in (scene.low_cloud, scene.land)]
    return np.dstack([scene.image(), *shares, np.zeros_like(shares[0])])


def read_tiles(folder: Path) -> list[np.ndarray]:
    """Photographs of cloud, one degree square, as 1 km texture with the large scales removed."""
    tiles = []
    for path in sorted(folder.iterdir()):
        grey = read_image(path)[..., 0].astype(np.float32)
        tile = cv2.resize(grey, (_TILE_KM, _TILE_KM), interpolation=cv2.INTER_AREA)
        tile = tile - cv2.GaussianBlur(tile, (0, 0), 15)
        tiles.append(tile / (tile.std() + 1))
    return tiles
