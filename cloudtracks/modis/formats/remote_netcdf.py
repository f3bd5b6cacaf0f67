"""Read netCDF-4 from the parts of it that are held, and learn which parts to fetch next.

h5py holds one lock for all threads while it reads, and can crash on a damaged file. So it never waits for
the network: it runs in a worker, against a sparse file, and runs again once its misses are fetched.
"""

import io
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from cloudtracks.modis.formats.netcdf import NetcdfFile
from cloudtracks.modis.formats.windows import Span, missing

_READ_AHEAD = 1 << 16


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
