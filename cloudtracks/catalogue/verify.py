"""Check a catalogue's tables, grids, records and composite store against each other."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import layout, migration, tables
from cloudtracks.catalogue.checksums import read_checksums, wrong_files
from cloudtracks.catalogue.contents import refuse_release, release_at
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.faults import derived_faults
from cloudtracks.catalogue.model_copy import copy_report, pattern_copy_report
from cloudtracks.catalogue.reader import is_edited, pending, read_public
from cloudtracks.catalogue.records import read_records
from cloudtracks.catalogue.schemas import GRANULES, PUBLIC, TRACKS
from cloudtracks.catalogue.status import LISTED
from cloudtracks.catalogue.writer import CatalogueWriter, supersedes
from cloudtracks.composites.store import STORE, CompositeStore, is_store, strays_in
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.storage import files

_REPAIR = "`verify --repair` rebuilds it."


@dataclass(repr=False)
class Findings:
    """What `verify` found. It prints as `cloudtracks verify` does.

    Attributes:
        granules: How many were checked, as for `tracks` and `composites`. Of a release, `files` are.
        problems: A sentence for each fault, with what to do about it.
        notes: What is worth knowing, but is no fault.
        stale: The partitions that a repair would put right.
        records_in_doubt: The tables may be the only good copy, so a repair would change nothing.
    """

    granules: int = 0
    tracks: int = 0
    composites: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stale: set[str] = field(default_factory=set)
    records_in_doubt: bool = False
    files: int = 0

    def __repr__(self) -> str:
        lines = []
        for kind, texts in (("Problem", self.problems), ("Note", self.notes)):
            lines += [f"{kind}: {text}" for text in texts[:LISTED]]
            if len(texts) > LISTED:
                lines.append(f"and {len(texts) - LISTED:,} more.")
        checked = f"{self.granules:,} granules, {self.tracks:,} tracks and {self.composites:,} composites"
        checked = f"{self.files:,} files against their checksums" if self.files else checked
        verdict = f"{len(self.problems):,} problem(s)" if self.problems else "they agree"
        return "\n".join([*lines, f"Checked {checked}: {verdict}."])


def verify(
    folder: Path | str, composites: Path | str | None = None, deep: bool = False, repair: bool = False
) -> Findings:
    """Check a catalogue's tables, grids, records, composites and copy of its model against each other.

    Args:
        folder: A catalogue's folder or s3:// address.
        composites: Its composite store, if that is not inside it.
        deep: Read every stored pixel too.
        repair: First rebuild wrong tables from the records. The old tables are kept in `lost/`.

    Returns:
        What was checked and found. The catalogue is sound if `problems` is empty.

    Example:
        ```python
        assert not verify("catalogue").problems
        ```
    """
    folder = files.locate(folder)
    with files.explained(folder):
        description = Description.read(folder)
        if repair:
            refuse_release(folder)
        elif release_at(folder):
            return Findings(files=len(listed := read_checksums(folder)), problems=wrong_files(folder, listed))
        place = files.locate(composites) if composites else folder / STORE
        store = CompositeStore(place) if composites or is_store(place) else None
        notes = _repair(folder, description) if repair else []
        found = _Check(folder, description).run(store, deep)
        if not store and files.listing(place).keys() - strays_in(place):
            found.problems.append(f"{place} has lost its zarr.json. The next scan writes it again.")
        if report := copy_report(folder, description):
            # One of format version 1 never had a copy, so it has lost nothing.
            (found.problems if description.keeps_model else found.notes).append(report)
        if report := pattern_copy_report(folder, description):
            found.problems.append(report)
        if composites and place != folder / STORE:
            notes += [f"{place / name} is not ours, and is not counted." for name in strays_in(place)]
    found.notes += notes
    return found


def _repair(folder: Path, description: Description) -> list[str]:
    before = _Check(folder, description).run(None, False)
    if before.records_in_doubt:
        return ["Nothing was rebuilt, because the tables may be the only good copy of some results."]
    for partition in before.stale:  # A wrong table may be someone's edit, or all that is left of a record.
        if not any(is_edited(layout.public_file(folder, table, partition)) for table in PUBLIC):
            tables.set_aside(folder, partition)  # The writer sets the edited ones aside.
    repaired = []
    with suppress(CloudtracksError):  # A damaged record, which the next check reports.
        writer = CatalogueWriter(folder, description, [])
        for partition in sorted(before.stale, reverse=True):
            writer.republish([partition])
            repaired.append(partition)
    if not repaired:
        return []
    layout.forget_visits(folder)  # Records may have gone with a ledger, so a catch-up must look again.
    return [f"Rebuilt from the records: {_some(repaired)}. Any tables that they had are in {layout.LOST}/."]


class _Check:
    def __init__(self, folder: Path, description: Description) -> None:
        self._folder, self._description, self._found = folder, description, Findings()
        self._sources: dict[str, str] = {}
        # By granule, less those published: the ledger's tracks, and the records' pieces.
        self._tracks: Counter[str] = Counter()
        self._pieces: Counter[str] = Counter()

    def run(self, store: CompositeStore | None, deep: bool) -> Findings:
        folder, found = self._folder, self._found
        names = tables.all_partitions(folder)
        self._check_folders()
        behind, unchecked = set(pending(folder)), set()
        with progress_bar("Checking tables", len(names)) as advance:
            for partition in names:
                try:
                    faults = list(self._check_partition(partition))
                except CloudtracksError as error:
                    found.problems += [] if str(error) in found.problems else [str(error)]
                    unchecked.add(partition)
                else:
                    # A scan may have written to it meanwhile.
                    if partition in behind or (faults and self._was_in_motion(partition)):
                        behind.add(partition)
                    elif faults:
                        found.problems += [f"{fault}: {_REPAIR}" for fault in faults]
                        found.stale.add(partition)
                advance(1)
        if behind:
            found.notes.append(
                f"Not checked, because a scan is at work on them or was interrupted: {_some(behind)}. "
                "The next scan, or `verify --repair`, publishes them."
            )
        elif not found.problems:
            # This does not rest on `derive`, so it would catch a fault in joining too.
            for counts, what in ((self._tracks, "n_tracks"), (self._pieces, "pieces")):
                if wrong := [name for name, count in counts.items() if count]:
                    found.problems.append(f"The tracks do not add up to the {what} of {_some(wrong)}.")
        if store:
            self._check_store(store, deep, complete=not behind and not unchecked)
        else:
            found.notes.append("It has no composite store. If that is elsewhere, give --composites.")
        return found

    def _check_folders(self) -> None:
        for name in layout.strays(self._folder):
            if name.partition("/")[0] in layout.TABLES:
                self._found.problems.append(
                    f"{name} is not ours, and other programs would take it in: move it away."
                )
            else:
                self._found.notes.append(f"{name} is not ours, and is not counted.")
        for table in tables.lacking_empty_files(self._folder, self._description):
            self._found.problems.append(f"{table}/{layout.EMPTY}.parquet is missing: {_REPAIR}")

    def _was_in_motion(self, partition: str) -> bool:
        if partition in pending(self._folder):
            return True
        return not any(_Check(self._folder, Description.read(self._folder))._check_partition(partition))

    def _check_partition(self, partition: str) -> Iterator[str]:
        folder = self._folder
        records = read_records(folder, partition, ["granule_id", "status", "source", "n_tracks", "model_id"])
        if lost := tables.without_records(folder, partition, records):
            self._found.records_in_doubt = True
            raise CloudtracksError(
                f"The ledger has granules whose records are gone: {_some(lost)}. "
                f"Restore records/{partition}, or scan their days again."
            )
        derived = tables.derive(folder, partition, self._description.regions)
        scanned = records.filter(compute.field("status") == "ok").to_pydict()
        own = {model.id for model in (self._description.model, self._description.patterns) if model}
        if others := {*scanned["model_id"], *derived.patterns["model_id"].to_pylist()} - own:
            raise CloudtracksError(
                f"records/{partition} holds results of another model, {_some(map(str, others))}. "
                "Delete it, and scan that month again."
            )
        try:
            migration.check_against_tables(folder, partition, self._description.regions)
        except CloudtracksError:
            self._found.records_in_doubt = True
            raise
        self._sources.update(zip(scanned["granule_id"], scanned["source"], strict=True))
        self._pieces.update(dict(zip(scanned["granule_id"], scanned["n_tracks"], strict=True)))
        self._found.granules += len(records)
        self._found.tracks += len(derived.tracks)

        for name, wanted, schema in (
            ("granules", derived.ledger, GRANULES),
            ("tracks", derived.tracks, TRACKS),
        ):
            key, file = schema.names[0], f"{name}/{partition}.parquet"
            try:
                public = read_public(folder / file, schema.names)[0].sort_by(key)
            except (OSError, KeyError, pa.ArrowException) as error:
                if len(wanted) or not isinstance(error, FileNotFoundError):
                    yield f"{file} is {'missing' if isinstance(error, FileNotFoundError) else 'damaged'}"
                continue
            self._count(name, public)
            if difference := _difference(public, wanted.select(schema.names).sort_by(key), key):
                yield f"{file} {difference}"
        yield from derived_faults(folder, partition, derived)

    def _count(self, name: str, public: pa.Table) -> None:
        granule_ids = public["granule_id"].to_pylist()
        if name == "granules":
            self._tracks.update(
                dict(zip(granule_ids, public["n_tracks"].fill_null(0).to_pylist(), strict=True))
            )
        else:
            self._tracks.subtract(granule_ids)
            pieces = (piece for text in public["piece_ids"].to_pylist() for piece in (text or "").split())
            self._pieces.subtract(piece.rpartition(".")[0] for piece in pieces)

    def _check_store(self, store: CompositeStore, deep: bool, complete: bool) -> None:
        found, faults, newer = self._found, set(), []
        if store.recipe != self._description.recipe:
            found.problems.append(
                f"{store.folder} holds {store.recipe} composites, not {self._description.recipe}."
            )
            return
        held = {name.granule_id: name for name in store.names()}
        shared = [name for name in held if name in self._sources]
        found.composites = len(shared)
        for name in shared:
            if supersedes(held[name].filename, self._sources[name]):
                newer.append(name)
            elif held[name].filename != self._sources[name]:
                faults.add(name)
        if deep:
            from cloudtracks.composites.groups import is_sound  # Zarr is slow to import.

            with progress_bar("Checking composites", len(held)) as advance:
                for name in held:
                    if not is_sound(store, name):
                        faults.add(name)
                    advance(1)
        if faults:
            found.problems.append(
                f"Composites that are damaged, or not of the file that was scanned: {_some(faults)}. "
                f"Delete them from {store.folder}."
            )
        if newer:
            found.notes.append(f"The store has a newer production, which a scan would take: {_some(newer)}.")
        if absent := self._sources.keys() - held.keys():
            found.notes.append(f"Scanned, but with no composite in the store: {_some(absent)}.")
        if complete and (extra := held.keys() - self._sources.keys()):
            found.notes.append(f"In the store, but not scanned into this catalogue: {_some(extra)}.")


def _difference(public: pa.Table, wanted: pa.Table, key: str) -> str | None:
    have, want = Counter(public[key].to_pylist()), Counter(wanted[key].to_pylist())
    if want - have:
        return f"lacks {_some(want - have)}"
    if lost := have.keys() - want.keys():
        return f"has rows with no record, {_some(lost)}"
    if have - want:
        return f"has rows twice, {_some(have - want)}"
    changed = tables.changed_columns(public, wanted)
    return f"differs from the records in {', '.join(changed)}" if changed else None


def _some(names: Iterable[str]) -> str:
    names = sorted(map(str, names))
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
