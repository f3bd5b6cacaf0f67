"""Open one partition of a table: a catalogue's file, or some row groups in a release's."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from cloudtracks.catalogue.contents import holder, reading_holder, stamp
from cloudtracks.catalogue.schemas import BOUNDS
from cloudtracks.storage.files import is_remote

# In the footer of a release's file: each partition's row groups, and what its own footer said.
PARTS = "partitions"

_DISTINCT = ("track_id", "piece_ids", "segment_id", "pixels_wkt")
_footer_lock = threading.Lock()


@dataclass(frozen=True)
class Part:
    file: parquet.ParquetFile
    groups: range
    metadata: Mapping[bytes, bytes]

    @property
    def names(self) -> list[str]:
        return self.file.schema_arrow.names

    def read(self, columns: Sequence[str], groups: Sequence[int] | None = None) -> pa.Table:
        """`groups` are counted from the partition's first."""
        wanted = self.groups if groups is None else [self.groups[index] for index in groups]
        return self.file.read_row_groups(list(wanted), list(columns), use_threads=False)


def open_whole(path: Path) -> pa.NativeFile:
    """An object in a bucket is read whole, as a scan may replace it between two range requests."""
    return pa.BufferReader(path.read_bytes()) if is_remote(path) else pa.OSFile(str(path))


@contextmanager
def open_part(path: Path) -> Iterator[Part]:
    try:
        source = open_whole(path)
    except FileNotFoundError:
        if not (packed := holder(path)):
            raise
    else:
        with source:
            file = parquet.ParquetFile(source)
            yield Part(file, range(file.num_row_groups), file.metadata.metadata or {})
        return
    with reading_holder(packed, pa.ArrowException), _opened(packed) as source:
        yield _within(packed, path.stem, source)


def large_file_options(schema: pa.Schema) -> dict[str, Any]:
    """How to write a file of many row groups. Statistics of every column would make its footer huge."""
    keys = ["time", "month", "platform", "region", "area", *(f"bbox.{edge}" for edge in BOUNDS.names)]
    repeating = [
        field.name for field in schema if field.type == pa.string() or pa.types.is_integer(field.type)
    ]
    return {
        "compression": "zstd",
        "write_statistics": keys,
        "use_dictionary": [name for name in repeating if name not in _DISTINCT] + ["month"],
    }


def _within(path: Path, partition: str, source: Any) -> Part:
    with _footer_lock:  # Or each thread would parse it.
        footer, parts = _footer(path, stamp(path))
    if partition not in parts:
        raise pa.ArrowInvalid(f"It does not hold {partition}.")
    metadata = {key.encode(): value.encode() for key, value in parts[partition]["metadata"].items()}
    return Part(parquet.ParquetFile(source, metadata=footer), range(*parts[partition]["groups"]), metadata)


def _opened(path: Path) -> Any:
    """A release never changes, so one in a bucket is read in ranges."""
    remote: Any = path
    return remote.open("rb", cache_type="none") if is_remote(path) else pa.OSFile(str(path))


@lru_cache(maxsize=6)
def _footer(path: Path, stamp: object) -> tuple[parquet.FileMetaData, dict[str, Any]]:
    """One footer serves up to 120 partitions, and takes longer to parse than any of them to read."""
    with _opened(path) as source:
        footer = parquet.read_metadata(source)
    try:
        return footer, json.loads((footer.metadata or {})[PARTS.encode()])
    except (KeyError, ValueError) as error:
        raise pa.ArrowInvalid("It has been written by another program.") from error
