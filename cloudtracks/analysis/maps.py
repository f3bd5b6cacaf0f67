"""Grids as xarray datasets: the density of tracks, and the daily sums behind it."""

from typing import Any

import numpy as np
import xarray

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.reading import days_of, is_whole, read_days, summed_months
from cloudtracks.analysis.selection import EVERYWHERE, Catalogue, Selection
from cloudtracks.analysis.strata import LEAST_AREA_KM2, MILLION
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.daily import GRID_UNITS, open_daily
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each
from cloudtracks.catalogue.schemas import AMOUNTS, COUNTED, MAPPED, UNITS, VIEW_CLASS_EDGES
from cloudtracks.errors import CloudtracksError

# A month of one platform is 640 MB, if the whole world is asked for.
MAX_GRID_BYTES = 4 << 30


def density(catalogue: Catalogue, **options: Any) -> xarray.Dataset:
    """A map of the rate of tracks, in 1° cells.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        Grids by `lat` and `lon`. `rate` is in km of track per million km² of low cloud, unless `measure` or
        `per` says otherwise. `tracks`, `track_km`, `ocean_km2` and `low_cloud_km2` are the sums behind it.
        Cells that were not observed, or lie outside the regions, are NaN. So is the rate of a cell where
        under 2,500 km² were seen.

    Example:
        ```python
        grid = density("catalogue", start=2016, end=2016)
        grid.rate.sel(lat=slice(25, 45), lon=slice(-155, -125)).mean()
        ```
    """
    selection = Basis.of(catalogue, **options)
    amounts = [selection.amount(name) for name in selection.totals]
    totals = np.zeros((len(amounts), sums.GRID[1] * sums.GRID[2]))

    def read(month: Month) -> np.ndarray:
        if is_whole(selection, month):
            name = sums.CELLS if selection.max_view else sums.MAP
            rows = sums.read_sums(month.path, name, None, amounts, selection.method)
        else:
            rows = read_days(selection, month, amounts)
        cell = (rows["south"].astype(int) + 90) * sums.GRID[2] + rows["west"] + 180
        kept = rows["view_class"] < selection.view_classes
        return np.array([np.bincount(cell, rows[name] * kept, totals.shape[1]) for name in amounts], "f4")

    months = summed_months(selection)
    for start in range(0, len(months), 48):
        totals += np.sum(read_each(months[start : start + 48], read), axis=0, dtype=float)
    shares = sums.cell_shares(selection.area) if selection.regions else 1
    grids = totals.reshape(-1, *sums.GRID[1:]) * shares
    grids[:, grids[amounts.index("ocean_km2")] == 0] = np.nan
    found = xarray.Dataset(
        {
            name: (("lat", "lon"), grid, {"units": UNITS[name]})
            for name, grid in zip(selection.totals, grids, strict=True)
        },
        {"lat": np.arange(-89.5, 90), "lon": np.arange(-179.5, 180)},
        {"min_score": selection.thresholds[selection.level], **_attributes(selection)},
    )
    area = found[selection.denominator]
    rate = MILLION * found[selection.numerator] / area.where(area >= LEAST_AREA_KM2)
    return found.assign(rate=rate.assign_attrs(units=selection.units))


def read_grids(catalogue: Catalogue, **options: Any) -> xarray.Dataset:
    """The daily 1° sums, in the cells that touch the regions. A selection of over 4 GiB is refused.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        Grids by `platform`, `day`, `view_class`, `lat` and `lon`. `ocean_km2` and `low_cloud_km2` are the
        areas seen. `tracks`, `track_km` and `track_km2` go with the low cloud, and the same after `ocean_`
        with the ocean. These are by `score_threshold` too. What was not observed is NaN. A catalogue with
        cloud patterns also has `mapped_km2`, and each pattern's expected area, like `fish_km2`.

    Example:
        ```python
        grids = read_grids("catalogue", regions="-150,25,-130,40", start="2016-06", end="2016-06")
        grids.low_cloud_km2.sum(["platform", "view_class", "lat", "lon"], min_count=1)
        ```
    """
    selection = Selection.of(catalogue, **options)
    selection = Basis.of(selection.changed(regions=selection.regions or [EVERYWHERE]))
    if not (months := summed_months(selection)):
        raise CloudtracksError(f"{selection.folder} has no scanned granule in these months.")
    touched = sums.cell_shares(selection.area) > 0
    rows, columns = touched.any(axis=1), touched.any(axis=0)
    amounts = len(AMOUNTS) + len(MAPPED) * bool(selection.description.patterns)
    if len(months) * 31 * sums.GRID[0] * amounts * 4 * rows.sum() * columns.sum() > MAX_GRID_BYTES:
        raise CloudtracksError(
            f"These grids would take over {MAX_GRID_BYTES >> 30} GiB. Give a region, or a start and an end."
        )
    parts = read_each(months, lambda month: _month_grids(selection, month, touched))
    by_platform = [
        xarray.concat(own, "day").expand_dims(platform=[platform])
        for platform in selection.platforms
        if (own := [part for part, month in zip(parts, months, strict=True) if month.platform == platform])
    ]
    grids = xarray.concat(by_platform, "platform", join="outer")
    grids.attrs = _attributes(selection)
    return grids


def _month_grids(selection: Basis, month: Month, touched: np.ndarray) -> xarray.Dataset:
    rows, columns = (np.flatnonzero(touched.any(axis=axis)) for axis in (1, 0))
    window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    days, views, grids = days_of(selection, month), selection.view_classes, {}
    with open_daily(month) as daily:
        kept = touched[rows][:, columns] & (daily.method == selection.method)
        for name in (*daily.names, *MAPPED.names * daily.mapped):
            levels = (slice(None),) * (name in COUNTED)
            values = daily.read(name, levels, days, window)[..., :views, :, :]
            if name in (daily.names[0], MAPPED.names[0]):  # Patterns have an exposure of their own.
                known = np.isfinite(values)
            elif (np.isfinite(values) != known).any():
                raise ValueError("An array has been lost.")
            values = values[..., rows[:, None] - rows[0], columns - columns[0]]
            axes = ["score_threshold"] * len(levels) + ["day", "view_class", "lat", "lon"]
            grids[name] = axes, np.where(kept, values, np.nan), {"units": GRID_UNITS[name]}
    for name in MAPPED.names if selection.description.patterns else ():
        axes, seen, _ = grids["ocean_km2"]
        grids.setdefault(name, (axes, np.full_like(seen, np.nan), {"units": GRID_UNITS[name]}))
    dates = np.datetime64(month.first) + np.arange(days.start, days.stop).astype("timedelta64[D]")
    labels = {
        "score_threshold": selection.thresholds,
        "day": dates.astype("datetime64[ns]"),
        "view_class": ("view_class", np.arange(views), {"view_zenith_edges_deg": list(VIEW_CLASS_EDGES)}),
        "lat": ("lat", rows - 89.5, {"units": "degrees_north"}),
        "lon": ("lon", columns - 179.5, {"units": "degrees_east"}),
    }
    return xarray.Dataset(grids, labels)


def _attributes(selection: Basis) -> dict[str, str]:
    """netCDF has no booleans."""
    return {name: str(value) for name, value in (selection.provenance | {"method": selection.method}).items()}
