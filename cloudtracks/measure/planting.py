"""Plant tracks of known contrast in a scene's physical channels.

They share nothing with the simulator's plumes, from which the starter model learnt. Points on the ground are
(across, along), in km from nadir and from the first row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.measure.planting_plan import AREA_KM2, CONTRAST, LENGTH_KM, WIDTH_KM
from cloudtracks.modis import geometry, radiometry
from cloudtracks.modis.geometry import COLUMNS

_STEP_KM, _CELL_KM = 2.0, 4
# Between centre lines, so that no track lies where another's background is measured.
_APART_KM = 28
_LEAST_CLOUD_KM = 20
_TRIES = 25
_EDGE_KM = float(geometry.across_km(COLUMNS - 1))
_SIGMAS_PER_WIDTH = 2.355
_ACROSS, _WIDE, _LONG = (
    measure(np.arange(COLUMNS)).astype(np.float32)
    for measure in (geometry.across_km, geometry.pixel_width_km, geometry.pixel_length_km)
)
# What band 20 shows of the emission that band 32 implies, and the temperatures that it is looked up at.
_TRANSMISSION, _KELVIN = 0.8, np.arange(150.0, 400, 0.25)


@dataclass(frozen=True, eq=False)
class Planted:
    """A track, at each step along the straight line that leaves its `head` in its `direction`.

    Attributes:
        contrast: The mean share by which its centre is brighter at 3.7 µm.
        thickening: The rise in optical thickness, as a power of that brightening. Twomey's effect gives 1.
        aside: How far its centre lies beside that line.
    """

    contrast: float
    thickening: float
    aside: np.ndarray
    widths: np.ndarray
    peaks: np.ndarray
    head: np.ndarray
    direction: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        return np.arange(len(self.aside)) * _STEP_KM

    @cached_property
    def path(self) -> np.ndarray:
        normal = self.direction[::-1] * (-1, 1)
        return self.head + self.steps[:, None] * self.direction + self.aside[:, None] * normal

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.column_stack([geometry.column_at(self.path[:, 0]), self.path[:, 1]])

    @property
    def step_lengths(self) -> np.ndarray:
        return np.hypot(_STEP_KM, np.gradient(self.aside))

    def under(self, field: np.ndarray) -> np.ndarray:
        """A field's values along it, and 0 outside the picture."""
        x, y = np.rint(self.pixels).astype(int).T
        inside = (x >= 0) & (x < COLUMNS) & (y >= 0) & (y < len(field))
        return field[y * inside, x * inside] * inside


class Ground:
    """A scene to plant in, as often as is wanted. `taken` are its own tracks, in pixels."""

    def __init__(self, scene: Scene, taken: Sequence[np.ndarray] = ()) -> None:
        self.scene, self.valid = scene, scene.mask(Flag.VALID)
        low = scene.mask(Flag.LOW_CLOUD).view(np.uint8)
        self.cloud = cv2.blur(low.astype(np.float32), (5, 5)) * self.valid
        by_column = np.cumsum(low.sum(axis=0) * _WIDE.astype(float))
        self._low, self._by_column = low, by_column
        self._taken = np.zeros((len(low) // _CELL_KM + 1, int(2 * _EDGE_KM) // _CELL_KM + 1), np.uint8)
        for line in taken:
            _mark(self._taken, np.column_stack([geometry.across_km(line[:, 0]), line[:, 1]]))

    def scatter(self, rng: np.random.Generator) -> list[Planted]:
        """Tracks at random places in low cloud, clear of each other and of the scene's own."""
        taken, tracks = self._taken.copy(), []
        for _ in range(int(self._by_column[-1] / AREA_KM2 + rng.random())):
            shape = _random_track(rng)
            for _ in range(_TRIES):
                track = self._placed(shape, rng)
                x, y = _cells(track.path).T
                crowded = taken[y.clip(0, len(taken) - 1), x.clip(0, taken.shape[1] - 1)].any()
                if not crowded and track.under(self.cloud) @ track.step_lengths >= _LEAST_CLOUD_KM:
                    _mark(taken, track.path)
                    tracks.append(track)
                    break
        return tracks

    def showing(self, tracks: Sequence[Planted]) -> Scene:
        """The scene with these tracks in its low cloud, under the stretch that the scan gave it."""
        red, green, blue = (replace(channel, levels=channel.levels.copy()) for channel in self.scene.channels)
        for track in tracks:
            box, share = _brightening(track, len(self.cloud))
            # A track does not flicker where noise has put single pixels outside the mask.
            share *= np.minimum(1.5 * self.cloud[box], 1)
            where = (share > 1e-4) & (green.levels[box] > 0)
            albedo = (_values(red, box)[where] / 100).clip(0, 0.99)
            thicker = (1 + share[where]) ** track.thickening
            _add(red, box, where, 100 * albedo * (thicker / (1 + albedo * (thicker - 1)) - 1))
            gain = share[where] * self._smoothed(box)[where]
            _add(green, box, where, self._as_green(gain, box, where))
        return self.scene.showing([red, green, blue])

    def roughness(self, track: Planted) -> float:
        """The spread of the 3.7 µm reflectance along its path before it was planted, over its mean."""
        x, y = np.rint(track.pixels[track.under(self.valid)]).astype(int).T
        values = self._reflected((y, x))[self.scene.channels[1].levels[y, x] > 0]
        if len(values) < 8 or values.mean() <= 0:
            return np.nan
        # From steps of 8 km, which leave out the slow change from one air mass to the next.
        return float(np.std(values[4:] - values[:-4]) / np.sqrt(2) / values.mean())

    def _placed(self, shape: Planted, rng: np.random.Generator) -> Planted:
        column = np.searchsorted(self._by_column, rng.random() * self._by_column[-1], "right")
        middle = np.array([_ACROSS[column], rng.choice(np.flatnonzero(self._low[:, column]))])
        turn = rng.uniform(0, 2 * np.pi)
        direction = np.array([np.cos(turn), np.sin(turn)])
        return replace(shape, head=middle - direction * shape.steps[-1] / 2, direction=direction)

    def _reflected(self, place: tuple[slice, slice] | tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Sunlight at 3.7 µm. The `paper` recipe holds it as a temperature, with the cloud's own emission."""
        _, green, blue = self.scene.channels
        if green.units != "K":
            return _values(green, place)
        seen, emitted = (np.interp(_values(part, place), _KELVIN, self._emission) for part in (green, blue))
        return (seen - _TRANSMISSION * emitted).astype(np.float32)

    def _smoothed(self, box: tuple[slice, slice]) -> np.ndarray:
        """Aerosol brightens the cloud, and not the instrument's noise."""
        good = (self.scene.channels[1].levels[box] > 0).astype(np.float32)
        total = cv2.blur(self._reflected(box) * good, (3, 3))
        return np.maximum(total, 0) / np.maximum(cv2.blur(good, (3, 3)), 0.1)

    def _as_green(self, gain: np.ndarray, box: tuple[slice, slice], where: np.ndarray) -> np.ndarray:
        if (green := self.scene.channels[1]).units != "K":
            return gain
        kelvin = _values(green, box)[where]
        return np.interp(np.interp(kelvin, _KELVIN, self._emission) + gain, self._emission, _KELVIN) - kelvin

    @cached_property
    def _emission(self) -> np.ndarray:
        return radiometry.band20_emission(self.scene.name.platform, _KELVIN)


def _random_track(rng: np.random.Generator) -> Planted:
    contrast, width, length = (
        float(np.clip(rng.lognormal(np.log(median), spread), least, most))
        for median, spread, least, most in (CONTRAST, WIDTH_KM, LENGTH_KM)
    )
    steps = np.arange(0, length, _STEP_KM)
    age = steps / steps[-1]

    def waves(shortest: float, longest: float) -> np.ndarray:
        """Six sines, with a spread of 1."""
        lengths = np.geomspace(shortest, longest, 6)[:, None] * rng.uniform(0.8, 1.25, (6, 1))
        return np.sin(2 * np.pi * (steps / lengths + rng.random((6, 1)))).sum(axis=0) / np.sqrt(3)

    slope = rng.normal(0, 0.35) * (2 * age - 1) + rng.uniform(0, 0.25) * waves(70, 400)
    ragged = rng.random()
    aside = np.cumsum(slope) * _STEP_KM + 0.12 * ragged * width * waves(15, 50)
    widths = (rng.uniform(0.1, 1.5) + np.sqrt(age)) * np.exp(0.25 * ragged * waves(9, 60))
    peaks = (1 - rng.uniform(0, 0.7) * age) * np.exp(0.3 * ragged * waves(10, 200))
    scaled = widths * width / widths.mean(), peaks * contrast / peaks.mean()
    return Planted(contrast, rng.uniform(0.3, 1.9), aside - aside[len(age) // 2], *scaled, *np.eye(2))


def _brightening(track: Planted, rows: int) -> tuple[tuple[slice, slice], np.ndarray]:
    """The pixels around a track, and the share by which each is brighter. A large pixel dilutes it."""
    reach = 1.3 * track.widths.max() + 8
    low, high = track.path.min(axis=0) - reach, track.path.max(axis=0) + reach
    columns = slice(*np.searchsorted(_ACROSS, [low[0], high[0]]).tolist())
    box = slice(max(int(low[1]), 0), min(int(high[1]) + 1, rows)), columns
    y, x = (np.arange(side.start, side.stop) for side in box)
    across, along = _ACROSS[columns] - track.head[0], geometry.along_km(y[:, None], x) - track.head[1]
    cos, sin = track.direction
    ahead, beside = across * cos + along * sin, along * cos - across * sin
    near = (ahead > 0) & (ahead < track.steps[-1])
    near &= (beside > track.aside.min() - reach) & (beside < track.aside.max() + reach)
    slant = _STEP_KM / track.step_lengths
    centre, sigma, peak, slant = (
        np.interp(ahead[near], track.steps, values)
        for values in (track.aside, track.widths / _SIGMAS_PER_WIDTH, track.peaks, slant)
    )
    # A pixel's response is a triangle along the scan, and a box along the flight.
    blur = (_WIDE[columns] * sin) ** 2 / 6 + (_LONG[columns] * cos) ** 2 / 12
    seen = np.sqrt(sigma**2 + np.broadcast_to(blur, near.shape)[near])
    share = np.zeros(near.shape, np.float32)
    share[near] = peak * sigma / seen * np.exp(-0.5 * ((beside[near] - centre) * slant / seen) ** 2)
    return box, share


def _values(channel: StoredChannel, place: tuple[slice, slice] | tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return channel.levels[place] * np.float32(channel.scale) + np.float32(channel.offset)


def _add(channel: StoredChannel, box: tuple[slice, slice], where: np.ndarray, change: np.ndarray) -> None:
    levels = channel.levels[box]
    levels[where] = np.rint(levels[where] + change / channel.scale).clip(1, 65535)


def _cells(points: np.ndarray) -> np.ndarray:
    return np.rint((points + np.array([_EDGE_KM, 0])) / _CELL_KM).astype(np.int32)


def _mark(taken: np.ndarray, points: np.ndarray) -> None:
    cv2.polylines(taken, [_cells(points)], False, 1, 2 * _APART_KM // _CELL_KM)
