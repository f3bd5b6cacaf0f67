"""A public table's files: GeoParquet 1.1, read as today's whichever format version wrote them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import shapely
from pyarrow import compute, parquet

from cloudtracks.catalogue.schemas import BOUNDS, GRANULES, SEGMENTS, TRACKS
from cloudtracks.storage.files import is_remote, write_bytes

_EDGES = BOUNDS.names
PUBLIC = {"granules": GRANULES, "tracks": TRACKS, "segments": SEGMENTS}

# The columns that version 1 lacks.
_ADDED = ("method", "n_faulty_scans", "low_cloud_share")


def geometry_columns(geometry: shapely.Geometry | None) -> dict[str, Any]:
    if geometry is None or geometry.is_empty:
        return {}
    box = dict(zip(_EDGES, geometry.bounds, strict=True))
    return {"geometry": geometry.wkb, "bbox": box}


def write_geoparquet(table: pa.Table, path: Path, shape: str, about: dict[str, str], **layout: Any) -> None:
    """`shape` is LineString or Polygon. With no crs given, readers take lon/lat on WGS 84."""
    column = {
        "encoding": "WKB",
        "geometry_types": [shape, f"Multi{shape}"],
        "covering": {"bbox": {edge: ["bbox", edge] for edge in _EDGES}},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    table = table.replace_schema_metadata({"geo": json.dumps(geo), "cloudtracks": json.dumps(about)})
    content = pa.BufferOutputStream()
    parquet.write_table(table, content, compression="zstd", **layout)
    write_bytes(path, content.getvalue().to_pybytes())


def read_geoparquet(path: Path, columns: Sequence[str] | None = None) -> tuple[pa.Table, dict[str, str]]:
    """A public file's table, and the `about` that it was written with."""
    # An object is read whole, as a scan may replace it between two range requests.
    with pa.BufferReader(path.read_bytes()) if is_remote(path) else pa.OSFile(str(path)) as source:
        file = parquet.ParquetFile(source)
        return file.read(columns), json.loads((file.schema_arrow.metadata or {}).get(b"cloudtracks", "{}"))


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
