"""Add ships, ages and links to a catalogue, an overpass at a time."""

import logging
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import Month, is_own
from cloudtracks.catalogue.reader import pending
from cloudtracks.catalogue.records import Row
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.ships import ais_files, links
from cloudtracks.ships.courses import LONGEST_GAP_S, REACH_KM, Fleet, fleet_of
from cloudtracks.ships.ground import box_around
from cloudtracks.ships.inputs import Files, find_files
from cloudtracks.ships.matching import match
from cloudtracks.ships.overpasses import Overpass, hashed
from cloudtracks.ships.schemas import AGES_H, SCHEMAS
from cloudtracks.ships.sightings import Cover, Sightings
from cloudtracks.ships.summary import ShipSummary
from cloudtracks.ships.tables import Rows, ShipTables, for_platform
from cloudtracks.ships.winds import Winds
from cloudtracks.storage import files
from cloudtracks.storage.locks import locked
from cloudtracks.storage.scratch import temporary_folder

if TYPE_CHECKING:
    from cloudtracks.ships.ais import AisStore
    from cloudtracks.ships.wind_files import WindFiles

# Aqua follows Terra by 1.5 hours in the far north, and by 4.5 in the far south. An orbit is added to that.
LONGEST_LINK = timedelta(hours=6.5)
# Raise it with any change that moves the results, so that they are worked out again.
_METHOD = 1
_DAY_S = 86400
_OTHER_DAYS = (-1, 1, -2, 2, -7, 7)
_SAVE_S = 60
_log = logging.getLogger(__name__)


def match_ships(
    catalogue: str | Path,
    winds: Files,
    ais: Files | None = None,
    *,
    start: Day | None = None,
    end: Day | None = None,
    level: float | None = None,
    ais_columns: Mapping[str, str] | None = None,
    ais_time_format: str | None = None,
    scratch: str | Path | None = None,
) -> ShipSummary:
    """Give tracks their ships and ages, and link Terra's tracks to Aqua's. It needs the extra `ships`.

    A rerun does only the overpasses that are new, or whose granules or files have changed.

    Args:
        catalogue: A catalogue's folder or s3:// address.
        winds: ERA5 or MERRA-2 files in netCDF or Zarr, or folders or patterns of them.
        ais: AIS files in CSV or Parquet, packed or not. Without any, only the links are made.
        start: The first year, month or day to work on. Other days keep the results that they have.
        end: The last, which is included.
        level: The level of the winds to use, in hPa. The default is the nearest to 950.
        ais_columns: The files' own names for any of `mmsi`, `time`, `lon`, `lat`, `type` and `length`.
        ais_time_format: How they write times that are not year first, like `"%m/%d/%Y %H:%M"`.
        scratch: A folder for the thinned AIS. The default is the system's temporary one.

    Returns:
        How many tracks are `matched`, how many are `unmatched` and why, and the number of `links`.

    Example:
        ```python
        from cloudtracks import match_ships

        print(match_ships("catalogue", winds="era5/*.nc", ais="ais/*.csv"))
        ```
    """
    from cloudtracks.ships import wind_files

    folder, days = files.locate(catalogue), chosen_days(start, end)
    if unknown := set(ais_columns or ()) - set(ais_files.NAMES):
        raise CloudtracksError(
            f"AIS needs no column {min(unknown)!r}: choose from {', '.join(ais_files.NAMES)}."
        )
    if not winds:
        raise CloudtracksError("Give --winds. `--era5-request` prints a request for those that are needed.")
    with files.explained(folder), ExitStack() as stack:
        Description.read(folder)
        wind_paths, ais_paths = (
            find_files(winds, wind_files.SUFFIXES),
            find_files(ais or (), ais_files.SUFFIXES),
        )
        work = _Work(
            folder,
            wind_files.WindFiles(wind_paths, level, stack),
            stack.enter_context(locked(folder / ".ships.lock")),
        )
        # Under one name for each catalogue, so that a rerun finds what a killed run had read.
        store = Path(scratch or temporary_folder()).expanduser() / f"cloudtracks-ais-{hashed(str(folder))}"
        if ais_paths:
            from cloudtracks.ships.ais import AisStore

            store.mkdir(0o700, parents=True, exist_ok=True)
            work.ais = AisStore(ais_paths, ais_columns or {}, ais_time_format, store)
            stack.callback(work.ais.close)
        summary = work.run(*days)
        shutil.rmtree(store, ignore_errors=True)
    return summary


def chosen_days(start: Day | None, end: Day | None) -> tuple[date, date]:
    first, last = period(start)[0] if start else date.min, period(end)[1] if end else date.max
    if first > last:
        raise CloudtracksError(f"The start {first} is after the end {last}: swap them.")
    return first, last


def wind_hours(overpass: Overpass) -> tuple[float, float]:
    """The first and last second of wind that an overpass needs."""
    ahead = LONGEST_LINK if overpass.month.platform == "terra" else timedelta(0)
    return overpass.start.timestamp() - 3600 * AGES_H[-1], (overpass.end + ahead).timestamp()


@dataclass
class _Work:
    folder: Path
    winds: "WindFiles"
    check_lock: Callable[[], None]
    ais: "AisStore | None" = None
    sightings: Sightings = field(default_factory=Sightings)
    summary: ShipSummary = field(default_factory=ShipSummary)

    def run(self, first: date, last: date) -> ShipSummary:
        for table in SCHEMAS if not files.is_remote(self.folder) else ():
            for path, name in files.leftovers(self.folder / table):
                if is_own(table, name):
                    path.unlink()
        tables, behind = ShipTables(self.folder), pending(self.folder)
        if not (months := [m for m in tables.overpasses.months if m.last >= first and m.first <= last]):
            raise CloudtracksError(f"{self.folder} has no scanned granules on those days.")
        for month in months:
            # Its tracks may be newer than its ledger, and would be filed under the old granules' key.
            if month.path.stem in behind:
                _log.warning(
                    "%s is left out: a scan is at work on it, or was stopped there.", month.path.stem
                )
                continue
            chosen = [own for own in tables.overpasses.of(month) if first <= own.start.date() <= last]
            entries = self._run_month(tables, month, chosen)
            self._count(
                month, {entries[own.name][key] for own in chosen for key in ("key", "links_key")}, tables
            )
        self.summary.height, self.summary.ais_rows = (
            self.winds.height,
            self.ais.rows if self.ais else Counter(),
        )
        return self.summary

    def _run_month(self, tables: ShipTables, month: Month, chosen: list[Overpass]) -> dict[str, Row]:
        entries, whole = tables.entries(month), tables.is_whole(month)
        if not whole:
            entries.clear()
        aqua = for_platform(month, "aqua")
        later = [
            own for m in (aqua, aqua.after) if month.platform == "terra" for own in tables.overpasses.of(m)
        ]
        fresh: Rows = defaultdict(list)
        redone: set[str] = set()
        saved = time.monotonic()

        def save() -> None:
            self.check_lock()
            tables.save(month, entries, fresh, redone)
            fresh.clear()
            redone.clear()

        try:
            with progress_bar(month.path.stem, len(chosen)) as advance:
                for overpass in chosen:
                    partners = [
                        own for own in later if overpass.start < own.start <= overpass.start + LONGEST_LINK
                    ]
                    held = entries.get(overpass.name, {})
                    entry = self._entry(overpass, partners, held)
                    if keys := {
                        entry[name] for name in ("key", "links_key") if entry[name] != held.get(name)
                    }:
                        for table, rows in self._rows(overpass, partners, entry, keys).items():
                            fresh[table] += rows
                        entries[overpass.name] = entry
                        redone |= keys
                    self.summary.worked += bool(keys)
                    self.summary.already_done += not keys
                    advance(1)
                    if time.monotonic() - saved > _SAVE_S:
                        save()
                        saved = time.monotonic()
        finally:
            if redone or not (whole or chosen) or (whole and tables.has_outdated(month)):
                save()
        return entries

    def _entry(self, overpass: Overpass, partners: list[Overpass], held: Row) -> Row:
        """With no AIS given, matches that were made in these same winds stand."""
        winds_key = self.winds.key(*wind_hours(overpass))
        ais_key = (
            self.ais.key if self.ais else held["ais_key"] if held.get("winds_key") == winds_key else None
        )
        key = hashed(_METHOD, overpass.key, winds_key, ais_key)
        if not self.ais and key != held.get("key"):
            key, ais_key = hashed(_METHOD, overpass.key, winds_key, None), None
        links_key = (
            hashed(_METHOD, overpass.key, winds_key, [own.key for own in partners]) if partners else None
        )
        entry = {"overpass": overpass.name, "granules_key": overpass.key, "winds_key": winds_key}
        return entry | {"ais_key": ais_key, "key": key, "links_key": links_key}

    def _rows(self, overpass: Overpass, partners: list[Overpass], entry: Row, keys: set[str]) -> Rows:
        tracks, cover = self.sightings.tracks(overpass), self.sightings.cover(overpass)
        winds = self.winds.around(box_around(cover.places, REACH_KM), *wind_hours(overpass))
        rows: Rows = defaultdict(list)
        if entry["key"] in keys:
            fleet = self._fleet(cover, winds, 0)
            # A day that AIS covers only in part would give too few chance matches.
            fleets = (self._fleet(cover, winds, days) for days in _OTHER_DAYS if fleet and tracks)
            others = next(
                (own for own in fleets if fleet and own and own.exhaust >= 0.7 * fleet.exhaust), None
            )
            for table, found in match(tracks, cover, winds, fleet, others).items():
                rows[table] = [row | {"key": entry["key"]} for row in found]
        for partner in partners if entry["links_key"] in keys and tracks else ():
            stamp = {"key": entry["links_key"], "aqua_granules_key": partner.key}
            rows["links"] += [
                row | stamp for row in links.link(tracks, self.sightings.tracks(partner), winds)
            ]
        return rows

    def _fleet(self, cover: Cover, winds: Winds, days: int) -> Fleet | None:
        """The ships of so many days later, moved to the day of the overpass."""
        if not (self.ais and winds.blocks):
            return None
        first, last = cover.seconds.min() - 3600 * AGES_H[-1], cover.seconds.max()
        shift = days * _DAY_S
        box = box_around(cover.places, REACH_KM)
        reports = self.ais.reports(box, first - LONGEST_GAP_S + shift, last + LONGEST_GAP_S + shift)
        return (
            fleet_of(reports.assign(seconds=reports["seconds"] - shift), cover, winds)
            if len(reports)
            else None
        )

    def _count(self, month: Month, keys: set[str], tables: ShipTables) -> None:
        ships = tables.read("ships", [month], ["reason", "key"]).to_pylist()
        reasons = Counter(row["reason"] for row in ships if row["key"] in keys)
        self.summary.matched += reasons.pop(None, 0)
        self.summary.unmatched += reasons
        self.summary.links += sum(
            key in keys for key in tables.read("links", [month], ["key"])["key"].to_pylist()
        )
