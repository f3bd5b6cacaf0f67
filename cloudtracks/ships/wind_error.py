"""What is known of the wind's error at a track, from how far the sure pairs around it were blown aside.

The error is a Gaussian field in km/h, as east plus i times north. A line shows only the part across it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# In each component, with nothing else known: 1.4 m/s.
ERROR_KM_H = 5.0

# The shares of its variance that change over each of these distances in km.
_SCALES = ((0.25, 2000), (0.6, 200), (0.15, 50))
_NEAREST = 40


@dataclass(frozen=True, eq=False)
class Clue:
    """The error along `normal` at a point in space, as the pair of one `track` shows it."""

    track: int
    point: np.ndarray
    normal: complex
    km_h: float
    variance: float


def covariance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    apart = np.linalg.norm(points[:, None] - others, axis=-1)
    parts: list[np.ndarray] = [share * (1 + apart / km) * np.exp(-apart / km) for share, km in _SCALES]
    return ERROR_KM_H**2 * np.sum(parts, axis=0)


class WindError:
    def __init__(self, clues: Sequence[Clue] = ()) -> None:
        self._points = np.array([clue.point for clue in clues]).reshape(-1, 3)
        self._tracks, self._normals, self._values, self._variances = (
            np.array([getattr(clue, name) for clue in clues])
            for name in ("track", "normal", "km_h", "variance")
        )

    def at(self, points: np.ndarray, normal: complex, track: int) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest error at a track's points, and the covariance of its part along `normal`.

        The track's own clues are left out, or a wrong pair would confirm itself.
        """
        others = np.flatnonzero(self._tracks != track)
        distances = np.linalg.norm(self._points[others] - points.mean(axis=0), axis=1)
        near = others[np.argsort(distances)[:_NEAREST]]
        places, normals = self._points[near], self._normals[near]
        among = covariance(places, places) * (normals[:, None] * normals.conj()).real
        inverse = np.linalg.inv(among + np.diag(self._variances[near]))
        between = covariance(points, places)
        across = between * (normals * np.conj(normal)).real
        mean = between @ (normals * (inverse @ self._values[near]))
        return mean.astype(complex), covariance(points, points) - across @ inverse @ across.T
