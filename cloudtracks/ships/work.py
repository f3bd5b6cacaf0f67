"""The loop over months and overpasses: what is up to date, and working out what is not."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import pending
from cloudtracks.catalogue.records import Row
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.ships.courses import LONGEST_GAP_S, REACH_KM, Fleet, fleet_of
from cloudtracks.ships.ground import box_around
from cloudtracks.ships.links import link
from cloudtracks.ships.matching import WINDS_NEEDED_H, match
from cloudtracks.ships.overpasses import Overpass, hashed
from cloudtracks.ships.schemas import AGES_H
from cloudtracks.ships.sightings import Cover, Sightings
from cloudtracks.ships.summary import ShipSummary
from cloudtracks.ships.tables import Rows, ShipTables
from cloudtracks.ships.winds import Winds

if TYPE_CHECKING:
    from cloudtracks.ships.ais import AisStore
    from cloudtracks.ships.wind_files import WindFiles

# Raise it with any change that moves the results, so that they are worked out again.
_METHOD = 1
_DAY_S = 86400
_OTHER_DAYS = (-1, 1, -2, 2, -7, 7)
_SAVE_S = 60
_log = logging.getLogger(__name__)


@dataclass
class Work:
    """`paths_key` is a hash of where the winds and the AIS lie."""

    folder: Path
    winds: "WindFiles"
    ais: "AisStore | None"
    paths_key: str
    check_lock: Callable[[], None]
    sightings: Sightings = field(default_factory=Sightings)
    summary: ShipSummary = field(default_factory=ShipSummary)

    def run(self, first: date, last: date) -> ShipSummary:
        tables, behind = ShipTables(self.folder), pending(self.folder)
        tables.remove_partial_files()
        if not (
            months := [own for own in tables.overpasses.months if own.last >= first and own.first <= last]
        ):
            raise CloudtracksError(f"{self.folder} has no scanned granules on those days.")
        for month in months:
            # Its tracks may be newer than its ledger, and would be filed under the old granules' key.
            if (name := month.path.stem) in behind:
                _log.warning("%s is left out: a scan is at work on it, or was stopped there.", name)
                continue
            chosen = [own for own in tables.overpasses.of(month) if first <= own.start.date() <= last]
            self._run_month(tables, month, chosen)
            self._count(tables, month, chosen)
        self.summary.height = self.winds.height
        self.summary.ais_rows = self.ais.rows if self.ais else Counter()
        return self.summary

    def _run_month(self, tables: ShipTables, month: Month, chosen: list[Overpass]) -> None:
        entries = tables.entries(month)
        if not tables.is_whole(month):
            entries.clear()
        fresh: Rows = defaultdict(list)
        redone: set[str] = set()
        saved = time.monotonic()

        def save() -> None:
            self.check_lock()
            tables.save(month, fresh, redone)
            fresh.clear()
            redone.clear()

        try:
            with progress_bar(month.path.stem, len(chosen)) as advance:
                for overpass in chosen:
                    partners, held = tables.overpasses.after(overpass), entries.get(overpass.name, {})
                    entry = self._entry(overpass, partners, held)
                    keys = {entry[name] for name in ("key", "links_key") if entry[name] != held.get(name)}
                    if not keys:
                        self.summary.already_done += 1
                    elif self._is_beyond_files(overpass, held):
                        self.summary.kept += 1
                    else:
                        for table, rows in self._rows(overpass, partners, entry, keys).items():
                            fresh[table] += rows
                        entries[overpass.name] = entry
                        redone |= keys
                        self.summary.worked += 1
                    advance(1)
                    if time.monotonic() - saved > _SAVE_S:
                        save()
                        saved = time.monotonic()
        except BaseException:
            if redone:
                save()
            raise
        if redone or tables.has_outdated(month) or not tables.is_whole(month):
            save()

    def _entry(self, overpass: Overpass, partners: list[Overpass], held: Row) -> Row:
        """With no AIS given, matches that were made in these same winds stand."""
        winds_key = self.winds.key(*overpass.wind_seconds)
        basis = _METHOD, overpass.key, winds_key
        ais_key = self.ais.key if self.ais else None
        if not self.ais and held.get("key") == hashed(*basis, held.get("ais_key")):
            ais_key = held["ais_key"]
        return {
            "overpass": overpass.name,
            "granules_key": overpass.key,
            "paths_key": self.paths_key,
            "ais_key": ais_key,
            "key": hashed(*basis, ais_key),
            "links_key": hashed(*basis, [own.key for own in partners]) if partners else None,
        }

    def _is_beyond_files(self, overpass: Overpass, held: Row) -> bool:
        """Whether it has results from other files, and these are for another time: next year's, say."""
        if not held.get("key") or held["paths_key"] == self.paths_key:
            return False
        start = overpass.start.timestamp()
        if (self.winds.times.index(np.array([start - 3600 * WINDS_NEEDED_H, start])) < 0).any():
            return True
        return bool(self.ais and held["ais_key"] and not self.ais.has_reports(start, max(_OTHER_DAYS)))

    def _rows(self, overpass: Overpass, partners: list[Overpass], entry: Row, keys: set[str]) -> Rows:
        tracks, cover = self.sightings.tracks(overpass), self.sightings.cover(overpass)
        winds = self.winds.around(box_around(cover.places, REACH_KM), *overpass.wind_seconds)
        rows: Rows = defaultdict(list)
        if entry["key"] in keys:
            fleet = self._fleet(cover, winds, 0)
            others = self._other_fleet(cover, winds, fleet) if fleet and tracks else None
            for table, found in match(tracks, cover, winds, fleet, others).items():
                rows[table] = [row | {"key": entry["key"]} for row in found]
        for partner in partners if entry["links_key"] in keys and tracks else ():
            stamp = {"key": entry["links_key"], "aqua_granules_key": partner.key}
            rows["links"] += [row | stamp for row in link(tracks, self.sightings.tracks(partner), winds)]
        return rows

    def _fleet(self, cover: Cover, winds: Winds, days: int) -> Fleet | None:
        """The ships of so many days later, moved to the day of the overpass."""
        if not self.ais:
            return None
        first, last = cover.seconds.min() - 3600 * AGES_H[-1], cover.seconds.max()
        shift, box = days * _DAY_S, box_around(cover.places, REACH_KM)
        reports = self.ais.reports(box, first - LONGEST_GAP_S + shift, last + LONGEST_GAP_S + shift)
        reports["seconds"] -= shift
        return fleet_of(reports, cover, winds) if len(reports) else None

    def _other_fleet(self, cover: Cover, winds: Winds, fleet: Fleet) -> Fleet | None:
        """A day that AIS covers only in part would give too few chance matches."""
        fleets = (self._fleet(cover, winds, days) for days in _OTHER_DAYS)
        return next((own for own in fleets if own and own.exhaust >= 0.7 * fleet.exhaust > 0), None)

    def _count(self, tables: ShipTables, month: Month, chosen: list[Overpass]) -> None:
        keys = {tables.entries(month)[own.name][key] for own in chosen for key in ("key", "links_key")}
        ships, links = (
            tables.read("ships", [month], ["reason", "key"]),
            tables.read("links", [month], ["key"]),
        )
        reasons = Counter(row["reason"] for row in ships.to_pylist() if row["key"] in keys)
        self.summary.matched += reasons.pop(None, 0)
        self.summary.unmatched += reasons
        self.summary.links += sum(key in keys for key in links["key"].to_pylist())
