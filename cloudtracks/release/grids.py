"""Write a year of the daily grids as one netCDF-4 file that follows the CF conventions."""

import io
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import deflate
import h5netcdf
import h5py
import numpy as np

from cloudtracks.catalogue import sums
from cloudtracks.catalogue.daily import GRID_UNITS, Window, open_daily
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each
from cloudtracks.catalogue.schemas import AMOUNTS, COUNTED, MAPPED, VIEW_CLASS_EDGES
from cloudtracks.storage.files import explained, replacing

_EPOCH = date(2000, 1, 1)
_LEVEL = 1  # Higher levels take twice as long to save an eighth.
_WGS_84 = {
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "longitude_of_prime_meridian": 0.0,
}


class _LateFailingFile(io.FileIO):
    """HDF5 crashes once a write has failed, as on a full disk. So the error waits until it has closed."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)

    def __exit__(self, *raised: Any) -> None:
        self.close()
        if self.error:
            raise self.error


@dataclass(frozen=True)
class Grids:
    """What every year's file has in common. The `window` holds every cell that was observed."""

    window: Window
    platforms: list[str]
    thresholds: list[float]
    names: list[str]

    @classmethod
    def of(cls, months: Sequence[Month], thresholds: list[float]) -> Self:
        def bounds(month: Month) -> list[int]:
            cells = sums.read_sums(month.path, sums.MAP, None, [])
            return [int(end(cells[edge])) for end in (np.min, np.max) for edge in ("south", "west")]

        found = np.array(read_each(months, bounds))
        (south, west), (north, east) = found.min(axis=0)[:2].tolist(), found.max(axis=0)[2:].tolist()
        mapped = any(month.of_table("pattern_sums").exists() for month in months)
        with open_daily(months[0]) as daily:
            names = [*daily.names, *MAPPED.names * mapped]
            window = slice(south + 90, north + 91), slice(west + 180, east + 181)
            return cls(window, sorted({month.platform for month in months}), thresholds, names)

    @property
    def bounds(self) -> list[int]:
        """West, south, east and north."""
        rows, columns = self.window
        return [columns.start - 180, rows.start - 90, columns.stop - 180, rows.stop - 90]

    def write(self, months: Sequence[Month], out: Path, attributes: dict[str, str]) -> Generator[None]:
        """Yields after each of a year's months. A day that was not observed takes no space."""
        with h5netcdf.File(empty := io.BytesIO(), "w") as file:
            file.attrs.update({"Conventions": "CF-1.8", **attributes})
            self._add_axes(file, months[0].first.year)
            self._add_variables(file)
        with replacing(out) as partial:
            partial.write_bytes(empty.getvalue())
            with _LateFailingFile(partial, "r+") as target, h5py.File(target, "r+") as file:
                for month in takewhile(lambda month: not target.error, months):
                    self._write_month(file, month)
                    yield

    def _write_month(self, file: Any, month: Month) -> None:
        platform, start = self.platforms.index(month.platform), month.first.timetuple().tm_yday - 1
        for name, method, grids, days in self._read_month(month):
            variable, others = file[name], (0,) * (grids.ndim - 3)
            for day in days:
                # Unlike HDF5's own zlib, this runs in several threads at once, and packs tighter.
                chunk = deflate.zlib_compress(grids[..., day, :, :, :].tobytes(), _LEVEL)
                variable.id.write_direct_chunk((platform, *others, start + day, 0, 0), chunk)
            if name == self.names[0]:
                file["method"][platform, start : start + month.last.day] = method

    def _read_month(self, month: Month) -> Iterator[tuple[str, int, np.ndarray, list[int]]]:
        """Each variable's name, its method, its values, and the days that have any."""
        with explained(month.grids), open_daily(month) as daily:
            mapped = month.of_table("pattern_sums").exists()
            for name in (name for name in self.names if mapped or name not in MAPPED.names):
                levels = (slice(None),) * (name in COUNTED)
                grids = daily.read(name, levels, slice(0, month.last.day), self.window)
                if name in (self.names[0], MAPPED.names[0]):  # Patterns have an exposure of their own.
                    seen = np.isfinite(grids)
                    days = np.flatnonzero(seen.any(axis=(1, 2, 3))).tolist()
                    day, view, row, column = np.unravel_index(seen.argmax(), seen.shape)
                # An array is one file, and a lost one reads as NaN.
                if np.isnan(grids[..., day, view, row, column]).any():
                    raise ValueError("An array has been lost.")
                yield name, daily.method, grids, days

    def _add_axes(self, file: Any, year: int) -> None:
        west, south, east, north = self.bounds
        days = np.arange((date(year, 1, 1) - _EPOCH).days, (date(year + 1, 1, 1) - _EPOCH).days, dtype=float)
        time = {"standard_name": "time", "units": f"days since {_EPOCH} 00:00:00", "calendar": "standard"}
        file.dimensions = {"platform": len(self.platforms), "ends": 2}
        for name, axis, edges, about in (
            ("time", "T", days, time | {"long_name": "UTC day on which a granule starts"}),
            ("lat", "Y", np.arange(south, north), {"standard_name": "latitude", "units": "degrees_north"}),
            ("lon", "X", np.arange(west, east), {"standard_name": "longitude", "units": "degrees_east"}),
        ):
            _add_axis(
                file, name, edges + 0.5 * (axis != "T"), about | {"axis": axis, "bounds": f"{name}_bounds"}
            )
            file.create_variable(f"{name}_bounds", (name, "ends"), data=edges[:, None] + np.array([0.0, 1]))
        about = {"long_name": "least score of the tracks that are counted", "units": "1"}
        _add_axis(file, "score_threshold", np.array(self.thresholds), about)
        classes = np.arange(sums.GRID[0], dtype=np.int8)
        meanings = [*(f"under_{edge}" for edge in VIEW_CLASS_EDGES), f"from_{VIEW_CLASS_EDGES[-1]}"]
        flags = {"flag_values": classes, "flag_meanings": " ".join(f"{text}_degrees" for text in meanings)}
        _add_axis(file, "view_class", classes, {"long_name": "class of view zenith angle", **flags})
        names = file.create_variable("platform_name", ("platform",), h5py.string_dtype())
        names[:] = np.array(self.platforms, object)
        names.attrs.update({"standard_name": "platform_name", "long_name": "satellite"})
        crs = file.create_variable("crs", (), np.int32, data=0)
        crs.attrs.update({"grid_mapping_name": "latitude_longitude", **_WGS_84})

    def _add_variables(self, file: Any) -> None:
        method = file.create_variable("method", ("platform", "time"), np.int8, fillvalue=-1)
        about = "how valid ground and low cloud were judged; rates of different methods cannot be compared"
        method.attrs.update({"long_name": about, "units": "1", "coordinates": "platform_name"})
        for name in self.names:
            axes = ("platform", *["score_threshold"] * (name in COUNTED), "view_class", "time", "lat", "lon")
            chunks = tuple(1 if axis in ("platform", "time") else file.dimensions[axis].size for axis in axes)
            layout = {"chunks": chunks, "compression": "gzip", "compression_opts": _LEVEL}
            variable = file.create_variable(name, axes, "<f4", fillvalue=np.float32("nan"), **layout)
            variable.attrs.update(
                {"long_name": meaning(name), "units": GRID_UNITS[name], "grid_mapping": "crs"}
            )
            variable.attrs.update({"coordinates": "platform_name", "cell_methods": "time: sum area: sum"})


def meaning(name: str) -> str:
    """Of a variable, from the column of the sums that it matches."""
    field = (MAPPED if name in MAPPED.names else AMOUNTS).field(f"{name}_0" if name in COUNTED else name)
    text = field.metadata[b"description"].decode().removesuffix(".").removesuffix(", at score threshold 0")
    return text.replace("The part of that", "Valid ocean seen").replace("That length", "track_km")


def _add_axis(file: Any, name: str, values: np.ndarray, attributes: dict[str, Any]) -> None:
    file.dimensions[name] = len(values)
    file.create_variable(name, (name,), data=values).attrs.update(attributes)
