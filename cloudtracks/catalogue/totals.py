"""Add up a month's records and tracks in 1° cells: all its ground, and the part mapped for patterns."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa
from pyarrow import compute

from cloudtracks import eca
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.records import flattened
from cloudtracks.catalogue.schemas import (
    EXPOSURE,
    KINDS,
    PATTERN_CELLS,
    UNMEASURED_WIDTH_KM,
    VIEW_CLASS_EDGES,
)
from cloudtracks.catalogue.seams import flat_segments
from cloudtracks.catalogue.sums import GRID, PLACE_DEGREES, WEEKS, Totals, cell_index

_CELLS = int(np.prod(GRID))

# Longitudes, latitudes and view classes.
type _Places = tuple[np.ndarray, np.ndarray, np.ndarray]


def grid_month(days: Iterable[pa.Table], tracks: pa.Table, thresholds: list[float]) -> tuple[Totals, Totals]:
    """The totals by (day of the month, *GRID), and those in the control area's zones, by `sums.ZONED`."""
    daily: list[Totals] = []
    zoned: list[Totals] = []
    granule_days: dict[str, int] = {}
    for records in days:
        if len(cells := flattened(records, "exposure")):
            day = records["time"][0].as_py().day - 1
            granule_days |= dict.fromkeys(records["granule_id"].to_pylist(), day)
            lon, lat, view, *areas = (cells[name].to_numpy() for name in EXPOSURE.names)
            index = cell_index(lon, lat, view)
            totals = [np.bincount(index, area) for area in areas]
            seen = np.flatnonzero(totals[0])
            daily.append((day * _CELLS + seen, np.array([total[seen] for total in totals])))
            zoned.append(sums.add_up(*_in_zones(day, lon, lat, view, np.array(areas))))
    days_of, places, counted, _ = _counted(tracks, granule_days, thresholds)
    return (
        _joined(daily, (days_of * _CELLS + cell_index(*places), counted)),
        _joined(zoned, _in_zones(days_of, *places, counted)),
    )


def pattern_month(
    days: Iterable[pa.Table], tracks: pa.Table, thresholds: list[float], first: date
) -> tuple[Totals, list[Totals]]:
    """MAPPED by (day, *GRID) and, for each of KINDS, MAPPED and AMOUNTS by (week, *GRID).

    Some day must have mapped ground.
    """
    daily: list[Totals] = []
    weekly: list[Totals] = []
    granule_days: dict[str, int] = {}

    def by_kind(kind: np.ndarray, day: np.ndarray, cell: np.ndarray) -> np.ndarray:
        return (kind.astype(int) * WEEKS + sums.week_of(day, first)) * _CELLS + cell

    for records in days:
        if len(cells := flattened(records, "pattern_cells")):
            day = records["time"][0].as_py().day - 1
            granule_days |= dict.fromkeys(records["granule_id"].to_pylist(), day)
            kind, lon, lat, view, ocean, low_cloud, *expected = (
                cells[name].to_numpy() for name in PATTERN_CELLS.names
            )
            cell = cell_index(lon, lat, view)
            daily.append(sums.add_up(day * _CELLS + cell, np.array([ocean, *expected])))
            weekly.append((by_kind(kind, day, cell), np.array([ocean, *expected, ocean, low_cloud])))
    days_of, places, counted, patterns = _counted(tracks, granule_days, thresholds)
    kind = compute.index_in(patterns, pa.array(KINDS)).fill_null(-1).to_numpy()
    segments = by_kind(kind, days_of, cell_index(*places))
    keys, totals = _joined(weekly, (segments[kind >= 0], counted[:, kind >= 0]))
    kind, keys = np.divmod(keys, WEEKS * _CELLS)
    starts = np.searchsorted(kind, np.arange(1, len(KINDS)))
    grids = np.concatenate([part[0] for part in daily]), np.hstack([part[1] for part in daily])
    return grids, list(zip(np.split(keys, starts), np.split(totals, starts, axis=1), strict=True))


def _counted(
    tracks: pa.Table, granule_days: dict[str, int], thresholds: list[float]
) -> tuple[np.ndarray, _Places, np.ndarray, pa.ChunkedArray]:
    """The segments in these granules: their days, their places, what they add to COUNTED, and their patterns.

    A segment counts on its own granule's day, as that granule's exposure does. Against low cloud it counts
    only as far as low cloud lies beside it, so that a rate's tracks and its area come from the same ground.
    """
    owner, segments = flat_segments(tracks)
    lon, lat, view, length, along = (
        segments[name].to_numpy() for name in ("lon", "lat", "view_zenith_deg", "length_km", "from_head_km")
    )
    past_middle = along + length / 2 >= tracks["length_km"].to_numpy()[owner] / 2
    middle = past_middle & ~np.append(False, past_middle[:-1] & (owner[1:] == owner[:-1]))
    cloudy = length * segments["low_cloud_share"].fill_null(1).to_numpy()
    in_cloud = (2 * np.bincount(owner, cloudy) >= np.bincount(owner, length))[owner]
    kept = tracks["score"].to_numpy()[owner] >= np.array([-np.inf, *thresholds[1:]])[:, None]
    granule = compute.index_in(segments["granule_id"], pa.array(list(granule_days), pa.string())).fill_null(
        -1
    )
    own = granule.to_numpy() >= 0
    days_of = np.array(list(granule_days.values()), int)[granule.to_numpy()[own]]
    width = compute.coalesce(segments["width_km"], tracks["width_km"].take(owner), UNMEASURED_WIDTH_KM)
    amounts = (
        cloudy,
        middle & in_cloud,
        cloudy * width.to_numpy(),
        length,
        middle,
        length * width.to_numpy(),
    )
    counted = np.vstack([kept * amount for amount in amounts], dtype="f4")[:, own]
    places = lon[own], lat[own], np.digitize(view, VIEW_CLASS_EDGES)[own]
    return days_of, places, counted, segments["pattern"].filter(own)


def _joined(areas: list[Totals], tracks: Totals) -> Totals:
    """The totals of both kinds, at every key that either has."""
    keys, index = np.unique(np.concatenate([part[0] for part in (*areas, tracks)]), return_inverse=True)
    of_areas, of_tracks = np.split(index, [len(index) - len(tracks[0])])
    seen = np.hstack([part[1] for part in areas]) if areas else np.zeros((2, 0))
    rows = [(of_areas, row) for row in seen]
    rows += [(of_tracks, row) for row in tracks[1]]
    return keys, np.array([np.bincount(at, row, len(keys)) for at, row in rows], np.float32)


def _in_zones(
    day: np.ndarray | int, lon: np.ndarray, lat: np.ndarray, view_class: np.ndarray, amounts: np.ndarray
) -> Totals:
    zone = eca.zone_at(lon, lat).astype(int)
    west, south = (np.floor(axis / PLACE_DEGREES) * PLACE_DEGREES for axis in (lon, lat))
    keys = (day * eca.ZONES + zone) * _CELLS + cell_index(west, south, view_class)
    return keys[zone >= 0], amounts[:, zone >= 0]
