"""How the detector answers to a track in one period: how much of it comes back, and how that looks.

Both are regressions on the planted tracks' traits, so they can be asked of any population of tracks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from cloudtracks.measure.planting_plan import CONTRAST, LENGTH_KM, WIDTH_KM

# Rows that may share their errors are dealt into groups, and the groups' spread gives every variance.
GROUPS = 40
# Lines overrun, break in two and are measured too wide, so a little more can come back than was planted.
_MOST_YIELD = 1.3
# It keeps a fit finite where every track, or none, is found.
_RIDGE = 0.05
_STEPS, _LONGEST_STEP = 40, 2.0


def traits_of(
    contrast: np.ndarray, width_km: np.ndarray, length_km: np.ndarray, view_deg: np.ndarray
) -> np.ndarray:
    """A column each, about 0 for a usual track. The view counts by how far it enlarges a pixel."""
    sizes = np.column_stack([contrast / CONTRAST[0], width_km / WIDTH_KM[0], length_km / LENGTH_KM[0]])
    return np.column_stack([np.log(sizes), 1 / np.cos(np.radians(view_deg)) - 1.4])


def terms_of(traits: np.ndarray) -> np.ndarray:
    """A constant, the traits, and the contrast's square. More terms add more error than they remove."""
    return np.hstack([np.ones((len(traits), 1)), traits, traits[:, :1] ** 2])


def group_sums(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each group, the sum of its rows."""
    flat = values.reshape(len(values), -1)
    sums = np.column_stack([np.bincount(groups, column, GROUPS) for column in flat.T])
    return sums.reshape(GROUPS, *values.shape[1:])


@dataclass(frozen=True, eq=False)
class Fit:
    """A regression's coefficients, and how far each group of rows has pulled them."""

    coefficients: np.ndarray
    pulls: np.ndarray

    @classmethod
    def of_yield(cls, terms: np.ndarray, shares: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Self:
        """Logistic, of the share of each track that came back."""
        weights, shares = weights / weights.mean(), shares / _MOST_YIELD
        coefficients, ridge = np.zeros(terms.shape[1]), _RIDGE * np.eye(terms.shape[1])
        for _ in range(_STEPS):
            chance = expit(terms @ coefficients)
            inverse = np.linalg.inv((terms.T * weights * chance * (1 - chance)) @ terms + ridge)
            errors = weights * (shares - chance)
            step = inverse @ (errors @ terms - ridge @ coefficients)
            coefficients += step / max(abs(step).max() / _LONGEST_STEP, 1)
            if abs(step).max() < 1e-4:
                break
        return cls(coefficients, group_sums(groups, terms * errors[:, None]) @ inverse)

    @classmethod
    def of_looks(cls, terms: np.ndarray, looks: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Self:
        """Linear, of each column of what was measured."""
        weighted = terms * (weights / weights.mean())[:, None]
        inverse = np.linalg.inv(weighted.T @ terms + _RIDGE * np.eye(terms.shape[1]))
        coefficients = inverse @ weighted.T @ looks
        errors = looks - terms @ coefficients
        return cls(coefficients, inverse @ group_sums(groups, weighted[:, :, None] * errors[:, None]))

    def at(self, terms: np.ndarray, pulled: bool = False) -> np.ndarray:
        """`pulled` adds a first axis: the plain value, and then each group's."""
        if not pulled:
            return terms @ self.coefficients
        every = np.concatenate([self.coefficients[None], self.coefficients + self.pulls])
        return every @ terms.T if every.ndim == 2 else terms @ every

    def yields(self, terms: np.ndarray, pulled: bool = False) -> np.ndarray:
        return _MOST_YIELD * expit(self.at(terms, pulled))
