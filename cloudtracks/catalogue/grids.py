"""Publish a month's totals: as daily 1° grids in exposure.zarr, and in sums/ and pattern_sums/."""

import calendar
import warnings
from collections.abc import Iterator
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import layout, sums
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import GRIDS, Month
from cloudtracks.catalogue.records import read_columns, read_records, record_files
from cloudtracks.catalogue.schemas import COUNTED, MAPPED, SCORE_LEVELS, UNITS, VIEW_CLASS_EDGES
from cloudtracks.catalogue.sums import GRID, TILE_DEGREES, Totals
from cloudtracks.catalogue.totals import grid_month, pattern_month
from cloudtracks.regions import Area
from cloudtracks.storage.files import remove, write_bytes

_ROOT = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'
_JUDGED = ("ocean_km2", "method")
_cell_shares = cache(sums.cell_shares)


def write_grids(folder: Path, month: Month, tracks: pa.Table) -> None:
    """`tracks` are whole, with their profiles, and may include those of neighbouring days."""
    partition, first, group = month.path.stem, month.first, month.grids
    granules = read_records(folder, partition, [*_JUDGED, "mapped_km2"])
    method = int(sums.methods_of(granules).max(initial=1))
    description = Description.read(folder)
    thresholds = sums.score_thresholds(description)

    def days(cells: str) -> Iterator[pa.Table]:
        for path in record_files(folder, partition):
            day = read_columns(path, ["granule_id", "time", cells, *_JUDGED])
            yield day.filter(sums.methods_of(day) == method)

    mapped, summed, by_pattern = None, month.of_table("sums").path, month.of_table("pattern_sums").path
    if compute.sum(sums.summed_granules(granules)["mapped_km2"]).as_py():
        mapped, kinds = pattern_month(days("pattern_cells"), tracks, thresholds, first)
        sums.write_pattern_sums(by_pattern, kinds, _shares(sums.pattern_areas(description)), method)
    elif description.patterns:
        for path in (by_pattern, *(group / name for name in MAPPED.names)):
            remove(path)
    (keys, amounts), zoned = grid_month(days("exposure"), tracks, thresholds)
    if not len(keys):
        remove(summed)
        layout.remove_group(group)
        return
    if not (folder / GRIDS / "zarr.json").exists():
        write_bytes(folder / GRIDS / "zarr.json", _ROOT)
    for name, content in _zarr_files(month.platform, first, keys, amounts, description, method, mapped):
        write_bytes(group / name, content)
    sums.write_sums(summed, first, (keys, amounts), zoned, _shares(sums.named_areas(description)), method)


def _shares(areas: dict[str, Area]) -> dict[str, np.ndarray]:
    return {name: _cell_shares(area) for name, area in areas.items()}


def _zarr_files(
    platform: str,
    first: date,
    keys: np.ndarray,
    amounts: np.ndarray,
    description: Description,
    method: int,
    mapped: Totals | None,
) -> list[tuple[str, bytes]]:
    """A group's files, with its own metadata last. Each array is one file, so it is replaced whole."""
    import zarr

    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    about = {"platform": platform, "model_id": description.model.id, "method": method}
    if mapped and description.patterns:
        about["pattern_model_id"] = description.patterns.id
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

    variables = [*amounts[:2], *amounts[2:].reshape(len(COUNTED), SCORE_LEVELS, -1)]
    _add_arrays(group, n_days, keys, UNITS, variables)
    if mapped:
        _add_arrays(group, n_days, mapped[0], dict.fromkeys(MAPPED.names, "km2"), list(mapped[1]))
    with warnings.catch_warnings(action="ignore"):  # Zarr notes that this is an extension. xarray expects it.
        zarr.consolidate_metadata(store)
    return [(name, files[name].to_bytes()) for name in sorted(files, key=lambda name: name == "zarr.json")]


def _add_arrays(
    group: Any, n_days: int, keys: np.ndarray, units: dict[str, str], variables: list[np.ndarray]
) -> None:
    """An array for each name in `units`, with NaN but at the `keys`."""
    from zarr.codecs import BloscCodec

    day, view, row, column = np.unravel_index(keys, (n_days, *GRID))
    rows, columns = slice(row.min(), row.max() + 1), slice(column.min(), column.max() + 1)
    seen = (n_days, GRID[0], rows.stop - rows.start, columns.stop - columns.start)
    for name, values in zip(units, variables, strict=True):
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
            attributes={"units": units[name]},
        )
        dense = np.full((*levels, *seen), np.nan, np.float32)
        dense[..., day, view, row - rows.start, column - columns.start] = values
        array[..., rows, columns] = dense
