"""The CloudTracks metrics, in the three forms that docs/benchmark.md defines, and our track F1."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

SIDE = 672
MATCH_PX, MATCH_SHARE = 10, 0.7

_REACH_PX = MATCH_PX + 1e-6
_SQUARE = np.ones((11, 11), np.uint8)
_DISC = (np.hypot(*np.ogrid[-5:6, -5:6]) <= 5).astype(np.uint8)

type Scores = dict[str, float | None]


@dataclass(frozen=True)
class Overlap:
    """Pixel counts of one image. `near` ones lie within the tolerance of the other mask."""

    true: int
    predicted: int
    true_near: int
    predicted_near: int
    both: int
    both_widened: int
    far_from_true: int

    @property
    def errors(self) -> int:
        return self.true - self.true_near + self.predicted - self.predicted_near


@dataclass(frozen=True, eq=False)
class Comparison:
    """All that the scores need to know about one image. `pairs` number the true and predicted lines."""

    paper: Overlap
    relaxed: Overlap
    strict: Overlap
    true_count: int
    predicted_count: int
    predicted_lines: int
    pairs: np.ndarray

    @property
    def matches(self) -> int:
        return len(self.pairs)


def compare(
    true_mask: np.ndarray,
    predicted_mask: np.ndarray,
    true_lines: Sequence[np.ndarray] = (),
    predicted_lines: Sequence[np.ndarray] = (),
    predicted_count: int | None = None,
) -> Comparison:
    """Masks are at native size. Lines are points about a pixel apart, and are counted unless told."""
    small = [
        cv2.resize(mask.astype(np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_NEAREST) > 0
        for mask in (true_mask, predicted_mask)
    ]
    return Comparison(
        paper=_overlap(small[0], small[1], _SQUARE),
        relaxed=_overlap(true_mask > 0, predicted_mask > 0, _DISC),
        strict=_overlap(small[0], small[1], np.ones((1, 1), np.uint8)),
        true_count=len(true_lines),
        predicted_count=len(predicted_lines) if predicted_count is None else predicted_count,
        predicted_lines=len(predicted_lines),
        pairs=match_lines(true_lines, predicted_lines),
    )


def _overlap(true: np.ndarray, predicted: np.ndarray, tolerance: np.ndarray) -> Overlap:
    wide_true, wide_predicted = (cv2.dilate(mask.view(np.uint8), tolerance) > 0 for mask in (true, predicted))
    near = true & wide_predicted, predicted & wide_true
    masks = true, predicted, *near, true & predicted, wide_true & wide_predicted, ~wide_true
    return Overlap(*(int(np.count_nonzero(mask)) for mask in masks))


def count_matches(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> int:
    return len(match_lines(first, second))


def match_lines(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> np.ndarray:
    """The most one-to-one pairs in which 70% of each line lies within 10 px of the other."""
    if not first or not second:
        return np.zeros((0, 2), int)
    rows, columns = (_may_lie_on(first, second) * _may_lie_on(second, first).T).nonzero()
    trees = [[KDTree(line) for line in side] for side in (first, second)]
    match = np.array(
        [
            _is_covered(first[row], trees[1][column]) and _is_covered(second[column], trees[0][row])
            for row, column in zip(rows, columns, strict=True)
        ],
        bool,
    )
    return one_to_one(csr_array((match[match], (rows[match], columns[match])), (len(first), len(second))))


def one_to_one(allowed: csr_array) -> np.ndarray:
    """As many of the stored (row, column) pairs as can be had with no row or column twice."""
    rows = maximum_bipartite_matching(allowed)
    return np.column_stack([rows[rows >= 0], np.flatnonzero(rows >= 0)])


def _is_covered(line: np.ndarray, by: KDTree) -> bool:
    return bool(np.mean(by.query(line, distance_upper_bound=_REACH_PX)[0] < _REACH_PX) >= MATCH_SHARE)


def _may_lie_on(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> csr_array:
    """The pairs that are near enough on a coarse grid. Measuring every pair would take quadratic time."""
    sizes = np.array([len(line) for line in (*these, *those)])
    x, y = (np.concatenate([*these, *those]) // _REACH_PX).astype(np.int64).T
    cells, cell = np.unique(x << 32 | y + (1 << 31), return_inverse=True)
    points = csr_array((np.ones(len(cell)), (np.repeat(np.arange(len(sizes)), sizes), cell)))
    around = cells[:, None] + [(dx << 32) + dy for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    one, step = np.nonzero(np.isin(around, cells))
    neighbours = csr_array((np.ones(len(one)), (one, cells.searchsorted(around[one, step]))))
    near = (points[: len(these)] @ (points[len(these) :] @ neighbours > 0).T).tocoo()
    near.data = near.data / sizes[near.row] >= MATCH_SHARE
    return near.tocsr()


def lies_on(points: np.ndarray, tracks: Sequence[np.ndarray]) -> bool:
    """Whether 70% of a line is within 10 px of true tracks, however it is cut up or joined."""
    return bool(covered_shares([points], tracks)[0] >= MATCH_SHARE)


def covered_shares(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> np.ndarray:
    """The share of each of these lines that is within 10 px of any of those."""
    if not (these and those):
        return np.zeros(len(these))
    tree = KDTree(np.concatenate(those))
    return np.array(
        [np.mean(tree.query(line, distance_upper_bound=_REACH_PX)[0] < _REACH_PX) for line in these]
    )


def summarise(images: Sequence[Comparison]) -> Scores:
    """Percentages, and `count_mae` in tracks. A score with nothing to measure is None."""
    paper, relaxed, strict = ([getattr(i, form) for i in images] for form in ("paper", "relaxed", "strict"))
    lines = sum(image.true_count + image.predicted_lines for image in images)
    miscounts = [abs(image.true_count - image.predicted_count) for image in images]
    return {
        "paper_iou": _mean_iou(paper, [o.both_widened for o in paper]),
        **_pooled("paper", paper),
        "relaxed_iou": _mean_iou(relaxed, [o.true_near + o.predicted_near - o.both for o in relaxed]),
        "strict_iou": _mean_iou(strict, [o.both for o in strict]),
        **_pooled("strict", strict),
        "count_mae": float(np.mean(miscounts)) if images else None,
        "track_f1": _percent(2 * sum(image.matches for image in images), lines),
    }


def _mean_iou(overlaps: Sequence[Overlap], hits: Sequence[int]) -> float | None:
    shares = [hit / (hit + o.errors) for o, hit in zip(overlaps, hits, strict=True) if o.true]
    return _percent(sum(shares), len(shares))


def _pooled(form: str, overlaps: Sequence[Overlap]) -> Scores:
    precision = _percent(sum(o.predicted_near for o in overlaps), sum(o.predicted for o in overlaps))
    recall = _percent(sum(o.true_near for o in overlaps), sum(o.true for o in overlaps))
    clear, false = (
        sum(o.far_from_true for o in overlaps),
        sum(o.predicted - o.predicted_near for o in overlaps),
    )
    # If only one of the two is defined it is 0, and so is F1.
    f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0.0
    return {
        f"{form}_precision": precision,
        f"{form}_recall": recall,
        f"{form}_specificity": _percent(clear - false, clear),
        f"{form}_f1": None if precision is None and recall is None else f1,
    }


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


def to_text(scores: Scores) -> str:
    rows = []
    for key, value in scores.items():
        rows.append(f"{key:<19}{'n/a' if value is None else format(value, '.2f'):>7}")
        if key in ("paper_f1", "strict_f1") and value is not None:
            rows[-1] += f"  ({value / 2:.2f} as the paper prints it)"
    return "\n".join(rows)
