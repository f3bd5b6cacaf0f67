"""Find what the instrument got wrong without flagging it: misplaced scans, miscalibrated pixels, stripes.

A fault follows the scan pattern exactly, with edges one row sharp. A real track that runs along a scan
does not: its edges are soft, and where scans overlap, both see it alike.
"""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from cloudtracks.lines import runs
from cloudtracks.modis import geometry
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.geometry import COLUMNS, EARTH_RADIUS_KM, ROWS_PER_SCAN, TIE_COLUMNS, TIE_STEP
from cloudtracks.modis.stretch import blocks

_TIE_SPACING_KM = np.diff(geometry.across_km(TIE_COLUMNS))
_SCAN_KM = float(ROWS_PER_SCAN)

# Every fourth column is looked at: all together, and in overlapping stretches of two parts, or 170 columns.
_PARTS, _PER_PART = 16, 21
_SAMPLED = slice(5, 5 + 4 * _PARTS * _PER_PART, 4)
# The share of samples by which those that step one way must outnumber those that step the other.
_AGREEING_IN_STRETCH, _AGREEING_IN_ALL = 0.7, 0.35
_LONGEST_FAULT_ROWS = 20 * ROWS_PER_SCAN
_SHORTEST_ALONE_ROWS = 3 * ROWS_PER_SCAN
# Stripes repeat with the mirror, whose two sides take turns. They are judged over about 16 such turns.
_TURN_ROWS, _TURNS, _FEWEST_TURNS = 2 * ROWS_PER_SCAN, 16, 7
_ROW_KM = geometry.pixel_length_km(np.arange(COLUMNS)[_SAMPLED])
_PART_ROW_KM = _ROW_KM[_PER_PART // 2 :: _PER_PART]
_SAW_TOOTH = np.outer(np.arange(_TURN_ROWS) % ROWS_PER_SCAN, _PART_ROW_KM - 1)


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
    known = np.isfinite(middles[0]).mean(axis=1)
    wrong |= (known > 0) & (known <= 0.5)  # Too few to tell.
    placed = np.flatnonzero(~wrong & (known > 0))

    def follow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        found = np.nanmedian(np.linalg.norm(middles[:, second] - middles[:, first], axis=0), axis=-1)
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
    scans = _sampled_scans(levels)
    scans -= _stripes(scans).repeat(_PER_PART, axis=1).reshape(scans.shape)
    # The way that the values step into each row, in each part: from -1 for all down to 1 for all up.
    votes = _votes(_sharp_steps(scans.reshape(len(levels), -1)), 2 * least)
    votes[ROWS_PER_SCAN::ROWS_PER_SCAN] = _votes(_steps_between(scans), least) * _is_abrupt(scans)
    whole = np.sign(overall := votes.mean(axis=1)) * (abs(overall) > _AGREEING_IN_ALL)
    odd, unpaired = _between_steps(whole)
    # Where rows are wide apart, a real track along a scan has sharp edges too.
    votes[np.ix_(np.arange(len(votes)) % ROWS_PER_SCAN > 0, _PART_ROW_KM > 1.3)] = 0
    for stretch in (votes[:, 1:] + votes[:, :-1]).T / 2:
        if (stepping := abs(stretch) > _AGREEING_IN_STRETCH).any():
            odd |= _between_steps(np.where(stepping, np.sign(stretch), whole))[0]

    seen = np.isfinite(scans).any(axis=(1, 2)).repeat(ROWS_PER_SCAN)
    # Beside another fault, a lost scan or the granule's end, a fault shows only one of its steps.
    ends = runs(seen & ~odd).ravel()
    for row in unpaired if len(ends) else ():
        if abs((end := ends[abs(ends - row).argmin()]) - row) <= 2 * ROWS_PER_SCAN:
            odd[min(row, end) : max(row, end)] = True
        elif row % ROWS_PER_SCAN == 0:  # A step that lasts makes an edge, which can pass for a track.
            odd[max(row - ROWS_PER_SCAN // 2, 0) : row + ROWS_PER_SCAN // 2] = True
    # A scan or two between lost ones show no step at all, and so cannot be trusted.
    if len(spans := runs(seen)) > 1:
        for start, stop in spans:
            odd[start:stop] |= stop - start < _SHORTEST_ALONE_ROWS
    return odd & seen


def miscalibrated_columns(levels: np.ndarray, least: float) -> np.ndarray:
    """The same for columns, where they stand out all down the granule."""
    values = levels[:: max(1, len(levels) // 100)].astype(np.float32)
    values[values == 0] = np.nan
    steps = _sharp_steps(values.T)
    votes = (steps > 2 * least).mean(axis=1) - (steps < -2 * least).mean(axis=1)
    # Where pixels are wide, a real track has sharp edges too, and in a short granule it can keep to a column.
    judged = (geometry.pixel_width_km(np.arange(COLUMNS)) < 1.5) | (len(levels) >= 1000)
    return _between_steps(np.sign(votes) * (abs(votes) > _AGREEING_IN_STRETCH) * judged)[0]


def stripes(levels: np.ndarray, least: float) -> np.ndarray | None:
    """What the detectors and the mirror's sides add to each pixel, if that is enough to hide tracks."""
    offsets = _stripes(_sampled_scans(levels))
    turns = offsets[: len(offsets) // _TURN_ROWS * _TURN_ROWS].reshape(-1, 2, ROWS_PER_SCAN, _PARTS)[::_TURNS]
    usual = np.median(turns, axis=3)
    if not ((abs(np.diff(usual.mean(axis=2))) > least).any() or (abs(usual) > 2 * least).any()):
        return None
    return cv2.resize(offsets, levels.shape[::-1])


def _sampled_scans(levels: np.ndarray) -> np.ndarray:
    """By scan, row and column. A dead detector's rows take their neighbours' values, or would hide steps."""
    scans = levels[:, _SAMPLED].astype(np.float32).reshape(-1, ROWS_PER_SCAN, _PARTS * _PER_PART)
    if (gaps := scans == 0).any():
        scans[gaps | (gaps.sum(axis=1, keepdims=True) > 3)] = np.nan  # More would make steps of their own.
        for order in (range(ROWS_PER_SCAN), range(ROWS_PER_SCAN - 1, -1, -1)):
            for source, row in pairwise(order):
                np.copyto(scans[:, row], scans[:, source], where=np.isnan(scans[:, row]))
    return scans


def _stripes(scans: np.ndarray) -> np.ndarray:
    """For each row and part, the offset that comes back with every turn of the mirror."""
    rows, turns = len(scans) * ROWS_PER_SCAN, len(scans) // 2
    offsets = np.zeros((-(-rows // _TURN_ROWS), _TURN_ROWS, _PARTS), np.float32)
    if turns >= _FEWEST_TURNS:
        values = scans[: 2 * turns].reshape(turns * _TURN_ROWS, -1)
        steps = _medians(np.diff(values, axis=0, prepend=values[:1])).reshape(turns, _TURN_ROWS, _PARTS)
        for block in np.array_split(np.arange(turns), max(1, round(turns / _TURNS))):
            usual = np.median(steps[block], axis=0)
            # The sky's own slope is no stripe. Where scans overlap, it makes a saw-tooth.
            level = np.cumsum(usual - usual.mean(axis=0), axis=0) - usual.mean(axis=0) * _SAW_TOOTH
            offsets[block[0] :] = level - np.median(level, axis=0)
    return offsets.reshape(-1, _PARTS)[:rows]


def _votes(steps: np.ndarray, least: float) -> np.ndarray:
    votes = (steps > least).view(np.int8) - (steps < -least).view(np.int8)
    return np.einsum("...i->...", votes.reshape(*steps.shape[:-1], _PARTS, _PER_PART)) / _PER_PART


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


def _sharp_steps(values: np.ndarray) -> np.ndarray:
    """Into each row, less what a soft edge would give, judging by the rows on either side."""
    rises = np.zeros((len(values) + 2, values.shape[1]), np.float32)
    np.subtract(values[1:], values[:-1], out=rises[2:-1])
    cv2.patchNaNs(rises, 0)
    steps = np.empty_like(rises[2:])
    for rows in blocks(values.shape):
        before, rise, after = rises[:-2][rows], rises[1:-1][rows], rises[2:][rows]
        flat = np.zeros_like(rise)
        lowest, highest = (3 * extreme(extreme(before, after), flat) for extreme in (cv2.min, cv2.max))
        steps[rows] = rise - cv2.min(cv2.max(rise, lowest), highest)
    return steps


def _steps_between(scans: np.ndarray) -> np.ndarray:
    """From each scan to the next: what is both a sharp edge in the image and a mismatch on the ground."""
    before, after = scans[:-1], scans[1:]
    trend = (before[:, -1] - before[:, -2] + after[:, 1] - after[:, 0]) / 2
    sharp = after[:, 0] - before[:, -1] - trend
    # Each scan sees the ground midway between the two at this many rows from its own edge.
    inwards = (ROWS_PER_SCAN - 1 - _SCAN_KM / _ROW_KM) / 2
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
    """Of each part. `steps` is spoilt."""
    steps[np.isnan(steps)] = 0
    parts = steps.reshape(-1, _PARTS, _PER_PART)
    parts.sort(axis=2)
    return parts[..., _PER_PART // 2]


def _agreed(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The smaller of two measures of a step, or 0 where their signs differ."""
    lower, higher = np.minimum(one, other), np.maximum(one, other)
    return lower.clip(min=0) + higher.clip(max=0)
