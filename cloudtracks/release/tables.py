"""The tables and summaries that a release carries, and how a table's partitions are packed into few files."""

import json
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas
import pyarrow as pa
from pyarrow import parquet

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.effects import still_valid
from cloudtracks.analysis.trends import rates
from cloudtracks.catalogue import schemas
from cloudtracks.catalogue.layout import UNNAMED, Month, public_file
from cloudtracks.catalogue.parquet_files import geo_metadata
from cloudtracks.catalogue.parts import PARTS, large_file_options, open_part
from cloudtracks.catalogue.reader import is_edited, list_months, read_public, reading
from cloudtracks.release.privacy import public_ledger
from cloudtracks.storage.files import replacing

# What a catalogue's file says by its name.
_LABELS = pa.schema(
    [
        schemas.TRACKS.field("platform"),
        pa.field("month", pa.date32(), metadata={"description": "The month's first day.", "units": "UTC"}),
    ]
)
# A partition's footer is kept, but for these, which are about its own file.
_OF_THE_FILE = {b"ARROW:schema", b"geo", b"checksum", b"cloudtracks"}


@dataclass(frozen=True)
class Table:
    """A folder of the catalogue with a file for each platform and month. One that is absent is passed over.

    Attributes:
        about: A sentence for the README.
        years: How many go into one file. Zenodo takes 100 files.
        shape: The kind of geometry, if it is GeoParquet.
        public: What may be published of some rows from the file at this path, in the same columns.
        as_stored: Keep the columns that the files have, and add `platform` and `month`. Otherwise the
            files of an older version are given the schema's.
    """

    name: str
    schema: pa.Schema
    about: str
    years: int = 5
    shape: str | None = None
    public: Callable[[pa.Table, Path], pa.Table] = lambda rows, path: rows
    as_stored: bool = False


@dataclass(frozen=True)
class Summary:
    """A CSV file. `compute` gets the whole release, and gives None if that has nothing for it."""

    file: str
    about: str
    compute: Callable[[Basis], pandas.DataFrame | None]


def _current_clouds(rows: pa.Table, path: Path) -> pa.Table:
    """Rows from before a rescan would join the wrong segments."""
    return still_valid(rows, month) if (month := Month.at(path)) else rows


TABLES = (
    Table("tracks", schemas.TRACKS, "A row for each track and overpass.", 1, "LineString"),
    Table(
        "granules",
        schemas.GRANULES,
        "A row for each granule that was looked for, with its footprint and what came of it.",
        1,
        "Polygon",
        public=lambda rows, path: public_ledger(rows),
    ),
    Table("segments", schemas.SEGMENTS, "A row for every 10 km of track, from head to tail."),
    Table(
        "sums",
        schemas.SUMS,
        "The area seen and the track in it. Each `area` is a table of its own: never add two together.",
        as_stored=True,
    ),
    Table(
        "clouds",
        schemas.CLOUDS,
        "Cloud properties in and beside the tracks, with four rows for each segment.",
        public=_current_clouds,
    ),
)
SUMMARIES = (
    Summary("rates-by-year.csv", "What `cloudtracks stats` gives.", lambda whole: rates(whole, "year")),
    Summary("rates-by-month.csv", "The same with `--by month`.", lambda whole: rates(whole, "month")),
)


def files_of(catalogue: Path, table: Table) -> dict[str, list[Path]]:
    """The partitions for each file, by its path in the release. No two names are alike without the folder."""
    spans: dict[int, list[Month]] = {}
    for month in list_months(catalogue, table.name):
        spans.setdefault(month.first.year // table.years, []).append(month)
    found = {}
    for months in spans.values():
        ends = dict.fromkeys(str(month.first.year) for month in (months[0], months[-1]))
        found["-".join(ends)] = [month.path for month in months]
    with reading(undated := public_file(catalogue, table.name, UNNAMED)):
        if undated.exists() and len(read_public(undated)[0]):
            found["undated"] = [undated]
    return {f"{table.name}/{table.name}-{span}.parquet": paths for span, paths in found.items()}


def published_schema(table: Table, first: Path) -> pa.Schema:
    if not table.as_stored:
        return table.schema
    with reading(first), open_part(first) as part:
        return pa.schema([*_LABELS, *(field for field in table.schema if field.name in part.names)])


def write_table(
    table: Table, schema: pa.Schema, paths: Sequence[Path], out: Path, about: dict[str, Any]
) -> Generator[None]:
    """Yields after each partition. Row groups stay as they are, so readers find them by the same numbers."""
    metadata = geo_metadata(table.shape, about) if table.shape else {"cloudtracks": json.dumps(about)}
    schema, parts, count = schema.with_metadata(metadata), {}, 0
    options = large_file_options(schema)
    with replacing(out) as partial, parquet.ParquetWriter(partial, schema, **options) as file:
        for path in paths:
            (rows, sizes, footer), first = _read(table, schema, path), count
            for size in sizes:
                if len(group := table.public(rows.slice(0, size), path)):
                    file.write_table(group, row_group_size=size)
                    count += 1
                rows = rows.slice(size)
            parts[path.stem] = {"groups": [first, count], "metadata": footer}
            yield
        file.add_key_value_metadata({PARTS: json.dumps(parts, separators=(",", ":"))})


def _read(table: Table, schema: pa.Schema, path: Path) -> tuple[pa.Table, list[int], dict[str, str]]:
    """A partition's rows, the sizes of their groups, and what its footer says of them."""
    month = Month.at(path)
    labels = {"platform": month.platform, "month": month.first} if table.as_stored and month else {}
    names = [name for name in schema.names if name not in labels]
    with reading(path), open_part(path) as part:
        if is_edited(path):  # The release's checksums would vouch for the damage.
            raise pa.ArrowInvalid("It is not as it was written.")
        rows = schemas.upgraded(part.read(schemas.to_read(names)), schema, names)
        sizes = [part.file.metadata.row_group(index).num_rows for index in part.groups]
    for name, value in labels.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    footer = {key.decode(): part.metadata[key].decode() for key in sorted({*part.metadata} - _OF_THE_FILE)}
    return rows.select(schema.names).cast(schema), sizes, footer
