"""The map of track density, above the map of how much was seen."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.maps import density
from cloudtracks.analysis.plots.canvas import degrees, new_figure, units_label
from cloudtracks.analysis.selection import Catalogue
from cloudtracks.ocean import is_ocean

# A cell with less than this share of the median exposure is too noisy to colour.
_THIN = 0.1
_MARGIN_DEGREES = 6
_LAND_PIXELS = 1200


def plot_density(catalogue: Catalogue, **options: Any) -> Figure:
    """A map of the rate of tracks in 1° cells, with a map of how much was seen.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure, centred on the data. The rate is in km of track per million km² of low cloud, unless
        `measure` or `per` says otherwise.

    Example:
        ```python
        plot_density("catalogue", start=2016, end=2016).savefig("density.png")
        ```
    """
    selection = Basis.of(catalogue, **options)
    grid = density(selection)
    seen = grid["ocean_km2"].notnull().to_numpy()
    west, east, south, north = extent = _extent(seen)
    stretch = 1 / np.cos(np.radians((south + north) / 2))
    shape = (north - south) * stretch / (east - west)
    layout = ((10, 1 + 16.5 * shape), 2, 1) if shape < 0.5 else ((12, 1 + 4.6 * min(shape, 1.6)), 1, 2)
    figure, axes = new_figure(selection, "Track density", *layout)
    cut = np.ix_(np.arange(south, north) + 90, (np.arange(west, east) + 180) % 360)
    rate, area = (grid[name].to_numpy()[cut] for name in ("rate", selection.denominator))
    thin = area < _THIN * np.nanmedian(area) if seen.any() else np.zeros(area.shape, bool)
    rate[thin] = np.nan
    positive: np.ndarray = rate[rate > 0]
    top = max(float(np.nanpercentile(positive, 98)), 1e-9) if positive.size else 1

    first, second = axes.flat
    placed: dict[str, Any] = {"origin": "lower", "extent": extent, "interpolation": "nearest"}
    first.imshow(np.where(seen[cut], 0, np.nan), ListedColormap(["#b9bec4"]), **placed)
    rates = first.imshow(rate, "YlOrRd", vmin=0, vmax=top, **placed)
    figure.colorbar(rates, ax=first, label=units_label(selection), extend="max", shrink=0.85)
    first.set_title("Grey: too little seen. White: not observed", fontsize=10)
    looks = second.imshow(area / 1e6, "viridis_r", vmin=0, vmax=None if seen.any() else 1, **placed)
    figure.colorbar(looks, ax=second, label=f"million km² of {selection.per.replace('-', ' ')}", shrink=0.85)
    second.set_title("Exposure in each 1° cell, summed over looks", fontsize=10)
    land = land_mask(extent, _LAND_PIXELS)
    for one in axes.flat:
        _draw_land(one, land, extent)
        one.set_aspect(stretch)
    return figure


def land_mask(extent: tuple[int, int, int, int], columns: int) -> np.ndarray:
    """Rows run from the south. Longitudes may run on past 180°."""
    west, east, south, north = extent
    step = (east - west) / columns
    lon, lat = np.arange(west + step / 2, east, step), np.arange(south + step / 2, north, step)
    return ~is_ocean(*np.meshgrid(((lon + 180) % 360 - 180).astype("f4"), lat.astype("f4")))


def _extent(seen: np.ndarray) -> tuple[int, int, int, int]:
    """West, east, south and north. The map is cut at the widest stretch of longitude that was not seen."""
    rows, columns = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    if not len(rows):
        return -180, 180, -90, 90
    gaps = np.diff(columns, prepend=columns[-1] - 360)
    margin = min(_MARGIN_DEGREES, (int(gaps.max()) - 1) // 2)
    west = int(columns[gaps.argmax()]) - 180 - margin
    south, north = (
        max(int(rows[0]) - 90 - _MARGIN_DEGREES, -90),
        min(int(rows[-1]) - 89 + _MARGIN_DEGREES, 90),
    )
    return west, west + 361 - int(gaps.max()) + 2 * margin, south, north


def _draw_land(axes: Axes, land: np.ndarray, extent: tuple[int, int, int, int]) -> None:
    placed: dict[str, Any] = {"origin": "lower", "extent": extent}
    axes.imshow(np.where(land, 0, np.nan), ListedColormap(["#ded9cc"]), interpolation="nearest", **placed)
    if land.any() and not land.all():
        axes.contour(land, [0.5], colors="#55595e", linewidths=0.4, **placed)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 6, 10]))
    axes.spines[:].set_visible(True)
    axes.xaxis.set_major_formatter(lambda x, _: degrees((x + 180) % 360 - 180, "WE"))
    axes.yaxis.set_major_formatter(lambda y, _: degrees(y, "SN"))
