"""Bring a map to pixels of 1 km on the ground, and its lines back.

Every model has learnt from pictures of about that scale, and the lengths in `gaps` assume it.
"""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from cloudtracks.detect.gaps import black
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import MAX_PIXELS

if TYPE_CHECKING:  # A plain picture needs neither GDAL nor PROJ, which are slow to load.
    from cloudtracks.detect.places import Place

FINEST_KM, COARSEST_KM = 0.01, 8

# How far the scale may stray within a map before it is reprojected.
_MOST_STRETCH = 1.1
# This far from its middle, the projection stretches the ground by 16%.
_FARTHEST_KM = 6000
# Positions are projected this far apart, and interpolated in between.
_STEP_KM = 16
_LONGEST_REMAP = 2**15 - 2


class Resized:
    """A map whose pixels are all `width_km` by `height_km`."""

    def __init__(self, shape: tuple[int, ...], width_km: float, height_km: float) -> None:
        self.pixel_km = np.array([width_km, height_km])
        self._size = np.array(shape[1::-1])
        self._km = np.maximum(np.rint(self._size * self.pixel_km), 1).astype(int)
        _check_extent(self._km)

    def __str__(self) -> str:
        return f"a map at {scale_text(self.pixel_km)}"

    def resample(self, image: np.ndarray) -> np.ndarray:
        if np.array_equal(self._km, self._size):
            return image
        smaller = _averaged(image, np.minimum(self._km, self._size))
        return _seen_colours(cv2.resize(smaller, self._km.tolist()))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * (self._size / self._km) - 0.5


class Reprojected:
    """A map whose scale varies, in the azimuthal equidistant projection about its middle."""

    def __init__(self, place: "Place") -> None:
        import pyproj

        self.pixel_km, self._place = place.pixel_km, place
        lon, lat = place.middle.tolist()
        self._project = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84", units="km")
        ground = np.column_stack(self._project(*place.lon_lat(place.samples).T)) * (1, -1)
        on_earth = np.isfinite(ground).all(axis=1)
        ground = ground[on_earth]
        if (farthest := np.linalg.norm(ground, axis=1).max()) > _FARTHEST_KM:
            raise CloudtracksError(
                f"It reaches {farthest:,.0f} km from its middle, and one scale holds only to "
                f"{_FARTHEST_KM:,} km. Cut it into parts."
            )
        self._corner = ground.min(axis=0) - _STEP_KM
        self._steps = np.ceil(np.ptp(ground, axis=0) / _STEP_KM).astype(int) + 2
        _check_extent(self._steps * _STEP_KM)
        if not np.all(abs(self.to_pixels(ground - self._corner) - place.samples[on_earth]) < 1):
            raise CloudtracksError("Its projection cannot be reversed everywhere. Warp it to lon/lat first.")

    def __str__(self) -> str:
        return f"a map at about {scale_text(self.pixel_km)}, reprojected to an even scale"

    def resample(self, image: np.ndarray) -> np.ndarray:
        size = np.array(image.shape[1::-1])
        smaller = np.rint(size * self.pixel_km).astype(int).clip(1, np.minimum(size, _LONGEST_REMAP))
        nodes = np.dstack(np.meshgrid(*((np.arange(count) + 0.5) * _STEP_KM - 0.5 for count in self._steps)))
        pixels = self.to_pixels(nodes.reshape(-1, 2)).reshape(nodes.shape)
        sources = ((pixels + 0.5) * (smaller / size) - 0.5).astype(np.float32)
        # Behind a pole, neighbours come from a map's two ends, and nothing lies between them.
        jumps = np.abs(np.gradient(sources, axis=(0, 1))).max(axis=(0, 3))
        sources[jumps > smaller.max() / 8 + 4 * _STEP_KM] = np.nan
        x, y = (
            cv2.patchNaNs(cv2.resize(axis, None, fx=_STEP_KM, fy=_STEP_KM), -2) for axis in cv2.split(sources)
        )
        return _seen_colours(cv2.remap(_averaged(image, smaller), x, y, cv2.INTER_LINEAR))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        east, south = (points + self._corner).T
        return self._place.pixels(*self._project(east, -south, inverse=True))


type Scale = Resized | Reprojected


def stated_scale(shape: tuple[int, ...], km: float) -> Resized:
    if not FINEST_KM <= km <= COARSEST_KM:
        advice = f" For {km:g} metres, give {km / 1000:g}." if FINEST_KM <= km / 1000 <= COARSEST_KM else ""
        raise CloudtracksError(
            f"The scale must be {FINEST_KM} to {COARSEST_KM} km a pixel, not {km:g}.{advice}"
        )
    return Resized(shape, km, km)


def scale_of(place: "Place") -> Scale:
    if place.pixel_km.max() > COARSEST_KM:
        raise CloudtracksError(
            f"It is at {scale_text(place.pixel_km)}, and tracks do not show beyond {COARSEST_KM} km."
        )
    stretches = np.linalg.svd(place.steps_km / place.pixel_km, compute_uv=False)
    if np.all((stretches > 1 / _MOST_STRETCH) & (stretches < _MOST_STRETCH)):
        return Resized(place.shape, *place.pixel_km.tolist())
    return Reprojected(place)


def scale_text(pixel_km: np.ndarray) -> str:
    return " by ".join(dict.fromkeys(f"{km:.3g}" for km in pixel_km)) + " km a pixel"


def _check_extent(km: np.ndarray) -> None:
    if km.prod() > MAX_PIXELS:
        raise CloudtracksError(
            f"It would span {km[0]:,} by {km[1]:,} km, which is over {MAX_PIXELS:,} km². "
            "Check its scale, or cut it into parts."
        )


def _averaged(image: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A fourth channel holds the share of each new pixel that is not black."""
    seen = cv2.merge([image, ~black(image) * np.uint8(255)])
    return cv2.resize(seen, size.tolist(), interpolation=cv2.INTER_AREA)


def _seen_colours(averaged: np.ndarray) -> np.ndarray:
    """Gaps stay black, and do not darken their rims. A division by zero gives zero."""
    share = cv2.threshold(averaged[..., 3], 127, 0, cv2.THRESH_TOZERO)[1]
    return cv2.divide(cv2.cvtColor(averaged, cv2.COLOR_RGBA2RGB), cv2.merge([share] * 3), scale=255)
