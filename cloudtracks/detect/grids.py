"""The grid that a network sees a picture on, and the way back to the picture's own pixels.

A swath's outer pixels are 5 km wide and its scans overlap there. On a ground grid every cell has one size,
so a track looks the same wherever it lies.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import ceil

import cv2
import numpy as np

from cloudtracks.detect.tracer.maps import SIDE_MULTIPLE
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis import geometry
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN

MOST_CELLS, MOST_SWATH_ROWS = 120_000_000, 30_000

_LEAST_MARGIN = 4
_SWATH_KM = 2 * float(geometry.across_km(COLUMNS - 0.5))
_OUTER_COLUMNS = 100
_SCAN_ROWS = np.linspace(9.8, 10.2, 401)
_HARMONICS, _PHASES = 4, np.linspace(-0.5, 0.5, 200, endpoint=False)
# How far a bow-tie's rhythm must stand out from chance, in standard errors.
_LEAST_RHYTHM = 4.0


@dataclass(frozen=True)
class SwathLayout:
    """A MODIS swath of 1354 columns. A scan starts at row `scan_start`, which is None if no bow-tie shows."""

    scan_start: float | None = 0
    scan_rows: float = ROWS_PER_SCAN


@dataclass(frozen=True)
class MapLayout:
    """A map whose pixels are `width_km` by `height_km`."""

    width_km: float = 1.0
    height_km: float = 1.0


type Layout = SwathLayout | MapLayout


def layout_of(image: np.ndarray) -> Layout:
    """A picture 1354 pixels wide is a swath, and any other is a map at 1 km.

    It may be half a granule, turned over, or 204 scans resized to 2030 rows. So its scans are found from
    the jumps that the bow-tie makes in its outer columns.
    """
    if image.shape[1] != COLUMNS:
        return MapLayout()
    if len(image) < 3 * ROWS_PER_SCAN:
        return SwathLayout(None)
    steps = cv2.absdiff(image[1:], image[:-1])
    outer, inner = (
        np.log(0.1 + steps[:, columns].reshape(len(steps), -1).mean(axis=1))
        for columns in (np.r_[:_OUTER_COLUMNS, -_OUTER_COLUMNS:0], np.s_[400:-400:3])
    )
    # Stripes and lost rows cross the whole swath, and cancel.
    jumps = (
        outer - inner - cv2.blur((outer - inner)[None], (ROWS_PER_SCAN, 1), borderType=cv2.BORDER_REFLECT)[0]
    )
    # A jump is one row wide, so it has harmonics. The first alone is misled where a picture was resampled.
    wave = np.exp(2j * np.pi * np.arange(1, len(image)) / _SCAN_ROWS[:, None])
    harmonics = np.column_stack([waves @ jumps for waves in accumulate([wave] * _HARMONICS, np.multiply)])
    shifts = np.exp(-2j * np.pi * np.outer(np.arange(1, _HARMONICS + 1), _PHASES))
    rhythm = (harmonics @ shifts).real / (np.sqrt(_HARMONICS) * np.linalg.norm(jumps) + 1e-9)
    # A drift of under a row in the whole picture is none.
    best = int(np.argmax(rhythm.max(axis=1)))
    if whole := abs(_SCAN_ROWS[best] / ROWS_PER_SCAN - 1) * len(image) < 1:
        best = len(_SCAN_ROWS) // 2
    if rhythm[best].max() < _LEAST_RHYTHM:
        return SwathLayout(None)
    start = float(_PHASES[np.argmax(rhythm[best])] * _SCAN_ROWS[best])
    return SwathLayout(round(start) % ROWS_PER_SCAN) if whole else SwathLayout(start, float(_SCAN_ROWS[best]))


class PixelGrid:
    """The picture's own pixels, enlarged by `zoom`."""

    def __init__(self, zoom: float) -> None:
        self._zoom = zoom

    def resample(self, image: np.ndarray) -> np.ndarray:
        return image if self._zoom == 1 else cv2.resize(image, None, fx=self._zoom, fy=self._zoom)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self._zoom - 0.5

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / self._zoom - 0.5


class GroundGrid:
    """Square cells of `km`, with the picture in the middle and a black margin up to the network's sides.

    A picture that is mirrored gives the same grid, mirrored.
    """

    def __init__(self, shape: tuple[int, ...], layout: Layout, km: float) -> None:
        self._layout, self._km, self._size = layout, km, np.array(shape[1::-1])
        if isinstance(layout, SwathLayout):
            if shape[1] != COLUMNS or shape[0] > MOST_SWATH_ROWS:
                raise CloudtracksError(
                    f"A swath has {COLUMNS} columns and at most {MOST_SWATH_ROWS:,} rows, "
                    f"and this picture has {shape[1]:,} and {shape[0]:,}."
                )
            extent = np.array([_SWATH_KM, shape[0]])
        else:
            extent = self._size * (layout.width_km, layout.height_km)
        if np.prod(extent / km + SIDE_MULTIPLE) > MOST_CELLS:
            raise CloudtracksError(
                f"The picture would span {extent[0]:,.0f} by {extent[1]:,.0f} km, which is over "
                f"{MOST_CELLS:,} cells of {km:g} km. Check its scale, or cut it up."
            )
        # Even, so that the margins are equal.
        self._inner = np.maximum(2 * np.rint(extent / km / 2).astype(int), 2)
        outer = [ceil((side + 2 * _LEAST_MARGIN) / SIDE_MULTIPLE) * SIDE_MULTIPLE for side in self._inner]
        self._margin = (np.array(outer) - self._inner) // 2

    @property
    def picture(self) -> tuple[slice, slice]:
        """The rows and columns within the margin."""
        (left, top), (right, bottom) = self._margin.tolist(), (self._margin + self._inner).tolist()
        return slice(top, bottom), slice(left, right)

    def resample(self, image: np.ndarray) -> np.ndarray:
        """Each cell is about the mean of the ground that it covers. `image` is uint8 or float32."""
        columns, rows = self._inner.tolist()
        if isinstance(self._layout, SwathLayout):
            inner = _remap(self._blur(image), *_sources(len(image), self._layout, rows, columns))
        else:
            smaller = np.minimum(self._inner, self._size).tolist()
            inner = cv2.resize(cv2.resize(image, smaller, interpolation=cv2.INTER_AREA), (columns, rows))
        left, top = self._margin.tolist()
        return cv2.copyMakeBorder(inner, top, top, left, left, cv2.BORDER_CONSTANT)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        shares = (points + 0.5) / self._size
        if isinstance(self._layout, SwathLayout):
            shares[:, 0] = geometry.across_km(points[:, 0].clip(-50, COLUMNS + 49)) / _SWATH_KM + 0.5
        return shares * self._inner + self._margin - 0.5

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """A swath's rows are those of its nadir, which leaves out the bow-tie's saw-tooth."""
        shares = (points + 0.5 - self._margin) / self._inner
        pixels = shares * self._size - 0.5
        if isinstance(self._layout, SwathLayout):
            pixels[:, 0] = geometry.column_at((shares[:, 0] - 0.5) * _SWATH_KM)
        return pixels

    def _blur(self, image: np.ndarray) -> np.ndarray:
        """Average where pixels are smaller than cells, as interpolation alone would pass over some."""
        if self._km <= 1:
            return image
        side = min((self._km - 1) / 3, 1 / 3)
        taps, one = np.array([side, 1 - 2 * side, side], np.float32), np.ones(1, np.float32)
        wide = np.count_nonzero(geometry.pixel_width_km(np.arange(COLUMNS // 2)) > self._km)
        parts = np.split(image, [wide, COLUMNS - wide], axis=1)
        across = (one, taps, one)
        return np.hstack(
            [cv2.sepFilter2D(p, -1, k, taps) for p, k in zip(parts, across, strict=True) if p.size]
        )


type Grid = PixelGrid | GroundGrid


def _remap(image: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if image.shape[2:] == (3,):  # OpenCV takes less than half as long over four channels.
        return cv2.cvtColor(
            _remap(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), columns, rows), cv2.COLOR_RGBA2RGB
        )
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=4)
def _sources(height: int, layout: SwathLayout, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The column and row that each cell is read from. Of two scans that see it, the nearer is used."""
    column = geometry.column_at(((np.arange(columns) + 0.5) / columns - 0.5) * _SWATH_KM)
    row = middle = ((np.arange(rows) + 0.5) * (height / rows) - 0.5)[:, None]
    if layout.scan_start is not None:
        scan = (row + 0.5 - layout.scan_start) // layout.scan_rows
        middle = layout.scan_start - 0.5 + (scan + 0.5) * layout.scan_rows
    shrink = (1 / geometry.pixel_length_km(column)).astype(np.float32)
    source = middle.astype(np.float32) + (row - middle).astype(np.float32) * shrink
    return np.tile(column.astype(np.float32), (rows, 1)), source
