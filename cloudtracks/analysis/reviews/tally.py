"""A finished review as rows to add up: how much of the track was true, false, missed or doubted."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.contents import holder, reading_holder
from cloudtracks.catalogue.layout import record_file
from cloudtracks.catalogue.reader import open_parquet
from cloudtracks.catalogue.reviews import Review, read_reviews, version_of
from cloudtracks.catalogue.schemas import schema_of
from cloudtracks.catalogue.verdicts import (
    JudgedLine,
    Piece,
    beside,
    carried_over,
    is_by_hand,
    lies_along,
    read_pieces,
    without_repeats,
)
from cloudtracks.modis.names import GranuleName
from cloudtracks.storage.files import explained

TRUE, FALSE, MISSED, DOUBTED = range(4)
# A row is a stretch. `tracks` shares out a count of one among a line's rows.
TALLY = np.dtype(
    [
        ("kind", "i1"),
        ("line", "i4"),
        *((name, "f4") for name in ("km", "tracks", "lon", "lat", "view", "low_cloud")),
        ("score", "f8"),
    ]
)
# The tallies as a release holds them, which names no reviewer.
REVIEWED = schema_of(
    (
        "granule_id",
        pa.string(),
        "",
        "A dealt and finished scene. One with no lines has a row of nulls.",
    ),
    ("kind", pa.int8(), "", "A stretch of line that is 0 true, 1 false, 2 missed or 3 doubted."),
    ("line", pa.int32(), "", "The line's number in its scene."),
    ("km", pa.float32(), "km", "The stretch's length."),
    ("tracks", pa.float32(), "", "Its share of the line's count of one."),
    ("lon", pa.float32(), "°E", "Its centre."),
    ("lat", pa.float32(), "°N", "Its centre."),
    ("view", pa.float32(), "°", "The satellite's angle from the vertical."),
    ("low_cloud", pa.float32(), "", "The share of low cloud beside it; 1 if it was missed."),
    ("score", pa.float64(), "", "The line's score; 1 if it was missed."),
)


def read_tallies(folder: Path) -> dict[str, np.ndarray]:
    """By granule id, those that a catalogue's reviews give now, or that a release holds."""
    if path := holder(folder / "reviewed" / "reviewed.parquet"):
        with reading_holder(path, pa.ArrowException), open_parquet(path) as file:
            rows = file.read().to_pandas()
        return {
            name: own.dropna(subset="kind")[REVIEWED.names[1:]].to_records(index=False).astype(TALLY)
            for name, own in rows.groupby("granule_id")
        }
    with explained(folder):
        found = {name: tally_of(folder, own) for name, own in read_reviews(folder).items()}
    return {name: rows for name, rows in found.items() if rows is not None}


def tally_table(folder: Path) -> pa.Table:
    rows = [
        dict(zip(REVIEWED.names, (name, *values), strict=False))
        for name, own in sorted(read_tallies(folder).items())
        for values in own.tolist() or [()]
    ]
    return pa.Table.from_pylist(rows, REVIEWED)


def record_of(folder: Path, granule_id: str) -> Path:
    name = GranuleName.parse(granule_id)
    assert name
    return record_file(folder, name.platform, name.start)


def tally_of(folder: Path, reviews: Sequence[Review]) -> np.ndarray | None:
    """Of a granule's latest review that was dealt and finished. None if a rescan has since added a line."""
    for review in reviews:
        if review.dealt and review.finished:
            path = record_of(folder, review.granule_id)
            if (rows := _tally_now(review, path, version_of(path))) is not None:
                return rows
    return None


@lru_cache(maxsize=1 << 15)
def _tally_now(review: Review, path: Path, version: Hashable) -> np.ndarray | None:
    if (pieces := read_pieces(path, review.granule_id)) is None:
        return None
    judged = carried_over(review.lines, pieces)
    return tally(judged, pieces) if all(one.verdict for one in judged) else None


def tally(judged: Sequence[JudgedLine], pieces: dict[str, Piece]) -> np.ndarray:
    """`judged` holds each of the pieces, with a verdict."""
    listed = {one.piece_id: one for one in judged if one.piece_id}
    is_true = {name: _accepted_part(listed[name], piece) for name, piece in pieces.items()}
    rows = [np.zeros(0, TALLY)]
    for track in without_repeats([one for one in judged if one.verdict == "accepted"]):
        if is_by_hand(track):
            missed, is_found = _missed_part(track, listed, pieces, is_true)
            rows.append(_rows(track.stretches[missed], MISSED, not is_found))
    for name, piece in pieces.items():
        other = DOUBTED if listed[name].verdict == "doubted" else FALSE
        kinds = np.where(is_true[name], TRUE, other)
        own = _rows(piece.line.stretches, kinds, kinds == kinds.min())
        own["low_cloud"], own["score"] = piece.low_cloud, piece.score
        rows.append(own)
    for number, own in enumerate(rows):
        own["line"] = number
    return np.concatenate(rows)


def _accepted_part(judged: JudgedLine, piece: Piece) -> np.ndarray:
    """What a reviewer cut from a line in mending it is false."""
    centres = piece.line.stretches[:, -2:]
    if judged.verdict == "accepted" and is_by_hand(judged):
        return beside(centres, judged.points)
    return np.full(len(centres), judged.verdict == "accepted")


def _missed_part(
    track: JudgedLine, listed: dict[str, JudgedLine], pieces: dict[str, Piece], is_true: dict[str, np.ndarray]
) -> tuple[np.ndarray, bool]:
    """The stretches of a true track that no piece follows, and whether any piece follows it.

    A reviewer may join two pieces by mending one and rejecting the other. So a piece that alone follows a
    part of the track is marked in `is_true`, whatever its verdict.
    """
    missed, followers = np.ones(len(track.stretches), bool), list[np.ndarray]()
    for name in sorted(pieces, key=lambda name: listed[name].verdict != "accepted"):
        line = pieces[name].line
        centres, is_own = line.stretches[:, -2:], name == track.piece_id
        if is_own or lies_along(line.points, track.points) or lies_along(track.points, line.points):
            alone = beside(centres, track.points)
            for earlier in followers:
                alone &= ~beside(centres, earlier)
            is_true[name] |= alone
            missed &= ~beside(track.stretches[:, -2:], line.points)
            followers.append(line.points)
    return missed, bool(followers)


def _rows(stretches: np.ndarray, kinds: np.ndarray | int, counted: np.ndarray | bool) -> np.ndarray:
    """`counted` are the stretches that share the line's count."""
    rows = np.zeros(len(stretches), TALLY)
    rows["km"], rows["lon"], rows["lat"], rows["view"] = stretches[:, :4].T
    shares = rows["km"] * counted
    rows["kind"], rows["tracks"] = kinds, shares / (shares.sum() or 1)
    rows["low_cloud"] = rows["score"] = 1
    return rows
