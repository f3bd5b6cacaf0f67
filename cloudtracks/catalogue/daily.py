"""Read a month's daily grids: a Zarr group in a catalogue, or part of a year's netCDF file in a release."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cloudtracks.catalogue.contents import holder, reading_holder
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.schemas import MAPPED, UNITS
from cloudtracks.catalogue.sums import GRID, stored_name
from cloudtracks.errors import CloudtracksError

# Rows and columns of GRID.
type Window = tuple[slice, slice]
# A score threshold, or all of them. An area seen has no such axis.
type Levels = tuple[int | slice, ...]

WORLD = slice(0, GRID[1]), slice(0, GRID[2])
GRID_UNITS = UNITS | dict.fromkeys(MAPPED.names, "km2")

_DAMAGE = (KeyError, ValueError, RuntimeError)
_VERSION_1 = ("ocean_km2", "low_cloud_km2", "track_km", "tracks")


@dataclass(frozen=True)
class Daily:
    """`read` takes one of `names`, and days of the month from 0. It gives (*levels, day, *GRID).

    It takes those of `schemas.MAPPED` too, if some of the month is `mapped` for patterns.
    """

    method: int
    names: list[str]
    read: Callable[[str, Levels, slice, Window], np.ndarray]
    mapped: bool = False


@contextmanager
def open_daily(month: Month) -> Iterator[Daily]:
    """Within the block, a ValueError is taken to mean that the grids are damaged."""
    if packed := holder(month.grids):
        import h5py

        with reading_holder(packed, *_DAMAGE), packed.open("rb") as source, h5py.File(source) as file:
            yield _in_netcdf(file, month)
        return
    try:
        yield _in_zarr(month.grids)
    except (FileNotFoundError, *_DAMAGE) as error:
        raise CloudtracksError(
            f"{month.grids} is incomplete. Run `cloudtracks verify --repair`, if no scan is at work."
        ) from error


def _in_zarr(path: Path) -> Daily:
    import zarr

    group = zarr.open_group(str(path), mode="r")
    attributes: Any = group.attrs
    # By the attribute, so that an array which has been lost does not pass for one never written.
    held = UNITS if "method" in attributes else _VERSION_1

    def read(name: str, levels: Levels, days: slice, window: Window) -> np.ndarray:
        return np.asarray(group.get_array(stored_name(name, held))[*levels, days, :, *window])

    names = [name for name in UNITS if stored_name(name, held) in held]
    return Daily(attributes.get("method", 1), names, read, "pattern_model_id" in attributes)


def _in_netcdf(file: Any, month: Month) -> Daily:
    """Its axes are in the order that CF asks for, and its maps end where the observations do."""
    platform = list(file["platform_name"].asstr()[:]).index(month.platform)
    start = month.first.timetuple().tm_yday - 1
    corner = int(file["lat"][0] + 90), int(file["lon"][0] + 180)

    def read(name: str, levels: Levels, days: slice, window: Window) -> np.ndarray:
        theirs, ours = [], []
        for wanted, edge, size in zip(window, corner, file[name].shape[-2:], strict=True):
            low, high = np.clip([wanted.start, wanted.stop], edge, edge + size).tolist()
            theirs.append(slice(low - edge, high - edge))
            ours.append(slice(low - wanted.start, high - wanted.start))
        found = file[name][platform, *levels, :, start + days.start : start + days.stop, *theirs]
        found = found.swapaxes(-4, -3)
        grids = np.full((*found.shape[:-2], *(part.stop - part.start for part in window)), np.nan, np.float32)
        grids[..., ours[0], ours[1]] = found
        return grids

    names, mapped = [name for name in UNITS if name in file], month.of_table("pattern_sums").exists()
    return Daily(int(file["method"][platform, start]), names, read, mapped)
