"""Follow ridges through (x, y, angle). Crossing tracks lie at different angles, so they never meet there.

Positions here are in cells of the network's output.
"""

import cmath

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from cloudtracks import lines
from cloudtracks.detect.tracer import maps

_STEP = 2.0
_BIN = np.pi / maps.ORIENTATIONS
_TURN, _SLIP = (a.ravel() for a in np.meshgrid(np.radians(np.arange(-36, 37, 6)), np.linspace(-0.7, 0.7, 5)))
# Each step that may be taken, as x + iy, for a line that heads along x.
_MOVES = (_STEP + 1j * _SLIP) * np.exp(0.5j * _TURN)
_EFFORT = 0.55 * _TURN**2 + 0.16 * _SLIP**2
_ACROSS = np.linspace(-1.5, 1.5, 7)
_NEARBY = np.indices((3, 3, 3)).reshape(3, -1) - 1


class Ridges:
    """How strongly a track passes each place in each direction."""

    def __init__(self, output: np.ndarray) -> None:
        self._output, self._track = output, output[maps.TRACK]
        oriented = output[maps.FIRST_ORIENTATION : maps.FIRST_AGEING]
        self._oriented = np.empty_like(output[: maps.ORIENTATIONS + 1])
        np.multiply(oriented, self._track, out=self._oriented[:-1])
        self._oriented[-1] = self._oriented[0]
        self._taken = np.zeros(oriented.shape, bool)

    def strength(self, x: np.ndarray, y: np.ndarray, angle: np.ndarray) -> np.ndarray:
        return map_coordinates(self._oriented, [angle % np.pi / _BIN, y, x], order=1, mode="nearest")

    def youth(self, points: np.ndarray) -> np.ndarray:
        return values_at(self._output[maps.HEAD], points)

    def along(self, channel: int, points: np.ndarray) -> np.ndarray | None:
        """None if the network has no such channel."""
        return values_at(self._output[channel], points) if channel < len(self._output) else None

    def ageing(self, points: np.ndarray) -> float:
        """From -1 to 1, how surely a track grows older along these points."""
        chances = [values_at(plane, points) for plane in self._output[maps.FIRST_AGEING : maps.WIDTH]]
        return float(np.sum(np.transpose(chances) @ maps.AGEING * lines.tangents(points)) / len(points))

    def trace(self, seed_level: float, stop_level: float) -> list[np.ndarray]:
        """Every stretch of ridge, once, starting from the strongest."""
        y, x = np.divmod(np.flatnonzero(self._track > seed_level), self._track.shape[1])
        crest = self._track[y, x] >= 0.85 * cv2.dilate(self._track, np.ones((3, 3), np.uint8))[y, x]
        y, x = y[crest], x[crest]
        column = self._oriented[:-1, y, x]
        peak = (column > seed_level) & (column >= np.roll(column, 1, 0)) & (column >= np.roll(column, -1, 0))
        orientation, index = np.nonzero(peak)
        seeds = np.column_stack([orientation, y[index], x[index]])[np.argsort(-column[peak], kind="stable")]
        pieces = []
        for k, row, col in seeds.tolist():
            if self._taken[[k - 1, k, (k + 1) % maps.ORIENTATIONS], row, col].any():
                continue
            back = self._follow(col, row, k * _BIN + np.pi, stop_level)
            if len(back) > 4:  # Or a ring would be followed round once each way.
                self._take(lines.resample(np.array(back[2:]), 1.0))
            ahead = self._follow(col, row, k * _BIN, stop_level)
            if len(back) + len(ahead) >= 2:
                points = self._settle(np.array([*back[::-1], (col, row), *ahead], dtype=float))
                self._take(points)
                pieces.append(points)
        return pieces

    def _follow(self, x: float, y: float, angle: float, stop_level: float) -> list[tuple[float, float]]:
        rows, columns = self._track.shape
        path: list[tuple[float, float]] = []
        visited, start = set(), complex(x, y)
        while True:
            places, angles = complex(x, y) + cmath.rect(1, angle) * _MOVES, angle + _TURN
            strength = self.strength(places.real, places.imag, angles)
            best = (strength - _EFFORT * strength.max()).argmax()
            x, y, angle = places.real.item(best), places.imag.item(best), angles.item(best)
            cell = round(angle / _BIN) % maps.ORIENTATIONS, round(y), round(x)
            if strength[best] < stop_level or not (0 <= cell[1] < rows and 0 <= cell[2] < columns):
                return path
            if self._taken[cell] or cell in visited or (len(path) > 8 and abs(complex(x, y) - start) < 1.5):
                return path
            visited.add(cell)
            path.append((x, y))

    def _settle(self, points: np.ndarray) -> np.ndarray:
        """Move each point sideways onto the crest, which lies between cells."""
        points = lines.smooth(lines.resample(points, 1.0), 4)
        angle = _angles(points)[:, None]
        x, y = points[:, :1] - _ACROSS * np.sin(angle), points[:, 1:] + _ACROSS * np.cos(angle)
        weight = self.strength(x, y, np.broadcast_to(angle, x.shape)) ** 2 + 1e-6
        centre = np.column_stack([np.average(axis, axis=1, weights=weight) for axis in (x, y)])
        return lines.smooth(centre, 2)

    def _take(self, points: np.ndarray) -> None:
        centre = np.rint([_angles(points) / _BIN, points[:, 1], points[:, 0]]).astype(int)
        k, y, x = centre[:, :, None] + _NEARBY[:, None]
        rows, columns = self._track.shape
        self._taken[k % maps.ORIENTATIONS, y.clip(0, rows - 1), x.clip(0, columns - 1)] = True


def values_at(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    return map_coordinates(plane, points.T[::-1], order=1, mode="nearest")


def _angles(points: np.ndarray) -> np.ndarray:
    tangent = lines.tangents(points)
    return np.arctan2(tangent[:, 1], tangent[:, 0])
