"""The tracks that would look like the catalogue's own, and how much of them each period could see.

Their log contrast, width, length and view angle are normal, and the later period's contrast may be shifted.
They are passed through each period's response, and moved until what comes back has the means that the
catalogue's own tracks have. Both kinds were found and measured alike, so noise does the same to both.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas
from scipy.linalg import block_diag
from scipy.special import logit, ndtri, softmax

from cloudtracks.analysis.completeness.response import Fit, terms_of, traits_of
from cloudtracks.analysis.completeness.tracks import Trials
from cloudtracks.catalogue.schemas import UNMEASURED_WIDTH_KM
from cloudtracks.measure.planting_plan import CONTRAST

FEWEST_FOUND, FEWEST_OWN = 30, 12

# The mean and spread of what is believed beforehand. The offset is that between the contrast which the
# detector answers to and the one that is measured, as real tracks are shaped otherwise than planted ones.
_PRIORS = {
    "contrast": (0, 1),
    "log_spread": (np.log(0.45), 0.6),
    "shift": (0, 0.6),
    "offset": (0, 0.2),
    "width": (0, 0.4),
    "length": (0.1, 0.4),
    "view": (0, 0.4),
}
_MEANS, _SPREADS = np.array(list(_PRIORS.values())).T
_SHIFT = list(_PRIORS).index("shift")
# The spread of the shift if the tracks stayed as they were.
_STEADY = 0.02
# The error in what a shift costs, as a share of that, because real contrasts are not lognormal.
_SHAPE_DOUBT = 0.25
_OTHER_SPREADS = (0.35, 0.45, 0.35)
# How far each of `_looks` may differ between real and planted tracks however many there are, in both periods
# alike, and the share of that in each alone.
_MISMATCH, _OWN_MISMATCH = np.array([0.03, 0.03, 0.1, 0.1, 0.1, 0.02]), 0.3
# A measured contrast can be nil, so this is added before its logarithm is taken.
_FLOOR = 0.01
# Planted tracks count less in a response the further they lie from the catalogue's own, in log contrast.
_REACH = 0.8
_POINTS, _STEPS, _LONGEST_STEP, _SMALL = 233, 30, 0.4, 1e-4


@dataclass(frozen=True, eq=False)
class Evidence:
    """One period's planted tracks, and its `own`."""

    trials: Trials
    own: pandas.DataFrame


@dataclass(frozen=True)
class Estimate:
    """`correction` is the logarithm of the earlier recall over the later, and `shift` that of the later
    contrast over the earlier."""

    correction: float
    variance: float
    shift: float
    shift_variance: float

    @property
    def shift_is_known(self) -> bool:
        return self.shift_variance < (_SPREADS[_SHIFT] / 2) ** 2


class _Side:
    """A period's response near a contrast, and the means of its own tracks."""

    def __init__(self, evidence: Evidence, min_score: float, middle: float, spread: float) -> None:
        self.trials, planted, found = evidence.trials, evidence.trials.planted, evidence.trials.found
        names = ("contrast", "width_km", "length_km", "view_zenith_deg")
        self.traits = traits_of(*(planted[name].to_numpy(float) for name in names))
        self.traits[:, 0] -= middle - np.log(CONTRAST[0])
        near = np.exp(-0.5 * self.traits[:, 0] ** 2 / (_REACH**2 + 2 * spread**2))
        self.terms, self.weights = terms_of(self.traits), near * planted["weight"].to_numpy()
        self.groups = planted["group"].to_numpy()
        self.km = self.response("km", "low-cloud", min_score)

        found = found[(found["score"] >= min_score) & found["contrast"].notna()]
        owner = found["owner"].to_numpy()
        found = found.assign(view_zenith_deg=planted["view_zenith_deg"].to_numpy()[owner])
        weights = self.weights[owner] * found["length_km"].to_numpy()
        self.looks = Fit.of_looks(self.terms[owner], _looks(found, middle), weights, self.groups[owner])

        own = evidence.own
        shares = (own["weight"] * own["length_km"]).to_numpy()
        shares = shares / (shares.sum() or 1)
        self.means = shares @ (looks := _looks(own, middle))
        strays = (looks - self.means) * shares[:, None]
        # The tracks of one week share their weather, so they say less than their number would.
        weeks = np.bincount(pandas.factorize(own["time"].dt.floor("7D"))[0], strays[:, 0])
        self.scatter, self.thinness = strays.T @ strays, shares @ shares
        self.clustering = max(weeks @ weeks / (self.scatter[0, 0] or 1), 1)

    def response(self, measure: str, per: str, min_score: float) -> Fit:
        """Of what a rate counts. Noise that thins the low cloud thins that and the planted length alike."""
        planted, found = self.trials.planted, self.trials.found
        cloud = found["low_cloud_share"].to_numpy(float)
        sizes = {
            "km": (planted["length_km"], found["length_km"] * cloud),
            "area": (planted["length_km"] * planted["width_km"], found["area_km2"] * cloud),
            "tracks": (1, cloud if per == "ocean" else cloud >= 0.5),
        }
        size, amounts = sizes[measure]
        whole = (size * planted["low_cloud_share"]).to_numpy(float)
        back = self.trials.came_back(np.asarray(amounts, float), min_score)
        return Fit.of_yield(self.terms, back / whole, self.weights * whole, self.groups)


class Population:
    """It is fitted at the catalogue's least score, and then serves every threshold and measure."""

    def __init__(self, sides: tuple[_Side, _Side]) -> None:
        self._sides = sides
        traits = np.vstack([side.traits for side in sides])
        self._limits = traits.min(axis=0), traits.max(axis=0)
        self._observed = np.concatenate([side.means for side in sides])
        # Few tracks show their scatter badly, so both periods' is pooled. A period with none says nothing.
        pooled = sum(side.scatter / side.thinness**2 for side in sides if side.thinness)
        pooled = pooled / sum(1 / side.thinness - 1 for side in sides if side.thinness)
        own = block_diag(*(pooled * (side.thinness or 1e6) * side.clustering for side in sides))
        self._errors = own + np.kron(1 + _OWN_MISMATCH**2 * np.eye(2), np.diag(_MISMATCH**2))
        self._values = _MEANS
        for number in range(_STEPS):
            if number in (0, 3):
                pulls = self._pulls()[:, :-2]
            slopes, now = self._slopes()[:-2], self._predicted(self._values)[:-2]
            joint = slopes * _SPREADS**2 @ slopes.T + self._errors + pulls.T @ pulls
            surprise = self._observed - now + slopes @ (self._values - _MEANS)
            step = _MEANS + _SPREADS**2 * (slopes.T @ np.linalg.solve(joint, surprise)) - self._values
            longest = abs(step).max()
            self._values = self._values + step / max(longest / _LONGEST_STEP, 1 if number < 8 else 2)
            if number >= 3 and longest < 5e-3:
                break

    @classmethod
    def fitted(cls, before: Evidence, after: Evidence, min_score: float) -> Self | None:
        """None if too few tracks, planted or the catalogue's own, came back."""
        found = min((side.trials.found["score"] >= min_score).sum() for side in (before, after))
        contrasts = np.concatenate([side.own["contrast"] for side in (before, after)])
        if found < FEWEST_FOUND or len(contrasts) < FEWEST_OWN:
            return None
        logs = np.log(contrasts.clip(0) + _FLOOR)
        first, second = (_Side(side, min_score, logs.mean(), logs.std()) for side in (before, after))
        return cls((first, second))

    def estimate(self, measure: str, per: str, min_score: float) -> Estimate:
        """The errors of the planted tracks, of the catalogue's own and of the priors, taken as linear."""
        counted = [side.response(measure, per, min_score) for side in self._sides], measure
        now, slopes, pulls = (
            self._predicted(self._values, counted),
            self._slopes(counted),
            self._pulls(counted),
        )
        # After the looks come the correction, and then the shift.
        count = len(self._observed)
        wanted = np.vstack([np.eye(count + 2)[:count], np.append(np.zeros(count), (1, -1))])
        slopes, pulls = np.vstack([wanted @ slopes, np.eye(len(_MEANS))[_SHIFT]]), pulls @ wanted.T
        joint = slopes * _SPREADS**2 @ slopes.T + block_diag(pulls.T @ pulls, 0)
        joint[:count, :count] += self._errors
        prior = np.append(wanted @ now, self._values[_SHIFT]) + slopes @ (_MEANS - self._values)
        gain = np.linalg.solve(joint[:count, :count], joint[:count, count:]).T
        correction, shift = prior[count:] + gain @ (self._observed - prior[:count])
        left = joint[count:, count:] - gain @ joint[:count, count:]
        return Estimate(*_perhaps_unshifted(correction, shift, left), shift, left[1, 1])

    def _predicted(
        self, values: np.ndarray, counted: tuple[list[Fit], str] | None = None, pulled: bool = False
    ) -> np.ndarray:
        """Each period's mean looks, and then the logarithm of each one's recall of what is `counted`."""
        contrast, log_spread, shift, offset, *others = values
        looks, recalls = [], []
        for later, side in enumerate(self._sides):
            traits = _points() * (np.exp(log_spread), *_OTHER_SPREADS) + (contrast + later * shift, *others)
            terms = terms_of(traits.clip(*self._limits))
            yields = side.km.yields(terms, pulled)
            means = np.vecdot(yields[..., None, :], side.looks.at(terms, pulled).mT)
            means /= yields.sum(axis=-1, keepdims=True)
            means[..., 1] += offset * (2 * means[..., 0] + offset)
            means[..., 0] += offset
            looks.append(means)
            # The points stand for equal lengths of track.
            sizes = np.ones(_POINTS)
            if counted:
                yields = counted[0][later].yields(terms, pulled)
                sizes = np.exp({"km": 0 * sizes, "area": traits[:, 1], "tracks": -traits[:, 2]}[counted[1]])
            recalls.append(np.log(yields @ sizes / sizes.sum())[..., None])
        return np.concatenate(looks + recalls, axis=-1)

    def _slopes(self, counted: tuple[list[Fit], str] | None = None) -> np.ndarray:
        moved = [self._predicted(self._values + step, counted) for step in _SMALL * np.eye(len(_MEANS))]
        return (np.array(moved) - self._predicted(self._values, counted)).T / _SMALL

    def _pulls(self, counted: tuple[list[Fit], str] | None = None) -> np.ndarray:
        """How far each group of planted tracks moves what is predicted. A group lies in one period."""
        plain, *pulled = self._predicted(self._values, counted, pulled=True)
        later = np.append(np.repeat([False, True], len(_MISMATCH)), [False, True])
        return np.vstack([(pulled - plain) * own for own in (~later, later)])


def _perhaps_unshifted(correction: float, shift: float, covariance: np.ndarray) -> tuple[float, float]:
    """The correction and its variance, over two accounts: that the contrast stayed, and that it moved freely.

    They start at even odds, and are weighed by how well each explains the shift that was found. The second
    alone would let the doubt about a shift hide a fall, even where nothing points to one.
    """
    (variance, shared), (_, doubt) = covariance
    priors = np.array([_STEADY, _SPREADS[_SHIFT]]) ** 2
    doubts = 1 / (1 / doubt - 1 / priors[1] + 1 / priors)
    shifts = doubts * shift / doubt
    weights = softmax(0.5 * (np.log(doubts / priors) + shifts**2 / doubts))
    means = correction + shared / doubt * (shifts - shift)
    variances = variance + (shared / doubt) ** 2 * (doubts - doubt + (_SHAPE_DOUBT * shifts) ** 2)
    return float(weights @ means), float(weights @ (variances + (means - weights @ means) ** 2))


def _looks(lines: pandas.DataFrame, middle: float) -> np.ndarray:
    """What is measured of a line: its contrast and the square of that, its score, width, length and view."""
    contrast = np.log(lines["contrast"].to_numpy(float).clip(0) + _FLOOR) - middle
    width = lines["width_km"].astype(float).fillna(UNMEASURED_WIDTH_KM).clip(1.5, 30)
    view = lines["view_zenith_deg"].astype(float).fillna(0)
    traits = traits_of(
        np.ones(len(lines)), width.to_numpy(), lines["length_km"].to_numpy(float), view.to_numpy()
    )
    odds = logit(lines["score"].to_numpy(float).clip(1e-3, 1 - 1e-3))
    return np.column_stack([contrast, contrast**2, odds, traits[:, 1:]])


@cache
def _points() -> np.ndarray:
    """An even spread of standard normal points in four dimensions, from a lattice."""
    points = ndtri((np.arange(_POINTS)[:, None] * (1, 89, 67, 29) % _POINTS + 0.5) / _POINTS)
    return points @ np.linalg.inv(np.linalg.cholesky(np.cov(points.T, bias=True))).T
