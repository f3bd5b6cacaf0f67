"""Read a selection's sums, month by month, into the arrays of `strata`."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import chain
from math import prod

import numpy as np
import shapely
from xarray import Dataset

from cloudtracks import eca
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.selection import EVERYWHERE, PLATFORMS, Selection
from cloudtracks.analysis.strata import Columns, as_strata, span
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.daily import WORLD, open_daily
from cloudtracks.catalogue.layout import Month, pending_mark
from cloudtracks.catalogue.reader import read_each, read_file
from cloudtracks.catalogue.sums import GRID, PLACE_DEGREES, WEEKS
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION
from cloudtracks.regions import Region

type Reader = Callable[[Month], Columns]


def read_strata(
    periods: Sequence[Basis], region: Region, amounts: Sequence[str], degrees: int = PLACE_DEGREES
) -> list[Dataset]:
    """A region's sums in each period, over the same places. An area of zero means not observed."""
    return read_places(periods, amounts, lambda period: region_reader(period, region, amounts, degrees))


def read_zones(periods: Sequence[Basis], amounts: Sequence[str]) -> list[Dataset]:
    """As `read_strata`, around the control area. A place is the part of a 5° cell in one `zone`."""

    def reader(period: Basis) -> Reader:
        return lambda month: _read_zone_rows(period, month, amounts)

    return read_places(periods, amounts, reader, by_zone=True)


def read_places(
    periods: Sequence[Basis],
    amounts: Sequence[str],
    reader: Callable[[Basis], Reader],
    by_zone: bool = False,
    kinds: Sequence[str] = (),
) -> list[Dataset]:
    months = [summed_months(period) for period in periods]
    tables = [read_each(own, reader(period)) for period, own in zip(periods, months, strict=True)]
    used = np.zeros((eca.ZONES if by_zone else 1, *GRID[1:]), bool)
    for table in chain(*tables):
        place = table["zone"] if by_zone else 0, table["south"].astype(int) + 90, table["west"] + 180
        table["place"] = np.ravel_multi_index(place, used.shape).astype(np.int32)
        used.ravel()[table["place"]] = True
    zone, row, column = np.nonzero(used)
    labels = {"zone": ("place", zone), "south": ("place", row - 90), "west": ("place", column - 180)}
    return [
        _stacked(*each, used.ravel(), amounts, kinds).assign_coords(labels)
        for each in zip(periods, months, tables, strict=True)
    ]


def summed_months(selection: Selection) -> list[Month]:
    """The files of its `sums_table`. A lost one must not pass for a month that was not observed."""
    months = selection.months(table := selection.sums_table)
    area = "mapped_km2" if selection.mapped else "ocean_km2"
    known = {month.path.stem for month in months}

    def check(month: Month) -> None:
        path, marker = month.of_table(table).path, pending_mark(selection.folder, month.path.stem)
        granules = sums.summed_granules(read_file(month, ["ocean_km2", "mapped_km2", "method"]))
        observed = np.nansum(granules[area].to_numpy())
        # In this order, as a scan writes the file before it removes its marker.
        if observed and not marker.exists() and not path.exists():
            raise CloudtracksError(f"{path} is missing. Run `cloudtracks verify --repair`.")

    read_each([month for month in selection.months("granules") if month.path.stem not in known], check)
    return months


def is_whole(selection: Basis, month: Month) -> bool:
    return (selection.start or date.min) <= month.first and month.last <= (selection.end or date.max)


def days_of(selection: Basis, month: Month) -> slice:
    """The selected days of a month, counted from 0."""
    first, last = max(selection.start or date.min, month.first), min(selection.end or date.max, month.last)
    return slice(first.day - 1, last.day)


def read_days(selection: Basis, month: Month, amounts: Sequence[str]) -> Columns:
    """The selected days of a month, in 1° cells. Only the daily grids can part a month."""
    grids = []
    with open_daily(month) as daily:
        days = days_of(selection, month) if daily.method == selection.method else slice(0, 0)
        for amount in amounts:
            name, _, level = amount.rpartition("_")
            name, levels = (name, (int(level),)) if level.isdigit() else (amount, ())
            grids.append(daily.read(name, levels, days, WORLD))
        # A lost file reads as NaN, and the arrays are written at the same cells.
        known = np.isfinite(grids[0])
        if any((np.isfinite(grid) != known).any() for grid in grids[1:]):
            raise ValueError("An array has been lost.")
    day, view, row, column = seen = np.nonzero(known)
    keys = {"week": sums.week_of(day + days.start, month.first), "view_class": view}
    keys |= {"south": row - 90, "west": column - 180}
    return keys | {amount: grid[seen] for amount, grid in zip(amounts, grids, strict=True)}


def region_reader(
    selection: Basis, region: Region, amounts: Sequence[str], degrees: int, kinds: Sequence[str] = ()
) -> Reader:
    usual = degrees == PLACE_DEGREES
    zoned = selection.description.format_version == FORMAT_VERSION and not selection.mapped
    if usual and zoned and region.name == eca.NAME and region.geometry.equals(eca.area()):
        return lambda month: _read_zone_rows(selection, month, amounts, eca.INNER_ZONES)
    names = _summed_parts(selection, region.geometry) if usual else []
    shares = np.ones(GRID[1:], np.float32) if region == EVERYWHERE else sums.cell_shares(region.geometry)

    def read(month: Month) -> Columns:
        if is_whole(selection, month):
            return sums.read_sums(month.path, names, shares, amounts, selection.method, degrees, kinds)
        return sums.in_places(read_days(selection, month, amounts), shares, amounts, degrees)

    return read


def _read_zone_rows(
    selection: Basis, month: Month, amounts: Sequence[str], zones: int = eca.ZONES
) -> Columns:
    rows = sums.read_sums(month.path, sums.ZONES, None, amounts, selection.method)
    days = days_of(selection, month)
    kept = (rows["zone"] < zones) & (rows["day"] >= days.start) & (rows["day"] < days.stop)
    return {name: values[kept] for name, values in rows.items()}


def _summed_parts(selection: Basis, area: shapely.Geometry) -> list[str]:
    """The areas with sums of their own that make up this one without overlap, if some do."""
    names, rest = [], area
    named = sums.pattern_areas(selection.description) if selection.mapped else selection.named_areas
    known = {sums.ALL: EVERYWHERE.geometry, **named}
    for name, part in sorted(known.items(), key=lambda item: -item[1].area):
        if rest.covers(part):
            names.append(name)
            rest = rest.difference(part)
    return names if rest.is_empty else []


def _stacked(
    selection: Basis,
    months: list[Month],
    tables: list[Columns],
    used: np.ndarray,
    amounts: Sequence[str],
    kinds: Sequence[str],
) -> Dataset:
    """This empties `tables` as it goes, since they are as large as the result."""
    days = span(selection, months)
    years = range(days[0].year, days[1].year + 1) if days else range(0)
    number, places = np.cumsum(used) - 1, int(used.sum())
    shape = (len(years), 12, WEEKS, len(PLATFORMS), GRID[0], places)
    arrays = {amount: np.zeros((len(kinds) or 1, *shape), np.float32) for amount in amounts}
    for month, table in zip(months, tables, strict=True):
        weeks_before = (12 * (month.first.year - years.start) + month.first.month - 1) * WEEKS
        week = weeks_before + table["week"].astype(int)
        view = (week * len(PLATFORMS) + PLATFORMS.index(month.platform)) * GRID[0] + table["view_class"]
        index = view * places + number[table["place"]]
        if kinds:
            index += table["kind"].astype(int) * prod(shape)
        for amount, array in arrays.items():
            np.add.at(array.ravel(), index, table[amount])
        table.clear()
    arrays = {name: np.moveaxis(array, 0, -1) if kinds else array[0] for name, array in arrays.items()}
    return as_strata(arrays, years, kinds).isel(view_class=slice(selection.view_classes))
