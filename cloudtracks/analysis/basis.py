"""What a rate rests on: its ground, its one method, and the granules that it has to do without."""

import logging
from collections.abc import Callable, Hashable
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.layout import UNNAMED, Month, exists, public_file, update_command
from cloudtracks.catalogue.reader import read_each, read_file, read_public, reading
from cloudtracks.catalogue.schemas import GRANULES, UNFINISHED
from cloudtracks.formats import METHOD
from cloudtracks.regions import Region

_LISTED = ["granule_id", "time", "status", "ocean_km2", "mapped_km2", "method", "bbox"]
_log = logging.getLogger(__name__)


class Basis(Selection):
    """A selection on its default ground, held to the newest method that the ledger shows there.

    It serves one question, or one report. Its copies share what it has read, so a later scan or review is
    not seen.

    Attributes:
        method: The method of the granules that count.
        days: Their days.
        other_method: The ids of the selected granules that cannot count, as `other_days` are their days.
        by_default: No region was given, so the scanned ones stand in.
        warnings: What is left out, for the user.
    """

    def __init__(self, given: Selection) -> None:
        given.refuse_pattern()
        self.by_default = not given.regions and bool(given.scanned)
        self.kept: dict[Hashable, Any] = {}
        vars(self).update(vars(given))  # A Basis that is given keeps those two.
        if self.by_default and not self.regions:
            # Granules reach far beyond the regions that they were fetched for, onto ground that nobody chose.
            (name, area), *others = self.scanned.items()
            if others:
                name, area = "scanned", shapely.union_all(list(self.scanned.values()))
            self.regions = [Region(name, area)]
        granules = self.granules()
        inside, methods = granules["inside"].to_numpy(), granules["method"].to_numpy()
        self.method = int(methods[inside].max(initial=0)) or METHOD
        used = inside & (methods == self.method) & granules["summed"].to_numpy()
        other = inside & (methods > 0) & ~used
        days = granules["time"].cast(pa.date32()).to_numpy()
        self.days, self.other_days = days[used], days[other]
        self.other_method = granules["granule_id"].filter(other).combine_chunks()
        elsewhere = int((~inside & (methods > 0)).sum())
        self.warnings = _unfinished(granules.filter(inside)) + self._left_out(elsewhere)

    @classmethod
    def of(cls, catalogue: Catalogue, **options: Any) -> "Basis":
        """What it leaves out is logged, unless the caller has the basis already."""
        if not isinstance(selection := Selection.of(catalogue, **options), Basis):
            selection = cls(selection)
            warn(selection.warnings)
        return selection

    def once[T](self, key: Hashable, work: Callable[[], T]) -> T:
        """Copies share the result, so `key` has to name every option that it depends on."""
        if key not in self.kept:
            self.kept[key] = work()
        return self.kept[key]

    def recent[T](self, name: str, key: Hashable, work: Callable[[], T]) -> T:
        """As `once`, for large results. Only the last two of each `name` are kept."""
        held: dict[Hashable, T] = self.once(name, dict)
        result = held.pop(key) if key in held else work()
        held[key] = result
        if len(held) > 2:
            del held[next(iter(held))]
        return result

    @property
    def cut(self) -> tuple[Hashable, ...]:
        """What a region's sums depend on, for the key of a result."""
        return self.start, self.end, self.platforms, self.max_view, self.method, self.mapped, self.pattern

    def span(self, first: date, last: date) -> tuple[date, date] | None:
        """The first and last day that was observed between these."""
        days = self.days[(self.days >= np.datetime64(first)) & (self.days <= np.datetime64(last))]
        return (days.min().item(), days.max().item()) if len(days) else None

    def divided_by(self, day: date) -> bool:
        """Whether granules of any method lie on both sides of a day."""
        earlier = np.concatenate([self.days, self.other_days]) < np.datetime64(day)
        return bool(earlier.any() and not earlier.all())

    def granules(self) -> pa.Table:
        """The ledger of the selected days and platforms, and the files whose day is unknown.

        `inside`: a granule may touch the regions. `summed`: its month's sums hold it.
        """
        key = (*self.regions, self.platforms, self.start, self.end)
        return self.recent("granules", key, self._read_granules)

    def _read_granules(self) -> pa.Table:
        months = self.months("granules")
        held: dict[Path, pa.Table] = self.once("ledgers", dict)
        unread = [month for month in months if month.path not in held]
        found = read_each(unread, lambda month: _with_methods(read_file(month, _LISTED)))
        held.update(zip((month.path for month in unread), found, strict=True))
        ledgers = [held[month.path] for month in months]
        mixed = len({method for ledger in ledgers for method in np.unique(ledger["method"])} - {0}) > 1
        shapely.prepare(area := self.area)
        touched: dict[Path, np.ndarray] = self.once(
            ("touched", area.wkb if self.regions else None, mixed), dict
        )
        for month, ledger in zip(months, ledgers, strict=True):
            if month.path not in touched:
                every = np.ones(len(ledger), bool)
                touched[month.path] = _touching(month, ledger, area, mixed) if self.regions else every
        inside = [touched[month.path] for month in months]
        undated = GRANULES.empty_table().select(_LISTED)
        if exists(path := public_file(self.folder, "granules", UNNAMED)):
            with reading(path):
                undated = read_public(path, _LISTED)[0]
        granules = pa.concat_tables([*ledgers, _with_methods(undated)]).combine_chunks()
        granules = granules.append_column("inside", [np.concatenate([*inside, np.ones(len(undated), bool)])])
        return granules.filter(self.in_time | compute.field("time").is_null())

    def _left_out(self, elsewhere: int) -> list[str]:
        warnings = []
        if self.by_default and elsewhere:
            warnings.append(
                f"Left out: {_count(elsewhere)} wholly outside the scanned regions. See `--region all`."
            )
        if older := len(self.other_method):
            warnings.append(
                f"Left out: {_count(older)} of an older method, as methods cannot be compared. "
                f"{update_command(self.folder)} brings them up to date from the store."
            )
        if self.method < METHOD:
            warnings.append(
                f"These numbers are by method {self.method}, which misjudges low cloud. "
                f"{update_command(self.folder)} brings the catalogue up to date from the store."
            )
        return warnings


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        _log.warning("%s", warning)


def _with_methods(granules: pa.Table) -> pa.Table:
    methods = sums.methods_of(granules)
    granules = granules.drop_columns(["ocean_km2", "method"]).append_column("method", pa.array(methods))
    return granules.append_column("summed", pa.array(methods == methods.max(initial=1)))


def _touching(month: Month, granules: pa.Table, area: shapely.Geometry, exact: bool) -> np.ndarray:
    """Footprints are slow to read, so bounds decide, unless a granule failed or methods are mixed."""
    west, south, east, north = (column.to_numpy() for column in granules["bbox"].flatten())
    near = np.zeros(len(granules), bool)
    for left, bottom, right, top in shapely.bounds(shapely.get_parts(area)):
        near |= (east >= left) & (west <= right) & (north >= bottom) & (south <= top)
    unfinished = compute.is_in(granules["status"], pa.array(UNFINISHED)).to_numpy()
    # Bounds that span the world, of a granule across 180°, would touch a region on the far side of it.
    misleading = (east - west > 180) & (max(-area.bounds[0], area.bounds[2]) < 180)
    if len(unsure := np.flatnonzero(near & (unfinished | misleading | exact))):
        outlines = read_file(month, ["granule_id", "geometry"])
        # By name, as a scan may have replaced the file since.
        rows = compute.index_in(granules["granule_id"].take(unsure), outlines["granule_id"])
        near[unsure] = shapely.intersects(area, shapely.from_wkb(outlines["geometry"].take(rows).to_numpy()))
    return near | np.isnan(west)


def _unfinished(granules: pa.Table) -> list[str]:
    rows = granules.filter(compute.field("status").isin(UNFINISHED))
    searches = compute.match_substring(rows["granule_id"], ".search.").to_numpy()
    statuses = rows["status"].to_numpy()[~searches]
    parts = [
        f"{_count(n, f'{status} granule')}"
        for status in UNFINISHED[::-1]
        if (n := (statuses == status).sum())
    ]
    if searches.any():
        parts.append(f"{_count(searches.sum(), 'day')} of failed search")
    return [f"Not observed: {', '.join(parts)}. `cloudtracks status` says why."] if parts else []


def _count(number: int, thing: str = "granule") -> str:
    return f"{number:,} {thing}{'s' * int(number != 1)}"
