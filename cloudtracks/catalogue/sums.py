"""sums/: a month's exposure and tracks, added up so that twenty years can be read in seconds.

One file holds the numerators and the denominators, so a reader never sees one ahead of the other.
pattern_sums/ is laid out in the same way. It holds only the ground that was mapped, parted by its pattern.
"""

import calendar
import json
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute, parquet

from cloudtracks import eca
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.parts import open_part
from cloudtracks.catalogue.schemas import KINDS, PATTERN_SUMS, SCORE_LEVELS, SUMS, VIEW_CLASS_EDGES
from cloudtracks.regions import DEFAULT_REGIONS, LABELLED_REGIONS, Area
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
_PER_KIND = WEEKS * int(np.prod(GRID))

# Distinct keys, and a row of their totals for each of AMOUNTS.
type Totals = tuple[np.ndarray, np.ndarray]
# A row group's area, the corner of its tile, and its rows' keys and amounts.
type _Group = tuple[str, tuple[int, int], dict[str, Any], np.ndarray]


def score_thresholds(description: Description) -> list[float]:
    """The least score that the scan kept, and a third and two thirds of the way from there to 1."""
    least = float(description.model.parameters.get("min_score", 0))
    return [round(least + (1 - least) * level / SCORE_LEVELS, 3) for level in range(SCORE_LEVELS)]


def named_areas(description: Description) -> dict[str, Area]:
    """The regions that have sums of their own. Any other is added up from the cells."""
    areas = {name: shapely.box(*box) for name, box in DEFAULT_REGIONS.items()}
    areas |= {name: shapely.from_wkt(wkt) for name, wkt in description.regions.items()}
    return {name: area for name, area in areas.items() if name not in (ALL, CELLS, MAP, ZONES, eca.NAME)}


def pattern_areas(description: Description) -> dict[str, Area]:
    """The regions that have pattern sums of their own."""
    labelled = {name: shapely.box(*region.box) for name, region in LABELLED_REGIONS.items()}
    return labelled | named_areas(description)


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


def cell_index(lon: np.ndarray, lat: np.ndarray, view_class: np.ndarray) -> np.ndarray:
    row, column = (lat + 90).astype(int).clip(0, GRID[1] - 1), (lon + 180).astype(int).clip(0, GRID[2] - 1)
    return (view_class.astype(int) * GRID[1] + row) * GRID[2] + column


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
    groups = chain(_groups(*weekly, shares), _zone_group(*zoned, first))
    parts = ((area, at, _as_rows(SUMS, area, keys, totals, method)) for area, at, keys, totals in groups)
    _write(path, SUMS, parts, list(shares), method)


def write_pattern_sums(
    path: Path, kinds: Sequence[Totals], shares: dict[str, np.ndarray], method: int
) -> None:
    """The totals of each of KINDS, by (week, *GRID). They share the row groups, to keep the footer small."""
    parts: dict[tuple[str, tuple[int, int]], list[pa.Table]] = defaultdict(list)
    for kind, totals in zip(KINDS, kinds, strict=True):
        for area, corner, keys, amounts in _groups(*totals, shares) if len(totals[0]) else ():
            keys["pattern"] = pa.repeat(kind, amounts.shape[1])
            parts[area, corner].append(_as_rows(PATTERN_SUMS, area, keys, amounts, method))
    joined = ((area, corner, pa.concat_tables(own)) for (area, corner), own in parts.items())
    _write(path, PATTERN_SUMS, joined, list(shares), method)


def _amount_names(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if pa.types.is_floating(field.type)]


def _as_rows(schema: pa.Schema, area: str, keys: dict[str, Any], totals: np.ndarray, method: int) -> pa.Table:
    rows = totals.shape[1]
    named: dict[str, Any] = {"area": pa.repeat(area, rows), "method": np.full(rows, method)}
    named |= dict.fromkeys(_ZONE_KEYS, pa.nulls(rows)) | keys
    named |= dict(zip(_amount_names(schema), totals, strict=True))
    return pa.table(named).select(schema.names).cast(schema)


def _write(
    path: Path,
    schema: pa.Schema,
    parts: Iterable[tuple[str, tuple[int, int], pa.Table]],
    areas: list[str],
    method: int,
) -> None:
    content, groups, floats = pa.BufferOutputStream(), [], _amount_names(schema)
    options = {
        "use_dictionary": [name for name in schema.names if name not in floats],
        "use_byte_stream_split": floats,
        "write_statistics": False,
    }
    with parquet.ParquetWriter(content, schema, compression="zstd", **options) as file:
        for area, corner, rows in parts:
            file.write_table(rows, row_group_size=len(rows))
            groups.append([area, *corner])
        about = {"groups": groups, "areas": [ALL, *areas], "method": method}
        file.add_key_value_metadata({key: json.dumps(value) for key, value in about.items()})
    files.write_bytes(path, content.getvalue().to_pybytes())


def read_sums(
    path: Path,
    name: str | Sequence[str],
    shares: np.ndarray | None,
    amounts: Sequence[str],
    method: int | None = None,
    degrees: int = PLACE_DEGREES,
    kinds: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """Columns of the rows with this `area`, or these. If the file lacks one, cells are added up by `shares`.

    Given a `method`, a file of another has no rows. In pattern_sums/, `kinds` keeps the ground under these
    of KINDS, and numbers them in the column `kind`. Without it, a place may have a row for each.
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
        needed = {*stored.values(), *["pattern"] * bool(kinds)}
        if lacking := needed - set(held):
            raise pa.ArrowInvalid(f"It has no column {min(lacking)}.")
        table = part.read(list(needed), wanted)
    if kinds:
        kind = compute.index_in(table["pattern"], pa.array(kinds)).cast(pa.int8())
        table = table.drop_columns("pattern").append_column("kind", kind)
        table = table.filter(kind.is_valid()) if kind.null_count else table
        stored["kind"] = "kind"
    columns = {column: table[source].to_numpy() for column, source in stored.items()}
    return columns if shares is None else in_places(columns, shares, amounts, degrees)


def in_places(
    columns: dict[str, np.ndarray], shares: np.ndarray, amounts: Sequence[str], degrees: int
) -> dict[str, np.ndarray]:
    """Add up rows of 1° cells, each by its share, into rows of larger cells. Any `kind` stays apart."""
    cells = columns["week"], columns["view_class"], columns["south"] + 90, columns["west"] + 180
    values = np.array([columns[amount] for amount in amounts])
    keys, totals = _by_place(cells, values, shares, degrees, columns.get("kind"))
    kind, keys = np.divmod(keys, _PER_KIND)
    found = _key_columns(keys) | dict(zip(amounts, totals, strict=True))
    return found | {"kind": kind.astype(np.int8)} if "kind" in columns else found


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
    cells: Sequence[np.ndarray],
    amounts: np.ndarray,
    shares: np.ndarray,
    degrees: int = PLACE_DEGREES,
    kind: np.ndarray | None = None,
) -> Totals:
    share = shares[cells[2], cells[3]]
    inside = np.flatnonzero(share)
    week, view, row, column = (index[inside] for index in cells)
    place = week, view, row - row % degrees, column - column % degrees
    keys = np.ravel_multi_index(place, (WEEKS, *GRID))
    if kind is not None:
        keys += kind[inside].astype(int) * _PER_KIND
    return add_up(keys, amounts[:, inside] * share[inside])


def _key_columns(keys: np.ndarray) -> dict[str, np.ndarray]:
    week, view, row, column = np.unravel_index(keys, (WEEKS, *GRID))
    # Small, as twenty years of these rows are held at once.
    return dict(zip(_KEYS, np.array([week, view, row - 90, column - 180], np.int16), strict=True))
