"""From masks to polylines: the paths along the middle of each blob."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from cloudtracks import lines
from cloudtracks.detect.parameters import Scoring
from cloudtracks.detect.tiles import Box
from cloudtracks.lines import Line

_TIP_PX = 24
_SEAM_PX = 50
_WIDEST_TURN = np.radians(45)
_WIDEST_SIDESTEP_PX = 10

SHORTEST_PX = 15

# A larger blob is traced on a coarser grid.
_MOST_CELLS = 30_000
_MOST_BRANCHES = 60
_CROSSING_PX = 45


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


def blobs(mask: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """The box of each connected region, and the region's mask inside that box."""
    _, labels = cv2.connectedComponents(mask.astype(np.uint8))
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        yield box, labels[box] == label


def trace_mask(mask: np.ndarray, confidence: np.ndarray) -> list[Line]:
    """One line for each track in a mask of many. Tracks that cross share a blob, and are told apart."""
    found = []
    for box, blob in blobs(mask):
        if max(blob.shape) >= SHORTEST_PX:
            score, corner = float(confidence[box][blob].mean()), (box[1].start, box[0].start)
            found += join([Line(arm + corner, score) for arm in _arms(blob, _MOST_BRANCHES)], _CROSSING_PX)
    return [line for line in found if lines.length(line.points) >= SHORTEST_PX]


def centreline(mask: np.ndarray) -> np.ndarray | None:
    """The line through the mask of one track, which may be in fragments. None if it is only specks."""
    parts = [
        arm + np.array((box[1].start, box[0].start))
        for box, blob in blobs(mask)
        if max(blob.shape) > 6
        for arm in _arms(blob, 0)
    ]
    joined = join([Line(part) for part in parts], 4 * _CROSSING_PX)
    return max((line.points for line in joined), key=lines.length, default=None)


def _arms(blob: np.ndarray, branches: int) -> list[np.ndarray]:
    """The stretches of a blob's skeleton between its ends and forks."""
    step = int(np.ceil(np.sqrt(blob.sum() / _MOST_CELLS)))
    y, x = np.nonzero(blob)
    grid = np.zeros(((blob.shape[0] - 1) // step + 3, (blob.shape[1] - 1) // step + 3), np.uint8)
    grid[y // step + 1, x // step + 1] = 1
    cells = np.argwhere(grid)
    depth = cv2.distanceTransform(grid, cv2.DIST_L2, 5)[grid > 0]
    plain, central = _graphs(grid, cells, depth)

    sources = [int(dijkstra(plain, False, 0).argmax())]
    paths: list[list[int]] = []
    while len(paths) <= branches:
        reach = dijkstra(plain, False, sources, min_only=True)
        if paths and reach.max() < SHORTEST_PX / step + 2 * depth.max():
            break
        previous = dijkstra(central, False, sources, return_predecessors=True, min_only=True)[1]
        path = [int(reach.argmax())]
        while previous[path[-1]] >= 0:
            path.append(previous[path[-1]])
        paths.append(path)
        sources += path

    forks = {path[-1] for path in paths[1:]}
    arms = []
    for path in paths:
        stops = [0, *(i for i in range(1, len(path) - 1) if path[i] in forks), len(path) - 1]
        for arm in (path[first : last + 1] for first, last in pairwise(stops)):
            # An end runs out to the blob's rim, and a fork bends towards the other track.
            width = float(np.median(depth[arm]))
            trim = [round(depth[end] + width if end in forks else 0.8 * width) for end in (arm[0], arm[-1])]
            if len(kept := arm[trim[0] : len(arm) - trim[1]]) >= (8 if forks else 2):
                points = (cells[kept, ::-1] - 1) * step + (step - 1) / 2
                arms.append(lines.resample(lines.smooth(points, 12), 4))
    return arms


def _graphs(grid: np.ndarray, cells: np.ndarray, depth: np.ndarray) -> list[sparse.csr_array]:
    """Steps between neighbouring cells: weighted by length, and weighted to favour the middle."""
    number = np.full(grid.shape, -1, np.int32)
    number[grid > 0] = np.arange(len(cells))
    moves = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])
    neighbour = number[cells[:, :1] + moves[:, 0], cells[:, 1:] + moves[:, 1]]
    start, move = np.nonzero(neighbour >= 0)
    end, length = neighbour[start, move], np.linalg.norm(moves, axis=1)[move]
    return [
        sparse.csr_array((weight, (start.astype(np.int32), end)), shape=(len(cells),) * 2)
        for weight in (length, length / (depth[start] * depth[end]))
    ]


def scored(found: Iterable[Line], scoring: Scoring) -> list[Line]:
    """Turn each line's evidence into its score, and keep those that reach the least."""
    rescored = (replace(line, score=scoring.score(line.score)) for line in found)
    return [line for line in rescored if line.score >= scoring.min_score]
