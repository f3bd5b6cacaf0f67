"""Map a granule's patterns. It is larger than a labelled picture, so it is seen through several windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.composites.scene import Scene
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.recipes import RECIPES
from cloudtracks.patterns.maps import GRID, Maps
from cloudtracks.patterns.masks import PATTERNS, SHAPE, Shape
from cloudtracks.patterns.model import PatternModel
from cloudtracks.patterns.north_up import Frame, NorthUp
from cloudtracks.regions import Area

# What `PatternMap.at` gives beside the index of a pattern.
NO_PATTERN, NOT_OBSERVED = len(PATTERNS), -1

# Neighbouring windows share at least this much of their width or height.
_OVERLAP = 0.2
# A window counts for less towards its edges, so that none leaves a seam.
_DOWN, _ACROSS = (np.minimum(np.bartlett(side + 2)[1:-1] / (2 * _OVERLAP), 1) for side in GRID)
_TAPER = np.outer(_DOWN, _ACROSS).astype(np.float32)[..., None]
# The gap between orbits leaves at least about this much of a labelled picture.
_LEAST_SEEN = 0.7


def open_for_scan(folder: Path | str, recipe: str) -> PatternModel:
    """Refuses a model whose picture cannot be made from the scenes of this recipe."""
    # Each worker would fill a GPU with a session of its own, to save a few milliseconds.
    model = PatternModel(folder, threads=1, gpu=False)
    if (wanted := model.bundle.manifest.recipe) != "grey":
        raise CloudtracksError(
            f"{folder} wants a {wanted or 'nameless'} picture, and a scan can make only a grey one. "
            "Train it again with `patterns train --picture grey`."
        )
    if not model.parameters.areas:
        raise CloudtracksError(f"{folder} has no calibration of its areas. Run its `patterns train` again.")
    if recipe not in RECIPES:
        raise CloudtracksError(
            f"Patterns need visible light, which scenes of satpy's {recipe} do not keep. "
            f"Use a track model for {', '.join(RECIPES)}."
        )
    try:  # A catalogue is tied to its pattern model for good, so that had better run.
        blank = model.answer({size: np.zeros(size, np.uint8) for size in model.sizes})
        if blank.presence.shape != (len(PATTERNS),) or not np.isfinite(blank.cover).all():
            raise ValueError("its answer is not eight planes of probability")
    except Exception as error:
        raise CloudtracksError(
            f"{folder} does not run as a pattern model ({error}). Train it again."
        ) from error
    return model


@dataclass(frozen=True, eq=False)
class PatternMap:
    """Pictures of one shape that cover the `frame`, with pixels of about 4.5 km.

    `chances` are the four calibrated probabilities that a scientist would mark a pixel, and they give areas.
    `masks` are the four outlines that `predict` would draw. They may overlap, and their areas are biased.
    """

    frame: Frame
    observed: np.ndarray
    chances: np.ndarray
    masks: np.ndarray

    def at(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each place's kind, and its chances along a new first axis. Off the map, those are NaN.

        A kind is the index of the likeliest pattern whose mask holds the place, NO_PATTERN or NOT_OBSERVED.
        """
        pixels, seen = self._pixels(lon, lat)
        masks, chances = (
            each.reshape(len(PATTERNS), -1).take(pixels, axis=1) for each in (self.masks, self.chances)
        )
        kinds = np.where(masks.any(axis=0), (masks * (1 + chances)).argmax(axis=0), NO_PATTERN)
        return np.where(seen, kinds, NOT_OBSERVED).astype(np.int8), np.where(seen, chances, np.nan)

    def outlines(self) -> list[Area]:
        """Each mask in lon/lat, split at 180°."""
        return [self.frame.outline(mask & self.observed) for mask in self.masks]

    def _pixels(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.nan_to_num(self.frame.points(lon, lat), nan=-1)
        rows, columns = self.observed.shape
        row, column = (
            (share * side).astype(int).clip(0, side - 1) for share, side in ((y, rows), (x, columns))
        )
        pixels = row * columns + column
        return pixels, (abs(x - 0.5) < 0.51) & (abs(y - 0.5) < 0.51) & _with_rim(self.observed).take(pixels)


def _with_rim(observed: np.ndarray) -> np.ndarray:
    """A place at the coast or at the swath's edge may fall in a pixel that is mostly beyond it."""
    return cv2.dilate(observed.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def map_patterns(scene: Scene, model: PatternModel) -> PatternMap | None:
    """None if the scene has no valid ocean within 70° of the equator."""
    if not (sky := NorthUp.of(scene)):
        return None
    cells = sky.frame.cells
    observed = sky.observed(_scaled(cells, SHAPE))
    if not observed.any():
        return None
    pictures = {size: sky.picture(_scaled(cells, size)) for size in set(model.sizes)}
    cover, weights = np.zeros((*cells, len(PATTERNS)), np.float32), np.full((*cells, 1), 1e-9, np.float32)
    presences, holdings = [], []
    for top, left in product(*map(_starts, cells, GRID)):
        if _window(observed, (top, left), SHAPE).any():
            windows = {size: _window(picture, (top, left), size) for size, picture in pictures.items()}
            found = model.answer(windows)
            here = np.s_[top : top + GRID[0], left : left + GRID[1]]
            cover[here] += _TAPER * found.cover
            weights[here] += _TAPER
            presences.append(found.presence)
            holdings.append(1e-9 + np.square(found.cover).sum(axis=(0, 1)))
    # Whether a pattern is there is mostly for the windows that hold it to say.
    whole = Maps(cover / weights, np.average(presences, axis=0, weights=holdings))
    # Otherwise a granule with little ocean could never hold a mask.
    room = min(1, np.count_nonzero(observed) / (_LEAST_SEEN * SHAPE[0] * SHAPE[1]))
    masks = model.parameters.cutoffs.masks(whole, _with_rim(observed), room)
    return PatternMap(sky.frame, observed, model.chances(whole, observed), masks)


def _starts(cells: int, side: int) -> Iterator[int]:
    count = 1 + ceil((cells - side) / (side * (1 - _OVERLAP)))
    return map(round, np.linspace(0, cells - side, count))


def _scaled(cells: Shape, size: Shape) -> Shape:
    """So many cells in pixels, if a window has `size`."""
    return round(cells[0] * size[0] / GRID[0]), round(cells[1] * size[1] / GRID[1])


def _window(picture: np.ndarray, corner: Shape, size: Shape) -> np.ndarray:
    top, left = map(min, _scaled(corner, size), np.subtract(picture.shape, size))
    return picture[top : top + size[0], left : left + size[1]]
