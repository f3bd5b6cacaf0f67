"""Pack a table's partitions into a few Parquet files, in which `catalogue.parts` finds them again."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from cloudtracks.catalogue import schemas
from cloudtracks.catalogue.layout import UNNAMED, Month, public_file
from cloudtracks.catalogue.parquet_files import geo_metadata
from cloudtracks.catalogue.parts import PARTS, large_file_options, open_part
from cloudtracks.catalogue.reader import is_edited, list_months, read_public, reading
from cloudtracks.release.tables import Table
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
    parts, count = {}, 0
    with _writer(table, schema, out, about) as file:
        for path in paths:
            (rows, sizes, footer), first = _read(table, schema, path), count
            for size in sizes:
                if len(group := _public(table, rows.slice(0, size), path)):
                    file.write_table(group, row_group_size=size)
                    count += 1
                rows = rows.slice(size)
            parts[path.stem] = {"groups": [first, count], "metadata": footer}
            yield
        file.add_key_value_metadata({PARTS: json.dumps(parts, separators=(",", ":"))})


def write_gathered(table: Table, catalogue: Path, folder: Path, about: dict[str, Any]) -> str:
    """Returns its path in the release, which is empty if it had no rows."""
    if not table.gather or not len(rows := table.gather(catalogue)):
        return ""
    with _writer(table, table.schema, folder / (name := f"{table.name}/{table.name}.parquet"), about) as file:
        file.write_table(_public(table, rows.cast(table.schema), catalogue / table.name))
    return name


@contextmanager
def _writer(table: Table, schema: pa.Schema, out: Path, about: dict[str, Any]) -> Iterator[Any]:
    metadata = geo_metadata(table.shape, about) if table.shape else {"cloudtracks": json.dumps(about)}
    schema, options = schema.with_metadata(metadata), large_file_options(schema)
    with replacing(out) as partial, parquet.ParquetWriter(partial, schema, **options) as file:
        yield file


def _public(table: Table, rows: pa.Table, path: Path) -> pa.Table:
    rows = table.public(rows, path)
    for field in map(rows.field, table.withheld):
        rows = rows.set_column(rows.column_names.index(field.name), field, pa.nulls(len(rows), field.type))
    return rows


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
