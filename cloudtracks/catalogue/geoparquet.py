"""Public tables as GeoParquet 1.1."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import shapely
from pyarrow import parquet

from cloudtracks.storage import is_remote, write_bytes

_EDGES = ("xmin", "ymin", "xmax", "ymax")
BOUNDS = pa.struct([(edge, pa.float64()) for edge in _EDGES])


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
