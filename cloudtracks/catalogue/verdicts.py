"""Verdicts on a granule's lines, held against the lines that the catalogue has now.

A rescan may renumber, move, add or drop lines. So a verdict finds its line again by where that lies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks import lines
from cloudtracks.catalogue.records import flattened, read_columns
from cloudtracks.modis.geometry import across_km

VERDICTS = ("accepted", "rejected", "doubted")
# The columns of an array of stretches, by their names in the table of segments.
STRETCH = ("length_km", "lon", "lat", "view_zenith_deg", "pixel_x", "pixel_y")
# About a track's width.
NEAR_KM = 8

_SAME_SHARE, _ALONG_SHARE = 0.9, 0.7


@dataclass(frozen=True, eq=False)
class JudgedLine:
    """A line in a scene under review.

    Attributes:
        points: Its (x, y) pixels from head to tail, as the reviewer left it.
        head_known: Whether the first end is the ship's.
        verdict: `"accepted"`, `"rejected"` or `"doubted"`, or None until it is judged.
        origin: `"found"` by the detector, or `"mended"` or `"drawn"` by the reviewer.
        piece_id: The catalogue's piece of track, or None if the catalogue does not have this line.
        found: The detector's pixels for it, if any.
        ground: The line in longitude and latitude.
        stretches: A row of `STRETCH` for about every 10 km that lies on valid ground.
    """

    points: np.ndarray
    head_known: bool
    verdict: str | None
    origin: str
    piece_id: str | None
    found: np.ndarray | None
    ground: shapely.Geometry
    stretches: np.ndarray


@dataclass(frozen=True, eq=False)
class Piece:
    """A track's piece in one granule. `low_cloud` is the share of that beside each stretch."""

    line: JudgedLine
    score: float
    low_cloud: np.ndarray


def read_pieces(record_file: Path, granule_id: str) -> dict[str, Piece] | None:
    """By their ids. None if the granule has not been scanned."""
    day = read_columns(record_file, ["granule_id", "status", "tracks"])
    own = day.filter((compute.field("granule_id") == granule_id) & (compute.field("status") == "ok"))
    if not len(own):
        return None
    pieces, tracks = {}, flattened(own, "tracks")
    rows = tracks.select(["track_id", "score", "head_known", "pixels_wkt", "geometry"]).to_pylist()
    for row, values in zip(rows, as_arrays(tracks["profile"], [*STRETCH, "low_cloud_share"]), strict=True):
        points = shapely.get_coordinates(shapely.from_wkt(row["pixels_wkt"]))
        name, ground = row["track_id"], shapely.from_wkb(row["geometry"])
        line = JudgedLine(points, row["head_known"], None, "found", name, points, ground, values[:, :-1])
        pieces[name] = Piece(line, row["score"], np.nan_to_num(values[:, -1], nan=1))
    return pieces


def as_arrays(profiles: pa.ChunkedArray, names: Sequence[str]) -> list[np.ndarray]:
    """For each list of stretches, an array with these columns. A null becomes NaN."""
    lists = profiles.combine_chunks()
    flat, counts = lists.flatten(), lists.value_lengths().fill_null(0).to_numpy()
    values = np.column_stack([flat.field(name).to_numpy(zero_copy_only=False) for name in names])
    return np.split(values.astype(float), np.cumsum(counts))[:-1]


def carried_over(judged: Sequence[JudgedLine], pieces: dict[str, Piece]) -> list[JudgedLine]:
    """The catalogue's lines, with any verdicts on them, and then the judged lines that it does not have."""
    left = dict(enumerate(one for one in judged if one.verdict))
    now = {name: piece.line for name, piece in pieces.items()}
    # The very same line comes first, as two that the detector gave for one track may have unlike verdicts.
    for is_match in (np.array_equal, _is_same):
        for name, number in product(pieces, list(left)):
            if now[name].verdict is None and (old := left.get(number)):
                points = now[name].points
                if is_match(old.points if old.found is None else old.found, points):
                    now[name] = replace(left.pop(number), piece_id=name, found=points)
    return [*now.values(), *(replace(one, piece_id=None) for one in left.values())]


def without_repeats(judged: Sequence[JudgedLine]) -> list[JudgedLine]:
    """A reviewer may draw or mend a line along another. Then the longer stands for the track."""
    kept: list[JudgedLine] = []
    for one in sorted(judged, key=lambda one: -lines.length(one.points)):
        others = (other for other in kept if is_by_hand(one) or is_by_hand(other))
        if not any(lies_along(one.points, other.points) for other in others):
            kept.append(one)
    return [one for one in judged if one in kept]


def is_by_hand(line: JudgedLine) -> bool:
    """Whether it is anything but one of the catalogue's lines."""
    return line.origin != "found" or line.piece_id is None


def beside(points: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Which points lie near a line, and not beyond its ends. Both are in pixels."""
    # A leg that is straight in the picture is bent on the ground.
    bent = _in_km(shapely.get_coordinates(shapely.segmentize(shapely.linestrings(line), 8)))
    corridor = shapely.buffer(shapely.linestrings(bent), NEAR_KM, cap_style="flat")
    return shapely.intersects_xy(corridor, *_in_km(points).T)


def lies_along(points: np.ndarray, line: np.ndarray, share: float = _ALONG_SHARE) -> bool:
    """Whether this share of the first line is beside the second."""
    # No pixel is under a kilometre.
    gaps = np.maximum(line.min(axis=0) - points.max(axis=0), points.min(axis=0) - line.max(axis=0))
    return bool(gaps.max() <= NEAR_KM and beside(lines.resample(points, 1), line).mean() >= share)


def _in_km(points: np.ndarray) -> np.ndarray:
    """Near the swath's edge, different tracks lie only a few pixels apart."""
    return np.column_stack([across_km(points[:, 0]), points[:, 1]])


def _is_same(one: np.ndarray, other: np.ndarray) -> bool:
    return lies_along(one, other, _SAME_SHARE) and lies_along(other, one, _SAME_SHARE)
