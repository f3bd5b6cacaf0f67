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

# A query skips row groups by their statistics, but first reads those of every file. So there are few.
_ROWS_PER_GROUP = 2700
_LAYOUT = {
    "write_statistics": ["time", "platform", "region", "bbox.xmin", "bbox.ymin", "bbox.xmax", "bbox.ymax"],
    "use_dictionary": ["granule_id", "platform", "region", "head_stop", "tail_stop", "model_id"],
}


def write_tracks(folder: Path, partition: str, tracks: pa.Table, about: dict[str, str]) -> None:
    """Each file is replaced whole, so a reader sees each track once, whenever it looks."""
    tracks = tracks.sort_by("track_id")
    tracks = tracks.take(np.argsort(_place_order(tracks), kind="stable"))
    owner, segments = flat_segments(tracks)
    columns = [segments[n] if n in segments.column_names else tracks[n].take(owner) for n in SEGMENTS.names]
    name = f"{partition}.parquet"
    write_parquet(pa.table(columns, SEGMENTS), folder / "segments" / name)
    public, rows = tracks.select(TRACKS.names), max(len(tracks), 1)
    even = math.ceil(rows / math.ceil(rows / _ROWS_PER_GROUP))
    write_geoparquet(public, folder / "tracks" / name, "LineString", about, row_group_size=even, **_LAYOUT)


def write_parquet(table: pa.Table, path: Path) -> None:
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, compression="zstd")
    storage.write_bytes(path, sink.getvalue().to_pybytes())


def _place_order(tracks: pa.Table) -> np.ndarray:
    """Position on a Z-order curve. Lines split at 180° come last, as their bounds span the world."""
    lon, lat = (tracks[f"middle_{axis}"].fill_null(0).to_numpy() for axis in ("lon", "lat"))
    x, y = (lon + 180).astype(int), (lat + 90).astype(int)
    order = sum((x >> bit & 1) << (2 * bit + 1) | (y >> bit & 1) << (2 * bit) for bit in range(9))
    boxes = tracks.select(["bbox"]).flatten()
    return order + (boxes["bbox.xmax"].to_numpy() - boxes["bbox.xmin"].to_numpy() > 180) * (1 << 18)
