"""How well each ship's plume explains each track, given that the wind is wrong.

An error in the wind moves exhaust by that error times its age. So a track has to lead back to its ship
closely, but may swing away from the plume as it ages. The error is taken as a Gaussian field along the
track, and is solved for together with the age of each point.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from cloudtracks.ships.courses import AGES_H, STEP_H, Fleet
from cloudtracks.ships.ground import in_space
from cloudtracks.ships.sightings import Track

# In each component: 1.4 m/s. Half of its variance is shared by the whole track.
WIND_ERROR_KM_H = 5.0
_ERROR_SCALE_KM = 150
_TRACED_KM, _TRACED_END_KM = 1.5, 8.0
_MEANDER_KM, _MEANDER_KM_H, _MEANDER_SCALE_KM = 1.0, 0.5, 25
_UNHEARD_KM_H = 2.0
# Student's, so that a wind that is worse than we suppose costs a true pair little.
_FREEDOM = 8
_POINTS, _ROUNDS = 9, 5
# A track mostly starts within an hour of its ship, unless something hides that end.
_ONSET_H, _HIDDEN_H = 0.5, 5.0
_AT_SHIP, _AT_SHIP_IF_CUT = 0.8, 0.3
_HEAD_RIGHT = 0.9
# Tracks' heads per km² that ships missing from AIS would leave in a busy lane. A score sets a ship against it.
_UNKNOWN_PER_KM2 = 1e-4


@dataclass(frozen=True, eq=False)
class Fit:
    """`score` is the log of the odds that this ship made the track, against one that AIS lacks.

    `ages_h` are at even steps from the track's first end to its last, and NaN beyond the known plume.
    """

    track: int
    ship: int
    score: float
    distance_km: float
    ages_h: np.ndarray

    def ages_at(self, shares: np.ndarray) -> np.ndarray:
        """At these shares of the track's length."""
        return np.interp(shares, np.linspace(0, 1, len(self.ages_h)), self.ages_h)


def fit_plumes(tracks: list[Track], fleet: Fleet) -> list[Fit]:
    """Every pair that is at all likely."""
    plumes = in_space(fleet.plumes)
    ship, age = np.nonzero(np.isfinite(fleet.plumes))
    tree, fits = KDTree(plumes[ship, age]), []
    reach = 40 + 3 * (WIND_ERROR_KM_H * AGES_H[age] + _UNHEARD_KM_H * fleet.unheard_h[ship, age])
    for index, track in enumerate(tracks):
        points = track.at(np.linspace(0, track.along_km[-1], _POINTS))
        near = np.array(tree.query_ball_point(points[_POINTS // 2], reach.max(initial=0)), int)
        near = near[np.linalg.norm(tree.data[near] - points[_POINTS // 2], axis=1) < reach[near]]
        ships = np.unique(ship[near])
        ships = ships[np.isfinite(np.diff(fleet.plumes[ships])).any(axis=1)]
        if len(ships):
            scores, distances, ages = _fit(track, track.flat(points), track.flat(plumes[ships]), fleet.unheard_h[ships])
            for own in np.flatnonzero(scores > -8):
                fits.append(Fit(index, int(ships[own]), float(scores[own]), float(distances[own]), ages[own]))
    return fits


def _fit(track: Track, points: np.ndarray, plumes: np.ndarray, unheard_h: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each plume's score, distance and ages. Arrays run by plume and point."""
    along = np.linspace(0, track.along_km[-1], _POINTS)
    apart = abs(along - along[:, None])
    shared = WIND_ERROR_KM_H**2 * (1 + (1 + apart / _ERROR_SCALE_KM) * np.exp(-apart / _ERROR_SCALE_KM)) / 2
    error = np.zeros((len(plumes), _POINTS), complex)
    for round_number in range(_ROUNDS):
        ages, missed, velocity, beyond = _nearest(points, plumes, error)
        if not round_number:
            distances = abs(missed)
        normal = 1j * velocity / abs(velocity)
        alike = (normal[:, :, None] * normal[:, None].conj()).real
        unheard = np.take_along_axis(unheard_h, np.rint(ages / STEP_H).astype(int), axis=1) * _UNHEARD_KM_H
        meander = _MEANDER_KM + _MEANDER_KM_H * ages
        covariance = alike * (_outer(ages) * shared + _outer(meander) * np.exp(-apart / _MEANDER_SCALE_KM))
        covariance += alike * _outer(unheard) * np.exp(-apart / _ERROR_SCALE_KM)
        covariance += np.eye(_POINTS) * np.where(beyond, 1e6, _TRACED_KM**2)[:, None]
        inverse = np.linalg.inv(covariance)
        aside = ((missed + error * ages) * normal.conj()).real
        weights = np.einsum("pij,pj->pi", inverse, aside)
        error = (weights * ages * normal) @ shared

    overshoot = np.where(beyond, 0, (missed * velocity.conj()).real / abs(velocity))
    leeway = _TRACED_END_KM**2 + unheard**2 + (WIND_ERROR_KM_H * ages) ** 2
    # A track that crosses a plume meets it at one age, and so covers too little of its length.
    covered = (np.diff(ages) * abs(velocity[:, 1:] + velocity[:, :-1]) / 2).sum(axis=1)
    within = np.maximum((~beyond).sum(axis=1) - 1, 0) / (_POINTS - 1) * along[-1]
    stretch = np.log((abs(covered) + _TRACED_END_KM) / (within + _TRACED_END_KM)) / 0.25
    misfit = (weights * aside).sum(axis=1) + (overshoot**2 / leeway).max(axis=1) + stretch**2

    # The track's offset and direction are evidence for a ship. Its shape can only tell against one, because
    # any ship in the lane would leave much the same.
    line = np.column_stack([np.ones(_POINTS), along])
    sharpness = np.linalg.det(line.T @ (alike[:, :1] * inverse * alike[:, :, :1]) @ line)
    score = np.log(np.maximum(sharpness, 1e-30)) / 2
    score -= (_FREEDOM + _POINTS) / 2 * np.log((_FREEDOM + misfit) / (_FREEDOM + _POINTS - 2))
    score += _head_score(track, covered < 0, ages, abs(velocity), unheard) - np.log(_UNKNOWN_PER_KM2)
    score = np.where(beyond.mean(axis=1) < 0.6, score - 0.3 * beyond.sum(axis=1), -np.inf)
    known = np.maximum((~beyond).sum(axis=1), 1)
    return score, (distances * ~beyond).sum(axis=1) / known, np.where(beyond, np.nan, ages)


def _outer(values: np.ndarray) -> np.ndarray:
    return values[:, :, None] * values[:, None]


def _nearest(points: np.ndarray, plumes: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where each point meets each plume, once the wind's error at that point has moved the plume.

    That is the age, the way from there to the point, how the plume runs with age in km/h, and whether the
    point lies beyond its oldest end.
    """
    moved = plumes[:, None] + error[..., None] * AGES_H
    steps, offsets = np.diff(moved) + 1e-9, points[:, None] - moved[..., :-1]
    shares = (offsets * steps.conj()).real / abs(steps) ** 2
    missed = offsets - shares.clip(0, 1) * steps
    best = np.nan_to_num(abs(missed), nan=np.inf).argmin(axis=2)
    share, missed, step = (np.take_along_axis(own, best[..., None], 2)[..., 0] for own in (shares, missed, steps))
    ends = np.pad(np.isnan(np.diff(plumes))[:, 1:], ((0, 0), (0, 1)), constant_values=True)
    beyond = np.take_along_axis(ends, best, 1) & (share > 1)
    return (best + share.clip(0, 1)) * STEP_H, missed, step / STEP_H, beyond


def _head_score(
    track: Track, backwards: np.ndarray, ages: np.ndarray, speeds: np.ndarray, unheard_km: np.ndarray
) -> np.ndarray:
    """The log of the chance, per km of plume, that a track starts where this one does and points that way."""
    age, speed, unheard = (np.where(backwards, own[:, -1], own[:, 0]) for own in (ages, speeds, unheard_km))
    free = [track.row[f"{end}_stop"] in ("ship", "faded") for end in ("head", "tail")]
    at_ship = np.where(np.where(backwards, free[1], free[0]), _AT_SHIP, _AT_SHIP_IF_CUT)
    onset_km, hidden_km = _ONSET_H * speed + _TRACED_END_KM + unheard, _HIDDEN_H * speed + _TRACED_END_KM
    density = at_ship * np.exp(-age * speed / onset_km) / onset_km
    density += (1 - at_ship) * np.exp(-age * speed / hidden_km) / hidden_km
    right = _HEAD_RIGHT if track.row["head_known"] else 0.5
    return np.log(density * 2 * np.where(backwards, 1 - right, right))
