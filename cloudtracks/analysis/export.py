"""Tracks for other tools: GeoParquet, GeoPackage, GeoJSON, CSV, and labelme files for correcting."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyogrio
import shapely
from pyarrow import compute, parquet

from cloudtracks.analysis.files import as_text, layer_output, output
from cloudtracks.analysis.selection import Catalogue, Selection, choice
from cloudtracks.analysis.tracks import (
    TRACK_COLUMNS,
    each_month,
    open_store,
    read_composite_of,
    segments_of,
    track_months,
)
from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.layout import check_outside, record_file
from cloudtracks.catalogue.parquet_files import geo_metadata
from cloudtracks.catalogue.parts import large_file_options
from cloudtracks.catalogue.records import read_columns
from cloudtracks.catalogue.schemas import BOUNDS, SEGMENTS, TRACKS
from cloudtracks.catalogue.shapes import parts_of
from cloudtracks.detect.labelme import is_corrected, write_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import write_image
from cloudtracks.lines import Line
from cloudtracks.modis.names import GranuleName
from cloudtracks.progress import progress_bar
from cloudtracks.storage import files

FORMATS = ("parquet", "gpkg", "geojson", "csv", "labelme")
# About 35 GB of pictures.
MAX_LABELME_GRANULES = 5000

_SUFFIXES = {".gpkg": "gpkg", ".geojson": "geojson", ".json": "geojson", ".csv": "csv", "": "labelme"}
_SUFFIXES |= dict.fromkeys((".parquet", ".geoparquet"), "parquet")
_SPELLINGS = {"geopackage": "gpkg", "geoparquet": "parquet"}
_DRIVERS = {"gpkg": ("GPKG", {}), "geojson": ("GeoJSON", {"RFC7946": "YES"})}


@dataclass
class Exported:
    """`count` is of rows or, for labelme, of granules. `kept` are labelme files that hold corrections."""

    format: str
    count: int = 0
    kept: list[Path] = field(default_factory=list)


def export(
    catalogue: Catalogue,
    out: str | Path,
    format: str | None = None,
    table: str = "tracks",
    composites: str | Path | None = None,
    **options: Any,
) -> Exported:
    """Write the selected tracks for a GIS or a spreadsheet, or with their pictures for labelme.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        out: A `.parquet` (GeoParquet), `.gpkg`, `.geojson` or `.csv` file, or a folder for labelme. A file
            that has been edited since it was written is never replaced.
        format: `"parquet"`, `"gpkg"`, `"geojson"`, `"csv"` or `"labelme"`. By default the suffix of `out`
            chooses.
        table: `"tracks"` for whole lines, or `"segments"` for their profiles.
        composites: The composite store that labelme's pictures come from, if it has been moved.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        The format and how much was written. Positions are in degrees of longitude and latitude, or in
        pixels for labelme.

    Example:
        ```python
        export("catalogue", "tracks.gpkg", start=2016, end=2016).count
        ```
    """
    selection, table = Selection.of(catalogue, **options), choice("table", table, ("tracks", "segments"))
    if not (format := format or _SUFFIXES.get(Path(out).suffix.lower())):
        raise CloudtracksError(f"{out}: end the name in .parquet, .gpkg, .geojson or .csv, or give --format.")
    done = Exported(choice("format", _SPELLINGS.get(format.lower(), format), FORMATS))
    if done.format == "labelme":
        _write_labelme(selection, files.locate(out), composites, done)
        return done

    schema = pa.schema(TRACKS.field(name) for name in TRACK_COLUMNS)
    if table == "segments":
        schema = pa.schema([*SEGMENTS, *(TRACKS.field(name) for name in (*selection.provenance, "geometry"))])

    if done.format == "parquet":
        schema = schema.append(TRACKS.field("bbox"))

    def tables() -> Iterator[pa.Table]:
        for rows in _segments(selection) if table == "segments" else each_month(selection, schema.names):
            done.count += len(rows)
            yield rows

    with layer_output(out, table) if done.format == "gpkg" else output(out) as file:
        if done.format == "csv":
            _write_csv(tables(), schema, file)
        elif done.format == "parquet":
            about = geo_metadata("Point" if table == "segments" else "LineString", selection.provenance)
            _write_geoparquet(tables(), schema.with_metadata(about), file)
        else:
            _write_layer(tables(), schema, file, table, done.format)
    return done


def _segments(selection: Selection) -> Iterator[pa.Table]:
    for month in track_months(selection):
        segments = segments_of(selection, month)
        points = shapely.points(segments["lon"].to_numpy(), segments["lat"].to_numpy())
        for name, value in selection.provenance.items():
            segments = segments.append_column(name, pa.repeat(value, len(segments)))
        yield segments.append_column("geometry", pa.array(shapely.to_wkb(points), pa.binary()))


def _write_csv(tables: Iterator[pa.Table], schema: pa.Schema, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(schema.names) + "\n")
        for rows in tables:
            frame = as_text(rows.to_pandas())
            frame["geometry"] = shapely.to_wkt(shapely.from_wkb(frame["geometry"]), 4)
            frame.to_csv(
                file, header=False, index=False, lineterminator="\n", date_format="%Y-%m-%dT%H:%M:%SZ"
            )


def _write_geoparquet(tables: Iterator[pa.Table], schema: pa.Schema, path: Path) -> None:
    """A row group for each platform and month, so that a query can pass over the other months."""
    with parquet.ParquetWriter(path, schema, **large_file_options(schema)) as file:
        for rows in filter(len, tables):
            if "bbox" not in rows.column_names:
                corner = [rows[axis].combine_chunks().cast(pa.float64()) for axis in ("lon", "lat")]
                rows = rows.append_column("bbox", pa.StructArray.from_arrays(corner * 2, BOUNDS.names))
            file.write_table(rows.select(schema.names).cast(schema))


def _write_layer(tables: Iterator[pa.Table], schema: pa.Schema, path: Path, layer: str, format: str) -> None:
    failures: list[CloudtracksError] = []
    # A GeoPackage layer has one type of geometry.
    promoted = (layer, format) == ("tracks", "gpkg")

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for rows in tables:
                if promoted:
                    parts, owner = shapely.get_parts(shapely.from_wkb(rows["geometry"]), return_index=True)
                    shapes = pa.array(shapely.to_wkb(shapely.multilinestrings(parts, indices=owner)))
                    rows = rows.drop_columns("geometry").append_column("geometry", shapes)
                yield from rows.select(schema.names).cast(schema).to_batches()
        except CloudtracksError as error:  # GDAL would bury the message.
            failures.append(error)

    driver, settings = _DRIVERS[format]
    pyogrio.write_arrow(
        pa.RecordBatchReader.from_batches(schema, batches()),
        path,
        layer,
        driver,
        geometry_name="geometry",
        geometry_type="MultiLineString" if promoted else "Point" if layer == "segments" else "Unknown",
        crs="EPSG:4326",
        layer_options=settings,
    )
    if failures:
        raise failures[0]


def _write_labelme(selection: Selection, out: Path, composites: str | Path | None, done: Exported) -> None:
    """Every track of a chosen granule is written: one left out would be taught as plain cloud."""
    if files.is_remote(out):
        raise CloudtracksError(f"labelme cannot open files at {out}. Give a folder on this machine.")
    refuse_release(selection.folder, "has neither the pictures nor each granule's own lines")
    check_outside(out)
    store = open_store(selection, composites)
    granule_ids: set[str] = set()
    for tracks in each_month(selection, ["time", "track_id", "piece_ids"]):
        granule_ids |= {
            piece.rpartition(".")[0] for ids in tracks["piece_ids"].to_pylist() for piece in ids.split()
        }
        if len(granule_ids) > MAX_LABELME_GRANULES:
            raise CloudtracksError(
                f"These tracks lie in over {MAX_LABELME_GRANULES:,} granules. Choose fewer days, or a region."
            )
    description = f"model-labelled by {selection.description.model.id}"
    with progress_bar("Writing", len(granule_ids)) as advance:
        for name in filter(None, map(GranuleName.parse, sorted(granule_ids))):
            labels, picture = (out / f"{name.granule_id}.{suffix}" for suffix in ("json", "png"))
            if is_corrected(labels):
                done.kept.append(labels)
            else:
                day = read_columns(
                    record_file(selection.folder, name.platform, name.start), ["granule_id", "tracks"]
                )
                found = [
                    Line(part, piece["score"], piece["head_known"] and not number)
                    for record in day.filter(compute.field("granule_id") == name.granule_id).to_pylist()
                    for piece in record["tracks"]
                    for number, part in enumerate(parts_of(shapely.from_wkt(piece["pixels_wkt"])))
                ]
                scene = read_composite_of(store, name.granule_id)
                write_image(picture, scene.image)
                write_labelme(labels, found, picture, scene.image.shape, description, scene.simulated)
                done.count += 1
            advance(1)
