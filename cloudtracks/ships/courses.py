"""From AIS reports, with their jumps, gaps and shared numbers, to each ship's course and plume."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas

from cloudtracks.ships.ground import apart_km, in_space, on_globe
from cloudtracks.ships.schemas import AGES_H, SHIP_TYPES, STEP_H
from cloudtracks.ships.sightings import Cover
from cloudtracks.ships.winds import Winds

# As far as a strong wind carries exhaust in that time.
REACH_KM = 1500
# Ships at sea hold their course, so a silence up to this long is bridged.
LONGEST_GAP_S = 8 * 3600

_FASTEST_KM_S = 45 * 1.852 / 3600
_SLACK_KM = 2
_FEWEST_REPORTS = 3
_BEYOND_LAST_S = 2 * 3600
_UNDER_WAY_KM_H = 3 * 1.852


@dataclass(frozen=True, eq=False)
class Fleet:
    """A row for each ship, and a column for each of AGES_H before the `seconds` at which it was seen.

    `courses` are NaN where they are not known, and `plumes` also where the ship lay still or the winds end.
    `unheard_h` is the time to the nearest report. A shared number has a row for each ship.
    """

    mmsi: np.ndarray
    types: list[str]
    lengths_m: np.ndarray
    seconds: np.ndarray
    courses: np.ndarray
    plumes: np.ndarray
    unheard_h: np.ndarray

    def __len__(self) -> int:
        return len(self.mmsi)

    @property
    def exhaust(self) -> int:
        """How much is known of the last six hours' plumes, in which most tracks lie."""
        return int(np.isfinite(self.plumes[:, AGES_H <= 6]).sum())


def fleet_of(reports: pandas.DataFrame, cover: Cover, winds: Winds) -> Fleet:
    """The ships that were under way near enough for their exhaust to reach what was seen."""
    mmsi, seconds = reports["mmsi"].to_numpy(int), reports["seconds"].to_numpy(float)
    places = reports["lon"].to_numpy(float) + 1j * reports["lat"].to_numpy(float)
    points, codes, lengths = (
        in_space(places),
        *(reports[name].to_numpy(float, na_value=0) for name in ("type", "length")),
    )
    ships = [
        rows
        for rows in split_courses(mmsi, seconds, points)
        if np.ptp(points[rows], axis=0).max() > _SLACK_KM
    ]
    middle = np.median(cover.seconds)
    then = np.array([rows[abs(seconds[rows] - middle).argmin()] for rows in ships], int)
    seen_at = cover.nearest(places[then], np.inf)[1]

    courses, unheard = np.zeros((len(ships), len(AGES_H)), complex), np.zeros((len(ships), len(AGES_H)))
    for index, rows in enumerate(ships):
        courses[index], unheard[index] = _resampled(
            seconds[rows], points[rows], seen_at[index] - 3600 * AGES_H
        )
    moved = np.pad(apart_km(courses[:, 1:], courses[:, :-1]) > _UNDER_WAY_KM_H * STEP_H, ((0, 0), (1, 1)))
    exhaust = np.where(moved[:, 1:] | moved[:, :-1], courses, np.nan)
    near = np.isfinite(exhaust)
    distances = cover.nearest(exhaust[near], REACH_KM)[0]
    near[near] = distances < 50 + REACH_KM * np.broadcast_to(AGES_H / AGES_H[-1], near.shape)[near]
    kept = np.flatnonzero(near.any(axis=1))
    ends = seen_at[kept, None]
    return Fleet(
        mmsi[then[kept]],
        [_type_name(codes[ships[index]].max()) for index in kept],
        np.array([lengths[ships[index]].max() or np.nan for index in kept]),
        seen_at[kept],
        courses[kept],
        winds.carry(exhaust[kept], ends - 3600 * AGES_H, ends),
        unheard[kept],
    )


def split_courses(mmsi: np.ndarray, seconds: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each course that one ship could have sailed. Rows come in order of number and time.

    A jump makes a course too short to keep, and a shared number makes two.
    """

    def impossible(rows: np.ndarray) -> np.ndarray:
        steps = np.linalg.norm(np.diff(points[rows], axis=0), axis=1)
        return steps > _SLACK_KM + _FASTEST_KM_S * np.diff(seconds[rows])

    for rows in np.split(np.arange(len(mmsi)), np.flatnonzero(np.diff(mmsi)) + 1):
        courses = [rows]
        if (jumps := impossible(rows)).any():
            # Mostly there are just lone jumps, and dropping them is far quicker.
            rest = rows[~(np.append(jumps, False) & np.append(False, jumps))]
            is_mended = len(rest) > 0.9 * len(rows) and not impossible(rest).any()
            courses = [rest] if is_mended else _untangled(rows, seconds, points)
        yield from (course for course in courses if len(course) >= _FEWEST_REPORTS)


def _untangled(rows: np.ndarray, seconds: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """Each report goes on the nearest course that could have reached it, and on an established one first."""
    times, places = seconds[rows].tolist(), points[rows].tolist()
    courses: list[list[int]] = []
    open_courses: list[list[int]] = []
    for report, (now, place) in enumerate(zip(times, places, strict=True)):
        # A stray report is soon forgotten, as in time every place comes within its reach.
        open_courses = [
            own for own in open_courses if len(own) > 1 or now - times[own[0]] < _BEYOND_LAST_S * 2
        ]
        reachable = [
            (len(own) < _FEWEST_REPORTS, km, index)
            for index, own in enumerate(open_courses)
            if (km := math.dist(place, places[own[-1]])) <= _SLACK_KM + _FASTEST_KM_S * (now - times[own[-1]])
        ]
        if reachable:
            open_courses[min(reachable)[2]].append(report)
        else:
            courses.append([report])
            open_courses.append(courses[-1])
    return [rows[course] for course in courses]


def _resampled(seconds: np.ndarray, points: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places at these times, and the hours to the nearest report. A ship holds on after its last."""
    after = np.searchsorted(seconds, wanted).clip(1, len(seconds) - 1)
    before = np.where(
        wanted > seconds[-1], max(np.searchsorted(seconds, seconds[-1] - 3000) - 1, 0), after - 1
    )
    gap = np.maximum(seconds[after] - seconds[before], 1)
    share = ((wanted - seconds[before]) / gap)[:, None]
    places = on_globe(points[before] + share * (points[after] - points[before]))
    unheard = np.minimum(abs(wanted - seconds[before]), abs(wanted - seconds[after]))
    known = (wanted >= seconds[0]) & (wanted <= seconds[-1] + _BEYOND_LAST_S) & (gap <= LONGEST_GAP_S)
    # With a report on one side only, the place is less sure.
    return np.where(known, places, complex(np.nan, np.nan)), unheard / 3600 * (1 + (wanted > seconds[-1]))


def _type_name(code: float) -> str:
    named = (name for name, (first, last) in SHIP_TYPES.items() if first <= code <= last)
    return next(named, "other" if code > 0 else "unknown")
