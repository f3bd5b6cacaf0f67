"""What a rate rests on: its ground, its one method, and the granules that it has to do without."""

import logging
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.rows import in_time
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.layout import UNNAMED, Month, public_file, update_command
from cloudtracks.catalogue.reader import read_each, read_file, read_public, reading
from cloudtracks.catalogue.schemas import GRANULES, UNFINISHED
from cloudtracks.formats import METHOD
from cloudtracks.regions import Region

_LISTED = ["granule_id", "time", "status", "ocean_km2", "method", "bbox"]
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Basis:
    """`days` are those of the granules that count. `other_method` names the selected ones that cannot.

    `by_default`: no region was given, so the scanned ones stand in. `warnings` say what is left out.
    """

    method: int
    days: np.ndarray
    other_method: pa.Array
    other_days: np.ndarray
    by_default: bool
    warnings: list[str]

    def span(self, first: date, last: date) -> tuple[date, date] | None:
        """The first and last day that was observed between these."""
        days = self.days[(self.days >= first) & (self.days <= last)]
        return (days.min().item(), days.max().item()) if len(days) else None


def for_rates(catalogue: Catalogue, **options: Any) -> Selection:
    """The selection with its basis. What that leaves out is logged, unless the caller has it already."""
    if not (selection := Selection.of(catalogue, **options)).basis:
        selection = with_basis(selection)
        warn(warnings_of(selection))
    return selection


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        _log.warning("%s", warning)


def warnings_of(selection: Selection) -> list[str]:
    return selection.basis.warnings if selection.basis else []


def _on_scanned_ground(selection: Selection) -> Selection:
    """Granules reach far beyond the regions that they were fetched for, onto ground that nobody chose."""
    if selection.regions or not selection.scanned:
        return selection
    (name, area), *others = selection.scanned.items()
    if others:
        name, area = "scanned", shapely.union_all(list(selection.scanned.values()))
    return selection.changed(regions=[Region(name, area)])


def with_basis(given: Selection) -> Selection:
    """The selection on its default ground, held to the newest method that it has."""
    selection = _on_scanned_ground(given)
    by_default = given.basis.by_default if given.basis else selection is not given
    granules = list_granules(selection)
    inside, methods = granules["inside"].to_numpy(), granules["method"].to_numpy()
    method = int(methods[inside].max(initial=0)) or METHOD
    used = inside & (methods == method) & granules["summed"].to_numpy()
    other = inside & (methods > 0) & ~used

    warnings = _unfinished(granules.filter(inside))
    if by_default and (elsewhere := int((~inside & (methods > 0)).sum())):
        warnings.append(
            f"Left out: {_count(elsewhere)} wholly outside the scanned regions. See `--region all`."
        )
    update = update_command(selection.folder) if other.any() or method < METHOD else ""
    if other.any():
        warnings.append(
            f"Left out: {_count(int(other.sum()))} of an older method, as methods cannot be compared. "
            f"{update} brings them up to date from the store."
        )
    if method < METHOD:
        warnings.append(
            f"These numbers are by method {method}, which misjudges low cloud. "
            f"{update} brings the catalogue up to date from the store."
        )
    days = granules["time"].cast(pa.date32()).to_numpy()
    names = granules["granule_id"].filter(other).combine_chunks()
    return selection.changed(basis=Basis(method, days[used], names, days[other], by_default, warnings))


def list_granules(selection: Selection) -> pa.Table:
    """The ledger of the selected days and platforms, and the files whose day is unknown.

    `inside`: a granule may touch the regions. `summed`: its month's sums hold it.
    """
    months = selection.months("granules")
    unread = [month for month in months if month.path not in selection.ledgers]
    found = read_each(unread, lambda month: _with_methods(read_file(month, _LISTED)))
    selection.ledgers.update(zip((month.path for month in unread), found, strict=True))
    newest = max(
        (compute.max(selection.ledgers[month.path]["method"]).as_py() or 0 for month in months), default=0
    )
    mixed = any(
        np.any((methods > 0) & (methods < newest))
        for methods in (selection.ledgers[month.path]["method"].to_numpy() for month in months)
    )
    area = selection.area
    shapely.prepare(area)
    tables = []
    for month in months:
        granules = selection.ledgers[month.path]
        inside = (
            _touching(month, granules, area, mixed) if selection.regions else np.ones(len(granules), bool)
        )
        tables.append(granules.append_column("inside", pa.array(inside)).filter(in_time(selection)))
    undated = GRANULES.empty_table().select(_LISTED)
    if (path := public_file(selection.folder, "granules", UNNAMED)).exists():
        with reading(path):
            undated = read_public(path, _LISTED)[0]
    undated = _with_methods(undated).append_column("inside", pa.array(np.ones(len(undated), bool)))
    return pa.concat_tables([*tables, undated])


def bounds_of(granules: pa.Table) -> list[np.ndarray]:
    """West, south, east and north. They are NaN where the footprint is unknown."""
    return [column.to_numpy() for column in granules["bbox"].flatten()]


def _with_methods(granules: pa.Table) -> pa.Table:
    methods = sums.methods_of(granules)
    granules = granules.drop_columns(["ocean_km2", "method"]).append_column("method", pa.array(methods))
    return granules.append_column("summed", pa.array(methods == methods.max(initial=1)))


def _touching(month: Month, granules: pa.Table, area: shapely.Geometry, exact: bool) -> np.ndarray:
    """Footprints are slow to read, so bounds decide, unless a granule failed or methods are mixed."""
    west, south, east, north = bounds_of(granules)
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
