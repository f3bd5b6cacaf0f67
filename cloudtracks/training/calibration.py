"""Fit the curve that turns a model's evidence into the chance that it is right."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from cloudtracks.detect.parameters import MIDPOINTS, STEEPEST_SLOPE, Scoring

type Judged = Sequence[tuple[float, bool]]

# About the evidence itself. It is the prior of a model that has no curve yet.
_PLAIN = 5.0, 0.5
# How far the prior lets the curve go: in the logarithm of its slope, and in log-odds at its midpoint.
_SLOPE_SPREAD, _ODDS_SPREAD = 0.7, 2.0


def fit_curve(
    judged: Judged, prior: tuple[float, float], midpoints: tuple[float, float] = MIDPOINTS
) -> tuple[float, float]:
    """The slope and midpoint of a logistic curve through (evidence, whether it was right).

    The prior curve keeps a few cases, or cases that are all right, from giving certainty.
    """
    evidence, right = np.array(judged, float).reshape(-1, 2).T

    def surprise(curve: np.ndarray) -> float:
        slope, midpoint = curve
        moved = np.log(slope / prior[0]) / _SLOPE_SPREAD, slope * (midpoint - prior[1]) / _ODDS_SPREAD
        return np.square(moved).sum() / 2 - log_expit((2 * right - 1) * slope * (evidence - midpoint)).sum()

    slope, midpoint = minimize(surprise, prior, bounds=[(0.1, STEEPEST_SLOPE), midpoints]).x.round(3).tolist()
    return slope, midpoint


def calibrated[T: Scoring](start: T, judged: Judged, least_evidence: float) -> T:
    """Refit `start`'s curve, and set `min_score` to keep the lines that have `least_evidence`."""
    prior = (start.score_slope, start.score_midpoint) if start.score_slope else _PLAIN
    slope, midpoint = fit_curve(judged, prior)
    fitted = replace(start, score_slope=slope, score_midpoint=midpoint, min_score=0.0)
    # Rounded down, so that a line with just that evidence is kept.
    return replace(fitted, min_score=max(0, ceil(1e6 * fitted.score(least_evidence)) - 1) / 1e6)
