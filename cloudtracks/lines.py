"""Polylines in an image.

Points are (x, y): column, then row, with the centre of the top left pixel at (0, 0).
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Line:
    """One track. The likelier head comes first; `head_known` says whether there was evidence for it."""

    points: np.ndarray
    score: float = 1.0
    head_known: bool = False

    def __repr__(self) -> str:
        first, last = (f"({x:.0f}, {y:.0f})" for x, y in self.points[[0, -1]])
        return f"Line(from {first} to {last}, {length(self.points):.0f} px, score {self.score:.3f})"


def distances(points: np.ndarray) -> np.ndarray:
    """Distance along the polyline to each of its points."""
    along = np.zeros(max(len(points), 1))
    np.cumsum(_lengths(points[1:] - points[:-1]), out=along[1:])
    return along


def _lengths(vectors: np.ndarray) -> np.ndarray:
    """A scan asks for thousands of these, and np.linalg.norm is slow on short arrays."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def length(points: np.ndarray) -> float:
    return float(distances(points)[-1])


def resample(points: np.ndarray, spacing: float) -> np.ndarray:
    """Evenly spaced points, at most `spacing` apart, that keep both ends."""
    along = distances(points)
    wanted = np.linspace(0, along[-1], max(2, int(np.ceil(along[-1] / spacing)) + 1))
    return np.column_stack([np.interp(wanted, along, axis) for axis in points.T])


def smooth(points: np.ndarray, passes: int) -> np.ndarray:
    """Apply a 1-2-1 filter `passes` times, with the ends held."""
    points = points.astype(float)
    for _ in range(passes):
        points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4
    return points


def tangents(points: np.ndarray) -> np.ndarray:
    """Unit direction at each point."""
    ends = np.concatenate([points[:1], points, points[-1:]])
    return unit(ends[2:] - ends[:-2])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1. A zero row stays zero."""
    return vectors / np.maximum(_lengths(vectors), 1e-12)[:, None]


def runs(flags: np.ndarray) -> np.ndarray:
    """(start, stop) of each run of true values."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
