"""Store and read the tables of `schemas`. A row counts only while `overpasses` lists its key.

That table is written last, so a kill leaves no overpass half done. An overpass that has been scanned again
since is left out when reading, so nothing stale is seen before the next run.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.parquet_files import write_parquet
from cloudtracks.catalogue.reader import list_months, read_file
from cloudtracks.catalogue.records import Row
from cloudtracks.ships.overpasses import Overpasses
from cloudtracks.ships.schemas import OVERPASSES, SCHEMAS

type Rows = dict[str, list[Row]]


class ShipTables:
    """One reading of a catalogue's results, or of a published release's."""

    def __init__(self, folder: Path) -> None:
        self.overpasses = Overpasses(folder)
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
            if month.path in self._held and (entries := self.entries(month)):
                rows = read_file(month, list({*columns, "key", *["aqua_granules_key"] * (table == "links")}))
                rows = _with_keys(rows, entries)
                if table == "links" and len(rows):
                    aqua = for_platform(month, "aqua")
                    keys = [
                        overpass.key for own in (aqua, aqua.after) for overpass in self.overpasses.of(own)
                    ]
                    rows = rows.filter(compute.field("aqua_granules_key").isin(pa.array(keys, pa.string())))
                tables.append(rows)
        return pa.concat_tables(tables, promote_options="default").select(columns)

    def save(self, month: Month, entries: Mapping[str, Row], fresh: Rows, redone: set[str]) -> None:
        """`entries` are all of the month's, and `redone` the keys whose rows are now those in `fresh`."""
        for table, schema in SCHEMAS.items():
            own = month.of_table(table)
            rows = pa.Table.from_pylist(fresh.get(table, []), schema)
            if table == "overpasses":
                rows = pa.Table.from_pylist([entries[name] for name in sorted(entries)], schema)
            elif own.path in self._held:
                kept = _with_keys(read_file(own, schema.names), entries)
                kept = kept.filter(~compute.field("key").isin(pa.array(redone, pa.string())))
                rows = pa.concat_tables([kept.cast(schema), rows])
            order = [name for name in ("track_id", "terra_track_id", "segment_id") if name in schema.names]
            order = ["time", "mmsi"] if table == "passages" else order or ["overpass"]
            write_parquet(rows.sort_by([(name, "ascending") for name in order]), own.path)
            self._held.add(own.path)


def for_platform(month: Month, platform: str) -> Month:
    own = Month.at(month.path.with_stem(month.path.stem.replace(month.platform, platform)))
    assert own
    return own


def _with_keys(rows: pa.Table, entries: Mapping[str, Row]) -> pa.Table:
    keys = [entry[name] for entry in entries.values() for name in ("key", "links_key") if entry[name]]
    return rows.filter(compute.field("key").isin(pa.array(keys, pa.string())))
