"""Cross-sections of a track, in kilometres on the ground: its width, and the values in and beside it."""

import cv2
import numpy as np

from cloudtracks import lines
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.images import COLOURS

_OFFSETS_KM = np.arange(-36, 36.1, 0.75)
_STRETCH_SAMPLES = 16
_UNMEASURED_WIDTH_KM = 5.0
_BESIDE_KM = 10.0
# Pixels this close to another track's line are no control.
_KEEP_OFF_PX = 13


class Sections:
    def __init__(self, scene: Scene, all_lines: list[np.ndarray]) -> None:
        self._scene = scene
        self._crowding = np.zeros(scene.flags.shape, np.uint8)
        cv2.polylines(
            self._crowding, [np.rint(line).astype(np.int32) for line in all_lines], False, 1, _KEEP_OFF_PX
        )

    def measure(self, points: np.ndarray, tangents: np.ndarray) -> dict[str, float | None]:
        """`points` lie about 3 px apart along one track."""
        row, column, usable = self._pixels(points, tangents)
        values = [
            channel.levels[row, column] * channel.scale + channel.offset for channel in self._scene.channels
        ]
        width = _width_km(values[1], usable)
        half = (width or _UNMEASURED_WIDTH_KM) / 2
        # The control starts where even a Gaussian plume has faded.
        start = min(max(3 * half, 6), _OFFSETS_KM[-1] - _BESIDE_KM)
        inside = usable & (abs(_OFFSETS_KM) <= half)
        beside = usable & (abs(abs(_OFFSETS_KM) - start - _BESIDE_KM / 2) <= _BESIDE_KM / 2)
        beside &= self._crowding[row, column] == 0
        measured = {"width_km": width}
        for colour, sampled in zip(COLOURS, values, strict=True):
            for place, chosen in (("track", inside), ("beside", beside)):
                measured[f"{colour}_{place}"] = float(sampled[chosen].mean()) if chosen.any() else None
        return measured

    def _pixels(self, points: np.ndarray, tangents: np.ndarray) -> tuple[np.ndarray, ...]:
        """A right angle on the ground is not one in the image, where pixels are up to five times too wide."""
        swath, flags = self._scene.swath, self._scene.flags
        steps = np.stack(swath.steps_km(*points.T), axis=-1).transpose(1, 0, 2)
        metric = steps.transpose(0, 2, 1) @ steps
        normal = np.einsum("nij,nj->ni", metric, tangents)[:, ::-1] * (-1, 1)
        normal /= np.sqrt(np.einsum("ni,nij,nj->n", normal, metric, normal))[:, None] + 1e-12
        x, y = (points[:, axis, None] + normal[:, axis, None] * _OFFSETS_KM for axis in (0, 1))
        row, column = np.rint(swath.row_seeing(x, y)).astype(int), np.rint(x).astype(int)
        inside = (row >= 0) & (row < flags.shape[0]) & (column >= 0) & (column < flags.shape[1])
        row, column = row * inside, column * inside
        return row, column, inside & (flags[row, column] & np.uint8(Flag.VALID | Flag.BAD) == Flag.VALID)


def _width_km(values: np.ndarray, usable: np.ndarray) -> float | None:
    """The median over stretches of the track, each averaged into one profile."""
    starts = np.linspace(0, len(values), max(1, len(values) // _STRETCH_SAMPLES), endpoint=False).astype(int)
    totals, counts = np.add.reduceat(values * usable, starts), np.add.reduceat(usable.astype(int), starts)
    widths = []
    for total, count in zip(totals, counts, strict=True):
        seen = count > 0
        if width := _half_peak_width(_OFFSETS_KM[seen], total[seen] / count[seen]):
            widths.append(width)
    return float(np.median(widths)) if widths else None


def _half_peak_width(offsets: np.ndarray, profile: np.ndarray) -> float | None:
    left, right, core = offsets < -8, offsets > 8, abs(offsets) <= 5
    if not (core.any() and (left.any() or right.any())):
        return None
    sides = [side for side in (left, right) if side.any()]
    ground = np.interp(offsets, [offsets[s].mean() for s in sides], [np.median(profile[s]) for s in sides])
    excess = profile - ground
    peak = int(np.argmax(np.where(core, excess, -np.inf)))
    if excess[peak] <= 0:
        return None
    half = excess[peak] / 2
    start, stop = next(run for run in lines.runs(excess > half) if run[0] <= peak < run[1])
    if start == 0 or stop == len(excess):
        return None
    rise = np.interp(half, excess[[start - 1, start]], offsets[[start - 1, start]])
    fall = np.interp(half, excess[[stop, stop - 1]], offsets[[stop, stop - 1]])
    return float(fall - rise)
