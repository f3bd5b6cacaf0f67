"""An overpass is a run of scanned granules. Tracks are matched one to one within it, so it is done whole."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path

from pyarrow import compute

from cloudtracks.catalogue.layout import Month, partition_of
from cloudtracks.catalogue.reader import list_months, read_file
from cloudtracks.catalogue.records import Row
from cloudtracks.ships.schemas import AGES_H

# Orbits are 99 minutes apart, and at most 50 of those are in daylight.
_LONGEST_GAP = timedelta(minutes=30)
# Aqua follows Terra by 1.5 hours in the far north, and by 4.5 in the far south. An orbit is added to that.
_LONGEST_LINK = timedelta(hours=6.5)
_COLUMNS = ["granule_id", "time", "status", "source", "method", "n_scans", "ocean_km2"]


def hashed(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Overpass:
    """`month` is that of its first granule, and its results are filed there."""

    month: Month
    granules: list[Row]

    @property
    def name(self) -> str:
        return self.granules[0]["granule_id"]

    @property
    def start(self) -> datetime:
        return self.granules[0]["time"]

    @property
    def end(self) -> datetime:
        return self.granules[-1]["time"] + timedelta(minutes=5)

    @property
    def wind_seconds(self) -> tuple[float, float]:
        """The first and last second of the wind that it needs, since 1970."""
        ahead = _LONGEST_LINK if self.month.platform == "terra" else timedelta(0)
        return self.start.timestamp() - 3600 * AGES_H[-1], (self.end + ahead).timestamp()

    @cached_property
    def key(self) -> str:
        return hashed([(granule["source"], granule["method"]) for granule in self.granules])


class Overpasses:
    """Those of a catalogue, by month."""

    def __init__(self, folder: Path) -> None:
        self.months = list_months(folder, "granules")
        self._listed = {month.path for month in self.months}
        self._of = lru_cache(maxsize=12)(self._group)
        self._scanned = lru_cache(maxsize=12)(self._read)

    def of(self, month: Month) -> list[Overpass]:
        return self._of(month.of_table("granules"))

    def of_aqua(self, terra: Month) -> list[Overpass]:
        """Those that may follow one of Terra's in this month."""
        aqua = replace(terra, path=terra.path.with_stem(partition_of("aqua", terra.first)), platform="aqua")
        return self.of(aqua) + self.of(aqua.after)

    def after(self, overpass: Overpass) -> list[Overpass]:
        """Aqua's, which may show the tracks of this one of Terra's again."""
        later = self.of_aqua(overpass.month) if overpass.month.platform == "terra" else []
        return [own for own in later if overpass.start < own.start <= overpass.start + _LONGEST_LINK]

    def _group(self, month: Month) -> list[Overpass]:
        granules = [row for own in (month.before, month, month.after) for row in self._scanned(own)]
        runs: list[list[Row]] = []
        for granule in granules:
            if not runs or granule["time"] - runs[-1][-1]["time"] > _LONGEST_GAP:
                runs.append([])
            runs[-1].append(granule)
        return [Overpass(month, run) for run in runs if month.first <= run[0]["time"].date() <= month.last]

    def _read(self, month: Month) -> list[Row]:
        if month.path not in self._listed:
            return []
        seen = (compute.field("status") == "ok") & (compute.field("ocean_km2") > 0)
        return read_file(month, _COLUMNS).filter(seen).sort_by("time").to_pylist()
