"""See a 1 km ground grid through the MODIS scan geometry.

Ground points are (across, along) in kilometres: from nadir, and from the granule's first row.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse

from cloudtracks.modis import geometry

_MARGIN_KM = 8


@dataclass(frozen=True)
class Window:
    """A block of pixels, and the ground beneath it."""

    rows: int
    columns: int = geometry.COLUMNS
    first_row: int = 0
    first_column: int = 0

    @cached_property
    def column_numbers(self) -> np.ndarray:
        return np.arange(self.first_column, self.first_column + self.columns)

    @cached_property
    def origin_km(self) -> np.ndarray:
        return np.array([np.floor(geometry.across_km(self.first_column)), self.first_row]) - _MARGIN_KM

    @cached_property
    def ground_shape(self) -> tuple[int, int]:
        width = geometry.across_km(self.column_numbers[-1]) - self.origin_km[0]
        return self.rows + 2 * _MARGIN_KM, int(width) + _MARGIN_KM

    def to_pixels(self, points_km: np.ndarray) -> np.ndarray:
        """Where ground points appear, as (x, y), with the bow-tie's saw-tooth averaged out."""
        x = geometry.column_at(points_km[:, 0]) - self.first_column
        return np.column_stack([x, points_km[:, 1] - self.first_row])

    def observe(self, ground: np.ndarray) -> np.ndarray:
        """Average a float32 ground field over each pixel's footprint."""
        swept = cv2.transpose(self._response @ cv2.transpose(ground))
        smear = (geometry.pixel_length_km(self.column_numbers) - 1).astype(np.float32) / 2
        swept += smear * (cv2.blur(swept, (1, 3)) - swept)
        return cv2.remap(swept, *self._looks, cv2.INTER_LINEAR)

    @cached_property
    def _response(self) -> sparse.csr_array:
        """The detector moves as it integrates, so its response along the scan is a triangle."""
        centre = (geometry.across_km(self.column_numbers) - self.origin_km[0])[:, None]
        cell = np.rint(centre).astype(int) + np.arange(-5, 6)
        weight = np.maximum(1 - abs(cell - centre) / geometry.pixel_width_km(self.column_numbers)[:, None], 0)
        weight /= weight.sum(axis=1, keepdims=True)
        column, tap = np.nonzero(weight)
        entries = weight[column, tap].astype(np.float32), (column, cell[column, tap])
        return sparse.csr_array(entries, shape=(self.columns, self.ground_shape[1]))

    @cached_property
    def _looks(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(self.first_row, self.first_row + self.rows)[:, None]
        along = geometry.along_km(rows, self.column_numbers) - self.origin_km[1]
        return np.tile(np.arange(self.columns, dtype=np.float32), (self.rows, 1)), along.astype(np.float32)
