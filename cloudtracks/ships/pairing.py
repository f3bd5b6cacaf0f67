"""Choose pairs one to one, and say how sure each is."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def pair_off(
    rows: np.ndarray, columns: np.ndarray, scores: np.ndarray, spans: np.ndarray | None = None
) -> np.ndarray:
    """Each candidate pair's margin: how much worse the best choice is without it. NaN if it is not chosen.

    Scores are log odds against having no partner. `spans` are the first and last part of its column that each
    candidate would take. Two that do not overlap are pieces of one thing, and so cast no doubt on each other.
    """
    margins = np.full(len(scores), np.nan)
    good = np.flatnonzero(scores > 0)
    if not len(good):
        return margins
    first_column = rows.max() + 1
    size = first_column + columns.max() + 1
    graph = coo_array((scores[good], (rows[good], first_column + columns[good])), shape=(size, size))
    groups = connected_components(graph, directed=False)[1][rows[good]]
    for group in np.unique(groups):
        own = good[groups == group]
        chosen = _best(own, rows, columns, scores)
        for pair in chosen:
            beside = np.zeros(len(own), bool) if spans is None else are_apart(spans[own], spans[pair])
            others = own[(columns[own] != columns[pair]) | ((rows[own] != rows[pair]) & ~beside)]
            margins[pair] = scores[chosen].sum() - scores[_best(others, rows, columns, scores)].sum()
    return margins


def are_apart(spans: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether each span shares less than a fifth of the shorter with the other."""
    shared = np.minimum(spans[..., 1], other[..., 1]) - np.maximum(spans[..., 0], other[..., 0])
    return shared < np.minimum(np.ptp(spans, axis=-1), np.ptp(other, axis=-1)) / 5


def _best(pairs: np.ndarray, rows: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> np.ndarray:
    if not len(pairs):
        return pairs
    row, column = (np.unique(own[pairs], return_inverse=True)[1] for own in (rows, columns))
    table = np.full((row.max() + 1, column.max() + 1), -1)
    order = np.argsort(scores[pairs], kind="stable")  # Of two candidates for one pair, the better stays.
    table[row[order], column[order]] = pairs[order]
    chosen = table[linear_sum_assignment(np.where(table < 0, 0, scores[table]), maximize=True)]
    return chosen[chosen >= 0]
