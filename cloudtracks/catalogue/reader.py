"""Read what plain geopandas cannot: a catalogue's status, and each granule's exposure."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import compute, parquet

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.records import Record, Row, partition_of
from cloudtracks.catalogue.schemas import STATUSES, UNFINISHED
from cloudtracks.catalogue.writer import record_path
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Status:
    """Totals are None while no granule has been scanned."""

    description: Description
    granules: dict[str, int]
    first: datetime | None
    last: datetime | None
    n_tracks: int | None
    track_km: float | None
    ocean_km2: float | None
    unfinished: list[Row]


def read_status(folder: Path | str) -> Status:
    folder = Path(folder).expanduser()
    description = Description.read(folder)
    totals = ["n_tracks", "track_km", "ocean_km2"]
    columns = ["granule_id", "time", "status", "reason", *totals]
    try:
        files = sorted((folder / "granules").glob("[!._]*.parquet"))
        ledger = pa.concat_tables(parquet.ParquetFile(file).read(columns) for file in files)
    except (OSError, pa.ArrowException) as error:
        raise CloudtracksError(
            f"{folder / 'granules'} cannot be read. Delete it: a scan rebuilds it."
        ) from error
    counts = {row["values"]: row["counts"] for row in compute.value_counts(ledger["status"]).to_pylist()}
    span = compute.min_max(ledger["time"]).as_py()
    unfinished = ledger.filter(compute.field("status").isin(UNFINISHED)).sort_by("time")
    return Status(
        description,
        {status: counts.get(status, 0) for status in STATUSES},
        span["min"],
        span["max"],
        **{name: compute.sum(ledger[name]).as_py() for name in totals},
        unfinished=unfinished.select(["granule_id", "status", "reason"]).to_pylist(),
    )


def read_exposure(folder: Path | str, granule_id: str) -> "pandas.DataFrame":
    """The ocean and low cloud that one granule saw, by 0.25° cell and view-angle class."""
    folder = Path(folder).expanduser()
    Description.read(folder)
    name = GranuleName.parse(granule_id)
    path = name and record_path(folder, partition_of(name.platform, name.start), name.granule_id)
    if not path or not path.exists() or (record := Record.read(path)).granule["status"] != "ok":
        raise CloudtracksError(f"{folder} has no scanned granule {granule_id}.")
    return record.exposure.to_pandas()
