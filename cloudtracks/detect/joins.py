"""Join lines that carry straight on from each other: across a tile's edge, or through a crossing."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import KDTree

from cloudtracks import lines
from cloudtracks.detect.tiles import Box
from cloudtracks.lines import Line

_TIP_PX = 24
_SEAM_PX = 50
_WIDEST_TURN = np.radians(45)
_WIDEST_SIDESTEP_PX = 10


def join(
    pieces: Sequence[Line], gap_px: float, may_join: Callable[[np.ndarray, np.ndarray], bool] | None = None
) -> list[Line]:
    """Join the straightest pair of ends until none is left. `may_join` is asked about two end points."""
    found = list(pieces)
    tips = [_tips(line) for line in found]
    while len(found) > 1 and (pair := _straightest(np.concatenate(tips), gap_px, may_join)):
        first, second = (found[end // 2] for end in pair)
        before, after = first.points[:: 1 if pair[0] % 2 else -1], second.points[:: -1 if pair[1] % 2 else 1]
        score = np.average(
            [first.score, second.score], weights=[lines.length(p) + 1 for p in (before, after)]
        )
        found[pair[0] // 2] = Line(np.concatenate([before, after]), float(score))
        tips[pair[0] // 2] = _tips(found[pair[0] // 2])
        del found[pair[1] // 2], tips[pair[1] // 2]
    return found


def join_tiles(found: Sequence[Line], tiles: Sequence[Box]) -> list[Line]:
    """Join the lines that the edges between tiles have cut, and put the best first."""
    edges = np.unique([box.left for box in tiles]), np.unique([box.top for box in tiles])

    def across_a_seam(first: np.ndarray, second: np.ndarray) -> bool:
        return any(
            np.any((a < seams) != (b < seams)) for a, b, seams in zip(first, second, edges, strict=True)
        )

    return sorted(join(found, _SEAM_PX, across_a_seam), key=lambda line: -line.score)


def _tips(line: Line) -> np.ndarray:
    """The position and outward direction of the start and of the end."""
    points = lines.resample(line.points, 1)
    ends = np.array([points[:_TIP_PX][[0, -1]], points[::-1][:_TIP_PX][[0, -1]]])
    return np.hstack([ends[:, 0], lines.unit(ends[:, 0] - ends[:, 1])])


def _straightest(
    tips: np.ndarray, gap_px: float, may_join: Callable[[np.ndarray, np.ndarray], bool] | None
) -> tuple[int, int] | None:
    position, outward = tips[:, :2], tips[:, 2:]
    a, b = KDTree(position).query_pairs(gap_px, output_type="ndarray").T
    chord, course = position[b] - position[a], (outward[a] - outward[b]) / 2
    turn = np.arccos(np.clip(-np.sum(outward[a] * outward[b], axis=1), -1, 1)) / _WIDEST_TURN
    aside = abs(chord[:, 0] * course[:, 1] - chord[:, 1] * course[:, 0]) / _WIDEST_SIDESTEP_PX
    ahead = np.sum(chord * course, axis=1) > -_WIDEST_SIDESTEP_PX
    possible = (a // 2 != b // 2) & (turn < 1) & (aside < 1) & ahead
    for index in np.argsort(turn + aside, kind="stable"):
        if possible[index] and (may_join is None or may_join(position[a[index]], position[b[index]])):
            return int(a[index]), int(b[index])
    return None
