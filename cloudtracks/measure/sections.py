"""Cross-sections of tracks, in kilometres on the ground: their widths, and the values in and beside them."""

import cv2
import numpy as np

from cloudtracks.catalogue.schemas import UNMEASURED_WIDTH_KM
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.images import COLOURS

SEGMENT_KM = 10.0
POINTS_PER_SEGMENT = 3
BESIDE_KM = 10.0

_OFFSETS_KM = np.arange(-36, 36.1, 0.75, dtype=np.float32)
_SEGMENTS_PER_STRETCH = 5
# Pixels this close to another track's line are no control.
_KEEP_OFF_PX = 13


def control_start_km(width_km: np.ndarray) -> np.ndarray:
    """The control starts where even a Gaussian plume has faded."""
    return np.clip(1.5 * width_km, 6, _OFFSETS_KM[-1] - BESIDE_KM)


def measure_sections(
    scene: Scene, points: np.ndarray, tangents: np.ndarray, counts: np.ndarray, all_lines: list[np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Columns for each track and for each segment, with NaN for what cannot be measured.

    `points` are those of every segment of every track, and `counts` each track's number of segments.
    """
    pixels, usable = _pixels(scene, points, tangents)
    usable = usable.reshape(-1, POINTS_PER_SEGMENT, len(_OFFSETS_KM))
    pixels = pixels.reshape(usable.shape)
    levels = [channel.levels.take(pixels).astype(np.float32) for channel in scene.channels]
    firsts = np.cumsum(counts) - counts

    stretches = np.maximum(counts // _SEGMENTS_PER_STRETCH, 1)
    starts = np.concatenate(
        [first + np.arange(n) * count // n for first, count, n in zip(firsts, counts, stretches, strict=True)]
    )
    total, seen = (np.add.reduceat(part.sum(axis=1), starts) for part in (levels[1] * usable, usable))
    widths = _half_peak_widths(_ratio(total, seen))
    owner = np.repeat(np.arange(len(counts)), stretches)
    by_track = np.full((len(counts), stretches.max()), np.nan)
    by_track[owner, np.arange(len(owner)) - (np.cumsum(stretches) - stretches)[owner]] = widths
    tracks = {"width_km": _medians(by_track)}
    segments = {"width_km": np.repeat(widths, np.diff(starts, append=len(usable)))}

    crowding = np.zeros(scene.flags.shape, np.uint8)
    cv2.polylines(crowding, [np.rint(line).astype(np.int32) for line in all_lines], False, 1, _KEEP_OFF_PX)
    width = np.repeat(np.nan_to_num(tracks["width_km"], nan=UNMEASURED_WIDTH_KM), counts)[:, None, None]
    in_control = abs(abs(_OFFSETS_KM) - control_start_km(width) - BESIDE_KM / 2) <= BESIDE_KM / 2
    places = {
        "track": usable & (abs(_OFFSETS_KM) <= width / 2),
        "beside": usable & in_control & (crowding.take(pixels) == 0),
    }
    if scene.method > 1:
        segments["low_cloud_share"] = _low_cloud_shares(scene, pixels, in_control)
    for place, chosen in places.items():
        count = chosen.sum(axis=(1, 2))
        for colour, channel, sampled in zip(COLOURS, scene.channels, levels, strict=True):
            total = (sampled * chosen).sum(axis=(1, 2)).astype(float) * channel.scale + count * channel.offset
            tracks[f"{colour}_{place}"] = _ratio(*(np.add.reduceat(part, firsts) for part in (total, count)))
            if colour == "green":
                segments[f"{colour}_{place}"] = _ratio(total, count)
    return tracks, segments


def _low_cloud_shares(scene: Scene, pixels: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """Judged beside the track, because a track can be bright enough to pass where its deck is not."""
    flags = scene.flags.take(pixels) * (pixels > 0)
    valid, cloud = (flags & np.uint8(flag) > 0 for flag in (Flag.VALID, Flag.LOW_CLOUD))
    share, whole = (
        _ratio((cloud & chosen).sum(axis=(1, 2)), (valid & chosen).sum(axis=(1, 2)))
        for chosen in (beside, True)
    )
    return np.where(np.isnan(share), np.nan_to_num(whole), share)


def _pixels(scene: Scene, points: np.ndarray, tangents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A right angle on the ground is not one in the image, where pixels are up to five times too wide."""
    swath, (rows, columns) = scene.swath, scene.flags.shape
    steps = np.stack(swath.steps_km(*points.T), axis=-1).transpose(1, 0, 2)
    metric = steps.transpose(0, 2, 1) @ steps
    normal = np.einsum("nij,nj->ni", metric, tangents)[:, ::-1] * (-1, 1)
    normal /= np.sqrt(np.einsum("ni,nij,nj->n", normal, metric, normal))[:, None] + 1e-12
    x, y = (points[:, axis, None] + normal[:, axis, None] * _OFFSETS_KM for axis in (0, 1))
    row, column = np.rint(swath.row_seeing(x, y)).astype(int), np.rint(x).astype(int)
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    pixels = (row * columns + column) * inside
    return pixels, inside & (scene.flags.take(pixels) & np.uint8(Flag.VALID | Flag.BAD) == Flag.VALID)


def _half_peak_widths(profiles: np.ndarray) -> np.ndarray:
    """Each row's width, above a straight line between its two sides. Rows are NaN where nothing was seen."""
    sides = []
    for side in (_OFFSETS_KM < -8, _OFFSETS_KM > 8):
        seen = np.isfinite(profiles[:, side])
        sides.append((_ratio(seen @ _OFFSETS_KM[side], seen.sum(axis=1)), _medians(profiles[:, side])))
    (left_km, left), (right_km, right) = sides
    share = ((_OFFSETS_KM - left_km[:, None]) / (right_km - left_km)[:, None]).clip(0, 1)
    ground = left[:, None] + (right - left)[:, None] * share
    one_sided = np.fmax(left, right)[:, None]
    excess = profiles - np.where(np.isnan(ground), one_sided, ground)

    row, index = np.arange(len(excess)), np.arange(len(_OFFSETS_KM))
    peak = np.where((abs(_OFFSETS_KM) <= 5) & np.isfinite(excess), excess, -np.inf).argmax(axis=1)
    half = np.where((abs(_OFFSETS_KM[peak]) <= 5) & (excess[row, peak] > 0), excess[row, peak] / 2, np.nan)
    edges = []
    for away in (index - peak[:, None], peak[:, None] - index):
        below = np.where((away > 0) & (excess <= half[:, None]), away, len(index))
        outer = below.argmin(axis=1)
        inner = np.where((away < below.min(axis=1)[:, None]) & np.isfinite(excess), away, -1).argmax(axis=1)
        share = _ratio(excess[row, inner] - half, excess[row, inner] - excess[row, outer])
        edge = _OFFSETS_KM[inner] + (_OFFSETS_KM[outer] - _OFFSETS_KM[inner]) * share
        edges.append(np.where(below.min(axis=1) < len(index), edge, np.nan))
    return edges[0] - edges[1]


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each row's numbers. np.nanmedian is slow on short rows, and warns about empty ones."""
    ordered, count = np.sort(values, axis=1), np.isfinite(values).sum(axis=1)
    row = np.arange(len(values))
    return (ordered[row, np.maximum(count - 1, 0) // 2] + ordered[row, count // 2]) / 2


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count == 0, np.nan, count)
