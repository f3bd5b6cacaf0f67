"""reviews/: what reviewers made of scenes, as GeoParquet with a file for each granule and reviewer.

Nothing is derived from the records here, so no scan or repair touches it.
"""

import hashlib
import re
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from cloudtracks.catalogue.parquet_files import geometry_columns, write_geoparquet
from cloudtracks.catalogue.reader import open_parquet
from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import GRANULES, PROFILE, schema_of
from cloudtracks.catalogue.verdicts import STRETCH, JudgedLine, as_arrays, without_repeats
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line
from cloudtracks.storage import files

FOLDER = "reviews"

_TEXT, _FLAG = pa.string(), pa.bool_()
_STRETCHES = pa.list_(pa.struct([PROFILE.field(name) for name in STRETCH]))
REVIEWS = schema_of(
    ("granule_id", _TEXT, "", "The scene. One with no lines has a single row, with no geometry."),
    ("reviewer", _TEXT, "", "Who reviewed it."),
    ("saved", pa.timestamp("us", "UTC"), "UTC", "When they last changed anything in the scene."),
    ("dealt", _FLAG, "", "Whether the scene came from the random sample, rather than being opened by hand."),
    ("finished", _FLAG, "", "Whether they have judged every line, and looked for missed tracks."),
    ("verdict", _TEXT, "", "accepted, rejected or doubted. Null if not yet judged."),
    ("origin", _TEXT, "", "found by the detector, mended by the reviewer, or drawn by the reviewer."),
    ("piece_id", _TEXT, "", "The catalogue's piece of track when this was saved. A rescan may renumber it."),
    ("head_known", _FLAG, "", "Whether the first end is the ship's, by the detector or the reviewer."),
    ("pixels_wkt", _TEXT, "px", "WKT of column and row in the composite, as the reviewer left the line."),
    ("found_wkt", _TEXT, "px", "The same as the detector gave it. Null if it never did."),
    ("stretches", _STRETCHES, "", "About every 10 km on valid ground, with columns as in segments."),
    ("geometry", pa.binary(), "°", "Lon/lat line from head to tail, in parts at 180°."),
).append(GRANULES.field("bbox"))

_NAME = re.compile(r"M[OY]D021KM\.A\d{7}\.\d{4}\.[0-9a-f]{12}\.parquet")


@dataclass(frozen=True, eq=False)
class Review:
    """One reviewer's work on one granule."""

    granule_id: str
    reviewer: str
    saved: datetime
    dealt: bool
    finished: bool
    lines: Sequence[JudgedLine]


def review_file(folder: Path, granule_id: str, reviewer: str) -> Path:
    """A name may hold any character, so its hash stands for it."""
    return folder / FOLDER / f"{granule_id}.{hashlib.sha256(reviewer.encode()).hexdigest()[:12]}.parquet"


def write_review(folder: Path, review: Review) -> None:
    """The file is replaced whole, so a kill leaves the review as it was or as it is."""
    shared = {name: value for name, value in vars(review).items() if name != "lines"}
    rows = [shared | _as_row(line) for line in review.lines] or [shared]
    path = review_file(folder, review.granule_id, review.reviewer)
    with files.explained(path):
        write_geoparquet(pa.Table.from_pylist(rows, REVIEWS), path, "LineString", {})


def read_review(folder: Path, granule_id: str, reviewer: str) -> Review | None:
    path = review_file(folder, granule_id, reviewer)
    with files.explained(path):
        return _read(path, version) if (version := version_of(path)) else None


def read_reviews(folder: Path) -> dict[str, list[Review]]:
    """Each granule's reviews, the latest first. Only files that have changed are read again."""

    def read(name: str) -> Review:
        path = folder / FOLDER / name
        return _read(path, listed[name].etag or version_of(path))

    with files.explained(folder):
        listed = files.listing(folder / FOLDER)
        names = [name for name in listed if _NAME.fullmatch(name)]
        with ThreadPoolExecutor(16) as pool:
            reviews = list(pool.map(read, names) if files.is_remote(folder) else map(read, names))
    found: dict[str, list[Review]] = {}
    for review in sorted(reviews, key=lambda review: review.saved, reverse=True):
        found.setdefault(review.granule_id, []).append(review)
    return found


def version_of(path: Path) -> Hashable:
    """What changes whenever a file is replaced. None if there is no file."""
    try:
        if files.is_remote(path):
            bucket, key = files.bucket_of(path)
            return bucket.info(key, refresh=True)["ETag"]
        about = path.stat()
    except FileNotFoundError:
        return None
    return about.st_ino, about.st_mtime_ns, about.st_size


def reviewed_lines(folder: Path) -> dict[str, list[Line]]:
    """The true lines of each granule whose review was finished: those accepted, mended and drawn.

    Args:
        folder: A catalogue's folder.

    Returns:
        Lines in the composite's pixels, by granule id. A scene with no tracks has an empty list. Where
        several reviewers finished a scene, the latest stands.
    """
    return _lines_judged(folder, "accepted")


def doubted_lines(folder: Path) -> dict[str, list[Line]]:
    """As `reviewed_lines` and for the same granules, the lines that may or may not be tracks."""
    return _lines_judged(folder, "doubted")


def _lines_judged(folder: Path, verdict: str) -> dict[str, list[Line]]:
    found = {}
    for granule_id, reviews in sorted(read_reviews(files.locate(folder)).items()):
        if review := next((review for review in reviews if review.finished), None):
            judged = without_repeats([one for one in review.lines if one.verdict == verdict])
            found[granule_id] = [Line(one.points.copy(), 1.0, one.head_known) for one in judged]
    return found


@lru_cache(maxsize=1 << 15)
def _read(path: Path, version: Hashable) -> Review:
    try:
        with open_parquet(path) as file:
            table = file.read(use_threads=False)
        rows, stretches = table.drop_columns("stretches").to_pylist(), as_arrays(table["stretches"], STRETCH)
        shared = (rows[0][name] for name in ("granule_id", "reviewer", "saved", "dealt", "finished"))
        granule_id, reviewer, saved, dealt, finished = shared
        lines = [_as_line(row, own) for row, own in zip(rows, stretches, strict=True) if row["pixels_wkt"]]
    except (pa.ArrowException, shapely.errors.ShapelyError, LookupError, TypeError) as error:
        raise CloudtracksError(f"{path} is damaged. Delete it, and review its scene again.") from error
    return Review(granule_id, reviewer, saved, dealt, finished, lines)


def _as_row(line: JudgedLine) -> Row:
    return {
        **{name: getattr(line, name) for name in ("verdict", "origin", "piece_id", "head_known")},
        "pixels_wkt": _as_wkt(line.points),
        "found_wkt": None if line.found is None else _as_wkt(line.found),
        "stretches": [dict(zip(STRETCH, values, strict=True)) for values in line.stretches.tolist()],
        **geometry_columns(line.ground),
    }


def _as_line(row: Row, stretches: np.ndarray) -> JudgedLine:
    return JudgedLine(
        points=_as_points(row["pixels_wkt"]),
        found=_as_points(row["found_wkt"]) if row["found_wkt"] else None,
        ground=shapely.from_wkb(row["geometry"]),
        stretches=stretches,
        **{name: row[name] for name in ("verdict", "origin", "piece_id", "head_known")},
    )


def _as_wkt(points: np.ndarray) -> str:
    return shapely.to_wkt(shapely.linestrings(points), 1)


def _as_points(wkt: str) -> np.ndarray:
    return shapely.get_coordinates(shapely.from_wkt(wkt))
