"""What every container offers, and the compressed form in which arrays leave it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import deflate
import numpy as np

MAX_PLANE_BYTES = 1 << 29


class OtherLayout(Exception):
    """The file is not stored in a way that our own readers are sure of. The message says how."""


@dataclass(frozen=True)
class Array:
    """Attribute values are text, a number or a list of numbers."""

    shape: list[int]
    attributes: dict[str, Any]


class Source(Protocol):
    def attribute(self, name: str) -> Any:
        """A global attribute, or None."""

    def describe(self, name: str) -> Array | None: ...

    def read(self, name: str, band: int | None) -> np.ndarray:
        """A two-dimensional array, or one band of a stack of them. Damage raises ValueError."""


@dataclass(frozen=True, eq=False)
class Plane:
    """An image as it is stored: chunks of `sides` (bands, rows, columns), row by row.

    The image is at index `layer` in each chunk. `dtype` includes the byte order.
    """

    shape: Sequence[int]
    dtype: str
    sides: Sequence[int]
    layer: int
    chunks: Sequence[bytes]
    deflated: bool = True
    shuffled: bool = False

    def unpack(self, shared: dict[bytes, np.ndarray]) -> np.ndarray:
        """`shared` keeps the chunks that hold other bands too."""
        stored, (layers, rows, columns) = np.dtype(self.dtype), self.sides
        down, across = math.ceil(self.shape[0] / rows), math.ceil(self.shape[1] / columns)
        if down * across * math.prod(self.sides) * stored.itemsize > MAX_PLANE_BYTES:
            raise ValueError("an array is too large")
        if len(self.chunks) != down * across:
            raise ValueError("an array has the wrong number of chunks")
        image = np.empty((down, rows, across, columns), stored.newbyteorder("="))
        last, values = None, None
        for index, chunk in enumerate(self.chunks):
            if chunk != last:  # Runs of equal chunks are usual among the uncertainties.
                last, values = chunk, shared.get(chunk) if layers > 1 else None
            if values is None:
                values = self._values(chunk, stored)
                if layers > 1:
                    shared[chunk] = values
            image[index // across, :, index % across] = values[self.layer]
        return np.ascontiguousarray(image.reshape(down * rows, -1)[: self.shape[0], : self.shape[1]])

    def _values(self, chunk: bytes, stored: np.dtype) -> np.ndarray:
        """libdeflate verifies every checksum. The HDF4 library often stops short of it."""
        size = math.prod(self.sides) * stored.itemsize
        try:
            data = deflate.zlib_decompress(chunk, size) if self.deflated else chunk
        except deflate.DeflateError as error:
            raise ValueError("compressed data does not match its checksum") from error
        if len(data) != size:
            raise ValueError("a chunk has the wrong length")
        if self.shuffled:
            data = np.stack(tuple(np.frombuffer(data, np.uint8).reshape(stored.itemsize, -1)), 1).tobytes()
        return np.ndarray(self.sides, stored, data)


class PackedSource(Source):
    """A source that can hand over an image still compressed."""

    def plane(self, name: str, band: int | None) -> Plane:
        raise NotImplementedError

    def read(self, name: str, band: int | None) -> np.ndarray:
        plane, shared = self.plane(name, band), self._shared[name]
        # A chunk can be 33 MB, so only those of the band in hand are kept for the next.
        for chunk in shared.keys() - plane.chunks if shared else ():
            del shared[chunk]
        return plane.unpack(shared)

    @cached_property
    def _shared(self) -> dict[str, dict[bytes, np.ndarray]]:
        return defaultdict(dict)
