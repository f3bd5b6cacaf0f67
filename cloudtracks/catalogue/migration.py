"""Take over records of format version 1, which have no checksum. Only their tables can vouch for them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import tables
from cloudtracks.catalogue.layout import GRIDS, RECORDS, neighbours, public_file, record_file
from cloudtracks.catalogue.reader import pending, read_public
from cloudtracks.catalogue.records import (
    flattened,
    has_checksum,
    read_columns,
    read_records,
    record_files,
)
from cloudtracks.catalogue.schemas import PUBLIC
from cloudtracks.catalogue.sums import GRID
from cloudtracks.catalogue.tables import segments_table
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName


def unchecked_files(folder: Path, partition: str) -> list[Path]:
    return [path for path in record_files(folder, partition) if not has_checksum(path)]


def check_against_tables(folder: Path, partition: str, regions: dict[str, str]) -> bool:
    """Whether publishing a partition would keep all that its tables say, or its records have checksums.

    Raises where nothing but damage explains a difference, as either side could be the damaged one.
    """
    near = (partition, *neighbours(partition))
    # Tracks are joined to those of the nearest day on each side.
    days = (slice(None), slice(-1, None), slice(1))
    if all(
        has_checksum(path)
        for name, some in zip(near, days, strict=False)
        for path in record_files(folder, name)[some]
    ):
        return True
    if not (files := list(_contradicted(folder, partition, regions))):
        return True
    if set(near) & set(pending(folder)) or any(_has_lost_a_day(folder, name) for name in near):
        return False
    raise CloudtracksError(
        f"{folder / RECORDS / partition} disagrees with {', '.join(files)}. Old records have no checksum, "
        "so either may be damaged, and both are kept. Restore them from a backup, or move that folder of "
        "records away and scan its month again. If you trust the records, move those tables away instead."
    )


def _has_lost_a_day(folder: Path, partition: str) -> bool:
    lost = tables.without_records(folder, partition, read_records(folder, partition, ["granule_id"]))
    names = filter(None, map(GranuleName.parse, lost))
    return any(not record_file(folder, name.platform, name.start).exists() for name in names)


def _contradicted(folder: Path, partition: str, regions: dict[str, str]) -> Iterator[str]:
    """The files that hold something which the records do not give. One that cannot be read holds nothing."""
    derived = tables.derive(folder, partition, regions)
    given = {"granules": derived.ledger, "tracks": derived.tracks, "segments": segments_table(derived.tracks)}
    for name, wanted in given.items():
        with suppress(FileNotFoundError, pa.ArrowException):
            public = read_public(public_file(folder, name, partition))[0]
            key = "segment_id" if name == "segments" else PUBLIC[name].names[0]
            rows = compute.index_in(public[key], wanted[key].combine_chunks())
            if tables.changed_columns(public, wanted.select(public.column_names).take(rows)):
                yield f"{name}/{partition}.parquet"
    if not _areas_agree(folder, partition):
        yield f"{GRIDS}/{partition}"


def _areas_agree(folder: Path, partition: str) -> bool:
    import zarr  # It is slow to import.

    for name in ("ocean_km2", "low_cloud_km2"):
        try:
            public = np.asarray(zarr.open_array(str(folder / GRIDS / partition / name), mode="r")[:])
        except (OSError, KeyError, TypeError, ValueError, RuntimeError):
            continue
        given = np.zeros(public.shape)
        for path in record_files(folder, partition):
            cells = flattened(read_columns(path, ["exposure"]), "exposure")
            places = [cells["view_class"], compute.add(cells["lat"], 90), compute.add(cells["lon"], 180)]
            with np.errstate(invalid="ignore"):  # A damaged value may be anything.
                index = np.ravel_multi_index([p.to_numpy().astype(int) for p in places], GRID, "clip")
                np.add.at(given[int(path.stem) - 1].reshape(-1), index, cells[name].to_numpy())
        seen = ~np.isnan(public)
        if not np.allclose(public[seen], given[seen], rtol=1e-6, atol=0):
            return False
    return True
