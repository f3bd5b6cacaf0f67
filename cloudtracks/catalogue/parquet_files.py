"""Write Parquet and GeoParquet 1.1 files, with the checksum that tells ours from an edited or damaged one."""

import json
from pathlib import Path
from typing import Any

import deflate
import pyarrow as pa
import shapely
from pyarrow import parquet

from cloudtracks.catalogue.schemas import BOUNDS
from cloudtracks.storage.files import write_bytes

_EDGES = BOUNDS.names

# In a file's metadata, followed by the CRC-32 of every other byte of the file. So it can be checked before
# Arrow parses anything, and the file is still plain Arrow or Parquet.
CHECKSUM_LABEL = b"cloudtracks-crc32:"
_DIGITS = 8
BLANK_CHECKSUM = CHECKSUM_LABEL + b"0" * _DIGITS


def geometry_columns(geometry: shapely.Geometry | None) -> dict[str, Any]:
    if geometry is None or geometry.is_empty:
        return {}
    box = dict(zip(_EDGES, geometry.bounds, strict=True))
    return {"geometry": geometry.wkb, "bbox": box}


def write_geoparquet(table: pa.Table, path: Path, shape: str, about: dict[str, str], **layout: Any) -> None:
    write_parquet(table, path, geo_metadata(shape, about), **layout)


def geo_metadata(shape: str, about: dict[str, Any]) -> dict[str, str]:
    """`shape` is Point, LineString or Polygon. With no crs given, readers take lon/lat on WGS 84."""
    column = {
        "encoding": "WKB",
        "geometry_types": [shape, f"Multi{shape}"],
        "covering": {"bbox": {edge: ["bbox", edge] for edge in _EDGES}},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return {"geo": json.dumps(geo), "cloudtracks": json.dumps(about)}


def write_parquet(
    table: pa.Table,
    path: Path,
    metadata: dict[str, str] | None = None,
    row_group_size: int | None = None,
    **layout: Any,
) -> None:
    table = table.replace_schema_metadata({**(metadata or {}), "checksum": BLANK_CHECKSUM})
    sink = pa.BufferOutputStream()
    with parquet.ParquetWriter(sink, table.schema, **{"compression": "zstd"} | layout) as file:
        file.write_table(table, row_group_size)
        if not layout.get("store_schema", True):  # The metadata would otherwise have gone with the schema.
            file.add_key_value_metadata(table.schema.metadata)
    write_bytes(path, with_checksum(sink.getvalue()))


def with_checksum(file: pa.Buffer) -> bytes:
    """A file's content, with its BLANK_CHECKSUM filled in."""
    content = bytearray(file)
    start = content.index(CHECKSUM_LABEL) + len(CHECKSUM_LABEL)
    content[start : start + _DIGITS] = _checksum(content, start)
    return bytes(content)


def is_intact(content: bytes) -> bool:
    """Whether a file that has a checksum is as it was written."""
    start = content.index(CHECKSUM_LABEL) + len(CHECKSUM_LABEL)
    return content[start : start + _DIGITS] == _checksum(content, start)


def _checksum(content: bytes | bytearray, start: int) -> bytes:
    view = memoryview(content)
    return b"%08x" % deflate.crc32(view[start + _DIGITS :], deflate.crc32(view[:start]))
