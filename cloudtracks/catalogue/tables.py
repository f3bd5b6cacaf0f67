"""The public tables of one platform and month: derived from its records, and written in sorted files."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.catalogue import seams
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.layout import (
    EMPTY,
    lost_folder,
    month_start,
    own,
    pending_mark,
    public_file,
    shifted,
)
from cloudtracks.catalogue.parquet_files import write_geoparquet, write_parquet
from cloudtracks.catalogue.reader import read_public
from cloudtracks.catalogue.records import (
    Row,
    flattened,
    partitions,
    read_around,
    read_records,
    record_listing,
)
from cloudtracks.catalogue.schemas import PATTERNS, PUBLIC, SEGMENTS, TRACKS
from cloudtracks.catalogue.seams import flat_segments
from cloudtracks.regions import DEFAULT_REGIONS
from cloudtracks.storage.files import write_bytes

ENTRY = ("granule_id", "status", "source", "method", "n_scans", "mapped_km2")

# No track is as long as three granules.
_CHAIN = timedelta(minutes=15)

# A query skips row groups by their statistics, but first reads every file's footer. So footers are small.
_ROWS_PER_GROUP = 3600
_BARE = pa.schema(field.remove_metadata() for field in TRACKS)
_LAYOUT: dict[str, Any] = {
    "store_schema": False,
    # The lines are most of the bytes. zstd would save 6%, and make a query a quarter slower.
    "compression": dict.fromkeys(TRACKS.names, "zstd") | dict.fromkeys(("geometry", "pixels_wkt"), "lz4"),
    "write_statistics": ["time", "platform", "region", "bbox.xmin", "bbox.ymin", "bbox.xmax", "bbox.ymax"],
    "use_dictionary": ["granule_id", "platform", "region", "head_stop", "tail_stop", "pattern", "model_id"],
}
_PATTERN_LAYOUT: dict[str, Any] = {key: _LAYOUT[key] for key in ("write_statistics", "use_dictionary")}


def all_partitions(folder: Path) -> list[str]:
    """Those with records or public files."""
    files = (name for table in ("tracks", "granules") for name in own(folder, table))
    names = {*partitions(folder), *(name.removesuffix(".parquet") for name in files)}
    return sorted(names - {EMPTY})


def lacking_empty_files(folder: Path, about: Description) -> list[str]:
    """The tables that other programs could not read while they have no rows."""
    names = ["tracks", "granules", *["patterns"] * bool(about.patterns)]
    return [name for name in names if not public_file(folder, name, EMPTY).exists()]


def fingerprint(folder: Path, partition: str) -> str:
    """Changes when a file of records is deleted or added, but not when the catalogue is copied."""
    sizes = [(name, entry.size) for name, entry in record_listing(folder, partition).items()]
    return hashlib.sha256(repr(sizes).encode()).hexdigest()[:16]


def read_entries(folder: Path, partition: str) -> tuple[dict[str, Row], bool]:
    """The ENTRY of a partition's granules by id, and whether the public tables show them."""
    found, ledger = None, public_file(folder, "granules", partition)
    if not pending_mark(folder, partition).exists():
        with suppress(FileNotFoundError, pa.ArrowException):
            table, about = read_public(ledger, ENTRY)
            current = about.get("records") == fingerprint(folder, partition)
            found = table if current and public_file(folder, "tracks", partition).exists() else None
    rows = read_records(folder, partition, ENTRY) if found is None else found
    published = found is not None or not (len(rows) or ledger.exists())
    return {row["granule_id"]: row for row in rows.to_pylist()}, published


def without_records(folder: Path, partition: str, records: pa.Table) -> list[str]:
    """The granules that the public ledger calls ok, and that are not among these records."""
    try:
        ledger = read_public(public_file(folder, "granules", partition), ["granule_id", "status"])[0]
        scanned = ledger.filter(compute.field("status") == "ok")["granule_id"]
    except (FileNotFoundError, KeyError, pa.ArrowException):
        return []
    return sorted(set(scanned.to_pylist()) - set(records["granule_id"].to_pylist()))


def set_aside(folder: Path, partition: str) -> Path:
    """Keep a copy of tables that are about to be replaced, and say where."""
    place = lost_folder(folder, partition)
    for table in PUBLIC:
        if (path := public_file(folder, table, partition)).exists():
            write_bytes(place / f"{table}.parquet", path.read_bytes())
    return place


def changed_columns(public: pa.Table, wanted: pa.Table) -> list[str]:
    """Of two tables with the same rows in the same order."""

    def same(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
        if pa.types.is_floating(one.type) and one.type == other.type:
            # Another processor may round a joined track's length differently.
            close = 1e-9 if one.type == pa.float64() else 1e-6
            return np.allclose(one.to_numpy(), other.to_numpy(), rtol=close, atol=1e-9, equal_nan=True)
        return one.equals(other)

    return [name for name in wanted.column_names if not same(public[name], wanted[name])]


def affected(partition: str, time: datetime) -> set[str]:
    """The partitions whose tracks a scanned granule can change."""
    return {shifted(partition, time + sign * _CHAIN) for sign in (-1, 0, 1)}


@dataclass(frozen=True)
class Derived:
    """`joined` has the neighbouring days' tracks too. `reaches_back`: the month before may have ours."""

    tracks: pa.Table
    ledger: pa.Table
    joined: pa.Table
    reaches_back: bool
    patterns: pa.Table


def derive(folder: Path, partition: str, regions: dict[str, str]) -> Derived:
    """Two files cannot be swapped at once. So a track that could be joined to the month before is filed with
    that month, joined or not: a join then changes one file, and no reader sees its piece twice.
    """
    pieces, granules = read_around(folder, partition)
    joined = seams.join_tracks(pieces, granules)
    starts = granules["time"].cast(pa.timestamp("us")).to_numpy()
    owner = compute.index_in(joined["granule_id"], granules["granule_id"]).to_numpy()
    early = seams.open_at_start(joined) * np.timedelta64(1, "s")
    first = month_start(partition)
    month = np.datetime64(first.date() if first else "NaT", "M")
    within = starts.astype("datetime64[M]") == month if first else np.ones(len(starts), bool)
    filed = (starts[owner] - early).astype("datetime64[M]") == month

    tracks = joined.filter(filed)
    column = tracks.schema.get_field_index("region")
    tracks = tracks.set_column(column, tracks.field(column), _regions_of(tracks, regions))
    ledger = seams.count_tracks(granules, joined).filter(within)
    patterns = PATTERNS.empty_table()
    if compute.sum(ledger["mapped_km2"]).as_py():
        patterns = flattened(read_records(folder, partition, ["patterns"]), "patterns")
    return Derived(tracks, ledger, joined, bool((starts == month).any()), patterns)


def _regions_of(tracks: pa.Table, scanned: dict[str, str]) -> pa.Array:
    """The order depends on the regions alone, so the order of the scans does not matter."""
    shapes = sorted(
        ((name, shapely.from_wkt(wkt)) for name, wkt in scanned.items()), key=lambda r: (r[1].area, r[0])
    )
    shapes += [(name, shapely.box(*box)) for name, box in DEFAULT_REGIONS.items()]
    lon, lat = tracks["middle_lon"].to_numpy(), tracks["middle_lat"].to_numpy()
    names = np.full(len(tracks), "other", object)
    for name, shape in reversed(shapes):
        names[shapely.intersects_xy(shape, lon, lat)] = name
    return pa.array(names, pa.string())


def write_tracks(folder: Path, partition: str, tracks: pa.Table, about: dict[str, str]) -> None:
    """Each file is replaced whole, so a reader sees each track once, whenever it looks."""
    tracks = tracks.sort_by("track_id")
    count, boxes = max(len(tracks), 1), tracks.select(["bbox"]).flatten()
    size = math.ceil(count / math.ceil(count / _ROWS_PER_GROUP))
    # Lines split at 180° have bounds that span the world. Their corners keep them together.
    corners = np.array([boxes[name].to_numpy() for name in ("bbox.xmin", "bbox.ymin")])
    tracks = tracks.take(_by_place(corners, np.arange(len(tracks)), size))
    write_parquet(segments_table(tracks), public_file(folder, "segments", partition))
    public = tracks.select(TRACKS.names).cast(_BARE)
    write_geoparquet(
        public, public_file(folder, "tracks", partition), "LineString", about, row_group_size=size, **_LAYOUT
    )


def write_patterns(folder: Path, partition: str, patterns: pa.Table, model: Model) -> None:
    """A month has a file only once some of it has been mapped."""
    path = public_file(folder, "patterns", partition)
    if len(patterns) or partition == EMPTY or path.exists():
        about = {"model_id": model.id, "trained_on": model.trained_on}
        write_geoparquet(patterns, path, "Polygon", about, **_PATTERN_LAYOUT)


def segments_table(tracks: pa.Table) -> pa.Table:
    owner, segments = flat_segments(tracks)
    columns = [segments[n] if n in segments.column_names else tracks[n].take(owner) for n in SEGMENTS.names]
    return pa.table(columns, SEGMENTS)


def _by_place(corners: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """The rows in groups of `size` that lie close together, by halving the longer side. Each is in order."""
    if len(rows) <= size:
        return np.sort(rows)
    rows = rows[np.argsort(max(corners[:, rows], key=np.ptp), kind="stable")]
    halves = np.split(rows, [math.ceil(len(rows) / size) // 2 * size])
    return np.concatenate([_by_place(corners, half, size) for half in halves])
