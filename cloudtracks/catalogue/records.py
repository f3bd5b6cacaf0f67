"""A granule's own result. The public tables are derived from these, so nothing can be counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import shapely
from pyarrow import ipc

from cloudtracks.catalogue.layout import RECORDS, neighbours, own, partition_of
from cloudtracks.catalogue.parquet_files import (
    BLANK_CHECKSUM,
    CHECKSUM_LABEL,
    geometry_columns,
    is_intact,
    with_checksum,
)
from cloudtracks.catalogue.schemas import EXPOSURE, GRANULES, PATTERN_CELLS, RECORD, to_read, upgraded
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.modis.names import GranuleName
from cloudtracks.storage.files import Listed, write_bytes

Row = dict[str, Any]

# The columns of a record that are lists of rows, and those that are kept as tables.
_ROWS = ("tracks", "candidates", "patterns")
_CELLS = {"exposure": EXPOSURE.empty_table(), "pattern_cells": PATTERN_CELLS.empty_table()}


def write_records(path: Path, table: pa.Table) -> None:
    table = table.sort_by([("time", "ascending"), ("granule_id", "ascending")])
    batch = pa.record_batch([column.combine_chunks() for column in table.columns], schema=RECORD)
    sink, options = pa.BufferOutputStream(), ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with ipc.new_file(sink, RECORD, options=options) as file:
        file.write_batch(batch, custom_metadata={"checksum": BLANK_CHECKSUM})
    write_bytes(path, with_checksum(sink.getvalue()))


def read_columns(path: Path, names: Sequence[str]) -> pa.Table:
    """Some columns of a file of records, without unpacking the rest. A file that is not there has no rows."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return RECORD.empty_table().select(names)
    try:
        if (checked := CHECKSUM_LABEL in content) and not is_intact(content):
            raise ValueError("Its checksum is wrong.")
        schema = ipc.open_file(pa.BufferReader(content)).schema
        if checked and schema == RECORD:
            return _unpack(content, RECORD, names).select(names)
        if not checked and "method" in schema.names:
            raise ValueError("Only version 1 has no checksum.")
        return _read_older(content, schema, names)
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        # Going on without it would quietly drop its tracks.
        raise CloudtracksError(f"{path} is damaged. Delete it, and scan its day again.") from error


def has_checksum(path: Path) -> bool:
    return CHECKSUM_LABEL in path.read_bytes()


def _unpack(content: bytes, schema: pa.Schema, names: Sequence[str]) -> pa.Table:
    fields = [index for index, name in enumerate(schema.names) if name in names]
    options = ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    return ipc.open_file(pa.BufferReader(content), options=options).read_all()


def _read_older(content: bytes, schema: pa.Schema, names: Sequence[str]) -> pa.Table:
    """From a file that lacks some of today's columns."""
    if pa.unify_schemas([RECORD, schema], promote_options="permissive") != RECORD:
        raise ValueError("It has a column that we never wrote.")
    table = _unpack(content, schema, to_read(names))
    table.validate(full=True)
    return upgraded(table, RECORD, names).cast(pa.schema(RECORD.field(name) for name in names))


@dataclass(frozen=True, eq=False)
class Record:
    granule: Row
    tracks: Sequence[Row] = ()
    exposure: pa.Table = field(default_factory=lambda: _CELLS["exposure"])
    candidates: Sequence[Row] = ()
    patterns: Sequence[Row] = ()
    pattern_cells: pa.Table = field(default_factory=lambda: _CELLS["pattern_cells"])

    @classmethod
    def from_table(cls, held: pa.Table) -> Self:
        """The reverse of `as_table`, for one row."""
        (granule,) = held.drop_columns(list(_CELLS)).to_pylist()
        lists: Row = {name: granule.pop(name) or [] for name in _ROWS}
        return cls(granule, **lists, **{name: flattened(held, name) for name in _CELLS})

    @classmethod
    def of(cls, name: GranuleName, status: str, footprint: shapely.Geometry | None, **columns: Any) -> Self:
        identity = {"granule_id": name.granule_id, "platform": name.platform, "time": name.start}
        return cls(
            identity | {"source": name.filename, "status": status} | geometry_columns(footprint) | columns
        )

    @classmethod
    def of_error(cls, name: GranuleName, error: GranuleError, footprint: shapely.Geometry | None) -> Self:
        return cls.of(name, error.status, footprint, reason=str(error))

    @property
    def partition(self) -> str:
        return partition_of(self.granule.get("platform"), self.granule.get("time"))


def as_table(records: Sequence[Record]) -> pa.Table:
    rows = [record.granule | {name: getattr(record, name) for name in _ROWS} for record in records]
    table = pa.Table.from_pylist(rows, RECORD)
    for name, empty in _CELLS.items():
        parts = [getattr(record, name) for record in records]
        cells = pa.concat_tables([empty, *filter(len, parts)])
        values = pa.StructArray.from_arrays(
            [column.combine_chunks() for column in cells.columns], fields=empty.schema
        )
        offsets = pa.array(accumulate(map(len, parts), initial=0), pa.int32())
        lists = pa.ListArray.from_arrays(offsets, values)
        table = table.set_column(RECORD.get_field_index(name), RECORD.field(name), lists)
    return table


def flattened(records: pa.Table, column: str) -> pa.Table:
    """The rows of all these records' `tracks`, or of their `exposure`."""
    return pa.Table.from_struct_array(records[column].combine_chunks().flatten())


def partitions(folder: Path) -> list[str]:
    return list(own(folder, RECORDS))


def record_listing(folder: Path, partition: str) -> dict[str, Listed]:
    return own(folder, f"{RECORDS}/{partition}")


def record_files(folder: Path, partition: str) -> list[Path]:
    return [folder / RECORDS / partition / name for name in record_listing(folder, partition)]


def read_records(folder: Path, partition: str, columns: Sequence[str], days: slice = slice(None)) -> pa.Table:
    """A row for each granule of a platform and month, in time order. `days` picks among its files."""
    parent, names = folder / RECORDS / partition, tuple(columns)
    tables = [RECORD.empty_table().select(names)]
    for name, entry in list(record_listing(folder, partition).items())[days]:
        path = parent / name
        remember = entry.etag and _CELLS.keys().isdisjoint(names)
        tables.append(_read_object(path, names, entry.etag) if remember else read_columns(path, names))
    return pa.concat_tables(tables)


def read_around(folder: Path, partition: str) -> tuple[pa.Table, pa.Table]:
    """The track pieces and granules of a month, and of the nearest day with records on each side."""
    names = [*GRANULES.names, "tracks"]
    parts = [read_records(folder, partition, names)]
    if around := neighbours(partition):
        parts.insert(0, read_records(folder, around[0], names, slice(-1, None)))
        parts.append(read_records(folder, around[1], names, slice(1)))
    records = pa.concat_tables(parts)
    return flattened(records, "tracks"), records.select(GRANULES.names)


# A month is published many times, and only its latest day has changed.
@lru_cache(maxsize=128)
def _read_object(path: Path, names: tuple[str, ...], etag: str) -> pa.Table:
    return read_columns(path, names)
