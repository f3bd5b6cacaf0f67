"""Read tables of any format version as those of today."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.geoparquet import read_geoparquet
from cloudtracks.catalogue.schemas import GRANULES, SEGMENTS, TRACKS

PUBLIC = {"granules": GRANULES, "tracks": TRACKS, "segments": SEGMENTS}

# The columns that version 1 lacks.
_ADDED = ("method", "n_faulty_scans", "low_cloud_share")


def read_public(path: Path, columns: Sequence[str] | None = None) -> tuple[pa.Table, dict[str, str]]:
    """A file of granules, tracks or segments, and the `about` that it was written with."""
    if (schema := PUBLIC.get(path.parent.name)) is None:
        return read_geoparquet(path, columns)
    names = schema.names if columns is None else list(columns)
    table, about = read_geoparquet(path, to_read(names))
    return upgraded(table, schema, names), about


def to_read(names: Sequence[str]) -> list[str]:
    """The columns that `upgraded` needs to give these."""
    return list(dict.fromkeys([*names, *["status"] * ("method" in names)]))


def upgraded(table: pa.Table, schema: pa.Schema, names: Sequence[str]) -> pa.Table:
    """These columns. Version 1 scanned by method 1, and what it did not record is null."""
    for name in _ADDED:
        if name in names and name in schema.names and name not in table.column_names:
            values = pa.nulls(len(table), schema.field(name).type)
            if name == "method":
                values = compute.if_else(compute.equal(table["status"], "ok"), 1, values)
            table = table.append_column(schema.field(name), values)
    if lacking := [name for name in names if name in schema.names and name not in table.column_names]:
        raise pa.ArrowInvalid(f"It has no column {lacking[0]}.")
    return table.select([name for name in names if name in table.column_names])
