"""Where a picture lies on the Earth: by a GeoTIFF's tags, or by a box."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyproj
import rasterio

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import is_tiff, turn_of
from cloudtracks.rasters import opened
from cloudtracks.regions import MAX_LONGITUDE, Box

LON_LAT = "EPSG:4326"

_SAMPLES = 33


@dataclass(frozen=True)
class Place:
    """`transform` takes the corners of a picture's pixels into `crs`. `shape` is its rows and columns."""

    transform: rasterio.Affine
    crs: str
    shape: tuple[int, ...]

    @classmethod
    def in_box(cls, box: Box, shape: tuple[int, ...]) -> Self:
        """North is up, and the pixels are evenly spaced in degrees."""
        west, south, east, north = box
        width = east - west if east > west else east + 360 - west
        transform = rasterio.Affine(width / shape[1], 0, west, 0, (south - north) / shape[0], north)
        return cls(transform, LON_LAT, shape)

    @classmethod
    def of(cls, path: Path, box: Box | None, shape: tuple[int, ...]) -> Self | None:
        """A GeoTIFF's own place, or else the box, for the picture as it is shown and resized to `shape`."""
        if is_tiff(path):
            with opened(path) as file:
                mapped = not file.transform.is_identity
                if mapped and file.crs:
                    stored = rasterio.Affine.scale(file.width, file.height) @ _unturned(path)
                    scale = rasterio.Affine.scale(1 / shape[1], 1 / shape[0])
                    return cls(file.transform @ stored @ scale, file.crs.to_wkt(), shape)
                if file.gcps[0]:
                    raise CloudtracksError(f"{path} is placed by control points. Warp it to a map first.")
                if mapped and not box:
                    logging.warning(f"{path} names no coordinate system, so it is not placed. Give --box.")
        return cls.in_box(box, shape) if box else None

    def check(self, path: Path) -> None:
        """Raise unless the picture's middle, at least, is on the Earth."""
        try:
            placed = not self.transform.is_degenerate and np.isfinite(self.middle).all()
        except pyproj.exceptions.ProjError as error:
            raise CloudtracksError(
                f"{path} cannot be placed: its coordinates are not the Earth's."
            ) from error
        if not (placed and len(self.steps_km)):
            raise CloudtracksError(f"{path} cannot be placed: its coordinates lie off the Earth.")

    def lon_lat(self, points: np.ndarray) -> np.ndarray:
        """Where (x, y) points lie, with longitudes from -180 to 180. What is off the Earth is NaN."""
        placed = self._unwrapped(points)
        placed[:, 0] = (placed[:, 0] + 180) % 360 - 180
        return placed

    def pixels(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """The inverse of `lon_lat`."""
        lon = (lon - self.middle[0] + 180) % 360 - 180 + self.middle[0]
        mapped = np.array(self._to_lon_lat.transform(lon, lat, direction="INVERSE"))
        mapped[~np.isfinite(mapped)] = np.nan
        return np.column_stack(~self.transform @ tuple(mapped)) - 0.5

    @cached_property
    def middle(self) -> np.ndarray:
        """Its longitude is the map's own, which may lie beyond 180°."""
        return self._unwrapped(np.array([self.shape[1::-1]]) / 2 - 0.5)[0]

    @cached_property
    def samples(self) -> np.ndarray:
        """Pixels all over the picture, out to its edges."""
        axes = (np.linspace(0, side - 1, _SAMPLES) for side in self.shape[1::-1])
        return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)])

    @cached_property
    def steps_km(self) -> np.ndarray:
        """The steps in space that cross a pixel along x and y, as (samples on the Earth, 3, 2).

        They are measured, because a projection's metres are seldom those on the ground.
        """
        in_space = pyproj.Transformer.from_crs(LON_LAT, "EPSG:4978", always_xy=True).transform
        ends = []
        for offset in ((0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)):
            lon, lat = self.lon_lat(self.samples + offset).T
            ends.append(np.column_stack(in_space(lon, lat, np.zeros_like(lon))) / 1000)
        around = np.dstack(ends)
        around = around[np.isfinite(around).all(axis=(1, 2))]
        return around[..., :2] - around[..., 2:]

    @property
    def pixel_km(self) -> np.ndarray:
        """The usual width and height of a pixel on the ground."""
        return np.median(np.linalg.norm(self.steps_km, axis=1), axis=0)

    @cached_property
    def _to_lon_lat(self) -> pyproj.Transformer:
        # A map may go on past 180°, and PROJ would otherwise take that part round to the other side.
        return pyproj.Transformer.from_crs(self.crs, LON_LAT, always_xy=True, force_over=True)

    def _unwrapped(self, points: np.ndarray) -> np.ndarray:
        placed = np.column_stack(self._to_lon_lat.transform(*(self.transform @ tuple(points.T + 0.5))))
        placed[~(np.abs(placed) <= (MAX_LONGITUDE, 90)).all(axis=1)] = np.nan
        return placed


def _unturned(path: Path) -> rasterio.Affine:
    """From the picture as it is shown to the stored one, which the tags place. Both are unit squares."""
    swapped, down, across = turn_of(path)
    flip = rasterio.Affine(across, 0, across < 0, 0, down, down < 0)
    return rasterio.Affine.permutation() @ flip if swapped else flip
