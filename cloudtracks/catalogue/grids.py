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

from cloudtracks import storage
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.records import flattened, read_columns, record_files
from cloudtracks.catalogue.schemas import AMOUNTS, EXPOSURE, SCORE_LEVELS, VIEW_CLASS_EDGES
from cloudtracks.catalogue.seams import flat_segments
from cloudtracks.catalogue.sums import GRID, TILE_DEGREES

STORE, SUMS_FOLDER = "exposure.zarr", "sums"

_CELLS = int(np.prod(GRID))
_ROOT = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'
_shares = cache(sums.cell_shares)


def write_grids(folder: Path, partition: str, tracks: pa.Table) -> None:
    """`tracks` are whole, with their profiles, and may include those of neighbouring days."""
    columns = ["granule_id", "time", "exposure"]
    days = (read_columns(path, columns) for path in record_files(folder, partition))
    description = Description.read(folder)
    keys, amounts = grid_month(days, tracks, sums.score_thresholds(description))
    summed, group = folder / SUMS_FOLDER / f"{partition}.parquet", folder / STORE / partition
    if not len(keys):
        storage.remove(summed)
        storage.remove(group)
        return
    platform, year, month = partition.split("-")
    first = date(int(year), int(month), 1)
    if not (folder / STORE / "zarr.json").exists():
        storage.write_bytes(folder / STORE / "zarr.json", _ROOT)
    for name, content in _zarr_files(platform, first, keys, amounts, description):
        storage.write_bytes(group / name, content)
    weeks = sums.week_of(keys // _CELLS, first)
    shares = {name: _shares(area) for name, area in sums.named_areas(description).items()}
    sums.write_sums(summed, weeks * _CELLS + keys % _CELLS, amounts, shares)


def grid_month(
    days: Iterable[pa.Table], tracks: pa.Table, thresholds: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Keys into (day of the month, *GRID), and a row for each of AMOUNTS.

    A segment counts on its own granule's day, as that granule's exposure does.
    """
    keys, amounts = [np.zeros(0, int)], [np.zeros((len(AMOUNTS), 0), np.float32)]
    granule_ids, granule_days = [], []
    for records in days:
        if len(cells := flattened(records, "exposure")):
            day = records["time"][0].as_py().day - 1
            granule_ids += records["granule_id"].to_pylist()
            granule_days += [day] * len(records)
            index = _cell_index(*(cells[name].to_numpy() for name in EXPOSURE.names[:3]))
            areas = [np.bincount(index, cells[name].to_numpy()) for name in AMOUNTS.names[:2]]
            seen = np.flatnonzero(areas[0])
            keys.append(day * _CELLS + seen)
            amounts.append(np.zeros((len(AMOUNTS), len(seen)), np.float32))
            amounts[-1][:2] = [area[seen] for area in areas]

    owner, segments = flat_segments(tracks)
    lon, lat, view, length, along = (
        segments[name].to_numpy() for name in ("lon", "lat", "view_zenith_deg", "length_km", "from_head_km")
    )
    past_middle = along + length / 2 >= tracks["length_km"].to_numpy()[owner] / 2
    middle = past_middle & ~np.append(False, past_middle[:-1] & (owner[1:] == owner[:-1]))
    kept = tracks["score"].to_numpy()[owner] >= np.array([-np.inf, *thresholds[1:]])[:, None]
    granule = compute.index_in(segments["granule_id"], pa.array(granule_ids, pa.string())).fill_null(-1)
    own = granule.to_numpy() >= 0
    day = np.array(granule_days, int)[granule.to_numpy()[own]]
    keys.append(day * _CELLS + _cell_index(lon, lat, np.digitize(view, VIEW_CLASS_EDGES))[own])
    amounts.append(np.vstack([np.zeros((2, len(owner))), kept * length, kept * middle], dtype="f4")[:, own])
    return sums.add_up(np.concatenate(keys), np.hstack(amounts))


def _cell_index(lon: np.ndarray, lat: np.ndarray, view_class: np.ndarray) -> np.ndarray:
    row, column = (lat + 90).astype(int).clip(0, GRID[1] - 1), (lon + 180).astype(int).clip(0, GRID[2] - 1)
    return (view_class.astype(int) * GRID[1] + row) * GRID[2] + column


def _zarr_files(
    platform: str, first: date, keys: np.ndarray, amounts: np.ndarray, description: Description
) -> list[tuple[str, bytes]]:
    """A group's files, with its own metadata last. Each array is one file, so it is replaced whole."""
    import zarr
    from zarr.codecs import BloscCodec

    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    about = {"platform": platform, "model_id": description.model.id}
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
    variables = {
        "ocean_km2": (amounts[0], "km2"),
        "low_cloud_km2": (amounts[1], "km2"),
        "track_km": (amounts[2 : 2 + SCORE_LEVELS], "km"),
        "tracks": (amounts[2 + SCORE_LEVELS :], "1"),
    }
    for name, (values, units) in variables.items():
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
