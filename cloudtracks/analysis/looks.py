"""A region's sums as arrays: how much was seen, and how much track, by time, platform, view and place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Any

import numpy as np
import shapely

from cloudtracks.analysis.selection import EVERYWHERE, PLATFORMS, Selection
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.grids import UNITS
from cloudtracks.catalogue.layout import Month, pending_mark
from cloudtracks.catalogue.reader import read_each, read_file
from cloudtracks.catalogue.sums import GRID, WEEKS
from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import Region

YEAR, SEASON, WEEK, PLATFORM, VIEW, PLACE = range(6)

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Looks:
    """Each amount has the six axes above. An area of zero means not observed."""

    first_year: int
    amounts: Columns


def read_looks(periods: Sequence[Selection], region: Region, amounts: Sequence[str]) -> list[Looks]:
    """A region's looks in each period, over the same places."""
    months = [summed_months(period) for period in periods]
    tables = [_read_region(*pair, region, amounts) for pair in zip(periods, months, strict=True)]
    used = np.zeros(GRID[1] * GRID[2], bool)
    for table in chain(*tables):
        table["place"] = (table["south"].astype(np.int32) + 90) * GRID[2] + table["west"] + 180
        used[table["place"]] = True
    return [_as_arrays(*each, used, amounts) for each in zip(periods, months, tables, strict=True)]


def summed_months(selection: Selection) -> list[Month]:
    """The files of sums/. One that has been lost must not pass for a month that was not observed."""
    months = selection.months("sums")
    known = {month.path.stem for month in months}

    def check(month: Month) -> None:
        path, marker = month.of_table("sums").path, pending_mark(selection.folder, month.path.stem)
        observed = np.nansum(read_file(month, ["ocean_km2"])[0].to_numpy())
        # In this order, as a scan writes the file before it removes its marker.
        if observed and not marker.exists() and not path.exists():
            raise CloudtracksError(f"{path} is missing. Run `cloudtracks verify --repair`.")

    read_each([month for month in selection.months("granules") if month.path.stem not in known], check)
    return months


def span(selection: Selection, months: Sequence[Month]) -> tuple[date, date] | None:
    """The first and last day that were asked for or, failing that, that have files."""
    first = selection.start or (months[0].first if months else selection.end)
    last = selection.end or (months[-1].last if months else selection.start)
    return (first, last) if first and last else None


def is_whole(selection: Selection, month: Month) -> bool:
    return (selection.start or date.min) <= month.first and month.last <= (selection.end or date.max)


def is_of_method(selection: Selection, attributes: Mapping[str, Any]) -> bool:
    """Whether a group of the daily grids may be used. One at format version 1 does not name its method."""
    return selection.method in (None, attributes.get("method", 1))


def read_days(selection: Selection, month: Month, amounts: Sequence[str]) -> Columns:
    """The selected days of a month, in 1° cells. Only the daily grids can part a month."""
    import zarr

    path = month.grids
    damaged = CloudtracksError(
        f"{path} is incomplete. Run `cloudtracks verify --repair`, if no scan is at work."
    )
    first, last = max(selection.start or date.min, month.first), min(selection.end or date.max, month.last)
    days, grids = slice(first.day - 1, last.day), []
    try:
        group = zarr.open_group(str(path), mode="r")
        if not is_of_method(selection, group.attrs):
            days = slice(0, 0)
        for amount in amounts:
            name, _, level = amount.rpartition("_")
            # By the attribute, so that an array which has been lost does not pass for one never written.
            held = UNITS if "method" in group.attrs else ()
            array = group.get_array(sums.stored_name(name, held) if level.isdigit() else amount)
            grids.append(np.asarray(array[int(level), days] if level.isdigit() else array[days]))
    except (FileNotFoundError, KeyError, ValueError, RuntimeError) as error:
        raise damaged from error
    # A lost file reads as NaN, and the arrays are written at the same cells.
    known = np.isfinite(grids[0])
    if any((np.isfinite(grid) != known).any() for grid in grids[1:]):
        raise damaged
    day, view, row, column = seen = np.nonzero(known)
    keys = {"week": sums.week_of(day + days.start, first), "view_class": view}
    keys |= {"south": row - 90, "west": column - 180}
    return keys | {amount: grid[seen] for amount, grid in zip(amounts, grids, strict=True)}


def _read_region(
    selection: Selection, months: Sequence[Month], region: Region, amounts: Sequence[str]
) -> list[Columns]:
    names = _summed_parts(selection, region.geometry)
    shares = np.ones(GRID[1:], np.float32) if region == EVERYWHERE else sums.cell_shares(region.geometry)

    def read(month: Month) -> Columns:
        if is_whole(selection, month):
            return sums.read_sums(month.path, names, shares, amounts, selection.method)
        return sums.in_places(read_days(selection, month, amounts), shares, amounts)

    return read_each(months, read)


def _summed_parts(selection: Selection, area: shapely.Geometry) -> list[str]:
    """The areas with sums of their own that make up this one without overlap, if some do."""
    names, rest = [], area
    known = {sums.ALL: EVERYWHERE.geometry, **selection.named_areas}
    for name, part in sorted(known.items(), key=lambda item: -item[1].area):
        if rest.covers(part):
            names.append(name)
            rest = rest.difference(part)
    return names if rest.is_empty else []


def _as_arrays(
    selection: Selection, months: list[Month], tables: list[Columns], used: np.ndarray, amounts: Sequence[str]
) -> Looks:
    days = span(selection, months)
    years = range(days[0].year, days[1].year + 1) if days else range(0)
    number, places = np.cumsum(used) - 1, int(used.sum())
    shape = (len(years), 12, WEEKS, len(PLATFORMS), GRID[0], places)
    arrays = {amount: np.zeros(shape, np.float32) for amount in amounts}
    for month, table in zip(months, tables, strict=True):
        week = (12 * (month.first.year - years.start) + month.first.month - 1) * WEEKS + table["week"].astype(
            int
        )
        view = (week * len(PLATFORMS) + PLATFORMS.index(month.platform)) * GRID[0] + table["view_class"]
        index = view * places + number[table["place"]]
        for amount, array in arrays.items():
            np.add.at(array.ravel(), index, table[amount])
    return Looks(
        years.start, {name: array[..., : selection.view_classes, :] for name, array in arrays.items()}
    )
