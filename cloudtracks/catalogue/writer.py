"""Keep a catalogue's records, and publish them as its public tables."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import layout, migration, tables
from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.grids import write_grids
from cloudtracks.catalogue.layout import (
    EMPTY,
    FILE,
    GRIDS,
    LOCK,
    RECORDS,
    Month,
    neighbours,
    pending_mark,
    public_file,
    record_file,
)
from cloudtracks.catalogue.model_copy import keep_copy
from cloudtracks.catalogue.parquet_files import write_geoparquet
from cloudtracks.catalogue.reader import KEPT, is_edited, pending
from cloudtracks.catalogue.records import (
    Record,
    Row,
    as_table,
    partitions,
    read_columns,
    write_records,
)
from cloudtracks.catalogue.schemas import PUBLIC, RECORD, UNFINISHED
from cloudtracks.catalogue.tables import write_tracks
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION, METHOD
from cloudtracks.modis.names import GranuleName
from cloudtracks.progress import progress_bar
from cloudtracks.regions import Region
from cloudtracks.storage.files import is_remote, leftovers, remove, write_bytes
from cloudtracks.storage.locks import check_locking, locked

_log = logging.getLogger(__name__)


class CatalogueWriter:
    """Several may work on one catalogue: each change is made under its lock.

    A partition is marked in pending/ before its records change, and until all that follows from them is
    published. So whatever a kill interrupts, the next writer finishes.
    """

    def __init__(
        self,
        folder: Path,
        wanted: Description,
        regions: Sequence[Region],
        bundle: Bundle | None = None,
        patterns: Bundle | None = None,
    ) -> None:
        """Make the catalogue, or check that the one there holds the same model and recipe.

        `bundle` and `patterns` are the wanted models, of which the catalogue then keeps copies.
        """
        refuse_release(folder)
        self.folder = folder
        self._changed: set[str] = set()
        self._check: Callable[[], None]
        # In this order, so that a catalogue which another scan is making at this moment passes.
        taken = [name for name in layout.FOLDERS if (folder / name).exists()]
        if not is_remote(folder) and (folder / LOCK).exists() and (folder / LOCK).stat().st_size:
            taken.append(LOCK)  # Locking would empty it.
        if taken and not (folder / FILE).exists():
            raise CloudtracksError(
                f"{folder} is no catalogue, and has a {taken[0]} of its own. Choose another --out."
            )
        check_locking(folder / LOCK)
        with self._lock():
            held = Description.read(folder) if (folder / FILE).exists() else wanted
            self.description = held.extended(folder, wanted, regions)
            if not partitions(folder):
                self._refuse_if_published()
            if held.format_version < FORMAT_VERSION:
                self._begin_migration(held)
            if self.description.regions != held.regions:
                self._mark(tables.all_partitions(folder))
            if bundle:  # First, so that no kill leaves a new catalogue without it.
                keep_copy(folder, wanted.model, bundle)
                self.description = self.description.model_copy(update={"keeps_model": True})
                self._check()
            if patterns and wanted.patterns:
                keep_copy(folder, wanted.patterns, patterns)
                self._check()
            self.description.write(folder)
            self._remove_partial_files()
            if EMPTY in pending(folder):
                self._add_checksums()
            if tables.lacking_empty_files(folder, self.description):
                self._write_tables(EMPTY)
        self.publish()

    def note(self, **facts: Any) -> None:
        """Add to catalogue.json what only the granules can tell."""
        if any(getattr(self.description, key) != value for key, value in facts.items()):
            with self._lock():
                self.description = Description.read(self.folder).model_copy(update=facts)
                self.description.write(self.folder)

    def entries(self, partition: str) -> dict[str, Row]:
        """The `tables.ENTRY` of a partition's granules, by id. Tables that are behind are put right."""
        found, published = tables.read_entries(self.folder, partition)
        if not published:
            self.republish([partition])
        return found

    def put(self, *records: Record) -> None:
        """Keep results. A failure never replaces a finished one, nor an old production or method a newer."""
        days: dict[tuple[str, int], list[Record]] = defaultdict(list)
        for record in records:
            days[record.partition, time.day if (time := record.granule.get("time")) else 0].append(record)
        with self._lock():
            for day in days.values():
                path = record_file(self.folder, day[0].granule.get("platform"), day[0].granule.get("time"))
                held = read_columns(path, RECORD.names)
                if (merged := _merged(held, day)) is not None:
                    self._mark(_affected(held.select(tables.ENTRY), day))
                    self._check()
                    write_records(path, merged)

    def forget(self, platform: str | None, time: datetime | None, granule_id: str) -> None:
        """Drop the row of a failure that no longer stands."""
        path = record_file(self.folder, platform, time)
        with self._lock():
            held = read_columns(path, RECORD.names)
            rest = held.filter(
                pa.array([name != granule_id for name in held["granule_id"].to_pylist()], pa.bool_())
            )
            if len(rest) < len(held):
                self._mark([path.parent.name])
                self._check()
                write_records(path, rest) if len(rest) else remove(path)

    def publish_tables(self) -> None:
        """Show readers what this writer has kept so far."""
        for partition in sorted(self._changed, reverse=True):
            with self._lock():
                self._write_tables(partition)

    def publish(self) -> None:
        """Bring everything that is derived from the records up to date."""
        names = pending(self.folder)
        # A new region changes every month.
        with progress_bar("Publishing", len(names)) as advance:
            for partition in reversed(names):
                with self._lock():
                    if (marker := pending_mark(self.folder, partition)).exists():
                        joined = self._write_tables(partition).joined
                        if month := Month.at(public_file(self.folder, "sums", partition)):
                            write_grids(self.folder, month, joined)
                        self._check()
                        remove(marker)
                advance(1)

    def republish(self, names: Iterable[str]) -> None:
        with self._lock():
            self._mark({near for name in names for near in (name, *neighbours(name))})
        self.publish()

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with locked(self.folder / LOCK) as self._check:
            yield

    def _begin_migration(self, held: Description) -> None:
        """Mark every table, before catalogue.json takes the new version and so keeps older programs out.

        Only this marks the empty one. Its mark tells the writer after a kill that records may lack checksums.
        """
        names, doubtful = tables.all_partitions(self.folder), []
        with progress_bar("Checking old records", len(names)) as advance:
            for partition in names:
                if not migration.check_against_tables(self.folder, partition, held.regions):
                    doubtful.append(partition)
                advance(1)
        for partition in doubtful:
            _log.warning(
                "The tables of %s will change. As they were: %s",
                partition,
                tables.set_aside(self.folder, partition),
            )
        self._mark([*names, EMPTY])

    def _add_checksums(self) -> None:
        for partition in partitions(self.folder):
            for path in migration.unchecked_files(self.folder, partition):
                self._check()
                write_records(path, read_columns(path, RECORD.names))

    def _refuse_if_published(self) -> None:
        names, nothing = tables.all_partitions(self.folder), RECORD.empty_table()
        if any(tables.without_records(self.folder, name, nothing) for name in names):
            raise CloudtracksError(
                f"{self.folder} has tables but no records, so a scan would lose its tracks. "
                "Restore its records folder, or give another --out."
            )

    def _mark(self, names: Iterable[str]) -> None:
        for partition in names:
            self._changed.add(partition)
            if not (marker := pending_mark(self.folder, partition)).exists():
                write_bytes(marker, b"")

    def _write_tables(self, partition: str) -> tables.Derived:
        self.description = Description.read(self.folder)
        derived = tables.derive(self.folder, partition, self.description.regions)
        files = [public_file(self.folder, name, partition) for name in ("granules", "tracks")]
        if (
            len(derived.tracks)
            or len(derived.ledger)
            or partition == EMPTY
            or any(path.exists() for path in files)
        ):
            mapper = self.description.patterns
            self._write_tracks(partition, derived, [name for name in PUBLIC if mapper or name != "patterns"])
            if mapper:
                tables.write_patterns(self.folder, partition, derived.patterns, mapper)
            if derived.reaches_back and (before := neighbours(partition)[0]) in pending(self.folder):
                earlier = tables.derive(self.folder, before, self.description.regions)
                self._write_tracks(before, earlier, ("tracks", "segments"))
            # The ledger goes last: a granule that it calls ok has its tracks published.
            about = self._about | {"records": tables.fingerprint(self.folder, partition)}
            self._check()
            write_geoparquet(derived.ledger, files[0], "Polygon", about)
        self._changed.discard(partition)
        return derived

    def _write_tracks(self, partition: str, derived: tables.Derived, replaced: Iterable[str]) -> None:
        """First keep a copy, if the tables to be `replaced` hold anything that the records do not."""
        self._check()
        if lost := tables.without_records(self.folder, partition, derived.ledger):
            # The tables are the only copy of results whose records were deleted.
            place = tables.set_aside(self.folder, partition)
            layout.forget_visits(self.folder)
            _log.warning(
                "%d granules from %s on have lost their records, and leave the tables: scan their days "
                "again. The tables as they were are in %s.",
                len(lost),
                lost[0],
                place,
            )
        elif edited := next(
            filter(is_edited, (public_file(self.folder, n, partition) for n in replaced)), None
        ):
            _log.warning(
                "%s has been edited or damaged, and is rebuilt from the records. The tables as they were are "
                "in %s. Keep your own changes outside the catalogue.",
                edited,
                tables.set_aside(self.folder, partition),
            )
        write_tracks(self.folder, partition, derived.tracks, self._about)

    @property
    def _about(self) -> dict[str, str]:
        return {"model_id": self.description.model.id, "trained_on": self.description.model.trained_on}

    def _remove_partial_files(self) -> None:
        """Every write is made under the lock, so these are a killed scan's."""
        if is_remote(self.folder):
            return
        behind = pending(self.folder)
        found = [path for path, name in leftovers(self.folder) if name == FILE]
        for place in {*layout.FOLDERS, *(f"{RECORDS}/{name}" for name in behind)} - {*layout.ADDED_BY}:
            found += [path for path, name in leftovers(self.folder / place) if layout.is_own(place, name)]
        for partition in behind:
            found += [path for path, _ in leftovers(self.folder / GRIDS / partition, "**/")]
        for path in found:
            path.unlink()


def supersedes(source: str, held: str) -> bool:
    """Whether one file name is of a later collection or production than another."""
    if source == held:
        return False
    new, old = GranuleName.parse(source), GranuleName.parse(held)
    return bool(new and old and new.version > old.version)


def _updates(granule: Row, held: Row) -> bool:
    """Whether it is the same file with patterns or more scans, or by a later method, which may skip it."""
    if granule["source"] != held["source"] or held["status"] != "ok" or granule["status"] in UNFINISHED:
        return False
    method = granule.get("method") if granule["status"] == "ok" else METHOD
    return (method or 0, *_extent(granule)) > (held.get("method") or 0, *_extent(held))


def _extent(granule: Row) -> tuple[int, bool]:
    return granule.get("n_scans") or 0, granule.get("mapped_km2") is not None


def _affected(held: pa.Table, day: Sequence[Record]) -> set[str]:
    """The partitions that may change when a day's records are offered these."""
    partition = day[0].partition
    scanned = set(held.filter(compute.field("status") == "ok")["granule_id"].to_pylist())
    times = [
        r.granule["time"] for r in day if r.granule["status"] == "ok" or r.granule["granule_id"] in scanned
    ]
    return {partition}.union(*(tables.affected(partition, time) for time in times))


def _merged(held: pa.Table, records: Sequence[Record]) -> pa.Table | None:
    """A day's records after these have been offered to it; None if nothing changes."""
    entries = {row["granule_id"]: row for row in held.select(tables.ENTRY).to_pylist()}
    taken: dict[str, Record] = {}
    remarks: dict[str, str] = {}
    for record in records:
        granule = record.granule
        name = granule["granule_id"]
        if (entry := entries.get(name)) and entry["status"] not in UNFINISHED:
            if not supersedes(granule["source"], entry["source"]) and not _updates(granule, entry):
                continue
            if granule["status"] in UNFINISHED:
                remarks[name] = f"{KEPT}{granule['reason']}"
                continue
        taken[name], entries[name] = record, granule
        remarks.pop(name, None)
    if not taken and not remarks:
        return None
    staying = pa.array([name not in taken for name in held["granule_id"].to_pylist()], pa.bool_())
    merged = pa.concat_tables([held.filter(staying), as_table(list(taken.values()))])
    pairs = zip(merged["granule_id"].to_pylist(), merged["reason"].to_pylist(), strict=True)
    reasons = pa.array([remarks.get(name, reason) for name, reason in pairs], pa.string())
    return merged.set_column(RECORD.get_field_index("reason"), RECORD.field("reason"), reasons)
