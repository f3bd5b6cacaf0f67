"""Put a month's exposure and tracks on one daily 1° grid, and publish it as exposure.zarr and sums/."""

import calendar
import warnings
from collections.abc import Iterable
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from cloudtracks import eca
from cloudtracks.catalogue import layout, sums
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import GRIDS, Month
from cloudtracks.catalogue.records import flattened, read_columns, read_records, record_files
from cloudtracks.catalogue.schemas import (
    COUNTED,
    EXPOSURE,
    SCORE_LEVELS,
    UNITS,
    UNMEASURED_WIDTH_KM,
    VIEW_CLASS_EDGES,
)
from cloudtracks.catalogue.seams import flat_segments
from cloudtracks.catalogue.sums import GRID, PLACE_DEGREES, TILE_DEGREES, Totals
from cloudtracks.storage.files import remove, write_bytes

_CELLS = int(np.prod(GRID))
_ROOT = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'
_JUDGED = ("ocean_km2", "method")
_shares = cache(sums.cell_shares)


def write_grids(folder: Path, month: Month, tracks: pa.Table) -> None:
    """`tracks` are whole, with their profiles, and may include those of neighbouring days."""
    partition, first = month.path.stem, month.first
    method = int(sums.methods_of(read_records(folder, partition, _JUDGED)).max(initial=1))
    columns = ["granule_id", "time", "exposure", *_JUDGED]
    days = (read_columns(path, columns) for path in record_files(folder, partition))
    days = (day.filter(sums.methods_of(day) == method) for day in days)
    description = Description.read(folder)
    (keys, amounts), zoned = grid_month(days, tracks, sums.score_thresholds(description))
    summed, group = month.of_table("sums").path, month.grids
    if not len(keys):
        remove(summed)
        layout.remove_group(group)
        return
    if not (folder / GRIDS / "zarr.json").exists():
        write_bytes(folder / GRIDS / "zarr.json", _ROOT)
    for name, content in _zarr_files(month.platform, first, keys, amounts, description, method):
        write_bytes(group / name, content)
    shares = {name: _shares(area) for name, area in sums.named_areas(description).items()}
    sums.write_sums(summed, first, (keys, amounts), zoned, shares, method)


def grid_month(days: Iterable[pa.Table], tracks: pa.Table, thresholds: list[float]) -> tuple[Totals, Totals]:
    """The totals by (day of the month, *GRID), and those in the control area's zones, by `sums.ZONED`.

    A segment counts on its own granule's day, as that granule's exposure does. Against low cloud it counts
    only as far as low cloud lies beside it, so that a rate's tracks and its area come from the same ground.
    """
    daily: list[Totals] = []
    zoned: list[Totals] = []
    granule_ids, granule_days = [], []
    for records in days:
        if len(cells := flattened(records, "exposure")):
            day = records["time"][0].as_py().day - 1
            granule_ids += records["granule_id"].to_pylist()
            granule_days += [day] * len(records)
            lon, lat, view, *areas = (cells[name].to_numpy() for name in EXPOSURE.names)
            index = _cell_index(lon, lat, view)
            totals = [np.bincount(index, area) for area in areas]
            seen = np.flatnonzero(totals[0])
            daily.append((day * _CELLS + seen, np.array([total[seen] for total in totals])))
            zoned.append(sums.add_up(*_in_zones(day, lon, lat, view, np.array(areas))))

    owner, segments = flat_segments(tracks)
    lon, lat, view, length, along = (
        segments[name].to_numpy() for name in ("lon", "lat", "view_zenith_deg", "length_km", "from_head_km")
    )
    past_middle = along + length / 2 >= tracks["length_km"].to_numpy()[owner] / 2
    middle = past_middle & ~np.append(False, past_middle[:-1] & (owner[1:] == owner[:-1]))
    cloudy = length * segments["low_cloud_share"].fill_null(1).to_numpy()
    in_cloud = (2 * np.bincount(owner, cloudy) >= np.bincount(owner, length))[owner]
    kept = tracks["score"].to_numpy()[owner] >= np.array([-np.inf, *thresholds[1:]])[:, None]
    granule = compute.index_in(segments["granule_id"], pa.array(granule_ids, pa.string())).fill_null(-1)
    own = granule.to_numpy() >= 0
    days_of = np.array(granule_days, int)[granule.to_numpy()[own]]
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
    return (
        _joined(daily, (days_of * _CELLS + _cell_index(*places), counted)),
        _joined(zoned, _in_zones(days_of, *places, counted)),
    )


def _joined(areas: list[Totals], tracks: Totals) -> Totals:
    """The totals of both kinds, at every key that either has."""
    keys, index = np.unique(np.concatenate([part[0] for part in (*areas, tracks)]), return_inverse=True)
    of_areas, of_tracks = np.split(index, [len(index) - len(tracks[0])])
    rows = [(of_areas, row) for row in np.hstack([np.zeros((2, 0)), *(part[1] for part in areas)])]
    rows += [(of_tracks, row) for row in tracks[1]]
    return keys, np.array([np.bincount(at, row, len(keys)) for at, row in rows], np.float32)


def _in_zones(
    day: np.ndarray | int, lon: np.ndarray, lat: np.ndarray, view_class: np.ndarray, amounts: np.ndarray
) -> Totals:
    zone = eca.zone_at(lon, lat).astype(int)
    west, south = (np.floor(axis / PLACE_DEGREES) * PLACE_DEGREES for axis in (lon, lat))
    keys = (day * eca.ZONES + zone) * _CELLS + _cell_index(west, south, view_class)
    return keys[zone >= 0], amounts[:, zone >= 0]


def _cell_index(lon: np.ndarray, lat: np.ndarray, view_class: np.ndarray) -> np.ndarray:
    row, column = (lat + 90).astype(int).clip(0, GRID[1] - 1), (lon + 180).astype(int).clip(0, GRID[2] - 1)
    return (view_class.astype(int) * GRID[1] + row) * GRID[2] + column


def _zarr_files(
    platform: str, first: date, keys: np.ndarray, amounts: np.ndarray, description: Description, method: int
) -> list[tuple[str, bytes]]:
    """A group's files, with its own metadata last. Each array is one file, so it is replaced whole."""
    import zarr
    from zarr.codecs import BloscCodec

    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    about = {"platform": platform, "model_id": description.model.id, "method": method}
    group = zarr.create_group(store, attributes=about | {"simulated": description.holds_simulated_data})
    n_days = calendar.monthrange(first.year, first.month)[1]
    coordinates: dict[str, tuple[np.ndarray, Any]] = {
        "day": (np.arange(n_days), {"units": f"days since {first}"}),
        "score_threshold": (np.array(sums.score_thresholds(description)), {}),
        "view_class": (np.arange(GRID[0]), {"view_zenith_edges_deg": VIEW_CLASS_EDGES}),
        "lat": (np.arange(-89.5, 90), {"units": "degrees_north"}),
        "lon": (np.arange(-179.5, 180), {"units": "degrees_east"}),
    }
    for name, (values, attributes) in coordinates.items():
        config: Any = {"write_empty_chunks": True}
        group.create_array(name, data=values, dimension_names=[name], attributes=attributes, config=config)

    day, view, row, column = np.unravel_index(keys, (n_days, *GRID))
    rows, columns = slice(row.min(), row.max() + 1), slice(column.min(), column.max() + 1)
    seen = (n_days, GRID[0], rows.stop - rows.start, columns.stop - columns.start)
    variables = [*amounts[:2], *amounts[2:].reshape(len(COUNTED), SCORE_LEVELS, -1)]
    for (name, units), values in zip(UNITS.items(), variables, strict=True):
        levels = values.shape[:-1]
        array = group.create_array(
            name,
            shape=(*levels, n_days, *GRID),
            dtype="float32",
            shards=(*levels, n_days, *GRID),
            chunks=(*levels, n_days, GRID[0], TILE_DEGREES, TILE_DEGREES),
            fill_value=np.nan,
            compressors=BloscCodec(cname="lz4", clevel=5, shuffle="noshuffle"),
            dimension_names=["score_threshold"] * len(levels) + ["day", "view_class", "lat", "lon"],
            attributes={"units": units},
        )
        dense = np.full((*levels, *seen), np.nan, np.float32)
        dense[..., day, view, row - rows.start, column - columns.start] = values
        array[..., rows, columns] = dense
    with warnings.catch_warnings(action="ignore"):  # Zarr notes that this is an extension. xarray expects it.
        zarr.consolidate_metadata(store)
    return [(name, files[name].to_bytes()) for name in sorted(files, key=lambda name: name == "zarr.json")]
