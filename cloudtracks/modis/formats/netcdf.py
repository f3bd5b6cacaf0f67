"""Collection 7 files, which are netCDF-4 and so HDF5: whole, or from the parts that have been fetched."""

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cloudtracks.errors import GranuleError
from cloudtracks.modis.formats.source import MAX_PLANE_BYTES, Array, OtherLayout, PackedSource, Plane
from cloudtracks.modis.formats.windows import Span, missing

SWATH = "HDFEOS/SWATHS/MODIS_SWATH_Type_L1B"
GROUPS = (f"{SWATH}/Data Fields", f"{SWATH}/Geolocation Fields")

# The rest include dimension lists, which lead all over the file.
_ATTRIBUTES = (
    "band_names",
    "scale_factor",
    "radiance_scales",
    "radiance_offsets",
    "reflectance_scales",
    "reflectance_offsets",
)
_MAX_CHUNKS = 1 << 16
_DEFLATED = ([h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE])

_READ_AHEAD = 1 << 16


class NetcdfFile(PackedSource):
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._last_slab: dict[str, tuple[int, list[bytes]]] = {}

    def attribute(self, name: str) -> Any:
        """Whatever the letter case and spacing: SHORTNAME finds ShortName."""
        key = next((key for key in self._file.attrs if _plain(key) == _plain(name)), None)
        return None if key is None else _value(self._file.attrs[key])

    def describe(self, name: str) -> Array | None:
        if (data := self._dataset(name)) is None:
            return None
        return Array(
            list(data.shape), {key: _value(data.attrs[key]) for key in _ATTRIBUTES if key in data.attrs}
        )

    def plane(self, name: str, band: int | None) -> Plane:
        data = self._dataset(name)
        if data.dtype.kind not in "uif" or math.prod(data.shape[-2:]) * data.dtype.itemsize > MAX_PLANE_BYTES:
            raise ValueError(f"{name} is not an image")
        storage = data.id.get_create_plist()
        filters = [storage.get_filter(index)[0] for index in range(storage.get_nfilters())]
        if filters not in _DEFLATED:
            return self._through_library(data, band)
        sides = [1, *data.chunks][-3:]
        slab, layer = divmod(band or 0, sides[0])
        starts = [range(0, length, side) for length, side in zip(data.shape[-2:], sides[1:], strict=True)]
        if math.prod(map(len, starts)) > _MAX_CHUNKS:
            raise OtherLayout("an array has too many chunks")
        held, chunks = self._last_slab.get(name, (None, []))
        if held != slab:  # Bands that share their chunks share one copy of them.
            places = [place[-data.ndim :] for place in product([slab * sides[0]], *starts)]
            self._last_slab[name] = slab, (chunks := self._chunks(data, places))
        return Plane(data.shape[-2:], data.dtype.str, sides, layer, chunks, shuffled=len(filters) == 2)

    def read(self, name: str, band: int | None) -> np.ndarray:
        try:
            return super().read(name, band)
        except OtherLayout:
            return self._through_library(self._dataset(name), band).unpack({})

    def _chunks(self, data: h5py.Dataset, places: list[tuple[int, ...]]) -> list[bytes]:
        try:
            skipped_filters, chunks = zip(*map(data.id.read_direct_chunk, places), strict=True)
        except (RuntimeError, OSError, ValueError) as error:
            raise OtherLayout("some chunks were never written") from error
        if any(skipped_filters):
            raise OtherLayout("some chunks are not compressed")
        return list(chunks)

    def _through_library(self, data: h5py.Dataset, band: int | None) -> Plane:
        image = data[() if band is None else band]
        return Plane(image.shape, image.dtype.str, [1, *image.shape], 0, [image.tobytes()], deflated=False)

    def _dataset(self, name: str) -> Any:
        for path in (f"{group}/{name}" for group in GROUPS):
            if path in self._file and isinstance(data := self._file[path], h5py.Dataset):
                if data.external or data.is_virtual:
                    raise ValueError(f"{name} is stored in another file")
                return data
        return None


def _plain(name: str) -> str:
    return re.sub(r"[ _]", "", name).lower()


def _value(value: Any) -> Any:
    values = np.ravel("" if isinstance(value, h5py.Empty) else value).tolist()
    values = [item.decode("latin-1") if isinstance(item, bytes) else item for item in values]
    return values[0] if len(values) == 1 else values


class _Library(NetcdfFile):
    def plane(self, name: str, band: int | None) -> Plane:
        return self._through_library(self._dataset(name), band)


@contextmanager
def open_netcdf(path: Path, library_only: bool = False) -> Iterator[NetcdfFile]:
    try:
        file = h5py.File(path, locking=False)
    except OSError as error:
        raise GranuleError(f"{path.name} is truncated or damaged. Download it again.") from error
    try:
        with file:
            yield (_Library if library_only else NetcdfFile)(file)
    except (OSError, RuntimeError, KeyError) as error:
        raise ValueError(error) from error


class HeldFile(io.FileIO):
    """Notes the reads that it cannot serve, and those that no checksum will cover."""

    def __init__(self, path: Path, held: list[Span]) -> None:
        super().__init__(path)
        self._held = held
        self.missed: list[Span] = []
        self.unchecked: list[Span] = []
        self.in_chunks = False

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        stop = start + len(buffer)
        if missing(self._held, start, stop):
            self.missed.append((start, stop if self.in_chunks else max(stop, start + _READ_AHEAD)))
            raise OSError("not fetched yet")
        if not self.in_chunks:
            self.unchecked.append((start, stop))
        return super().readinto(buffer) or 0

    def each(self, steps: Iterable[Callable[[], Any]]) -> None:
        """Try every step, so that one round learns of many misses. Raise OSError if there are any."""
        for step in steps:
            with suppress(Exception):
                step()
        if self.missed:
            raise OSError("not fetched yet")


class RemoteNetcdf(NetcdfFile):
    def __init__(self, file: h5py.File, held: HeldFile) -> None:
        super().__init__(file)
        self._held = held

    def _chunks(self, data: h5py.Dataset, places: list[tuple[int, ...]]) -> list[bytes]:
        held, before = self._held, len(self._held.missed)
        held.in_chunks = True
        try:
            return super()._chunks(data, places)
        except Exception:
            with suppress(OSError):
                held.each(partial(data.id.read_direct_chunk, place) for place in places)
            # The nodes of the index lie among the chunks that they list, so one request gets both.
            if misses := held.missed[before:]:
                start, stop = min(misses)[0], max(misses)[1]
                if stop - start <= len(places) * math.prod(data.chunks) * data.dtype.itemsize:
                    held.missed[before:] = [(start, stop)]
            raise
        finally:
            held.in_chunks = False
