"""Read deflated HDF4 arrays through libdeflate, which verifies their checksums.

The HDF4 library is slower and often stops short of the checksum, returning damaged data as good. In the
format, descriptors give each (tag, reference) element's place, and a table lists an array's chunks.
"""

import math
import struct
from functools import cached_property
from mmap import mmap

import deflate
import numpy as np

_LINKED, _COMPRESSED_DATA, _ARRAY_DATA, _ARRAY_GROUP, _TABLE_DATA = 20, 40, 702, 720, 1963
_SPECIAL = 0x4000
_IN_LINKED_BLOCKS, _IS_COMPRESSED, _IS_CHUNKED = 1, 3, 5
_DEFLATE = 4
_DESCRIPTOR = np.dtype([("key", ">u4"), ("offset", ">i4"), ("length", ">i4")])
_MAX_BLOCKS = 50_000
_MAX_ELEMENT_BYTES = 1 << 29


class OtherLayout(Exception):
    """The array is not simply deflated, so the HDF4 library must read it."""


class ChunkReader:
    def __init__(self, file: mmap) -> None:
        self._file = file
        self._whole: dict[int, np.ndarray] = {}

    def read(self, reference: int, shape: list[int], dtype: type, band: int | None = None) -> np.ndarray:
        """The array with this reference, or one band of it. Damage raises ValueError."""
        stored: np.dtype = np.dtype(dtype).newbyteorder(">")
        try:
            members = dict(struct.iter_unpack(">HH", self._element(_ARRAY_GROUP, reference)))
            header = self._element(_ARRAY_DATA | _SPECIAL, members[_ARRAY_DATA])
            if struct.unpack_from(">H", header) == (_IS_CHUNKED,):
                return self._assemble(header, shape, stored, band)
            if reference not in self._whole:
                self._whole[reference] = self._unpack(header, shape, stored)
        except (KeyError, struct.error) as error:
            raise OtherLayout from error
        return self._whole[reference][... if band is None else band].astype(dtype)

    def _assemble(self, header: bytes, shape: list[int], stored: np.dtype, band: int | None) -> np.ndarray:
        item_bytes, table, rank = struct.unpack_from(">19xi2xH4xi", header)
        if (item_bytes, rank) != (stored.itemsize, len(shape)):
            raise OtherLayout
        sides = list(struct.unpack_from(">" + "8xi" * rank, header, 35))
        if not all(0 < side <= whole for side, whole in zip(sides, shape, strict=True)):
            raise OtherLayout
        entries = np.frombuffer(self._content(_TABLE_DATA, table), [("at", ">i4", rank), ("key", ">u2", 2)])
        skipped = 0 if band is None else 1
        if band is not None:
            entries = entries[entries["at"][:, 0] == band // sides[0]]
        places, counts = entries["at"][:, skipped:].tolist(), -(-np.array(shape) // sides)[skipped:]
        if len(places) < counts.prod():  # Chunks that were never written stand for the fill value.
            raise OtherLayout
        if sorted(map(tuple, places)) != list(np.ndindex(*counts)) or len(
            np.unique(entries["key"][:, 1])
        ) < len(places):
            raise ValueError("its table of chunks is wrong")
        array = np.empty(counts * sides[skipped:], stored.newbyteorder("="))
        for place, (tag, reference) in zip(places, entries["key"].tolist(), strict=True):
            chunk = self._unpack(self._element(tag | _SPECIAL, reference), sides, stored)
            window = tuple(
                slice(n * side, (n + 1) * side) for n, side in zip(place, sides[skipped:], strict=True)
            )
            array[window] = chunk if band is None else chunk[band % sides[0]]
        return np.ascontiguousarray(array[tuple(slice(side) for side in shape[skipped:])])

    def _unpack(self, header: bytes, shape: list[int], stored: np.dtype) -> np.ndarray:
        kind, reference, method = struct.unpack_from(">H6xH2xH", header)
        if (kind, method) != (_IS_COMPRESSED, _DEFLATE):
            raise OtherLayout
        size = math.prod(shape) * stored.itemsize
        try:
            data = deflate.zlib_decompress(self._content(_COMPRESSED_DATA, reference), size)
        except deflate.DeflateError as error:
            raise ValueError("compressed data does not match its checksum") from error
        return np.frombuffer(data, stored).reshape(shape)

    def _content(self, tag: int, reference: int) -> bytes:
        """An element that may have outgrown its place, and gone on in linked blocks."""
        if tag << 16 | reference in self._places:
            return self._element(tag, reference)
        kind, length, link = struct.unpack_from(">Hi8xH", self._element(tag | _SPECIAL, reference))
        if kind != _IN_LINKED_BLOCKS or length > _MAX_ELEMENT_BYTES:
            raise OtherLayout
        content, seen = bytearray(), {0}
        while len(content) < length:
            if link in seen:
                raise OtherLayout
            seen.add(link)
            link, *blocks = (number for (number,) in struct.iter_unpack(">H", self._element(_LINKED, link)))
            for block in filter(None, blocks):
                if len(content) < length:
                    content += self._element(_LINKED, block)
        return bytes(content[:length])

    def _element(self, tag: int, reference: int) -> bytes:
        return self._read(*self._places[tag << 16 | reference])

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        blocks: list[bytes] = []
        offset = 4
        while offset:
            count, following = struct.unpack(">Hi", self._read(offset, 6))
            if len(blocks) > _MAX_BLOCKS or 0 != following <= offset + count * _DESCRIPTOR.itemsize:
                raise OtherLayout
            blocks.append(self._read(offset + 6, count * _DESCRIPTOR.itemsize))
            offset = following
        table = np.frombuffer(b"".join(blocks), _DESCRIPTOR)
        places = zip(table["offset"].tolist(), table["length"].tolist(), strict=True)
        return dict(zip(table["key"].tolist(), places, strict=True))

    def _read(self, offset: int, length: int) -> bytes:
        if offset < 0 or not 0 <= length <= _MAX_ELEMENT_BYTES:
            raise OtherLayout
        if len(data := self._file[offset : offset + length]) < length:
            raise ValueError("it ends too soon")
        return data
