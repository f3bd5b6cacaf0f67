"""sums/: a month's exposure and tracks, added up so that twenty years can be read in seconds.

One file holds the numerators and the denominators, so a reader never sees one ahead of the other.
"""

import calendar
import json
from collections.abc import Container, Iterator, Sequence
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import parquet

from cloudtracks import eca
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.parts import open_part
from cloudtracks.catalogue.schemas import AMOUNTS, SCORE_LEVELS, SUMS, VIEW_CLASS_EDGES
from cloudtracks.regions import DEFAULT_REGIONS, Area
from cloudtracks.storage import files

# View class, latitude and longitude, in 1° cells from 90°S and 180°W.
GRID = (len(VIEW_CLASS_EDGES) + 1, 180, 360)
WEEKS = 4
PLACE_DEGREES = 5
TILE_DEGREES = 30
ALL, CELLS, MAP, ZONES = "all", "cells", "map", "zones"
# Day of the month and zone of the control area, and then the corner of a 5° cell in GRID.
ZONED = (31, eca.ZONES, *GRID)

_KEYS = ("week", "view_class", "south", "west")
_ZONE_KEYS = ("zone", "day")

# Distinct keys, and a row of their totals for each of AMOUNTS.
type Totals = tuple[np.ndarray, np.ndarray]
# A row group's area, the corner of its tile, and its rows' keys and amounts.
type _Group = tuple[str, tuple[int, int], dict[str, np.ndarray], np.ndarray]


def score_thresholds(description: Description) -> list[float]:
    """The least score that the scan kept, and a third and two thirds of the way from there to 1."""
    least = float(description.model.parameters.get("min_score", 0))
    return [round(least + (1 - least) * level / SCORE_LEVELS, 3) for level in range(SCORE_LEVELS)]


def named_areas(description: Description) -> dict[str, Area]:
    """The regions that have sums of their own. Any other is added up from the cells."""
    areas = {name: shapely.box(*box) for name, box in DEFAULT_REGIONS.items()}
    areas |= {name: shapely.from_wkt(wkt) for name, wkt in description.regions.items()}
    return {name: area for name, area in areas.items() if name not in (ALL, CELLS, MAP, ZONES, eca.NAME)}


def methods_of(granules: pa.Table) -> np.ndarray:
    """Each granule's method, or 0 if it saw no ocean."""
    seen = granules["ocean_km2"].fill_null(0).to_numpy() > 0
    return seen * granules["method"].fill_null(1).to_numpy()


def summed_granules(granules: pa.Table) -> pa.Table:
    """Those of a month that its sums and grids hold: the ones of its newest method."""
    methods = methods_of(granules)
    return granules.filter(methods == methods.max(initial=1))


def stored_name(amount: str, held: Container[str]) -> str:
    """Files at format version 1 count all track under the plain names."""
    return amount if amount in held else amount.removeprefix("ocean_")


def cell_shares(area: Area) -> np.ndarray:
    """How much of each 1° cell lies in the area, by latitude and longitude."""
    shares = np.zeros(GRID[1:], np.float32)
    if area.is_empty:
        return shares
    west, south, east, north = area.bounds
    y, x = np.mgrid[int(np.floor(south)) : int(np.ceil(north)), int(np.floor(west)) : int(np.ceil(east))]
    cells = shapely.box(x, y, x + 1, y + 1)
    shapely.prepare(area)
    part = shapely.covers(area, cells).astype(float)
    edge = (part == 0) & shapely.intersects(area, cells)
    part[edge] = shapely.area(shapely.intersection(cells[edge], area))
    shares[y + 90, x + 180] = part
    return shares


def week_of(day: np.ndarray, month: date) -> np.ndarray:
    """The quarter of the month that holds each day, counted from 0."""
    return day * WEEKS // calendar.monthrange(month.year, month.month)[1]


def add_up(keys: np.ndarray, amounts: np.ndarray) -> Totals:
    """The distinct keys in order, and the total of each row of `amounts` for each."""
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.array([np.bincount(index, row, len(distinct)) for row in amounts], np.float32)


def write_sums(
    path: Path, first: date, daily: Totals, zoned: Totals, shares: dict[str, np.ndarray], method: int
) -> None:
    """The keys of `daily` index (day, *GRID), and those of `zoned` ZONED. `shares` are the regions'."""
    day, cell = np.divmod(daily[0], np.prod(GRID))
    weekly = add_up(week_of(day, first) * np.prod(GRID) + cell, daily[1])
    content, groups = pa.BufferOutputStream(), []
    floats = [field.name for field in SUMS if pa.types.is_floating(field.type)]
    options = {
        "use_dictionary": ["area", *_KEYS, *_ZONE_KEYS, "method"],
        "use_byte_stream_split": floats,
        "write_statistics": False,
    }
    with parquet.ParquetWriter(content, SUMS, compression="zstd", **options) as file:
        for area, corner, columns, totals in chain(_groups(*weekly, shares), _zone_group(*zoned, first)):
            rows = totals.shape[1]
            named: dict[str, Any] = {"area": pa.repeat(area, rows), "method": np.full(rows, method)}
            named |= dict.fromkeys(_ZONE_KEYS, pa.nulls(rows)) | columns
            named |= dict(zip(AMOUNTS.names, totals, strict=True))
            file.write_table(pa.table(named).select(SUMS.names).cast(SUMS), row_group_size=rows)
            groups.append([area, *corner])
        about = {"groups": groups, "areas": [ALL, *shares], "method": method}
        file.add_key_value_metadata({key: json.dumps(value) for key, value in about.items()})
    files.write_bytes(path, content.getvalue().to_pybytes())


def read_sums(
    path: Path,
    name: str | Sequence[str],
    shares: np.ndarray | None,
    amounts: Sequence[str],
    method: int | None = None,
    degrees: int = PLACE_DEGREES,
) -> dict[str, np.ndarray]:
    """Columns of the rows with this `area`, or these. If the file lacks one, cells are added up by `shares`.

    Given a `method`, a file of another has no rows.
    """
    names = {name} if isinstance(name, str) else set(name)
    with open_part(path) as part:
        groups, areas = (json.loads(part.metadata[key]) for key in (b"groups", b"areas"))
        if method not in (None, int(part.metadata.get(b"method", 1))):
            shares, wanted = None, []
        elif shares is None or (names and names <= set(areas)):
            shares, wanted = None, [index for index, group in enumerate(groups) if group[0] in names]
        else:
            wanted = [
                index
                for index, (area, row, column) in enumerate(groups)
                if area == CELLS and shares[row : row + TILE_DEGREES, column : column + TILE_DEGREES].any()
            ]
        held = part.names
        keys = (*_KEYS, *_ZONE_KEYS) if ZONES in names else _KEYS
        stored = {column: stored_name(column, held) for column in (*keys, *amounts)}
        if lacking := set(stored.values()) - set(held):
            raise pa.ArrowInvalid(f"It has no column {min(lacking)}.")
        table = part.read(list(set(stored.values())), wanted)
    columns = {column: table[source].to_numpy() for column, source in stored.items()}
    return columns if shares is None else in_places(columns, shares, amounts, degrees)


def in_places(
    columns: dict[str, np.ndarray], shares: np.ndarray, amounts: Sequence[str], degrees: int
) -> dict[str, np.ndarray]:
    """Add up rows of 1° cells, each by its share, into rows of larger cells."""
    cells = columns["week"], columns["view_class"], columns["south"] + 90, columns["west"] + 180
    keys, totals = _by_place(cells, np.array([columns[amount] for amount in amounts]), shares, degrees)
    return _key_columns(keys) | dict(zip(amounts, totals, strict=True))


def _groups(keys: np.ndarray, amounts: np.ndarray, shares: dict[str, np.ndarray]) -> Iterator[_Group]:
    cells = np.unravel_index(keys, (WEEKS, *GRID))
    for name, share in ({ALL: np.ones(GRID[1:], np.float32)} | shares).items():
        places, totals = _by_place(cells, amounts, share)
        if len(places):
            yield name, (0, 0), _key_columns(places), totals
    places, totals = add_up(keys % (GRID[1] * GRID[2]), amounts)
    summed = dict.fromkeys(("week", "view_class"), np.full(len(places), -1))
    yield MAP, (0, 0), _key_columns(places) | summed, totals
    tiles = (cells[2] - cells[2] % TILE_DEGREES) * GRID[2] + cells[3] - cells[3] % TILE_DEGREES
    order = np.argsort(tiles, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
        yield CELLS, divmod(int(tiles[own[0]]), GRID[2]), _key_columns(keys[own]), amounts[:, own]


def _zone_group(keys: np.ndarray, amounts: np.ndarray, first: date) -> Iterator[_Group]:
    """By day, because the daily grids are too coarse to part a month of these."""
    if len(keys):
        day, zone, *_ = np.unravel_index(keys, ZONED)
        columns = _key_columns(keys % np.prod(GRID)) | {"week": week_of(day, first), "zone": zone, "day": day}
        yield ZONES, (0, 0), columns, amounts


def _by_place(
    cells: Sequence[np.ndarray], amounts: np.ndarray, shares: np.ndarray, degrees: int = PLACE_DEGREES
) -> Totals:
    share = shares[cells[2], cells[3]]
    inside = np.flatnonzero(share)
    week, view, row, column = (index[inside] for index in cells)
    place = week, view, row - row % degrees, column - column % degrees
    return add_up(np.ravel_multi_index(place, (WEEKS, *GRID)), amounts[:, inside] * share[inside])


def _key_columns(keys: np.ndarray) -> dict[str, np.ndarray]:
    week, view, row, column = np.unravel_index(keys, (WEEKS, *GRID))
    return dict(zip(_KEYS, (week, view, row - 90, column - 180), strict=True))
