"""Open ERA5 and MERRA-2 files lazily, and read from them the hours and the box that an overpass needs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from cloudtracks import lines
from cloudtracks.errors import CloudtracksError, needs_extra, some
from cloudtracks.ships.ground import Box
from cloudtracks.ships.inputs import fingerprint, is_zarr
from cloudtracks.ships.overpasses import hashed
from cloudtracks.ships.winds import LEVEL_HPA, LONGEST_STEP_S, Axis, Block, Winds

with needs_extra("ships"):
    import dask.array  # noqa: F401
    import h5netcdf  # noqa: F401

SUFFIXES = (".nc", ".zarr", ".nc4", ".netcdf", ".cdf")

_ON_LEVELS = (("u", "v"), ("u_component_of_wind", "v_component_of_wind"))
_AT_10_M = (
    ("u10", "v10"),
    ("u10m", "v10m"),
    ("var_10u", "var_10v"),
    ("10m_u_component_of_wind", "10m_v_component_of_wind"),
)
_AXES = {
    "time": ("valid_time", "time"),
    "lat": ("latitude", "lat"),
    "lon": ("longitude", "lon"),
    "level": ("pressure_level", "level", "lev", "plev", "isobaricinhpa", "model_level"),
}
_NOT_WINDS = {b"GRIB": "is GRIB. Ask for netCDF", b"PK\x03\x04": "is a zip. Unpack it"}


@dataclass(frozen=True, eq=False)
class _Field:
    """One component in one file, unread. `direction` is 1 for east and 1j for north."""

    path: Path
    fingerprint: str
    direction: complex
    height: str
    values: xarray.DataArray
    seconds: np.ndarray


class WindFiles:
    """The files may be split by time, by area or by component. `height` says which wind they give."""

    def __init__(self, paths: Sequence[Path], level: float | None, stack: ExitStack) -> None:
        self._fields = [field for path in paths for field in _fields_of(path, level, stack)]
        heights = {field.height: field.path for field in self._fields}
        if len(heights) > 1:
            one, other, *_ = (f"{path} has winds at {height}" for height, path in heights.items())
            raise CloudtracksError(f"{one}, but {other}. Give one kind.")
        if len({field.direction for field in self._fields}) < 2:
            raise CloudtracksError(f"{paths[0]} has one component of the wind, and no file has the other.")
        (self.height,) = heights
        self.times = Axis.of_times(np.unique(np.concatenate([field.seconds for field in self._fields])))
        if np.diff(self.times.values).min(initial=np.inf) > LONGEST_STEP_S:
            raise CloudtracksError(f"{paths[0]} has no winds within 6 hours of each other. Give hourly ones.")
        self._spans = np.array([(field.seconds.min(), field.seconds.max()) for field in self._fields])

    def key(self, start: float, end: float) -> str:
        return hashed(self.height, sorted(field.fingerprint for field in self._during(start, end)))

    def around(self, box: Box, start: float, end: float) -> Winds:
        grids: dict[tuple[bytes, bytes], list[_Field]] = defaultdict(list)
        for field in self._during(start, end):
            grids[field.values["lon"].values.tobytes(), field.values["lat"].values.tobytes()].append(field)
        blocks = (_read_block(fields, box, start, end) for fields in grids.values())
        return Winds([block for block in blocks if block], self.times)

    def _during(self, start: float, end: float) -> list[_Field]:
        near = (self._spans[:, 0] <= end + LONGEST_STEP_S) & (self._spans[:, 1] >= start - LONGEST_STEP_S)
        return [self._fields[index] for index in np.flatnonzero(near)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, IndexError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise CloudtracksError(f"{path} cannot be read as netCDF or Zarr ({cause}).") from error


def _open(path: Path) -> xarray.Dataset:
    """Not yet in Dask's chunks: a file's own may be gigabytes, and a cut is made before anything is read."""
    options: dict[str, Any] = {"chunks": None, "cache": False, "decode_timedelta": False}
    if is_zarr(path):
        return xarray.open_dataset(path, engine="zarr", consolidated=False, **options)
    with path.open("rb") as file:
        start = file.read(4)
    if start in _NOT_WINDS:
        raise CloudtracksError(f"{path} {_NOT_WINDS[start]}.")
    return xarray.open_dataset(path, engine="scipy" if start[:3] == b"CDF" else "h5netcdf", **options)


def _fields_of(path: Path, level: float | None, stack: ExitStack) -> list[_Field]:
    with _reading(path):
        dataset, mark = stack.enter_context(_open(path)), fingerprint(path)
        names = {str(name).lower(): name for name in dataset.data_vars}
        pair = next((pair for pair in (*_ON_LEVELS, *_AT_10_M) if names.keys() & pair), None)
        if not pair:
            held = some([str(name) for name in dataset.data_vars]) or "nothing"
            raise CloudtracksError(f"{path} has no winds, such as u10 and v10, or u and v. It has {held}.")
        fields = []
        for direction, name in zip((1, 1j), pair, strict=True):
            if name in names:
                values, height = _at_level(path, _with_axes(path, dataset[names[name]]), level)
                seconds = values["time"].values.astype("datetime64[s]").astype(float)
                height = height or ("10 m" if pair in _AT_10_M else "an unnamed level")
                fields.append(_Field(path, mark, direction, height, values, seconds))
        return fields


def _with_axes(path: Path, values: xarray.DataArray) -> xarray.DataArray:
    units = str(values.attrs.get("units", "m/s"))
    if not re.fullmatch(r"m(et(er|re)s?)?[ .]*(/|per )? ?s(ec(ond)?)?[*^ ]*(-1)?", units.strip().lower()):
        raise CloudtracksError(f"{path} gives {values.name} in {units}. Give it in m/s.")
    names = {str(name).lower(): name for name in values.coords}
    found = {axis: next((names[n] for n in known if n in names), None) for axis, known in _AXES.items()}
    values = values.drop_vars([name for name in values.coords if name not in found.values()])
    for axis, name in found.items():
        if axis != "level" and (name is None or values[name].ndim > 1 or not values[name].size):
            raise CloudtracksError(f"{path} has no {_AXES[axis][axis == 'time']} axis. Give a regular grid.")
        if name is not None:
            values = values.swap_dims({values[name].dims[0]: name}) if values[name].ndim else values
            values = values.rename({name: axis}) if name != axis else values
    if values["time"].dtype.kind != "M":
        raise CloudtracksError(f"{path} has times that are not dates of the standard calendar.")
    if min(values["lon"].size, values["lat"].size) < 2:
        raise CloudtracksError(f"{path} has winds along one line or at one point. Give an area.")
    if others := {name for name, size in values.sizes.items() if size > 1} - {*_AXES, "expver"}:
        raise CloudtracksError(
            f"{path} has winds along {some(sorted(map(str, others)))}. Choose one of them."
        )
    return values if values["time"].ndim else values.expand_dims("time")


def _at_level(path: Path, values: xarray.DataArray, wanted: float | None) -> tuple[xarray.DataArray, str]:
    if "level" not in values.coords:
        if wanted:
            raise CloudtracksError(f"{path} has no levels. Leave out --level.")
        return values, ""
    levels = np.atleast_1d(values["level"].values).astype(float)
    levels /= 100 if levels.max() > 2000 else 1  # pascals
    index = int(abs(levels - (wanted or LEVEL_HPA)).argmin())
    if (levels[index] != wanted) if wanted else (levels[index] < 850):
        raise CloudtracksError(
            f"{path} has no level {f'{wanted:g}' if wanted else 'from 850 to 1000 hPa'}. "
            f"Choose with --level from {some([f'{level:g}' for level in sorted(levels, reverse=True)])}."
        )
    values = values.isel(level=index) if "level" in values.dims else values
    level = levels[index]
    return values.drop_vars("level"), f"{level:g} hPa" if level > 200 else f"level {level:g}"


def _read_block(fields: list[_Field], box: Box, start: float, end: float) -> Block | None:
    """Of fields on one grid. Where files overlap, each fills the other's missing values."""
    lon, lat = (fields[0].values[name].values.astype(float) for name in ("lon", "lat"))
    lon_step, lat_step = (float(np.median(abs(np.diff(axis)))) for axis in (lon, lat))
    west = box[0] - lon_step
    east_of = (lon - west) % 360
    in_lon = east_of <= box[2] - west + lon_step
    in_lat = (lat >= box[1] - lat_step) & (lat <= box[3] + lat_step)
    during = [(f.seconds >= start - LONGEST_STEP_S) & (f.seconds <= end + LONGEST_STEP_S) for f in fields]
    times = np.unique(np.concatenate([f.seconds[own] for f, own in zip(fields, during, strict=True)]))
    times = times[max(np.searchsorted(times, start) - 1, 0) : np.searchsorted(times, end) + 1]
    if not (len(times) and in_lon.any() and in_lat.any()):
        return None
    (east_of, columns), (lat, rows) = (
        np.unique(own, return_index=True) for own in (east_of[in_lon], lat[in_lat])
    )
    parts = {direction: np.full((len(times), len(lat), len(east_of)), np.nan, "f4") for direction in (1, 1j)}
    for field in fields:
        if (wanted := np.isin(field.seconds, times)).any():
            with _reading(field.path):
                values = _cut(field.values, wanted, in_lat, in_lon)[:, rows][:, :, columns]
            part, at = parts[field.direction], np.searchsorted(times, field.seconds[wanted])
            part[at] = np.where(abs(values) < 200, values, part[at])  # MERRA-2 fills with 1e15.
    axes = Axis.of_times(times), Axis.of_degrees(lat, lat_step), Axis.of_degrees(east_of, lon_step)
    return Block(*axes, west, parts[1] + 1j * parts[1j])


def _cut(values: xarray.DataArray, times: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """A box across the file's edge is two slices. ERA5 keeps its newest months under a second `expver`."""
    values = values.isel(time=np.flatnonzero(times), lat=slice(*lines.runs(lat)[0]))
    sides = [values.isel(lon=slice(*run)).chunk().variable for run in lines.runs(lon)]
    whole = xarray.Variable.concat(sides, "lon").transpose(..., "time", "lat", "lon").values
    return np.fmax.reduce(whole.reshape(-1, *whole.shape[-3:]))
