"""95% intervals from resampling blocks of time.

Tracks in one scene share their weather, and weather persists. So whole weeks, whole months and whole
years are resampled in turn, and the widest answer stands.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

_TAIL = 0.025
_RESAMPLES = 1000
# Months and years are used only when there are enough of them to show their spread.
_FEWEST = {"week": 2, "month": 4, "year": 3}
_MOST_PERSISTENCE = 0.6
_Z = special.ndtri(1 - _TAIL)


@dataclass(frozen=True)
class Spread:
    """The variance of a ratio of sums, as a share of its square, and the degrees of freedom behind that."""

    variance: float
    freedom: float

    def __add__(self, other: "Spread") -> "Spread":
        """That of two independent ratios' quotient, by Welch and Satterthwaite."""
        variance = self.variance + other.variance
        doubt = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        return Spread(variance, variance**2 / doubt if doubt else self.freedom + other.freedom)

    @property
    def widened(self) -> float:
        """The variance, raised so that a normal interval is as wide as Student's."""
        return self.variance * (student(self.freedom) / _Z) ** 2


def student(freedom: float) -> float:
    return float(special.stdtrit(max(freedom, 1), 1 - _TAIL))


def in_blocks(values: np.ndarray) -> dict[str, np.ndarray]:
    """Totals for each length of block, from an array by year, month and week."""
    return {"week": values.ravel(), "month": values.sum(axis=2).ravel(), "year": values.sum(axis=(1, 2))}


def spreads(observed: np.ndarray, expected: np.ndarray) -> dict[str, Spread]:
    """Of sum(observed) / sum(expected), for each length of block that there are enough of."""
    found = {}
    for (length, tops), bottoms in zip(
        in_blocks(observed).items(), in_blocks(expected).values(), strict=True
    ):
        tops, bottoms = tops[bottoms > 0], bottoms[bottoms > 0]
        if len(tops) >= _FEWEST[length]:
            ratio = tops.sum() / bottoms.sum()
            variance = resampled_variance(tops, bottoms) / ratio**2 if ratio else 0.0
            found[length] = Spread(variance, max(effective_count(bottoms) - 1, 1))
    return found


def resampled_variance(tops: np.ndarray, bottoms: np.ndarray) -> float:
    """The bootstrap variance of sum(tops) / sum(bottoms), less its bias in small samples."""
    # Not `@`, which would read the draws twice, with threads that cost more than they save at this size.
    sums = np.vecdot(_draws(len(tops))[:, None], np.array([tops, bottoms], float))
    return float(np.var(sums[:, 0] / sums[:, 1]) * len(tops) / (len(tops) - 1))


def effective_count(weights: np.ndarray) -> float:
    """Kish's: how many equal blocks these are worth."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def persistence(observed: np.ndarray, expected: np.ndarray) -> float:
    """The correlation of one week's rate with the next's, from every month of a record.

    The four weeks of one month cannot show it. It follows from how much more weeks differ when they lie two
    or three apart than when they are neighbours.
    """
    tops, bottoms = (values.reshape(-1, values.shape[2]) for values in (observed, expected))
    whole = (bottoms > 0).all(axis=1) & tops.any(axis=1)
    rates = tops[whole] / bottoms[whole]
    rates /= rates.mean(axis=1, keepdims=True)
    if not np.ptp(rates, axis=1).any():
        return 0.0
    near, *far = (np.square(rates[:, lag:] - rates[:, :-lag]).mean() for lag in (1, 2, 3))
    return float(min(np.sqrt(max(sum(far) / near - 1, 1)) - 1, _MOST_PERSISTENCE))


def count_bounds(
    observed: np.ndarray, expected: np.ndarray, tracks: float, persists: float
) -> tuple[float, float]:
    """The interval of sum(observed) / sum(expected), as multiples of it. NaN if there is one block.

    As Korn and Graubard do, this takes the Poisson interval of the count that has the same spread. So it is
    never narrower than the number of tracks allows, and stays above zero.
    """
    if not (found := spreads(observed, expected)):
        return np.nan, np.nan
    # Weeks that follow each other differ less, and their mean strays more, than independent ones.
    weeks = np.count_nonzero(expected)
    lags = np.arange(1, weeks)
    shared = 2 * (weeks - lags) @ persists**lags / weeks
    variance = found["week"].variance * (1 + shared) / (1 - shared / (weeks - 1))
    found["week"] = Spread(variance, found["week"].freedom)
    count = 1 / max(1 / max(tracks, 1), *(spread.widened for spread in found.values()))
    return special.gammaincinv(count, _TAIL) / count, special.gammaincinv(count + 1, 1 - _TAIL) / count


def share_bounds(share: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's interval of a share from 0 to 1. The trials need not be a whole number."""
    hits, misses = share * trials, (1 - share) * trials
    low = special.betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = special.betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return float(low), float(high)


def most_if_none(others: float = np.inf) -> float:
    """The upper bound on a count of zero: 3.7 tracks. Less is known if the `others` that it is set against
    are few."""
    return float(-np.log(_TAIL) if np.isinf(others) else others * (_TAIL ** (-1 / others) - 1))


def quotient_bounds(variance: float, tracks: tuple[float, float]) -> tuple[float, float]:
    """As `count_bounds`, for one rate over another, given each one's tracks and their joint variance."""
    counts = np.maximum(tracks, 1)
    top, bottom = counts * min(1, (1 / counts).sum() / variance if variance else 1)
    shares = special.betaincinv([top, top + 1], [bottom + 1, bottom], [_TAIL, 1 - _TAIL])
    with np.errstate(divide="ignore"):
        low, high = shares / (1 - shares) * bottom / top
    return low, high


@lru_cache(maxsize=32)
def _draws(count: int) -> np.ndarray:
    """How often each block is drawn in each resample. Seeded, so that a result can be repeated."""
    picks = np.random.default_rng(count).integers(count, size=(_RESAMPLES, count))
    picks += np.arange(_RESAMPLES)[:, None] * count
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
