"""Read a catalogue, in a folder or a bucket."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import FOLDERS, own, warn_of_strays
from cloudtracks.catalogue.parquet_files import read_public
from cloudtracks.catalogue.records import flattened, read_columns, record_file
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName
from cloudtracks.storage.files import locate

if TYPE_CHECKING:
    import pandas

KEPT = "Kept, because a newer production failed: "


def pending(folder: Path) -> list[str]:
    """The partitions whose records may be ahead of what is derived from them."""
    return list(own(folder, "pending"))


def read_files(folder: Path, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A public table, a platform and month at a time."""
    advice = "`cloudtracks verify --repair` rebuilds it."
    if not (names := own(folder, table)):
        raise CloudtracksError(f"{folder / table} is missing: {advice}")
    for name in names:
        try:
            yield read_public(folder / table / name, columns)[0]
        except pa.ArrowException as error:
            raise CloudtracksError(f"{folder / table / name} is damaged: {advice}") from error


def read_table(folder: Path | str, table: str, columns: Sequence[str] | None = None) -> pa.Table:
    """All of `tracks`, `granules` or `segments`."""
    if table not in FOLDERS:
        raise CloudtracksError(f"A catalogue has no table {table!r}: choose tracks, granules or segments.")
    folder = locate(folder)
    Description.read(folder)
    warn_of_strays(folder, table)
    return pa.concat_tables(read_files(folder, table, columns))


def to_retry(ledger: pa.Table) -> pa.Table:
    """The rows that another scan would try again."""
    kept = compute.starts_with(compute.field("reason"), KEPT)
    return ledger.filter(compute.field("status").isin(UNFINISHED) | kept)


def read_exposure(folder: Path | str, granule_id: str) -> "pandas.DataFrame":
    """The ocean and low cloud that one granule saw, by 0.25° cell and view-angle class."""
    folder = locate(folder)
    Description.read(folder)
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
