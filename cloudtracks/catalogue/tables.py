"""The public tables of one platform and month, as its records give them."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from cloudtracks.catalogue.geoparquet import read_geoparquet
from cloudtracks.catalogue.records import Row, flattened, read_records, record_listing
from cloudtracks.catalogue.schemas import GRANULES, TRACKS
from cloudtracks.regions import DEFAULT_REGIONS

ENTRY = ("granule_id", "status", "source")


def public_file(folder: Path, table: str, partition: str) -> Path:
    return folder / table / f"{partition}.parquet"


def fingerprint(folder: Path, partition: str) -> str:
    """Changes when a file of records is deleted or added, but not when the catalogue is copied."""
    sizes = [(name, entry.size) for name, entry in record_listing(folder, partition).items()]
    return hashlib.sha256(repr(sizes).encode()).hexdigest()[:16]


def read_entries(folder: Path, partition: str) -> tuple[dict[str, Row], bool]:
    """The status and source of a partition's granules by id, and whether the public tables show them."""
    found, ledger = None, public_file(folder, "granules", partition)
    if not (folder / "pending" / partition).exists():
        with suppress(FileNotFoundError, pa.ArrowException):
            table, about = read_geoparquet(ledger, ENTRY)
            current = about.get("records") == fingerprint(folder, partition)
            found = table if current and public_file(folder, "tracks", partition).exists() else None
    rows = read_records(folder, partition, ENTRY) if found is None else found
    published = found is not None or not (len(rows) or ledger.exists())
    return {row["granule_id"]: row for row in rows.to_pylist()}, published


def derive_ledger(folder: Path, partition: str) -> pa.Table:
    return read_records(folder, partition, GRANULES.names)


def derive_tracks(folder: Path, partition: str, regions: dict[str, str]) -> pa.Table:
    tracks = flattened(read_records(folder, partition, ["tracks"]), "tracks")
    return tracks.set_column(
        TRACKS.get_field_index("region"), TRACKS.field("region"), _regions_of(tracks, regions)
    )


def _regions_of(tracks: pa.Table, scanned: dict[str, str]) -> pa.Array:
    """The order depends on the regions alone, so the order of the scans does not matter."""
    shapes = sorted(
        ((name, shapely.from_wkt(wkt)) for name, wkt in scanned.items()), key=lambda r: (r[1].area, r[0])
    )
    shapes += [(name, shapely.box(*box)) for name, box in DEFAULT_REGIONS.items()]
    lon, lat = tracks["middle_lon"].to_numpy(), tracks["middle_lat"].to_numpy()
    names = np.full(len(tracks), "other", object)
    for name, shape in reversed(shapes):
        names[shapely.intersects_xy(shape, lon, lat)] = name
    return pa.array(names, pa.string())
