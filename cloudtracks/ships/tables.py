"""Store and read the tables of `schemas`. A row counts only while `overpasses` lists its key.

That table is written last, so a kill leaves no overpass half done. An overpass that has been scanned again
since is left out when reading, so nothing stale is seen before the next run.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.layout import Month, is_own
from cloudtracks.catalogue.parquet_files import write_parquet
from cloudtracks.catalogue.reader import list_months, read_file
from cloudtracks.catalogue.records import Row
from cloudtracks.ships.overpasses import Overpasses
from cloudtracks.ships.schemas import OVERPASSES, SCHEMAS
from cloudtracks.storage.files import is_remote, leftovers

type Rows = dict[str, list[Row]]

_KEYS = ("key", "links_key")
_ORDERS = {
    "ships": ["track_id"],
    "ages": ["segment_id"],
    "passages": ["time", "mmsi", "lon"],
    "links": ["terra_track_id", "aqua_track_id"],
}


class ShipTables:
    """One reading of a catalogue's results, or of a published release's."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.overpasses = folder, Overpasses(folder)
        self._held = {month.path for table in SCHEMAS for month in list_months(folder, table)}
        self._entries: dict[Path, dict[str, Row]] = {}
        self._outdated: set[Path] = set()

    def entries(self, month: Month) -> dict[str, Row]:
        """The month's rows of `overpasses` that no scan has outdated, by name."""
        month = month.of_table("overpasses")
        if month.path not in self._entries:
            rows = read_file(month, OVERPASSES.names).to_pylist() if month.path in self._held else []
            current = {overpass.key for overpass in self.overpasses.of(month)} if rows else set()
            self._entries[month.path] = {
                row["overpass"]: row for row in rows if row["granules_key"] in current
            }
            if len(self._entries[month.path]) < len(rows):
                self._outdated.add(month.path)
        return self._entries[month.path]

    def has_outdated(self, month: Month) -> bool:
        self.entries(month)
        return month.of_table("overpasses").path in self._outdated

    def is_whole(self, month: Month) -> bool:
        return all(month.of_table(table).path in self._held for table in SCHEMAS)

    def read(self, table: str, months: Sequence[Month], columns: Sequence[str]) -> pa.Table:
        """The rows that hold. A column that a release has left out is null."""
        schema = pa.schema(SCHEMAS[table].field(name) for name in columns)
        tables = [schema.empty_table()]
        for month in (own.of_table(table) for own in months):
            if month.path in self._held and self.entries(month):
                rows = read_file(month, list({*columns, "key", *["aqua_granules_key"] * (table == "links")}))
                tables.append(self.current(month, rows))
        return pa.concat_tables(tables, promote_options="default").select(columns)

    def current(self, month: Month, rows: pa.Table) -> pa.Table:
        """Those of a month's rows that hold."""
        rows = _with_keys(rows, self.entries(month).values())
        if "aqua_granules_key" in rows.column_names and len(rows):
            keys = [overpass.key for overpass in self.overpasses.of_aqua(month)]
            rows = rows.filter(compute.field("aqua_granules_key").isin(pa.array(keys, pa.string())))
        return rows

    def around(self, month: Month, table: str, columns: Sequence[str]) -> pa.Table:
        """The rows that may belong to a month's tracks. An overpass is filed with its first granule."""
        return self.read(table, [month.before, month, month.after], columns)

    def save(self, month: Month, fresh: Rows, redone: set[str]) -> None:
        """Write the month's `entries`. `redone` are the keys whose rows are now those in `fresh`."""
        entries = self.entries(month)
        listed = [entries[name] for name in sorted(entries)]
        # Until the last write, the ledger vouches neither for the old rows nor for the new.
        unfinished = [row | {name: None for name in _KEYS if row[name] in redone} for row in listed]
        self._write(month.of_table("overpasses"), pa.Table.from_pylist(unfinished, OVERPASSES))
        for table, order in _ORDERS.items():
            own, schema = month.of_table(table), SCHEMAS[table]
            rows = pa.Table.from_pylist(fresh.get(table, []), schema)
            if own.path in self._held:
                rows = pa.concat_tables(
                    [_with_keys(read_file(own, schema.names), unfinished).cast(schema), rows]
                )
            self._write(own, rows.sort_by([(name, "ascending") for name in order]))
        self._write(month.of_table("overpasses"), pa.Table.from_pylist(listed, OVERPASSES))

    def remove_partial_files(self) -> None:
        """Every write is made under the lock, so these are a killed run's."""
        for table in () if is_remote(self._folder) else SCHEMAS:
            for path, name in leftovers(self._folder / table):
                if is_own(table, name):
                    path.unlink()

    def _write(self, month: Month, rows: pa.Table) -> None:
        write_parquet(rows, month.path)
        self._held.add(month.path)


def _with_keys(rows: pa.Table, entries: Iterable[Row]) -> pa.Table:
    keys = [entry[name] for entry in entries for name in _KEYS if entry[name]]
    return rows.filter(compute.field("key").isin(pa.array(keys, pa.string())))
