"""HDF4's lowest level: a file is elements, each known by a tag and a reference number.

Descriptors say where each element lies. They come in blocks, which form a chain through the whole file.
"""

import struct
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from cloudtracks.modis.formats.source import MAX_PLANE_BYTES, OtherLayout

MAGIC = b"\x0e\x03\x13\x01"
LINKED, COMPRESSED, CHUNK, NUMBER_TYPE, SHAPE, DATA = 20, 40, 61, 106, 701, 702
TABLE_HEADER, TABLE, GROUP = 1962, 1963, 1965
# Added to a tag: the element only says how, and where, the real content is stored.
SPECIAL = 0x4000

_DESCRIPTOR = np.dtype([("key", ">u4"), ("offset", ">i4"), ("length", ">i4")])
_MAX_BLOCKS = 50_000
_MAX_HELD_BYTES = 1 << 25


class Elements(ABC):
    """`near` is the number of a chunk written at about the same time; without it, an element is metadata."""

    # Whether anything but the plainest layout is to be refused.
    strict = False

    @abstractmethod
    def find(self, tags: Iterable[int], reference: int, near: int | None = None) -> tuple[int, int, int]:
        """The tag, offset and length of the element with one of these tags. Raises OtherLayout if none."""

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes: ...

    @abstractmethod
    def groups(self) -> list[int]:
        """The references of the groups, or at least of those at the end of the file."""

    def get(self, tag: int, reference: int, near: int | None = None) -> bytes:
        return self.read(*self.find((tag,), reference, near)[1:])

    def expect(self, first: int, last: int) -> None:  # noqa: B027
        """Chunks `first` to `last` are about to be read."""


class LocalElements(Elements):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, 2)
        self._held_at, self._held = 0, b""
        blocks: list[bytes] = []
        offset, length = len(MAGIC), 6
        while offset:
            block = self.read(offset, max(6, min(length, self._size - offset)))  # Most are like the last.
            count, following = struct.unpack_from(">Hi", block)
            length = 6 + count * _DESCRIPTOR.itemsize
            if len(blocks) > _MAX_BLOCKS or 0 != following < offset + length:
                raise OtherLayout("its descriptors do not form a chain")
            blocks.append((block if len(block) == length else self.read(offset, length))[6:])
            offset = following
        table = np.frombuffer(b"".join(blocks), _DESCRIPTOR)
        # Views that give Python integers, which is quicker than making a dictionary of 30,000 entries.
        order = np.argsort(table["key"].astype(np.int64), kind="stable")
        self._keys, self._offsets, self._lengths = (
            table[name].astype(np.int64)[order].data for name in ("key", "offset", "length")
        )
        self._groups = (table["key"][table["key"] >> 16 == GROUP] & 0xFFFF).tolist()

    def find(self, tags: Iterable[int], reference: int, near: int | None = None) -> tuple[int, int, int]:
        for tag in tags:
            index = bisect_left(self._keys, key := tag << 16 | reference)
            if index < len(self._keys) and self._keys[index] == key:
                return tag, self._offsets[index], self._lengths[index]
        raise OtherLayout("an element is missing")

    def read(self, offset: int, length: int) -> bytes:
        if offset < 0 or not 0 <= length <= min(MAX_PLANE_BYTES, self._size - offset):
            raise OtherLayout("an element lies outside the file")
        if 0 <= (start := offset - self._held_at) <= len(self._held) - length:
            return self._held[start : start + length]
        self._file.seek(offset)
        return self._file.read(length)

    def expect(self, first: int, last: int) -> None:
        """One read in place of two for each chunk."""
        with suppress(OtherLayout):
            start, stop = (self.find((CHUNK | SPECIAL,), number)[1] for number in (first, last))
            self._held_at, self._held = start, self.read(start, min(stop - start, _MAX_HELD_BYTES))

    def groups(self) -> list[int]:
        return self._groups
