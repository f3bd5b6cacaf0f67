"""Find what the instrument got wrong without flagging it: misplaced scans, and miscalibrated rows.

A fault follows the scan pattern exactly, with edges one row sharp. A real track that runs along a scan
does not: its edges are soft, and where scans overlap, both see it alike.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from cloudtracks.modis import geometry
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.geometry import COLUMNS, EARTH_RADIUS_KM, ROWS_PER_SCAN, TIE_COLUMNS, TIE_STEP

_TIE_SPACING_KM = np.diff(geometry.across_km(TIE_COLUMNS))
_SCAN_KM = float(ROWS_PER_SCAN)

# Every fourth column is looked at: all together, and in overlapping stretches of two parts, or 170 columns.
_PARTS, _PER_PART = 16, 21
_SAMPLED = slice(5, 5 + 4 * _PARTS * _PER_PART, 4)
# The share of samples by which those that step one way must outnumber those that step the other.
_AGREEING_IN_STRETCH, _AGREEING_IN_ALL = 0.7, 0.35
_LONGEST_FAULT_ROWS = 6 * ROWS_PER_SCAN
# The mirror's two sides take turns, and differ a little. That is judged over this many turns of each.
_MIRROR_TURNS = 15


def without_misplaced(swath: Swath) -> Swath:
    """The swath, with no positions in the scans whose tie points cannot be right."""
    wrong = np.repeat(_misplaced(swath), 2)[:, None]
    if not wrong.any():
        return swath
    lon, lat = np.where(wrong, np.float32(np.nan), (swath.lon, swath.lat))
    return replace(swath, lon=lon, lat=lat)


def _misplaced(swath: Swath) -> np.ndarray:
    km = swath.vectors * EARTH_RADIUS_KM
    # The limits allow for the orbit's height, and for mountains, which move a point towards the satellite.
    spacing = np.linalg.norm(np.diff(km, axis=2), axis=0) / _TIE_SPACING_KM
    apart = np.linalg.norm(km[:, 1::2] - km[:, ::2], axis=0) / geometry.pixel_length_km(TIE_COLUMNS)
    misshapen = (spacing > 2.5).any(axis=1) | ((abs(spacing - 1) > 0.2).mean(axis=1) > 0.5)
    wrong = misshapen.reshape(-1, 2).any(axis=1) | ((abs(apart / TIE_STEP - 1) > 0.8).mean(axis=1) > 0.5)

    middles = (km[:, ::2, ::10] + km[:, 1::2, ::10]) / 2
    placed = np.flatnonzero(~wrong & np.isfinite(middles).all(axis=(0, 2)))

    def follow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        found = np.median(np.linalg.norm(middles[:, second] - middles[:, first], axis=0), axis=-1)
        expected = _SCAN_KM * abs(second - first)
        return abs(found - expected) < 3 + 0.04 * expected

    # The longest unbroken run is trusted, and each other run must fit the nearest that is.
    runs = np.split(placed, np.flatnonzero(~follow(placed[:-1], placed[1:])) + 1)
    longest = max(range(len(runs)), key=lambda index: len(runs[index]))
    for outwards in (runs[longest:], [run[::-1] for run in runs[longest::-1]]):
        trusted = outwards[0]
        for run in outwards[1:]:
            if follow(trusted[-1:], run[:1]).all():
                trusted = run
            else:
                wrong[run] = True
    return wrong


def miscalibrated_rows(levels: np.ndarray, least: float) -> np.ndarray:
    """Which rows of a channel stand out from their neighbours by `least` levels or more. Level 0 is a gap."""
    values = levels[:, _SAMPLED].astype(np.float32)
    values[values == 0] = np.nan
    scans = _without_holes(values.reshape(-1, ROWS_PER_SCAN, values.shape[1]))
    # The way that the values step into each row, in each part: from -1 for all down to 1 for all up.
    votes = np.zeros((len(scans), ROWS_PER_SCAN, _PARTS))
    votes[:, 1:] = _votes(_steps_within(scans), 2 * least)
    votes[1:, 0] = _votes(_without_mirror_sides(_steps_between(scans)), least) * _is_abrupt(scans)
    overall = votes.mean(axis=2)
    whole = np.sign(overall) * (abs(overall) > _AGREEING_IN_ALL)
    odd, unpaired = _between_steps(whole.ravel())
    for stretch in (votes[:, 0, 1:] + votes[:, 0, :-1]).T / 2:
        if (stepping := abs(stretch) > _AGREEING_IN_STRETCH).any():
            steps = whole.copy()
            steps[stepping, 0] = np.sign(stretch[stepping])
            odd |= _between_steps(steps.ravel())[0]
    # Beside a lost scan or the granule's end, a fault shows only one of its steps.
    seen = np.isfinite(scans).any(axis=(1, 2)).repeat(ROWS_PER_SCAN)
    ends = np.flatnonzero(np.diff(seen, prepend=False, append=False))
    for row in unpaired:
        if abs((end := ends[abs(ends - row).argmin()]) - row) <= 2 * ROWS_PER_SCAN:
            odd[min(row, end) : max(row, end)] = True
    return odd & seen


def _votes(steps: np.ndarray, least: float) -> np.ndarray:
    votes = (steps > least).view(np.int8) - (steps < -least).view(np.int8)
    return votes.reshape(*steps.shape[:-1], _PARTS, _PER_PART).mean(axis=-1)


def _between_steps(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows between a step and its reverse, nearest pairs first; and the steps that found no pair."""
    between, left = np.zeros(len(steps), bool), np.flatnonzero(steps)
    while len(left) > 1:
        apart = np.where(np.diff(steps[left]) != 0, np.diff(left), np.inf)
        if apart[first := apart.argmin()] > _LONGEST_FAULT_ROWS:
            break
        between[left[first] : left[first + 1]] = True
        left = np.delete(left, [first, first + 1])
    return between, left


def _steps_within(scans: np.ndarray) -> np.ndarray:
    """From each row to the next, less what a soft edge would give, judging by the rows on either side."""
    rise = np.diff(scans, axis=1)
    around = np.pad(rise, ((0, 0), (1, 1), (0, 0)), "reflect")
    up = rise - 3 * np.maximum(np.maximum(around[:, :-2], around[:, 2:]), 0)
    down = rise - 3 * np.minimum(np.minimum(around[:, :-2], around[:, 2:]), 0)
    return np.maximum(up, 0) + np.minimum(down, 0)


def _without_mirror_sides(steps: np.ndarray) -> np.ndarray:
    """Take out the steps that come back with each turn of the mirror. They do not pass for tracks."""
    if len(steps) >= _MIRROR_TURNS:
        parts = steps.reshape(len(steps), _PARTS, _PER_PART)
        middle = _medians(steps)[..., None]
        for side in (0, 1):
            parts[side::2] -= median_filter(middle[side::2], (_MIRROR_TURNS, 1, 1), mode="mirror")
        return parts.reshape(steps.shape)
    return steps


def _without_holes(scans: np.ndarray) -> np.ndarray:
    """A dead detector's rows take their neighbours' values, or it would hide every step."""
    if np.isnan(scans).any():
        scans = scans.copy()
        for order in (range(ROWS_PER_SCAN), range(ROWS_PER_SCAN - 1, -1, -1)):
            for source, row in pairwise(order):
                np.copyto(scans[:, row], scans[:, source], where=np.isnan(scans[:, row]))
    return scans


def _steps_between(scans: np.ndarray) -> np.ndarray:
    """From each scan to the next: what is both a sharp edge in the image and a mismatch on the ground."""
    before, after = scans[:-1], scans[1:]
    trend = (before[:, -1] - before[:, -2] + after[:, 1] - after[:, 0]) / 2
    sharp = after[:, 0] - before[:, -1] - trend
    # Each scan sees the ground midway between the two at this many rows from its own edge.
    inwards = (ROWS_PER_SCAN - 1 - _SCAN_KM / geometry.pixel_length_km(np.arange(COLUMNS)[_SAMPLED])) / 2
    row, column = inwards.astype(int), np.arange(len(inwards))
    share = (inwards - row).astype(np.float32)
    first, second = (
        scan[:, row, column] * (1 - share) + scan[:, row + 1, column] * share
        for scan in (before[:, ::-1], after)
    )
    return _agreed(sharp, second - first)


def _is_abrupt(scans: np.ndarray) -> np.ndarray:
    """For each part, whether the step between two scans dwarfs those of the rows on either side."""
    rows = scans[:-1, -2], scans[:-1, -1], scans[1:, 0], scans[1:, 1]
    before, step, after = (_medians(second - first) for first, second in pairwise(rows))
    return abs(step) > 3 * np.maximum(before * np.sign(step), after * np.sign(step))


def _medians(steps: np.ndarray) -> np.ndarray:
    return np.sort(np.nan_to_num(steps).reshape(-1, _PARTS, _PER_PART), axis=2)[..., _PER_PART // 2]


def _agreed(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The smaller of two measures of a step, or 0 where their signs differ."""
    return np.maximum(np.minimum(one, other), 0) + np.minimum(np.maximum(one, other), 0)
