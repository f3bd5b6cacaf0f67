"""Compact a month's tracks from its many records into one sorted file, and their segments into another."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from cloudtracks import storage
from cloudtracks.catalogue.geoparquet import write_geoparquet
from cloudtracks.catalogue.schemas import SEGMENTS, TRACKS
from cloudtracks.catalogue.seams import flat_segments

# A query skips row groups by their statistics, but first reads every file's footer. So footers are small.
_ROWS_PER_GROUP = 2700
_BARE = pa.schema(field.remove_metadata() for field in TRACKS)
_LAYOUT = {
    "write_statistics": ["time", "platform", "region", "bbox.xmin", "bbox.ymin", "bbox.xmax", "bbox.ymax"],
    "use_dictionary": ["granule_id", "platform", "region", "head_stop", "tail_stop", "model_id"],
}


def write_tracks(folder: Path, partition: str, tracks: pa.Table, about: dict[str, str]) -> None:
    """Each file is replaced whole, so a reader sees each track once, whenever it looks."""
    tracks = tracks.sort_by("track_id")
    count, boxes = max(len(tracks), 1), tracks.select(["bbox"]).flatten()
    size = math.ceil(count / math.ceil(count / _ROWS_PER_GROUP))
    # Lines split at 180° have bounds that span the world. Their corners keep them together.
    corners = np.array([boxes[name].to_numpy() for name in ("bbox.xmin", "bbox.ymin")])
    tracks = tracks.take(_by_place(corners, np.arange(len(tracks)), size))
    name = f"{partition}.parquet"
    write_parquet(segments_table(tracks), folder / "segments" / name)
    public = tracks.select(TRACKS.names).cast(_BARE)
    write_geoparquet(public, folder / "tracks" / name, "LineString", about, row_group_size=size, **_LAYOUT)


def segments_table(tracks: pa.Table) -> pa.Table:
    owner, segments = flat_segments(tracks)
    columns = [segments[n] if n in segments.column_names else tracks[n].take(owner) for n in SEGMENTS.names]
    return pa.table(columns, SEGMENTS)


def write_parquet(table: pa.Table, path: Path) -> None:
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, compression="zstd")
    storage.write_bytes(path, sink.getvalue().to_pybytes())


def _by_place(corners: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """The rows in groups of `size` that lie close together, by halving the longer side. Each is in order."""
    if len(rows) <= size:
        return np.sort(rows)
    rows = rows[np.argsort(max(corners[:, rows], key=np.ptp), kind="stable")]
    halves = np.split(rows, [math.ceil(len(rows) / size) // 2 * size])
    return np.concatenate([_by_place(corners, half, size) for half in halves])
