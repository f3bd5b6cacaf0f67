"""Link Terra's tracks to Aqua's, from the winds alone.

A Terra track is carried to Aqua's time, and slid along each track that lies near it there. A pair scores by
how little the wind must be wrong, and by how well the two agree in direction and in their bends. The surest
pairs show the wind's error, and all are then scored again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from cloudtracks.catalogue.records import Row
from cloudtracks.ships.ground import apart_km, in_space, on_globe
from cloudtracks.ships.matching import or_null
from cloudtracks.ships.pairing import pair_off
from cloudtracks.ships.sightings import Track
from cloudtracks.ships.wind_error import ERROR_KM_H, Clue, WindError
from cloudtracks.ships.winds import Winds

LEAST_MARGIN = 2.0

_ROUNDS = 3
_STEP_KM = 5.0
_FEWEST_POINTS = 4
# The share of Terra's track that may run on beyond Aqua's, as the detector joins it to another.
_TRIMMED = 0.4
# How far the winds that a reanalysis lacks turn a track, bend it and move it.
_TURN_PER_H, _BENT_KM_H, _MOVED_KM_H = 0.03, 1.0, 1.0
_TRACED_KM, _BEND_KM = 1.0, 50
# Tracks per km² and radian of direction that only one satellite finds, in a busy lane.
_UNPAIRED = 4e-6


@dataclass(frozen=True, eq=False)
class _Slides:
    """One pair of tracks, at each way of laying one along the other.

    `shifts` are km east plus i times north that the wind's error must explain, at `points` in space where
    the track has these `normals`. `firsts` and `seconds` are the shared stretch, in km along each track.
    """

    terra: int
    aqua: int
    hours: float
    scores: np.ndarray
    shifts: np.ndarray
    normals: np.ndarray
    firsts: np.ndarray
    seconds: np.ndarray
    points: np.ndarray

    def weighed(self, error: WindError) -> np.ndarray:
        best = (self.scores - abs(self.shifts / (ERROR_KM_H * self.hours)) ** 2 / 2).argmax()
        scores = self.scores
        for axis in (self.normals[best], 1j * self.normals[best]):
            mean, doubt = error.at(self.points[best, None], axis, self.terra)
            variance = (doubt[0, 0] + _MOVED_KM_H**2) * self.hours**2 + _TRACED_KM**2
            scores = scores + _student(((self.shifts - mean * self.hours) * axis.conjugate()).real, variance)
        return scores

    def clue(self, slide: int) -> Clue:
        km_h = (self.shifts[slide] * self.normals[slide].conjugate()).real / self.hours
        return Clue(self.terra, self.points[slide], self.normals[slide], km_h, _MOVED_KM_H**2)


def link(terra: list[Track], aqua: list[Track], winds: Winds) -> list[Row]:
    """Rows of LINKS between two overpasses."""
    if not (pairs := _candidates(terra, aqua, winds)):
        return []
    error, (rows, columns) = WindError(), np.array([(pair.terra, pair.aqua) for pair in pairs]).T
    for _ in range(_ROUNDS):
        weighed = [pair.weighed(error) for pair in pairs]
        margins = pair_off(rows, columns, np.array([np.logaddexp.reduce(own) for own in weighed]))
        best = [int(own.argmax()) for own in weighed]
        error = WindError(
            [pairs[index].clue(best[index]) for index in np.flatnonzero(margins > LEAST_MARGIN)]
        )
    return [
        _row(pair, slide, terra[pair.terra], aqua[pair.aqua]) | {"margin": margin}
        for pair, slide, margin in zip(pairs, best, margins, strict=True)
        if margin >= LEAST_MARGIN
    ]


def _student(values: np.ndarray, variance: np.ndarray | float, freedom: int = 5) -> np.ndarray:
    """The log of the density, near enough."""
    return -(freedom + 1) / 2 * np.log1p(values**2 / (freedom * variance)) - np.log(2 * np.pi * variance) / 2


def _points(track: Track) -> np.ndarray:
    return track.at(np.arange(0, track.along_km[-1] + 1e-6, _STEP_KM))


def _candidates(terra: list[Track], aqua: list[Track], winds: Winds) -> list[_Slides]:
    if not (terra and aqua):
        return []
    earlier, later = [_points(track) for track in terra], [_points(track) for track in aqua]
    tree, owner = KDTree(np.concatenate(later)), np.repeat(np.arange(len(aqua)), [len(own) for own in later])
    nearest = owner[tree.query(in_space(np.array([track.middle for track in terra])))[1]]
    starts, ends = (
        np.array([track.seconds for track in terra]),
        np.array([aqua[own].seconds for own in nearest]),
    )
    counts = [len(own) for own in earlier]
    carried = winds.carry(
        on_globe(np.concatenate(earlier)), np.repeat(starts, counts), np.repeat(ends, counts)
    )
    pairs = []
    for index, places in enumerate(np.split(carried, np.cumsum(counts)[:-1])):
        if np.isfinite(places).all() and (hours := (ends[index] - starts[index]) / 3600) > 0:
            points = in_space(places)
            near = tree.query_ball_point(points[::3], 10 + 4 * ERROR_KM_H * hours)
            for other in np.unique(owner[np.concatenate(near).astype(int)]).tolist():
                if min(len(points), len(later[other])) >= _FEWEST_POINTS:
                    flat = aqua[other].flat
                    scores, shifts, normals, firsts, seconds = _slide(flat(points), flat(later[other]), hours)
                    middles = points[(firsts.mean(axis=1) / _STEP_KM).astype(int)]
                    if (scores - abs(shifts / (2 * ERROR_KM_H * hours)) ** 2 / 2).max(initial=0) > 1:
                        pairs.append(
                            _Slides(index, other, hours, scores, shifts, normals, firsts, seconds, middles)
                        )
    return pairs


def _slide(first: np.ndarray, second: np.ndarray, hours: float) -> tuple[np.ndarray, ...]:
    """The scores, shifts, normals, firsts and seconds of `_Slides`, for points on a plane."""
    order = np.arange(len(second))
    if ((first[-1] - first[0]) * (second[-1] - second[0]).conjugate()).real < 0:
        order = order[::-1]
    own = np.arange(len(first))
    other = own + np.arange(_FEWEST_POINTS - len(first), len(second) - _FEWEST_POINTS + 1)[:, None]
    shared = (other >= 0) & (other < len(second))
    other = order.take(other, mode="clip")
    near = (shared * abs(second[other] - first)).sum(axis=1) < shared.sum(axis=1) * (
        30 + 6 * ERROR_KM_H * hours
    )
    other, shared = other[near], shared[near]
    share = (shared.cumsum(axis=1) - 0.5) / shared.sum(axis=1, keepdims=True)
    shared = np.concatenate([shared, shared & (share > _TRIMMED), shared & (share < 1 - _TRIMMED)])
    trimmed, other, count = np.arange(len(shared)) >= len(other), np.tile(other, (3, 1)), shared.sum(axis=1)

    def mean(values: np.ndarray) -> np.ndarray:
        return (values * shared).sum(axis=1) / count

    along = own - mean(own)[:, None]
    directions, bends, centres = [], [], []
    for points in (first[None], second[other]):
        centres.append(mean(points))
        offsets = points - centres[-1][:, None]
        directions.append(np.exp(1j * np.angle(mean(offsets * along))))
        bends.append((offsets * directions[-1][:, None].conj()).imag)
    length = count * _STEP_KM
    turn = (_TURN_PER_H * hours) ** 2 / np.maximum(length / 100, 1) + 12 * (2 * _TRACED_KM / length) ** 2
    scores = _student(np.angle(directions[1] / directions[0]), turn)
    # Each bend that the two share speaks for them, and each that they do not share against.
    noise = _TRACED_KM**2 + (_BENT_KM_H * hours) ** 2 * np.minimum(length / 150, 2)
    apart, unrelated = mean((bends[1] - bends[0]) ** 2), mean(bends[0] ** 2 + bends[1] ** 2) + noise
    evidence = np.log(unrelated / noise) + apart / unrelated - 4 * np.log1p(apart / (3 * noise))
    scores += evidence * np.clip(length / _BEND_KM - 0.5, 0, 6) / 2 - 2.5 * trimmed
    scores -= np.log((len(first) + len(second)) * _UNPAIRED)
    spans = [
        _STEP_KM
        * np.column_stack([np.where(shared, at, np.inf).min(axis=1), np.where(shared, at, -1).max(axis=1)])
        for at in (own, other)
    ]
    return scores, centres[1] - centres[0], 1j * directions[1], *spans


def _row(pair: _Slides, best: int, terra: Track, aqua: Track) -> Row:
    row = {"time": terra.row["time"], "hours": (aqua.seconds - terra.seconds) / 3600}
    middles = []
    for platform, track, span in (("terra", terra, pair.firsts[best]), ("aqua", aqua, pair.seconds[best])):
        middles.append(on_globe(track.at(span.mean(keepdims=True))))
        shared = abs(track.along_km[1:-1] - span.mean()) <= np.ptp(span) / 2 + _STEP_KM / 2
        width, inside, beside, view = (
            track.segments[name][shared]
            for name in ("width_km", "green_track", "green_beside", "view_zenith_deg")
        )
        row[f"{platform}_track_id"] = track.row["track_id"]
        for name, values, average in (
            ("width_km", width, np.median),
            ("contrast", inside - beside, np.mean),
            ("view_zenith_deg", view, np.mean),
        ):
            known = values[np.isfinite(values)]
            row[f"{platform}_{name}"] = or_null(average(known)) if len(known) else None
    row |= {"shift_km": float(apart_km(*middles)[0]), "distance_km": abs(pair.shifts[best])}
    return row | {"shared_km": np.ptp(pair.firsts[best])}
