"""Track-free composites for simulated tracks to be painted on."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.noise import ramp
from cloudtracks.simulate.scenes import simulate_scene
from cloudtracks.simulate.window import Window

_TILE_KM = 111


@dataclass(frozen=True, eq=False)
class Background:
    """`layers` is uint8: red, green, blue, how plainly low cloud shows, and where real tracks lie."""

    layers: np.ndarray

    @classmethod
    def simulated(cls, rng: np.random.Generator, rows: int, tiles: list[np.ndarray]) -> "Background":
        scene = simulate_scene(rng, Window(rows), weather=Weather.random(rng), tiles=tiles)
        low_cloud = (255 * scene.low_cloud).astype(np.uint8)
        return cls(np.dstack([scene.image(), low_cloud, np.zeros_like(low_cloud)]))

    @classmethod
    def real(cls, path: Path) -> "Background":
        """Read NAME_image.png and the mask of its own tracks, NAME_mask.png."""
        if "_image" not in path.name:
            raise CloudtracksError(f"{path}: name a background NAME_image.png, beside its NAME_mask.png.")
        image, mask = read_image(path), read_image(path.with_name(path.name.replace("_image", "_mask")))
        red, green, blue = np.moveaxis(image.astype(np.float32), 2, 0)
        low_cloud = 255 * ramp(red, 15, 50) * ramp(green, 25, 70) * ramp(blue, 20, 60)
        tracks = cv2.dilate(mask[..., 0], np.ones((1 + 20 * image.shape[1] // COLUMNS,) * 2, np.uint8))
        return cls(np.dstack([image, low_cloud.astype(np.uint8), tracks]))


def read_tiles(folder: Path) -> list[np.ndarray]:
    """Photographs of cloud, one degree square, as 1 km texture with the large scales removed."""
    tiles = []
    for path in sorted(folder.iterdir()):
        grey = read_image(path)[..., 0].astype(np.float32)
        tile = cv2.resize(grey, (_TILE_KM, _TILE_KM), interpolation=cv2.INTER_AREA)
        tile = tile - cv2.GaussianBlur(tile, (0, 0), 15)
        tiles.append(tile / (tile.std() + 1))
    return tiles
