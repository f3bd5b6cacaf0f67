"""Link Terra's tracks to Aqua's, from the winds alone.

A Terra track is carried to Aqua's time, and slid along each track that lies near it there. A pair scores by
how little the wind must be wrong, and by how well the two agree in direction and in their bends.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logsumexp

from cloudtracks.catalogue.records import Row
from cloudtracks.ships.fit import WIND_ERROR_KM_H
from cloudtracks.ships.ground import apart_km, in_space, on_globe
from cloudtracks.ships.matching import or_null
from cloudtracks.ships.pairing import pair_off
from cloudtracks.ships.sightings import Track
from cloudtracks.ships.winds import Winds

LEAST_MARGIN = 1.0

_STEP_KM = 5.0
_FEWEST_POINTS = 4
_TURN_PER_H = 0.025
_TRACED_KM, _BENT_KM_H, _BEND_KM = 0.7, 0.3, 30
# Tracks per km² and radian of direction that only one satellite finds, in a busy lane.
_UNPAIRED = 2e-5


@dataclass(frozen=True, eq=False)
class _Slides:
    """One pair of tracks, at each way of laying one along the other.

    `shifts` are km east plus i times north that the wind's error must explain. `firsts` and `seconds` give
    the stretch of each that is shared, in km from its first end.
    """

    terra: int
    aqua: int
    hours: float
    scores: np.ndarray
    shifts: np.ndarray
    firsts: np.ndarray
    seconds: np.ndarray

    def weighed(self) -> np.ndarray:
        variance = (WIND_ERROR_KM_H * self.hours) ** 2 + 9
        return self.scores - abs(self.shifts) ** 2 / (2 * variance) - np.log(2 * np.pi * variance)


def link(terra: list[Track], aqua: list[Track], winds: Winds) -> list[Row]:
    """Rows of LINKS between two overpasses."""
    if not (candidates := _candidates(terra, aqua, winds)):
        return []
    weighed = [pair.weighed() for pair in candidates]
    scores = np.array([logsumexp(own) for own in weighed])
    margins = pair_off(*np.array([(pair.terra, pair.aqua) for pair in candidates]).T, scores)
    return [
        _row(pair, int(own.argmax()), terra[pair.terra], aqua[pair.aqua]) | {"margin": margin}
        for pair, own, margin in zip(candidates, weighed, margins, strict=True)
        if margin >= LEAST_MARGIN
    ]


def _points(track: Track) -> np.ndarray:
    return track.at(np.arange(0, track.along_km[-1] + 1e-6, _STEP_KM))


def _candidates(terra: list[Track], aqua: list[Track], winds: Winds) -> list[_Slides]:
    if not (terra and aqua):
        return []
    earlier, later = [_points(track) for track in terra], [_points(track) for track in aqua]
    tree, owner = KDTree(np.concatenate(later)), np.repeat(np.arange(len(aqua)), [len(own) for own in later])
    nearest = owner[tree.query(in_space(np.array([track.middle for track in terra])))[1]]
    starts, ends = np.array([track.seconds for track in terra]), np.array([aqua[own].seconds for own in nearest])
    counts = [len(own) for own in earlier]
    carried = winds.carry(on_globe(np.concatenate(earlier)), np.repeat(starts, counts), np.repeat(ends, counts))
    candidates = []
    for index, places in enumerate(np.split(carried, np.cumsum(counts)[:-1])):
        if np.isfinite(places).all() and (hours := (ends[index] - starts[index]) / 3600) > 0:
            points = in_space(places)
            near = tree.query_ball_point(points[::3], 10 + 4 * WIND_ERROR_KM_H * hours)
            for other in np.unique(owner[np.concatenate(near).astype(int)]):
                flat = aqua[other].flat
                if slides := _slide(flat(points), flat(later[other]), hours):
                    candidates.append(_Slides(index, int(other), hours, *slides))
    return candidates


def _slide(first: np.ndarray, second: np.ndarray, hours: float) -> tuple[np.ndarray, ...] | None:
    if min(len(first), len(second)) < _FEWEST_POINTS:
        return None
    order = np.arange(len(second))
    if ((first[-1] - first[0]) * (second[-1] - second[0]).conjugate()).real < 0:
        order = order[::-1]
    own = np.arange(len(first))
    other = own + np.arange(_FEWEST_POINTS - len(first), len(second) - _FEWEST_POINTS + 1)[:, None]
    shared = (other >= 0) & (other < len(second))
    other, count = order.take(other, mode="clip"), shared.sum(axis=1)

    def mean(values: np.ndarray) -> np.ndarray:
        return (values * shared).sum(axis=1) / count

    along = _STEP_KM * (own - mean(own)[:, None])
    directions, bends, centres = [], [], []
    for points in (first[None], second[other]):
        centres.append(mean(points))
        directions.append(mean((points - centres[-1][:, None]) * along) / mean(along**2) + 1e-9)
        unit = (directions[-1] / abs(directions[-1]))[:, None]
        bends.append(((points - centres[-1][:, None]) * unit.conj()).imag)
    length = count * _STEP_KM
    noise = _TRACED_KM**2 + (_BENT_KM_H * hours) ** 2 * np.minimum(length / 100, 2)
    turn = (_TURN_PER_H * hours) ** 2 + 12 * (2 * _TRACED_KM / length) ** 2
    scores = -3 * np.log1p(np.angle(directions[1] / directions[0]) ** 2 / (5 * turn)) - np.log(2 * np.pi * turn) / 2
    # Each bend that the two share speaks for them, and each that they do not share against.
    apart, unrelated = mean((bends[1] - bends[0]) ** 2), mean(bends[0] ** 2 + bends[1] ** 2) + noise
    evidence = np.log(unrelated / noise) + apart / unrelated - 4 * np.log1p(apart / (3 * noise))
    scores += evidence * np.clip(length / _BEND_KM - 1, 0, 8) / 2
    scores += np.log(_STEP_KM / (_STEP_KM * (len(first) + len(second))) / _UNPAIRED)
    ends = [
        np.column_stack([np.where(shared, index, np.inf).min(axis=1), np.where(shared, index, -1).max(axis=1)])
        for index in (own, other)
    ]
    return scores, centres[1] - centres[0], _STEP_KM * ends[0], _STEP_KM * ends[1]


def _row(pair: _Slides, best: int, terra: Track, aqua: Track) -> Row:
    row = {"time": terra.row["time"], "hours": (aqua.seconds - terra.seconds) / 3600}
    middles = []
    for platform, track, span in (("terra", terra, pair.firsts[best]), ("aqua", aqua, pair.seconds[best])):
        middles.append(on_globe(track.at(span.mean(keepdims=True))))
        shared = abs(track.along_km[1:-1] - span.mean()) <= np.ptp(span) / 2 + _STEP_KM / 2
        width, inside, beside, view = (
            track.segments[name][shared] for name in ("width_km", "green_track", "green_beside", "view_zenith_deg")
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
