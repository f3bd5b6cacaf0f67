"""A granule as pattern models see the sky: a grey, north-up map at the scale of the labelled pictures."""

from dataclasses import dataclass
from math import cos, radians
from typing import Self

import cv2
import numpy as np
import shapely
from numpy.polynomial.polynomial import polyvander2d

from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.detect.gaps import fill_holes
from cloudtracks.detect.grids import GroundGrid, SwathLayout
from cloudtracks.modis import geometry, radiometry
from cloudtracks.modis.geolocation import Swath, fill_pixels, short_way, unit_vectors
from cloudtracks.modis.geometry import COLUMNS, EARTH_RADIUS_KM, TIE_COLUMNS
from cloudtracks.patterns.maps import GRID
from cloudtracks.patterns.masks import Shape
from cloudtracks.regions import Area, split_polygons

# A labelled picture is 14° high, and a frame's cells are those of the maps that a network gives for it.
CELL_DEGREES = 14 / GRID[0]
CELL_KM = EARTH_RADIUS_KM * radians(CELL_DEGREES)
# Nearer a pole, one granule's north is in many directions.
MOST_LATITUDE = 70
# The labelled pictures reach this latitude. Beyond it, a degree of longitude would be too narrow.
_COS_LABELLED = cos(radians(24))

# NASA's stretch for true colour: reflectance in %, and its grey levels.
STRETCH = np.array([0, 30, 60, 120, 190, 255]) * 110 / 255, (0, 110, 160, 210, 240, 255)
# The optical depth of the air in bands 1 and 2. True colour is corrected for the light that it scatters.
_AIR_DEPTH = {"1": 0.051, "2": 0.016}

# Beyond 24°, a straight edge bends on its way to lon/lat.
_LONGEST_EDGE_PX = 30

_GROUND_KM = 2
# Resampling blurs a little, so the filter is narrowed. Any more would turn gravel into sugar.
_NARROWING = 0.9
_LOBES = 3


@dataclass(frozen=True)
class Frame:
    """A north-up map of `cells`, centred on `lon` and `lat`. Its points are shares of its width and height.

    It is evenly spaced in degrees up to 24° of latitude, as the labelled pictures are, and sinusoidal beyond.
    """

    lon: float
    lat: float
    cells: Shape

    @classmethod
    def around(cls, lon: np.ndarray, lat: np.ndarray) -> Self:
        """The smallest that holds a labelled picture and, to within a quarter of a cell, these places."""
        middle = float(np.angle(np.exp(1j * np.radians(lon)).mean(), deg=True))
        east = short_way(lon - middle) * _narrowed(lat)
        middle += float(east.max() + east.min()) / 2 / float(_narrowed(lat).mean())
        spans = np.ptp(lat), 2 * abs(short_way(lon - middle) * _narrowed(lat)).max()
        rows, columns = (
            max(round(span / CELL_DEGREES), least) for span, least in zip(spans, GRID, strict=True)
        )
        return cls(middle, float(lat.max() + lat.min()) / 2, (rows, columns))

    def places(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes, which may pass 180°, and latitudes."""
        lat = self.lat + (0.5 - y) * self.cells[0] * CELL_DEGREES
        return self.lon + (x - 0.5) * self.cells[1] * CELL_DEGREES / _narrowed(lat), lat

    def points(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        east = short_way(lon - self.lon) * _narrowed(lat)
        return 0.5 + east / (self.cells[1] * CELL_DEGREES), 0.5 - (lat - self.lat) / (
            self.cells[0] * CELL_DEGREES
        )

    def outline(self, mask: np.ndarray) -> Area:
        """A mask of the whole frame in lon/lat, to within a pixel, and split at 180°."""
        # Contours run through the points that are set, so these are the corners of the mask's pixels.
        corners = cv2.dilate(np.pad(mask.view(np.uint8), (0, 1)), np.ones((2, 2), np.uint8))
        contours, links = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        if not contours:
            return shapely.Polygon()
        rings, parents = [cv2.approxPolyDP(ring, 1, True)[:, 0] for ring in contours], links[0, :, 3]
        whole = np.array([len(ring) > 2 for ring in rings])
        polygons = [
            shapely.Polygon(
                rings[outer], [rings[hole] for hole in np.flatnonzero(whole & (parents == outer))]
            )
            for outer in np.flatnonzero(whole & (parents < 0))
        ]

        def place(points: np.ndarray) -> np.ndarray:
            return np.column_stack(self.places(*(points / mask.shape[::-1]).T))

        # Simplifying may have moved a hole across its polygon's edge.
        valid = shapely.get_parts(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
        valid = valid[shapely.area(valid) > 0]
        return split_polygons(shapely.transform(shapely.segmentize(valid, _LONGEST_EDGE_PX), place))

    def latitudes(self, rows: int) -> np.ndarray:
        """Of the rows of a picture of the whole frame."""
        return self.places(np.array(0.5), (np.arange(rows) + 0.5) / rows)[1]


def _narrowed(lat: np.ndarray) -> np.ndarray:
    return np.clip(np.cos(np.radians(lat)) / _COS_LABELLED, 0.1, 1)


class NorthUp:
    """A scene's valid ocean, to be drawn on its `frame`. All else is black, as the gap between orbits is."""

    def __init__(self, scene: Scene, frame: Frame) -> None:
        self.frame, grid = frame, GroundGrid(scene.flags.shape, SwathLayout(), _GROUND_KM)
        # Only what was not observed is wholly black.
        self._grey = grid.resample(np.maximum(grey_levels(scene), 1) * scene.mask(Flag.VALID))
        self._sources = _on_ground(scene.swath, grid, frame)

    @classmethod
    def of(cls, scene: Scene) -> Self | None:
        """None if it has no valid ocean within MOST_LATITUDE."""
        swath, ties = scene.swath, np.s_[geometry.TIE_START :: geometry.TIE_STEP]
        seen = (scene.flags[ties, ties] & np.uint8(Flag.VALID) > 0) & (abs(swath.lat) < MOST_LATITUDE)
        rim = seen & (cv2.erode(seen.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=(0,)) == 0)
        return cls(scene, Frame.around(swath.lon[rim], swath.lat[rim])) if rim.any() else None

    def observed(self, shape: Shape) -> np.ndarray:
        polar = abs(self.frame.latitudes(shape[0])) >= MOST_LATITUDE
        return (self._drawn(self._grey, shape) > 0) & ~polar[:, None]

    def picture(self, shape: Shape) -> np.ndarray:
        """Grey levels, reduced with Lanczos's filter as the labelled pictures are."""
        reach = _NARROWING * CELL_KM * self.frame.cells[0] / shape[0] / _GROUND_KM
        steps = np.arange(-int(_LOBES * reach), int(_LOBES * reach) + 1) / reach
        taps = np.sinc(steps) * np.sinc(steps / _LOBES)
        taps = (taps / taps.sum()).astype(np.float32)
        return self._drawn(cv2.sepFilter2D(self._grey, -1, taps, taps), shape)

    def _drawn(self, ground: np.ndarray, shape: Shape) -> np.ndarray:
        down, across = map(_spreading, self.frame.cells, shape)
        x, y = (down @ plane @ across.T for plane in self._sources)
        return cv2.remap(ground, x, y, cv2.INTER_LINEAR)


def _spreading(cells: int, pixels: int) -> np.ndarray:
    """The matrix that interpolates from the centres of these cells, and one more at each end, to pixels."""
    at = (np.arange(pixels) + 0.5) * cells / pixels + 0.5
    return np.maximum(1 - abs(at[:, None] - np.arange(cells + 2)), 0).astype(np.float32)


def grey_levels(scene: Scene) -> np.ndarray:
    """What true colour's red channel would show. Over the sea, band 2 sees nearly what band 1 does."""
    channel, band = scene.channels[0], "1" if scene.recipe == "paper" else "2"
    levels = channel.levels
    if band == "1":
        visible = channel.values()
        radiometry.correct_for_sun(visible, fill_pixels(np.cos(np.radians(scene.swath.solar_zenith))))
        levels = channel.holding(visible).levels
    haze = np.rint(air_reflectance(scene.swath, band) / channel.scale).astype(np.uint16)
    table = np.rint(np.interp(np.nan_to_num(channel.table()), *STRETCH)).astype(np.uint8)
    grey = cv2.LUT(np.maximum(levels, haze) - haze, table)
    return fill_holes(grey[..., None], scene.mask(Flag.BAD), scene.mask(Flag.GAP))[..., 0]


def air_reflectance(swath: Swath, band: str) -> np.ndarray:
    """What air scatters once towards the sensor, in %, for each column. It changes little along a granule."""
    known = np.isfinite(swath.sensor_zenith + swath.sensor_azimuth + swath.solar_zenith + swath.solar_azimuth)
    rows = np.flatnonzero(known.any(axis=1))[::16]
    view, sun = np.radians(swath.sensor_zenith[rows]), np.radians(swath.solar_zenith[rows].clip(0, 80))
    turn = np.radians(swath.sensor_azimuth[rows] - swath.solar_azimuth[rows])
    upright = np.cos(view) * np.cos(sun)
    scattered = 1 + (upright + np.sin(view) * np.sin(sun) * np.cos(turn)) ** 2
    each = np.ma.masked_invalid(100 * _AIR_DEPTH[band] * 3 / 16 * scattered / upright)
    return np.interp(np.arange(COLUMNS), TIE_COLUMNS, each.mean(axis=0).filled(0))


def _on_ground(swath: Swath, grid: GroundGrid, frame: Frame) -> np.ndarray:
    """The grid's x and y at the centre of each of the frame's cells, and of one more all round.

    They are nearly the angles across and along the orbit, so a small polynomial in those gives them.
    """
    across = geometry.column_at(np.linspace(-1, 1, 15) * geometry.across_km(COLUMNS - 1))
    first, last = np.flatnonzero(np.isfinite(swath.lon).any(axis=1))[[0, -1]] * geometry.TIE_STEP
    x, y = np.meshgrid(across, np.linspace(first, last + geometry.TIE_STEP - 1, 9))
    known = swath.locate(x, y)
    middle, pole = known[:, 4, 7], np.cross(known[:, 0, 7], known[:, -1, 7])
    axes = np.array([middle, np.cross(pole, middle), pole])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)

    def terms(vectors: np.ndarray) -> np.ndarray:
        up, ahead, aside = axes @ vectors.reshape(3, -1)
        return polyvander2d(np.arctan2(ahead, up), np.arctan2(aside, np.hypot(up, ahead)), (2, 3))

    fitted = np.linalg.lstsq(terms(known), grid.to_grid(np.column_stack([x.ravel(), y.ravel()])))[0]
    down, right = ((np.arange(-1, side + 1) + 0.5) / side for side in frame.cells)
    wanted = terms(unit_vectors(*frame.places(*np.meshgrid(right, down))))
    return (wanted @ fitted).T.reshape(2, len(down), len(right)).astype(np.float32)
