"""What every container offers, and the compressed form in which arrays leave it."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import deflate
import numpy as np

MAX_PLANE_BYTES = 1 << 29


MAGIC = b"cloudtracks extract\n"

type PlaneKey = tuple[str, int | None]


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


def write_extract(
    path: Path, attributes: dict[str, Any], arrays: dict[str, Array], planes: Iterable[tuple[PlaneKey, Plane]]
) -> None:
    """The magic, the chunks, an index, and the index's offset. Bands that share chunks share their bytes."""
    listed = []
    previous: dict[str, tuple[Sequence[bytes], int]] = {}
    with path.open("wb", buffering=1 << 20) as file:
        file.write(MAGIC)
        for key, plane in planes:
            chunks, offset = previous.get(key[0], ((), 0))
            if chunks != plane.chunks:
                previous[key[0]] = plane.chunks, (offset := file.tell())
                file.writelines(plane.chunks)
            listed.append((key, offset, vars(plane) | {"chunks": list(map(len, plane.chunks))}))
        index = [attributes, {name: vars(array) for name, array in arrays.items()}, listed]
        file.write(json.dumps(index).encode() + file.tell().to_bytes(8))


class Extract(PackedSource):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(-8, 2)
        file.seek(int.from_bytes(file.read()))
        self.attributes, arrays, listed = json.loads(file.read()[:-8])
        self.arrays = {name: Array(**about) for name, about in arrays.items()}
        self.planes = {(name, band): (offset, about) for (name, band), offset, about in listed}

    def attribute(self, name: str) -> Any:
        return self.attributes.get(name)

    def describe(self, name: str) -> Array | None:
        return self.arrays.get(name)

    def plane(self, name: str, band: int | None) -> Plane:
        if (name, band) not in self.planes:
            raise ValueError(f"band {band} of {name} was not fetched")
        offset, about = self.planes[name, band]
        self._file.seek(offset)
        return replace(Plane(**about), chunks=[self._file.read(length) for length in about["chunks"]])
