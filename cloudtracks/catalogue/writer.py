"""Keep a catalogue's records, and publish them as its public tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import shapely
from filelock import FileLock

from cloudtracks.catalogue import description
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.geoparquet import write_geoparquet
from cloudtracks.catalogue.records import Record, Row, partition_of, read_columns
from cloudtracks.catalogue.schemas import GRANULES, RECORD, TRACKS, UNFINISHED
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName
from cloudtracks.regions import DEFAULT_REGIONS, Region

# Readers fail on a folder with no files.
_EMPTY = "empty"


def record_path(folder: Path, partition: str, granule_id: str) -> Path:
    return folder / "records" / partition / f"{quote(granule_id, safe='')[:200]}.arrow"


class CatalogueWriter:
    """Several may work on one catalogue: each change is made under a file lock."""

    def __init__(self, folder: Path, wanted: Description, regions: Sequence[Region]) -> None:
        """Make the catalogue, or check that the one there holds the same model and recipe."""
        self.folder = folder
        self._changed: set[str] = set()
        if not (folder / description.FILE).exists():
            for name in ("tracks", "granules", "records"):
                if (folder / name).exists() and not (folder / description.FILE).exists():
                    raise CloudtracksError(
                        f"{folder} has a {name} folder but is no catalogue. Choose another."
                    )
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / ".lock")
        with self._lock:
            held = Description.read(folder) if (folder / description.FILE).exists() else wanted
            if (held.model.id, held.recipe) != (wanted.model.id, wanted.recipe):
                raise CloudtracksError(
                    f"{folder} holds model {held.model.id} ({held.recipe}), and this scan uses "
                    f"{wanted.model.id} ({wanted.recipe}). Give that --model, or another --out."
                )
            shapes = dict(held.regions)
            for region in regions:
                if shapes.setdefault(region.name, region.geometry.wkt) != region.geometry.wkt:
                    raise CloudtracksError(
                        f"{folder} has another region named {region.name}. Rename the file."
                    )
            update = wanted.model_dump(include={"settings", "software_version"}) | {"regions": shapes}
            self.description = held.model_copy(update=update)
            self.description.write(folder)
            # Besides a new region, this covers a scan that was killed before it published.
            partitions = (path for path in (folder / "records").glob("*") if path.is_dir())
            self._changed = {p.name for p in partitions if shapes != held.regions or self._is_stale(p)}
            if not all(self._public(table, _EMPTY).exists() for table in ("tracks", "granules")):
                self._changed.add(_EMPTY)
        self.publish()

    def note(self, **facts: Any) -> None:
        """Add to catalogue.json what only the granules can tell."""
        if any(getattr(self.description, key) != value for key, value in facts.items()):
            with self._lock:
                self.description = Description.read(self.folder).model_copy(update=facts)
                self.description.write(self.folder)

    def entry(self, partition: str, granule_id: str) -> Row | None:
        """A granule's status, source and track count, if it has a record."""
        try:
            path = record_path(self.folder, partition, granule_id)
            return read_columns(path, ("status", "n_tracks", "source")).to_pylist()[0]
        except (OSError, pa.ArrowException):
            return None

    def unnamed(self) -> list[Row]:
        """The rows of files that could not be identified."""
        return self._read_partition(partition_of(None, None)).select(["granule_id", "source"]).to_pylist()

    def put(self, record: Record) -> None:
        """Keep a result. A failure never replaces a finished result, nor an old production a newer one."""
        granule = record.granule
        path = record_path(self.folder, record.partition, granule["granule_id"])
        with self._lock:
            held = self.entry(record.partition, granule["granule_id"])
            if held and held["status"] not in UNFINISHED:
                if not supersedes(granule["source"], held["source"]):
                    return
                if granule["status"] in UNFINISHED:
                    kept = Record.read(path)
                    reason = f"Kept, because a newer production failed: {granule['reason']}"
                    record = replace(kept, granule=kept.granule | {"reason": reason})
            record.write(path)
        self._changed.add(record.partition)

    def forget(self, partition: str, granule_id: str) -> None:
        """Drop the row of a failure that no longer stands."""
        if (path := record_path(self.folder, partition, granule_id)).exists():
            with self._lock:
                path.unlink(missing_ok=True)
            self._changed.add(partition)

    def publish(self) -> None:
        """Rewrite the public files of each platform and month that has changed."""
        for partition in sorted(self._changed):
            with self._lock:
                self.description = Description.read(self.folder)
                records = self._read_partition(partition)
                tracks = pa.Table.from_struct_array(records["tracks"].combine_chunks().flatten())
                regions = _regions_of(tracks, self.description.regions)
                tracks = tracks.set_column(TRACKS.get_field_index("region"), TRACKS.field("region"), regions)
                about = {
                    "model_id": self.description.model.id,
                    "trained_on": self.description.model.trained_on,
                }
                # The ledger goes last: a granule that it calls ok has its tracks published.
                write_geoparquet(tracks, self._public("tracks", partition), "LineString", about)
                write_geoparquet(
                    records.select(GRANULES.names), self._public("granules", partition), "Polygon", about
                )
            self._changed.discard(partition)

    def _read_partition(self, partition: str) -> pa.Table:
        names = [*GRANULES.names, "tracks"]
        tables = [RECORD.empty_table().select(names)]
        for path in sorted((self.folder / "records" / partition).glob("[!.]*.arrow")):
            try:
                tables.append(read_columns(path, names))
            except (OSError, pa.ArrowException) as error:
                # Publishing without it would quietly drop its tracks.
                raise CloudtracksError(f"{path} is damaged. Delete it, and scan its day again.") from error
        return pa.concat_tables(tables).combine_chunks()

    def _public(self, table: str, partition: str) -> Path:
        return self.folder / table / f"{partition}.parquet"

    def _is_stale(self, records: Path) -> bool:
        published = [self._public(table, records.name) for table in ("tracks", "granules")]
        return any(not p.exists() or p.stat().st_mtime_ns <= records.stat().st_mtime_ns for p in published)


def supersedes(source: str, held: str) -> bool:
    """Whether one file name is of a later collection or production than another."""
    new, old = GranuleName.parse(source), GranuleName.parse(held)
    return bool(new and old and new.version > old.version)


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
