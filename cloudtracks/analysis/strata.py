"""A region's sums with named axes, and the groups that a result's rows take of them.

A stratum is one 5° place, in one calendar month, seen by one platform in one class of view angle. Rates are
compared only within strata, so that a change in coverage is not taken for a change in tracks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any

import geopandas
import numpy as np
import pandas
from xarray import Dataset, Variable, dot

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.selection import EVERYWHERE, PLATFORMS, choices
from cloudtracks.catalogue.layout import Month
from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import DEFAULT_REGIONS, Region

TIME = ("year", "season", "week")
# Sums that are split by pattern have that axis too, after these.
AXES = (*TIME, "platform", "view_class", "place")
# The axes along which each word of `by` parts the sums.
GROUPINGS = {
    "month": ("year", "season"),
    "year": ("year",),
    "season": ("season",),
    "view": ("view_class",),
    "platform": ("platform",),
    "pattern": ("pattern",),
}
MILLION = 1e6
# A rate needs this much area. On less, one end of one track would decide it.
LEAST_AREA_KM2 = 2500
# A ratio of rates needs this much `evidence`, which keeps the chance error of its logarithm under a half.
FEWEST_TRACKS = 4

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Group:
    """A row of a result: its labels, and the part of each grouped axis that it takes."""

    labels: dict[str, Any]
    slices: dict[str, slice]

    def of(self, values: Variable) -> np.ndarray:
        return values.data[tuple(self.slices.get(str(axis), slice(None)) for axis in values.dims)]

    def by_week(self, values: Variable) -> np.ndarray:
        """By year, season and week. `values` has no other axes but the grouped ones."""
        part = self.of(values)
        return part.reshape(part.shape[: len(TIME)])


def span(selection: Basis, months: Sequence[Month]) -> tuple[date, date] | None:
    """The first and last day that were asked for or, failing that, that have files."""
    first = selection.start or (months[0].first if months else selection.end)
    last = selection.end or (months[-1].last if months else selection.start)
    return (first, last) if first and last else None


def as_strata(amounts: Columns, years: Sequence[int], kinds: Sequence[str] = ()) -> Dataset:
    """Name the axes of arrays that have them in the order of AXES, and then one for any `kinds`."""
    labels = {"year": np.array(years, int), "season": np.arange(1, 13), "platform": list(PLATFORMS)}
    patterns = {"pattern": list(kinds)} if kinds else {}
    return Dataset({name: ((*AXES, *patterns), array) for name, array in amounts.items()}, labels | patterns)


def regions_for(selection: Basis, by: Sequence[str]) -> list[Region]:
    """Those given; else, by region, each scanned or default one; else the scanned ones as one, or all."""
    if (selection.regions and not selection.by_default) or "region" not in by:
        return selection.regions or [EVERYWHERE]
    areas = selection.scanned or {name: selection.named_areas[name] for name in DEFAULT_REGIONS}
    return [Region(name, area) for name, area in areas.items()]


def groupings(by: str | Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    words = choices("grouping", by, known)
    if "month" in words and {"year", "season"} & set(words):
        raise CloudtracksError("A month has one year and one season: group by month, or by those two.")
    return words


def grouped_axes(by: Sequence[str]) -> list[str]:
    known = GROUPINGS | {"place": ("place",)}
    return list(dict.fromkeys(axis for key in by for axis in known.get(key, ())))


def groups(strata: Dataset, by: Sequence[str], platforms: Sequence[str]) -> Iterator[Group]:
    axes = grouped_axes(by)
    for cells in product(*(enumerate(strata[axis].values.tolist()) for axis in axes)):
        labels = {axis: label for axis, (_, label) in zip(axes, cells, strict=True)}
        if "month" in by:
            labels["month"] = pandas.Timestamp(labels.pop("year"), labels.pop("season"), 1)
        if "platform" not in labels or labels["platform"] in platforms:
            yield Group(labels, {axis: slice(at, at + 1) for axis, (at, _) in zip(axes, cells, strict=True)})


def as_frame(
    rows: list[dict[str, Any]], by: Sequence[str], columns: Sequence[str], selection: Basis
) -> geopandas.GeoDataFrame:
    """What a row lacks is null. Months outside the selection's `span` are left out."""
    keys = ("view_class" if key == "view" else key for key in by if key in GROUPINGS)
    names = ["region", *keys, *columns, "geometry"]
    frame = pandas.DataFrame(rows, columns=names)
    if "month" in by and (days := span(selection, selection.months(selection.sums_table))):
        first, last = map(pandas.Timestamp, (days[0].replace(day=1), days[1]))
        frame = frame[frame["month"].between(first, last)].reset_index(drop=True)
    shapes = geopandas.GeoSeries(frame.pop("geometry"), crs=4326)
    return geopandas.GeoDataFrame(
        frame.assign(units=selection.units, method=selection.method, **selection.provenance), geometry=shapes
    )


def evidence(tracks: Variable, part: Variable) -> Variable:
    """How much a stratum's tracks say of one part of its exposure against the rest, in tracks.

    It is the number due in that part if the part is small, and a quarter of them all if it is a half.
    """
    return part * tracks * (1 - part)


def share(part: Variable, whole: Variable) -> Variable:
    """part / whole, and zero where there is no whole."""
    return part / whole.copy(data=np.where(whole.data > 0, whole.data, np.inf).astype(whole.dtype))


def total(values: Variable, *axes: str) -> Variable:
    """The sum along these axes. Nothing here is NaN, and looking for it would copy the array."""
    return values.reduce(np.sum, axes)


def total_by(values: Variable, axes: Sequence[str]) -> Variable:
    """The sum along all other axes."""
    return total(values, *(axis for axis in (*AXES, "pattern") if axis in values.dims and axis not in axes))


def weekly(values: Variable, weights: Variable, axes: Sequence[str]) -> Variable:
    """The weighted sum for each week and each cell of these axes, without the product in memory."""
    others = [axis for axis in AXES if axis not in (*TIME, *axes)]
    return dot(values, weights, dim=others).astype(float)
