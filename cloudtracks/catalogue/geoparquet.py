"""Write a public table as GeoParquet 1.1."""

import json
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from cloudtracks.atomic import replacing


def write_geoparquet(table: pa.Table, path: Path, shape: str, about: dict[str, str]) -> None:
    """`shape` is LineString or Polygon. With no crs given, readers take lon/lat on WGS 84."""
    column = {
        "encoding": "WKB",
        "geometry_types": [shape, f"Multi{shape}"],
        "covering": {"bbox": {edge: ["bbox", edge] for edge in ("xmin", "ymin", "xmax", "ymax")}},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    table = table.replace_schema_metadata({"geo": json.dumps(geo), "cloudtracks": json.dumps(about)})
    with replacing(path) as partial:
        parquet.write_table(table, partial, compression="zstd", row_group_size=100_000)
