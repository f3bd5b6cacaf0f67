"""The map of track density, beside the map of how much was seen."""

import geopandas
import numpy as np

from cloudtracks.analysis.charts.framing import new_chart
from cloudtracks.analysis.charts.parts import Chart, Extent, MapPanel
from cloudtracks.analysis.maps import density
from cloudtracks.analysis.question import Question
from cloudtracks.catalogue.sums import GRID

# A cell with less than this share of the median exposure is too noisy to colour.
_THIN = 0.1
_MARGIN_DEGREES = 6
# A map that is less tall than this, for its width, gets a row to itself.
WIDE = 0.5


def density_chart(question: Question) -> Chart:
    selection = question.basis
    grid = density(selection)
    numbers = grid.to_dataframe().dropna(subset="ocean_km2").reset_index().assign(units=selection.units)
    if not (seen := grid["ocean_km2"].notnull().to_numpy()).any():
        return new_chart(selection, "Track density", [], numbers)
    extent = extent_of(seen)
    rate, area = (cut(grid[name].to_numpy(), extent) for name in ("rate", selection.denominator))
    rate[area < _THIN * np.nanmedian(area)] = np.nan
    positive: np.ndarray = rate[rate > 0]
    top = max(float(np.nanpercentile(positive, 98)), 1e-9) if positive.size else 1
    thin, most = cut(seen, extent) & np.isnan(rate), float(np.nanmax(area)) / 1e6 or 1
    exposure = f"million km² of {selection.per.replace('-', ' ')}"
    panels = [
        MapPanel("Rate in each 1° cell", selection.units, extent, rate, (0, top), "YlOrRd", thin),
        MapPanel("Area seen, summed over looks", exposure, extent, area / 1e6, (0, most), "viridis_r"),
    ]
    caption = "Grey cells were seen too little, and white ones not at all."
    columns = 1 if panels[0].shape < WIDE else 2
    return new_chart(selection, "Track density", panels, numbers, caption=caption, columns=columns)


def on_grid(cells: geopandas.GeoDataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """A column of a table of cells as a grid of 1° cells, and which of those the table covers."""
    values, seen = np.full(GRID[1:], np.nan), np.zeros(GRID[1:], bool)
    for (west, south, east, north), value in zip(cells.bounds.to_numpy(int), cells[column], strict=True):
        at = slice(south + 90, north + 90), slice(west + 180, east + 180)
        values[at], seen[at] = value, True
    return values, seen


def cut(world: np.ndarray, extent: Extent) -> np.ndarray:
    """The part of a grid of 1° cells."""
    west, east, south, north = extent
    return world[np.ix_(np.arange(south, north) + 90, (np.arange(west, east) + 180) % 360)]


def extent_of(seen: np.ndarray) -> Extent:
    """Around some 1° cells. The map is cut at the widest stretch of longitude that was not seen."""
    rows, columns = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    gaps = np.diff(columns, prepend=columns[-1] - 360)
    margin = min(_MARGIN_DEGREES, (int(gaps.max()) - 1) // 2)
    west = int(columns[gaps.argmax()]) - 180 - margin
    south = max(int(rows[0]) - 90 - _MARGIN_DEGREES, -90)
    north = min(int(rows[-1]) - 89 + _MARGIN_DEGREES, 90)
    return west, west + 361 - int(gaps.max()) + 2 * margin, south, north
