"""The one way to read the tables of a catalogue or a release, in a folder or a bucket, at any version."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import compute, parquet

from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import (
    ADDED_BY,
    FOLDERS,
    PENDING,
    Month,
    own,
    partition_files,
    record_file,
    update_command,
    warn_of_strays,
)
from cloudtracks.catalogue.parquet_files import CHECKSUM_LABEL, is_intact
from cloudtracks.catalogue.parts import open_part, open_whole
from cloudtracks.catalogue.records import flattened, read_columns
from cloudtracks.catalogue.schemas import CLOUDS, PUBLIC, UNFINISHED, to_read, upgraded
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName
from cloudtracks.storage.files import explained, is_remote, locate

if TYPE_CHECKING:
    import pandas

KEPT = "Kept, because a newer production failed: "

_SCHEMAS = PUBLIC | {"clouds": CLOUDS}


@contextmanager
def open_parquet(path: Path) -> Iterator[parquet.ParquetFile]:
    """A file that is no partition of a table."""
    with open_whole(path) as source:
        yield parquet.ParquetFile(source)


def read_public(path: Path, columns: Sequence[str] | None = None) -> tuple[pa.Table, dict[str, str]]:
    """A file's columns as today's format has them, and the `about` that it was written with."""
    schema = _SCHEMAS.get(path.parent.name)
    with open_part(path) as part:
        names = list(columns or (schema or part).names)
        table = part.read(to_read(names))
    return upgraded(table, schema or table.schema, names), json.loads(part.metadata.get(b"cloudtracks", "{}"))


def is_edited(path: Path) -> bool:
    """Whether another program, or damage, has changed a table's file. Sums have no checksum."""
    try:
        content = path.read_bytes()
        if CHECKSUM_LABEL in content:
            return not is_intact(content)
        file = parquet.ParquetFile(pa.BufferReader(content))
    except FileNotFoundError:
        return False
    except pa.ArrowException:
        return True
    # Version 1 wrote no checksum. But other programs leave other metadata, and ours has no other columns.
    if (table := path.parent.name) not in PUBLIC:
        return False
    keys = {b"ARROW:schema"} if table == "segments" else {b"ARROW:schema", b"geo", b"cloudtracks"}
    return set(file.metadata.metadata or ()) != keys or not {*file.schema_arrow.names} <= {
        *PUBLIC[table].names
    }


def list_months(folder: Path, table: str) -> list[Month]:
    """A table's files, in time order."""
    with explained(folder):
        months = filter(None, (Month.at(folder / table / name) for name in partition_files(folder, table)))
    return sorted(months, key=lambda month: (month.first, month.platform))


def read_file(month: Month, columns: Sequence[str]) -> pa.Table:
    with reading(month.path):
        return read_public(month.path, columns)[0].replace_schema_metadata()


def read_each[T](months: Sequence[Month], read: Callable[[Month], T]) -> list[T]:
    """Call `read` for each month, several at a time."""

    def attempt(month: Month) -> T:
        with reading(month.path):
            return read(month)

    with ThreadPoolExecutor(16 if months and is_remote(months[0].path) else min(pa.cpu_count(), 4)) as pool:
        return list(pool.map(attempt, months))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read this file into one line that says what to do."""
    try:
        with explained(path):
            yield
    except pa.ArrowException as error:
        command = ADDED_BY.get(path.parent.name)
        advice = command and f"Delete it, and run `cloudtracks {command}`"
        raise CloudtracksError(
            f"{path} is damaged. {advice or 'Run `cloudtracks verify --repair`'}."
        ) from error


def pending(folder: Path) -> list[str]:
    """The partitions whose records may be ahead of what is derived from them."""
    return list(own(folder, PENDING))


def read_files(folder: Path, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A public table, a platform and month at a time."""
    advice = "`cloudtracks verify --repair` rebuilds it."
    if not (names := partition_files(folder, table)):
        raise CloudtracksError(f"{folder / table} is missing: {advice}")
    for name in names:
        try:
            yield read_public(folder / table / name, columns)[0]
        except pa.ArrowException as error:
            raise CloudtracksError(f"{folder / table / name} is damaged: {advice}") from error


def read_table(folder: Path | str, table: str, columns: Sequence[str] | None = None) -> pa.Table:
    """All of `tracks`, `granules`, `segments` or `patterns`."""
    if table not in FOLDERS:
        raise CloudtracksError(
            f"A catalogue has no table {table!r}: choose tracks, granules, segments or patterns."
        )
    folder = locate(folder)
    if not Description.read(folder).patterns and table == "patterns":
        raise CloudtracksError(
            f"{folder} has no patterns. {update_command(folder, ' --patterns BUNDLE')} adds them."
        )
    warn_of_strays(folder, table)
    return pa.concat_tables(read_files(folder, table, columns))


def to_retry(ledger: pa.Table) -> pa.Table:
    """The rows that another scan would try again."""
    kept = compute.starts_with(compute.field("reason"), KEPT)
    return ledger.filter(compute.field("status").isin(UNFINISHED) | kept)


def read_exposure(folder: Path | str, granule_id: str) -> "pandas.DataFrame":
    """The ocean and low cloud that one granule saw, by 0.25° cell and view-angle class.

    Args:
        folder: A catalogue's folder or s3:// address.
        granule_id: A scanned granule, like `MYD021KM.A2016178.2130`.

    Returns:
        A row for each cell and class: the cell's centre `lon` and `lat` in degrees, `view_class` from 0
        to 3, and `ocean_km2` and `low_cloud_km2`.

    Raises:
        CloudtracksError: The catalogue has not scanned that granule.

    Example:
        ```python
        cells = read_exposure("catalogue", "MOD021KM.A2016178.1955")
        cells.groupby("view_class").low_cloud_km2.sum()
        ```
    """
    folder = locate(folder)
    Description.read(folder)
    refuse_release(folder, "has no single granule's exposure")
    if name := GranuleName.parse(granule_id):
        day = read_columns(
            record_file(folder, name.platform, name.start), ["granule_id", "status", "exposure"]
        )
        found = day.filter(
            (compute.field("granule_id") == name.granule_id) & (compute.field("status") == "ok")
        )
        if len(found):
            return flattened(found, "exposure").to_pandas()
    raise CloudtracksError(f"{folder} has no scanned granule {granule_id}.")
