"""From the tracer's maps to one scored polyline per track."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from cloudtracks import lines
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.ridges import Ridges, values_at

_LONGEST_BRIDGE_CELLS = 40
_END_CELLS = 7
_TIP_CELLS = 4
_CORNER_CELLS = 1
_MOST_COST = 2
_SUREST = 8
# These weights are in log-odds, and were fitted on the starter's validation scenes.
_STRENGTH_WEIGHT, _USUAL_STRENGTH = 4, 0.8
_YOUTH_WEIGHT, _AGEING_WEIGHT, _WIDENING_WEIGHT = 2, 0.75, 6.5

# Points are half a cell apart.
_END_POINTS, _BEST_POINTS = 14, 20


def join(pieces: list[np.ndarray], ridges: Ridges, linking: Linking) -> list[np.ndarray]:
    """Whole tracks from stretches of ridge."""
    sharpest = np.radians(linking.sharpest_turn)
    pieces = _open_forks([part for piece in pieces for part in _cut_corners(piece, sharpest)])
    chains = _chain(pieces, _bridges(pieces, ridges, linking.gap_px, sharpest))
    return [part for chain in chains for part in _cut_corners(chain, sharpest)]


def _cut_corners(points: np.ndarray, sharpest: float) -> list[np.ndarray]:
    """A ridge runs on round the corner where two tracks meet end to end."""
    even, reach = lines.resample(points, 1.0), _CORNER_CELLS + _TIP_CELLS
    if sharpest >= np.pi or len(even) <= 2 * reach:
        return [points]
    # The network rounds a corner off, so the two arms are measured a little way from it.
    arms = lines.unit(even[_TIP_CELLS:] - even[:-_TIP_CELLS])
    before, after = arms[: -reach - _CORNER_CELLS], arms[reach + _CORNER_CELLS :]
    agreement = np.vecdot(before, after)
    if agreement.min() >= np.cos(sharpest):
        return [points]
    corner = reach + int(agreement.argmin())
    return [*_cut_corners(even[:corner], sharpest), *_cut_corners(even[corner + 1 :], sharpest)]


def _open_forks(pieces: list[np.ndarray]) -> list[np.ndarray]:
    """Cut a piece where another runs into it. Whichever was traced first took the way on, rightly or not."""
    if len(pieces) < 2:
        return pieces
    owner = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    points, course = np.concatenate(pieces), np.concatenate([lines.tangents(piece) for piece in pieces])
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    tree, kept = KDTree(points), np.ones(len(points), bool)
    for index, piece in enumerate(pieces):
        for tip in (piece[:_END_CELLS], piece[::-1][:_END_CELLS]):
            outward = lines.unit(tip[:1] - tip[-1:])[0]
            for at in tree.query(tip[0] + 2 * outward, 8, distance_upper_bound=2.5)[1]:
                if at < len(points) and owner[at] != index and abs(course[at] @ outward) > 0.6:
                    place, length = at - first[owner[at]], len(pieces[owner[at]])
                    if _END_CELLS < place < length - _END_CELLS:
                        kept[at - 3 : at + 4] = False
                    break
    cut = []
    for piece, start in zip(pieces, first, strict=True):
        cut += [piece[a:b] for a, b in lines.runs(kept[start : start + len(piece)]) if b - a > 2]
    return cut


def _bridges(pieces: list[np.ndarray], ridges: Ridges, gap_px: float, sharpest: float) -> dict[int, int]:
    """Pair up ends, cheapest first. Piece n starts at end 2n and stops at end 2n + 1.

    `gap_px` is the longest straight gap that is bridged with no sign of a track in it.
    """
    if len(pieces) < 2:
        return {}
    tips = [tip[:_TIP_CELLS] for piece in pieces for tip in (piece, piece[::-1])]
    position = np.array([tip[0] for tip in tips])
    outward = lines.unit(np.array([tip[0] - tip[-1] for tip in tips]))
    a, b = KDTree(position).query_pairs(_LONGEST_BRIDGE_CELLS, output_type="ndarray").T

    chord, course = position[b] - position[a], lines.unit(outward[a] - outward[b])
    span = np.linalg.norm(chord, axis=1)
    ahead = np.sum(chord * course, axis=1)
    aside = chord[:, 0] * course[:, 1] - chord[:, 1] * course[:, 0]
    turn = np.arccos(np.clip(-np.sum(outward[a] * outward[b], axis=1), -1, 1))
    # A sharp turn is believed only where the ends touch, as they do at a kink.
    cost = (turn / 2.6) ** 2 * (1 + span / 2.5) + (aside / (1.6 + 0.15 * span)) ** 2
    possible = (cost < _MOST_COST) & (ahead > -1.5) & (turn <= sharpest)
    a, b, chord, span, cost = (values[possible] for values in (a, b, chord, span, cost))

    # Where two tracks cross at a shallow angle, the first one traced has taken the ridge that they share.
    between = position[a, None] + np.linspace(0, 1, 12)[:, None] * chord[:, None]
    angle = np.broadcast_to(np.arctan2(chord[:, 1:], chord[:, :1]), between.shape[:2])
    support = np.minimum(ridges.strength(between[..., 0], between[..., 1], angle) / 0.5, 1).mean(axis=1)
    cost += 2 * span * (1 - 0.85 * support) * maps.STRIDE / gap_px

    # Nothing lies ahead of a ship, and a track has one ship.
    head = 5 * np.maximum(np.array([ridges.youth(tip[1:]).min() for tip in tips]) - 0.5, 0)
    cost += np.maximum(head[a], head[b]) * (1 - support / 2)

    joined: dict[int, int] = {}
    far = np.arange(len(tips)) ^ 1  # The other end of each end's chain.
    for index in np.argsort(cost, kind="stable"):
        first, second = int(a[index]), int(b[index])
        free = first not in joined and second not in joined and far[first] != second
        if free and cost[index] + head[far[[first, second]]].min() < _MOST_COST:
            joined[first], joined[second] = second, first
            far[far[first]], far[far[second]] = far[second], far[first]
    return joined


def _chain(pieces: list[np.ndarray], joined: dict[int, int]) -> list[np.ndarray]:
    chains, finished = [], set()
    for start in range(2 * len(pieces)):
        if start in joined or start in finished:
            continue
        parts: list[np.ndarray] = []
        end: int | None = start
        while end is not None:
            part = pieces[end // 2][:: -1 if end % 2 else 1]
            if parts:  # Drop any overlap, or the line would double back.
                beyond = (part[:4] - parts[-1][-1]) @ (part[-1 if len(part) < 4 else 3] - part[0]) > 0
                part = part[np.argmax(beyond) if beyond.any() else min(3, len(part) - 1) :]
            parts.append(part)
            finished.add(end ^ 1)
            end = joined.get(end ^ 1)
        chains.append(np.concatenate(parts))
    return chains


def link(output: np.ndarray, linking: Linking) -> list[lines.Line]:
    """Lines in pixels of the grid, best first. `output` holds probabilities, laid out as in `maps`."""
    if output[maps.TRACK].max() <= linking.seed_level:
        return []
    ridges = Ridges(output)
    found = []
    for chain in join(ridges.trace(linking.seed_level, linking.stop_level), ridges, linking):
        points = lines.smooth(lines.resample(chain, 0.5), 4)
        likely = values_at(output[maps.TRACK], points)
        firm = _firm_stretch(likely)
        points, likely = points[firm], likely[firm]
        length_px = lines.length(points) * maps.STRIDE
        # In the outermost cells only one side is seen, and any edge passes for a line.
        inner = np.all((points > 1) & (points < np.array(output.shape[:0:-1]) - 2), axis=1)
        likely *= inner
        evidence, genuine = _strength(likely, length_px), ridges.along(maps.GENUINE, points)
        score = linking.score(evidence if genuine is None else _verdict(likely, genuine, evidence))
        if length_px < linking.min_length_px or score < linking.min_score:
            continue
        lead = _lead(points, ridges)
        points = lines.resample(maps.to_pixels(points if lead >= 0 else points[::-1]), maps.STRIDE)
        found.append(lines.Line(points, score, abs(lead) >= linking.head_margin))
    return sorted(found, key=lambda line: -line.score)


def _lead(points: np.ndarray, ridges: Ridges) -> float:
    """From -1 to 1, how much more the first end looks like a head than the last does."""
    youth = ridges.youth(points)
    lead = float(youth[:_END_POINTS].mean() - youth[-_END_POINTS:].mean())
    if (width := ridges.along(maps.WIDTH, points)) is None:
        return lead
    third = max(len(points) // 3, 1)
    widening = width[-third:].mean() - width[:third].mean()
    ageing = np.arctanh(np.clip(ridges.ageing(points), -0.999, 0.999))
    odds = _YOUTH_WEIGHT * lead + _AGEING_WEIGHT * ageing + _WIDENING_WEIGHT * widening
    return float(np.tanh(odds / 2))


def _verdict(likely: np.ndarray, genuine: np.ndarray, strength: float) -> float:
    """From 0 to 1. It is mostly the mean log-odds of being genuine, weighted by the ridge's strength."""
    if not likely.any():
        return 0.0
    odds = np.average(logit(genuine.clip(*expit([-_SUREST, _SUREST]))), weights=likely)
    return float(
        np.clip(0.5 + (odds + _STRENGTH_WEIGHT * (strength - _USUAL_STRENGTH)) / (2 * _SUREST), 0, 1)
    )


def _strength(likely: np.ndarray, length_px: float) -> float:
    """Cloud often mimics a short or faint track, and seldom a long one."""
    whole = np.sqrt(np.mean(likely**2)) * (1 - np.exp(-length_px / 25))
    best = np.convolve(likely, np.ones(_BEST_POINTS)).max() / _BEST_POINTS
    return float(0.4 * whole + 0.6 * best)


def _firm_stretch(likely: np.ndarray) -> slice:
    """Leave off where a ridge fades out, and doubtful continuations that would sink a good line's score."""
    gain = np.concatenate([[0], np.cumsum(likely - 0.3 * likely.max())])
    stop = int(np.argmax(gain - np.minimum.accumulate(gain)))
    return slice(int(np.argmin(gain[: stop + 1])), max(stop, 1))
