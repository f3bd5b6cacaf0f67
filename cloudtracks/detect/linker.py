"""From the tracer's maps to one scored polyline per track."""

import numpy as np
from scipy.ndimage import map_coordinates

from cloudtracks import lines
from cloudtracks.detect import maps
from cloudtracks.detect.bridges import join
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.ridges import Ridges

# Points are half a cell apart.
_END_POINTS, _BEST_POINTS = 14, 20


def link(output: np.ndarray, linking: Linking) -> list[lines.Line]:
    """Lines in pixels, best first. `output` holds probabilities, laid out as in `maps`."""
    if output[maps.TRACK].max() <= linking.seed_level:
        return []
    ridges = Ridges(output)
    found = []
    for chain in join(ridges.trace(linking.seed_level, linking.stop_level), ridges, linking.gap_px):
        points = lines.smooth(lines.resample(chain, 0.5), 4)
        likely = map_coordinates(output[maps.TRACK], points.T[::-1], order=1, mode="nearest")
        firm = _firm_stretch(likely)
        points, likely = points[firm], likely[firm]
        length_px = lines.length(points) * maps.STRIDE
        # In the outermost cells only one side is seen, and any edge passes for a line.
        inner = np.all((points > 1) & (points < np.array(output.shape[:0:-1]) - 2), axis=1)
        likely *= inner
        score = linking.score(_evidence(likely, length_px))
        if length_px < linking.min_length_px or score < linking.min_score:
            continue
        youth = ridges.youth(points)
        lead = float(youth[:_END_POINTS].mean() - youth[-_END_POINTS:].mean())
        points = lines.resample(maps.to_pixels(points if lead >= 0 else points[::-1]), maps.STRIDE)
        found.append(lines.Line((points + 0.5) / linking.zoom - 0.5, score, abs(lead) >= linking.head_margin))
    return sorted(found, key=lambda line: -line.score)


def _evidence(likely: np.ndarray, length_px: float) -> float:
    """Cloud often mimics a short or a faint track, and seldom a long or a plain one."""
    whole = np.sqrt(np.mean(likely**2)) * (1 - np.exp(-length_px / 25))
    best = np.convolve(likely, np.ones(_BEST_POINTS)).max() / _BEST_POINTS
    return float(0.4 * whole + 0.6 * best)


def _firm_stretch(likely: np.ndarray) -> slice:
    """Leave off where a ridge fades out, and doubtful continuations that would sink a good line's score."""
    gain = np.concatenate([[0], np.cumsum(likely - 0.3 * likely.max())])
    stop = int(np.argmax(gain - np.minimum.accumulate(gain)))
    return slice(int(np.argmin(gain[: stop + 1])), max(stop, 1))
