"""How well each ship's plume explains each track, given that the wind is wrong.

An error in the wind moves exhaust by that error times its age. So a track has to lead back to its ship
closely, but may swing away from the plume as it ages. That error is solved for with the age of each point.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from cloudtracks.ships.courses import Fleet
from cloudtracks.ships.ground import in_space
from cloudtracks.ships.schemas import AGES_H, STEP_H
from cloudtracks.ships.sightings import Track
from cloudtracks.ships.wind_error import ERROR_KM_H, Clue, WindError

_POINTS, _ROUNDS = 9, 4
_TRACED_KM, _TRACED_END_KM = 1.0, 5.0
_MEANDER_KM, _MEANDER_KM_H, _MEANDER_SCALE_KM = 0.7, 0.5, 25
_UNHEARD_KM_H = 2.0
# Student's, so that a wind that is worse than we suppose costs a true pair little.
_FREEDOM = 12
# A track mostly starts within an hour of its ship. By how that end stops, this is the chance that it does.
_ONSET_H, _HIDDEN_H = 0.4, 4.0
_AT_SHIP, _AT_SHIP_IF_CUT = {"ship": 0.95, "faded": 0.8, "clear_sky": 0.8}, 0.3
_HEAD_RIGHT = {True: 0.97, False: 0.7}
# The detector joins two plumes into some tracks. Then a ship explains a stretch, between these shares.
_JOINED, _STRETCHES = 0.1, ((0, 0.55), (0.45, 1), (0, 0.8))
_GOOD_FIT = 2
# Ships are counted within this distance and angle of a track, to say how easily one would fit by chance.
_LANE_KM, _LANE_RADIANS, _LANE_H, _FEWEST_PER_KM2 = 60, 0.25, 8, 1e-4
# Those counts understate how easily a wrong ship fits. This factor was chosen on simulated lanes.
_CROWDING = 8
_HOPELESS = -12


@dataclass(frozen=True, eq=False)
class Fit:
    """`score` is the log of how much better this ship explains the track than one like those around it.

    `ages_h` are at these `shares` of the track's length, and NaN where the plume does not explain it.
    """

    track: int
    ship: int
    score: float
    distance_km: float
    shares: np.ndarray
    ages_h: np.ndarray
    clues: list[Clue]

    def ages_at(self, shares: np.ndarray) -> np.ndarray:
        return np.interp(shares, self.shares, self.ages_h, left=np.nan, right=np.nan)


class Plumes:
    """A fleet's plumes, to fit to tracks."""

    def __init__(self, fleet: Fleet) -> None:
        self._points, self._unheard_h = in_space(fleet.plumes), fleet.unheard_h
        self._ship, self._age = np.nonzero(np.isfinite(np.diff(fleet.plumes)))
        self._tree = KDTree(self._points[self._ship, self._age])
        unheard = fleet.unheard_h[self._ship, self._age]
        self._reach = 50 + 2.5 * (ERROR_KM_H * AGES_H[self._age] + _UNHEARD_KM_H * unheard)

    def near(self, track: Track) -> tuple[np.ndarray, float]:
        """The ships that could have made a track, and the log of how many per km² would leave one like it."""
        middle = track.at(track.along_km[-1:] / 2)[0]
        found = np.array(self._tree.query_ball_point(middle, self._reach.max(initial=0)), int)
        ship, age = self._ship[found], self._age[found]
        here, further = (track.flat(self._points[ship, own]) for own in (age, age + 1))
        ends = track.flat(in_space(track.places[[0, -1]]))
        turned = np.angle(((further - here) * (ends[1] - ends[0]).conjugate()) ** 2) / 2
        weights = np.exp(-(abs(here / _LANE_KM) ** 2 + (turned / _LANE_RADIANS) ** 2) / 2) * (
            AGES_H[age] < _LANE_H
        )
        density = weights.sum() * STEP_H / _LANE_H / (np.sqrt(2 * np.pi) * _LANE_KM**2 * _LANE_RADIANS)
        return np.unique(ship[abs(here) < self._reach[found]]), float(
            np.log(_CROWDING * (density + _FEWEST_PER_KM2))
        )

    def fit(
        self, index: int, track: Track, ships: np.ndarray, by_chance: float, error: WindError
    ) -> list[Fit]:
        """Those of these ships that are at all likely. Stretches are tried if none explains the whole."""
        if not len(ships):
            return []
        plumes, fits = track.flat(self._points[ships]), dict[int, Fit]()
        for first, last in ((0, 1), *_STRETCHES):
            shares = np.linspace(first, last, _POINTS)
            points = track.at(shares * track.along_km[-1])
            flat = track.flat(points)
            prior = error.at(points, 1j * np.exp(1j * np.angle(flat[-1] - flat[0])), index)
            solved = _solve(flat, shares * track.along_km[-1], plumes, self._unheard_h[ships], *prior)
            scores = _scores(track, solved, shares) - by_chance + np.log(_JOINED) * (last - first < 1)
            for own in np.flatnonzero(scores > _HOPELESS).tolist():
                if own not in fits or scores[own] > fits[own].score:
                    ages = np.where(solved.outside[own], np.nan, solved.ages[own])
                    distance = solved.distances[own][~solved.outside[own]].mean()
                    clues = [
                        Clue(
                            index,
                            points[at],
                            solved.normal[own, at],
                            solved.aside[own, at] / age,
                            (3 / age) ** 2 + 0.5,
                        )
                        for at in (1, _POINTS // 2, -2)
                        if (age := ages[at]) > 1
                    ]
                    fits[own] = Fit(index, int(ships[own]), scores[own], distance, shares, ages, clues)
            if first == 0 and last == 1 and scores.max() > _GOOD_FIT:
                break
        return list(fits.values())


@dataclass(frozen=True, eq=False)
class _Solved:
    """By plume and point. `aside` is the km along `normal` from the plume as the winds give it.

    A point is `outside` if it is older than the known plume, or lies well `ahead` of the ship.
    """

    along: np.ndarray
    ages: np.ndarray
    speeds: np.ndarray
    normal: np.ndarray
    aside: np.ndarray
    distances: np.ndarray
    unheard: np.ndarray
    ahead: np.ndarray
    outside: np.ndarray
    inverse: np.ndarray
    misfit: np.ndarray


def _solve(
    points: np.ndarray,
    along: np.ndarray,
    plumes: np.ndarray,
    unheard_h: np.ndarray,
    expected: np.ndarray,
    doubt: np.ndarray,
) -> _Solved:
    """By Gauss and Newton. The wind's error at the points is `expected`, with the covariance `doubt`."""
    apart = abs(along - along[:, None])
    error = np.tile(expected, (len(plumes), 1))
    for _ in range(_ROUNDS):
        ages, missed, velocity, beyond = _nearest(points, plumes, error)
        unheard = np.take_along_axis(unheard_h, np.rint(ages / STEP_H).astype(int), axis=1) * _UNHEARD_KM_H
        normal = 1j * velocity / abs(velocity)
        past_end = (missed * normal.conj()).imag / np.hypot(_TRACED_END_KM, unheard + ERROR_KM_H * ages)
        ahead = ~beyond & (past_end > 3)
        outside = beyond | ahead
        covariance = _outer(ages) * doubt + _outer(unheard) * np.exp(-apart / 150)
        covariance += _outer(_MEANDER_KM + _MEANDER_KM_H * ages) * np.exp(-apart / _MEANDER_SCALE_KM)
        covariance *= (normal[:, :, None] * normal[:, None].conj()).real
        covariance += np.eye(_POINTS) * np.where(outside, 1e6, _TRACED_KM**2)[:, None]
        inverse, given = np.linalg.inv(covariance), missed + error * ages
        surprise = ((given - expected * ages) * normal.conj()).real
        weights = np.einsum("pij,pj->pi", inverse, surprise)
        error = expected + (weights * ages * normal) @ doubt
    misfit = (weights * surprise).sum(axis=1) + np.where(outside, 0, past_end**2).max(axis=1)
    aside = (given * normal.conj()).real
    return _Solved(
        along, ages, abs(velocity), normal, aside, abs(given), unheard, ahead, outside, inverse, misfit
    )


def _outer(values: np.ndarray) -> np.ndarray:
    return values[:, :, None] * values[:, None]


def _nearest(points: np.ndarray, plumes: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where each point meets each plume, once the wind's error at that point has moved the plume.

    That is the age, the way from there to the point, how the plume runs with age in km/h, and whether the
    point lies beyond its oldest end.
    """
    unknown = np.isnan(np.diff(plumes))
    offsets = (points[:, None] - plumes[:, None] - error[..., None] * AGES_H).astype("c8")
    best = np.where(unknown[:, None], np.inf, abs(offsets[..., 1:] + offsets[..., :-1])).argmin(axis=2)
    start, stop = (np.take_along_axis(offsets, own[..., None], 2)[..., 0] for own in (best, best + 1))
    step = (start - stop).astype(complex) + 1e-6
    share = (start * step.conj()).real / abs(step) ** 2
    is_last = np.take_along_axis(np.pad(unknown[:, 1:], ((0, 0), (0, 1)), constant_values=True), best, 1)
    within = share.clip(0, 1)
    return (best + within) * STEP_H, start - within * step, step / STEP_H, is_last & (share > 1)


def _scores(track: Track, solved: _Solved, shares: np.ndarray) -> np.ndarray:
    """The log of the chance of such a track from each ship, per km² of where its head lies."""
    # A track that crosses a plume meets it at one age, and so covers too little of its length.
    covered = (np.diff(solved.ages) * (solved.speeds[:, 1:] + solved.speeds[:, :-1]) / 2).sum(axis=1)
    left_out = solved.outside.sum(axis=1)
    within = np.maximum(1 - left_out / (_POINTS - 1), 0) * np.ptp(solved.along)
    stretch = np.log((abs(covered) + _TRACED_END_KM) / (within + _TRACED_END_KM)) / 0.25
    # The track's offset and direction are evidence for a ship. Its shape can only tell against one, because
    # any ship in the lane would leave much the same.
    line = np.column_stack([np.ones(_POINTS), solved.along])
    scores = np.log(np.maximum(np.linalg.det(line.T @ solved.inverse @ line), 1e-30)) / 2
    freedom = _FREEDOM + _POINTS - left_out
    scores -= freedom / 2 * np.log((_FREEDOM + solved.misfit + stretch**2) / (freedom - 2))
    scores += _head_scores(track, solved, covered < 0, shares) - 0.3 * left_out
    return np.where(left_out < _POINTS / 2, scores, -np.inf)


def _head_scores(track: Track, solved: _Solved, backwards: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The log of the chance, per km of plume, that a track starts where this one does and points that way."""
    age, speed, unheard = (
        np.where(backwards, own[:, -1], own[:, 0]) for own in (solved.ages, solved.speeds, solved.unheard)
    )
    first, last = (
        _AT_SHIP.get(track.row[f"{end}_stop"], _AT_SHIP_IF_CUT) if share in (0, 1) else _AT_SHIP_IF_CUT
        for end, share in (("head", shares[0]), ("tail", shares[-1]))
    )
    at_ship = np.where(backwards, last, first)
    onset_km, hidden_km = _ONSET_H * speed + _TRACED_END_KM + unheard, _HIDDEN_H * speed + _TRACED_END_KM
    density = at_ship * np.exp(-age * speed / onset_km) / onset_km
    density += (1 - at_ship) * np.exp(-age * speed / hidden_km) / hidden_km
    density = np.where(solved.ahead.any(axis=1), _JOINED / np.ptp(solved.along), density)
    right = _HEAD_RIGHT[bool(track.row["head_known"])]
    return np.log(density * 2 * np.where(backwards, 1 - right, right))
