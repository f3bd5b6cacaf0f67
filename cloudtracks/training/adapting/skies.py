"""A catalogue's scenes on the ground grid, as skies to plant tracks in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from cloudtracks import lines
from cloudtracks.detect.grids import GroundGrid, SwathLayout
from cloudtracks.modis import geometry
from cloudtracks.training.starter.backgrounds import Background
from cloudtracks.training.starter.painting import Stretch

# Enough that a grey level comes back as it was, with room in an int16 for a plume.
_LEVELS = 12_000
# What a unit of aerosol adds to low cloud at 3.7 um: a share of its reflectance, or kelvins.
_GREEN_SHARE, _GREEN_KELVIN = 0.45, 6.0
_THICKENING, _COOLING_KELVIN = 0.3, 0.15
_BLOCK = 16


@dataclass(frozen=True, eq=False)
class Picture:
    """All that training is told of a stored scene. `image` is what a detector sees.

    `shown` is the physical value of each colour's grey levels, and `green_units` is "%" or "K". `true` lines
    are known only in a scene that was reviewed.
    """

    image: np.ndarray
    valid: np.ndarray
    low_cloud: np.ndarray
    shown: np.ndarray
    green_units: str = "%"
    true: Sequence[lines.Line] | None = None
    doubted: Sequence[lines.Line] = ()


@dataclass(frozen=True, eq=False)
class Sky:
    """A picture in cells of the ground grid. `cloud` is the share of low cloud, from 0 to 255."""

    image: np.ndarray
    valid: np.ndarray
    cloud: np.ndarray
    shown: np.ndarray
    green_units: str
    blur: np.ndarray
    true: Sequence[Stretch] | None
    doubted: Sequence[np.ndarray]

    @classmethod
    def of(cls, picture: Picture, km: float) -> Self:
        grid = GroundGrid(picture.image.shape, SwathLayout(), km)
        valid, cloud = (
            grid.resample(255 * mask.view(np.uint8)) for mask in (picture.valid, picture.low_cloud)
        )
        column = grid.to_pixels(np.arange(valid.shape[1])[:, None] * (1.0, 0.0))[:, 0]
        column = column.clip(0, geometry.COLUMNS - 1)
        sizes = np.column_stack([geometry.pixel_width_km(column), 0.9 * geometry.pixel_length_km(column)])

        def in_cells(line: lines.Line) -> np.ndarray:
            return lines.resample(grid.to_grid(lines.resample(line.points, 1)), 1)

        true = [Stretch(in_cells(t), 0 if t.head_known else np.inf, np.zeros(1)) for t in picture.true or ()]
        return cls(
            grid.resample(picture.image),
            valid > 127,
            cloud,
            picture.shown,
            picture.green_units,
            0.55 * sizes / km,
            None if picture.true is None else true,
            [in_cells(line) for line in picture.doubted],
        )

    def over_ocean(self, found: Sequence[lines.Line]) -> list[lines.Line]:
        """The lines of which a scan would keep the most."""
        last = np.array(self.valid.shape[::-1]) - 1
        cells = (np.rint(line.points).astype(int).clip(0, last).T for line in found)
        return [line for line, (x, y) in zip(found, cells, strict=True) if self.valid[y, x].mean() >= 0.5]

    def cloudy_place(self, rng: np.random.Generator) -> np.ndarray:
        """An (x, y) that is likelier to lie in low cloud, where tracks form."""
        weights = self._cloud_blocks
        block = np.unravel_index(rng.choice(weights.size, p=weights.ravel()), weights.shape)
        return (block[::-1] + rng.uniform(0, 1, 2)) * _BLOCK

    def square(self, middle: np.ndarray, side: int) -> np.ndarray:
        """The corner of a square about `middle`, moved as far as it must be to fit."""
        room = np.maximum(np.array(self.valid.shape[::-1]) - side, 0)
        return np.rint(middle - side / 2).astype(int).clip(0, room)

    def background(self, corner: np.ndarray, side: int, fills: float) -> Background:
        """A square, and how it would answer to a plume, which `fills` a share of the gaps in its cloud."""
        image, cloud, valid = (cut(part, corner, side) for part in (self.image, self.cloud, self.valid))
        values = cv2.LUT(image, np.ascontiguousarray(self.shown.T[:, None], np.float32))
        red, green, _ = cv2.split(values)
        thicker = _THICKENING * red * np.maximum(1 - red / 100, 0)
        brighter = _GREEN_SHARE * green if self.green_units == "%" else np.full_like(green, _GREEN_KELVIN)
        share = cv2.GaussianBlur(cloud, (0, 0), 0.7) * np.float32(1 / 255)
        response = cv2.merge([thicker * share, brighter * share, -_COOLING_KELVIN * share])
        if fills and (usual := cv2.mean(values, (cloud > 127).view(np.uint8))[:3])[0]:
            # Clear sea is warmer than the cloud around it, and higher cloud is colder.
            gap = np.float32(fills) * (1 - share) * (valid & (values[..., 2] > usual[2]))
            response += gap[..., None] * (np.array(usual, np.float32) - values)
        low, scale, stretch = self._coding
        levels, response = np.rint((values - low) * scale), (response * scale).clip(-_LEVELS / 3, _LEVELS / 3)
        blur = self.blur[np.minimum(corner[0] + np.arange(side), len(self.blur) - 1)]
        layers = cv2.merge([cloud, 0 * cloud, 0 * cloud])
        return Background(
            levels.astype(np.int16), response.astype(np.int16), layers, blur, stretch, real=True
        )

    @cached_property
    def _cloud_blocks(self) -> np.ndarray:
        shares = cv2.resize(self.cloud, None, fx=1 / _BLOCK, fy=1 / _BLOCK, interpolation=cv2.INTER_AREA)
        weights = shares + 25.0 * self.valid[::_BLOCK, ::_BLOCK] + 1e-3
        return weights / weights.sum()

    @cached_property
    def _coding(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The offset and scale from values to levels, and the brightness of each level."""
        low, span = self.shown[:, 0], np.maximum(np.ptp(self.shown, axis=1), 1e-3)
        values = low[:, None] + span[:, None] * np.linspace(0, 1, _LEVELS)
        greys = [
            np.interp(v, shown, np.arange(256) / 255) for v, shown in zip(values, self.shown, strict=True)
        ]
        stretch = np.array(greys, np.float32)
        stretch[:, 0] = 0  # Gaps stay black.
        return low.astype(np.float32), ((_LEVELS - 1) / span).astype(np.float32), stretch


def cut(cells: np.ndarray, corner: np.ndarray, side: int) -> np.ndarray:
    """A copy of a square. What lies beyond a short granule is 0."""
    part = cells[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    square = np.zeros((side, side, *cells.shape[2:]), cells.dtype)
    square[: part.shape[0], : part.shape[1]] = part
    return square
