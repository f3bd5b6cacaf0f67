"""The change at a date in each cell of a map, like for like, and which cells' changes stand out."""

from collections.abc import Iterator
from typing import Any

import geopandas
import numpy as np
import shapely
from scipy import special

from cloudtracks.analysis.basis import warn
from cloudtracks.analysis.completeness.correction import Corrector
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.rate_ratio import change_rows
from cloudtracks.analysis.reading import read_strata
from cloudtracks.analysis.selection import EVERYWHERE, Catalogue, Selection
from cloudtracks.analysis.strata import as_frame
from cloudtracks.analysis.verdicts import FEWEST_YEARS
from cloudtracks.catalogue.sums import PLACE_DEGREES, TILE_DEGREES
from cloudtracks.dates import Day
from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import Region

CELL_DEGREES = (1, 2, PLACE_DEGREES)

_FALSE_DISCOVERIES = 0.05
_COLUMNS = (
    *("lon", "lat", "change_pct", "change_low_pct", "change_high_pct", "p_value", "significant"),
    *("rate_before", "rate_after", "tracks_before", "tracks_after", "years_before", "years_after"),
    *("matched_pct", "raw_change_pct", "correction"),
)


def change_map(
    catalogue: Catalogue,
    day: Day = GLOBAL_SULPHUR_RULE,
    degrees: int = PLACE_DEGREES,
    baseline_years: int | None = None,
    **options: Any,
) -> geopandas.GeoDataFrame:
    """The change in the rate of tracks at a date in each cell of a map, like for like, as `compare` gives it.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        day: The first day of the later period.
        degrees: The side of a cell: 1, 2 or 5. Smaller cells need many more tracks.
        baseline_years: How many years before `day` to compare with, as in `compare`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row and a polygon for each cell that was observed, with its centre in `lon` and `lat`.
        `change_pct` lies between the 95% bounds `change_low_pct` and `change_high_pct`, and is null where
        tracks are too few. `significant` allows for the number of cells: on average, at most 5% of those
        that it marks have not changed. `p_value` is that of the cell alone. If `checked`, every cell has
        the `correction` of the whole map for what the detector missed, and `raw_change_pct` does not.

    Example:
        ```python
        cells = change_map("catalogue", "2020-01-01")
        cells[["lon", "lat", "change_pct", "significant"]]
        ```
    """
    periods = Periods.around(Selection.of(catalogue, **options), day, baseline_years)
    warn(periods.notes + periods.both.warnings)
    return map_periods(periods, degrees)


def map_periods(periods: Periods, degrees: int = PLACE_DEGREES) -> geopandas.GeoDataFrame:
    check_degrees(degrees)
    selection = periods.both
    names = [selection.amount(name) for name in (selection.denominator, selection.numerator, "tracks")]
    corrector = Corrector.of(periods)
    rows, correct = [], corrector.for_parts_of(next(map_parts(selection, PLACE_DEGREES)))
    for region in map_parts(selection, degrees):
        before, after = read_strata(periods.sides, region, list(dict.fromkeys(names)), degrees)
        if not before.sizes["place"]:
            continue
        found = change_rows(before, after, names, periods.day, ["place"])
        for row, west, south in zip(found, before["west"].values, before["south"].values, strict=True):
            if "tracks_before" in row or "tracks_after" in row:
                rows.append(correct(row) | cell_columns(west, south, degrees))
    frame = as_frame(rows, (), _COLUMNS, selection).drop(columns="region")
    frame = frame.astype(dict.fromkeys(_COLUMNS, float)).sort_values(["lat", "lon"], ignore_index=True)
    enough = frame["years_before"] + frame["years_after"] >= FEWEST_YEARS
    frame["p_value"] = np.where(enough, p_values(*frame[list(_COLUMNS[2:5])].to_numpy().T), np.nan)
    frame["significant"] = discoveries(frame["p_value"].to_numpy())
    frame["significant"] = frame["significant"].astype("boolean").where(frame["p_value"].notna())
    return frame.assign(
        checked=bool(corrector.trials), min_score=selection.thresholds[selection.level], **periods.columns
    )


def check_degrees(degrees: int) -> None:
    if degrees not in CELL_DEGREES:
        raise CloudtracksError(f"A map cannot have cells of {degrees}°: give 1, 2 or 5.")


def cell_columns(west: int, south: int, degrees: int) -> dict[str, Any]:
    cell = shapely.box(west, south, west + degrees, south + degrees)
    return {"lon": west + degrees / 2, "lat": south + degrees / 2, "geometry": cell}


def map_parts(selection: Selection, degrees: int) -> Iterator[Region]:
    """Small cells are taken a tile at a time, so that memory does not grow with the map."""
    if degrees == PLACE_DEGREES:
        regions = selection.regions or [EVERYWHERE]
        yield Region("together", selection.area) if len(regions) > 1 else regions[0]
        return
    west, south = np.mgrid[-180:180:TILE_DEGREES, -90:90:TILE_DEGREES].reshape(2, -1)
    tiles = shapely.box(west, south, west + TILE_DEGREES, south + TILE_DEGREES)
    yield from (Region("tile", part) for part in shapely.intersection(tiles, selection.area) if part.area)


def p_values(change_pct: np.ndarray, low_pct: np.ndarray, high_pct: np.ndarray) -> np.ndarray:
    """From the side of each interval that faces no change, so that 0.05 is where it just reaches that.

    It is worked on the square root of the ratio, which stays finite where no track is left.
    """
    ratio, low, high = (np.sqrt(1 + values / 100) for values in (change_pct, low_pct, high_pct))
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.where(ratio < 1, high - ratio, ratio - low)
        return 2 * special.ndtr(special.ndtri(0.025) * abs(ratio - 1) / reach)


def discoveries(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's rule, over the cells that have a p-value."""
    ranked = np.sort(p[np.isfinite(p)])
    passing = ranked[ranked * len(ranked) <= _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1)]
    return p <= passing.max(initial=-1)
