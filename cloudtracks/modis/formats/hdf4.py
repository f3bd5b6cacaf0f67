"""HDF4's scientific data sets: their names, shapes and attributes, read without the HDF4 library."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cloudtracks.modis.formats.hdf4_elements import (
    CHUNK,
    COMPRESSED,
    DATA,
    GROUP,
    LINKED,
    NUMBER_TYPE,
    SHAPE,
    SPECIAL,
    TABLE,
    TABLE_HEADER,
    Elements,
)
from cloudtracks.modis.formats.source import MAX_PLANE_BYTES, Array, OtherLayout, PackedSource, Plane

_IN_LINKED_BLOCKS, _IS_COMPRESSED, _IS_CHUNKED = 1, 3, 5
_DEFLATE = 4
# References have 16 bits.
_MAX_CHUNKS = 1 << 16
# From a chunk's header to its bytes: the header itself, and perhaps a block of descriptors.
_HEADER_TO_DATA = (16, 214)

_TEXT = 4
_TYPES = {3: "u1", 5: ">f4", 6: ">f8", 20: "i1", 21: "u1", 22: ">i2", 23: ">u2", 24: ">i4", 25: ">u4"}
_BIG_ENDIAN = 1
_MAX_MEMBERS = 2000
_MAX_METADATA_BYTES = 1 << 20


def find_plane(elements: Elements, reference: int, shape: list[int], dtype: str, band: int | None) -> Plane:
    if len(shape) != (2 if band is None else 3):
        raise OtherLayout("an array has the wrong rank")
    item_bytes, whole = np.dtype(dtype).itemsize, [1, *shape][-3:]
    tag, offset, length = elements.find((DATA | SPECIAL, DATA), reference, near=reference)
    if tag == DATA:
        size = math.prod(shape[-2:]) * item_bytes
        if length != size * whole[0] or (elements.strict and band is not None):
            raise OtherLayout("its bands are not compressed")
        data = elements.read(offset + size * (band or 0), size)
        return Plane(shape[-2:], dtype, [1, *shape[-2:]], 0, [data], deflated=False)
    header = elements.read(offset, length)
    if struct.unpack_from(">H", header) != (_IS_CHUNKED,):
        if elements.strict and band is not None:
            raise OtherLayout("its bands are not stored in chunks")
        chunks = _deflated(elements, [(offset, length)], math.prod(shape) * item_bytes, reference)
        return Plane(shape[-2:], dtype, whole, band or 0, chunks)

    stored_bytes, table, rank = struct.unpack_from(">19xi2xH4xi", header)
    if (stored_bytes, rank) != (item_bytes, len(shape)):
        raise OtherLayout("an array disagrees with its header")
    numbers = struct.unpack_from(">" + "4xii" * rank, header, 35)
    if list(numbers[::2]) != shape or min(numbers) < 1:
        raise OtherLayout("an array disagrees with its header")
    sides = [1, *numbers[1::2]][-3:]
    grid = [math.ceil(length / side) for length, side in zip(whole, sides, strict=True)]
    if math.prod(grid) > _MAX_CHUNKS:
        raise OtherLayout("an array has too many chunks")
    slab, layer = divmod(band or 0, sides[0])
    references = _references(elements, _Stream(elements, TABLE, table, reference), grid, rank, slab)
    places = [elements.find((CHUNK | SPECIAL,), number, near=number)[1:] for number in references]
    chunks = _deflated(elements, places, math.prod(sides) * item_bytes, references[0])
    return Plane(shape[-2:], dtype, sides, layer, chunks)


class _Stream:
    """An element that may have outgrown its place, and gone on in linked blocks."""

    def __init__(self, elements: Elements, tag: int, reference: int, near: int) -> None:
        self._elements = elements
        found, offset, self.length = elements.find((tag, tag | SPECIAL), reference, near)
        self._first, self._blocks, self._block_bytes = (offset, self.length), [0], 1
        if found == tag:
            return
        header = elements.read(offset, self.length)
        kind, self.length, self._block_bytes, link = struct.unpack_from(">Hii4xH", header)
        if kind != _IN_LINKED_BLOCKS or not 0 < self.length <= MAX_PLANE_BYTES or self._block_bytes < 1:
            raise OtherLayout("an element is stored in an unknown way")
        self._blocks, seen = [], {0}
        while link not in seen and len(self._blocks) < _MAX_CHUNKS:
            seen.add(link)
            link, *blocks = (
                number for (number,) in struct.iter_unpack(">H", elements.get(LINKED, link, near))
            )
            self._blocks += blocks
        self._first = elements.find((LINKED,), self._blocks[0], near)[1:]

    def read(self, start: int, stop: int, first_chunk: int = 0, row_bytes: int = 1) -> bytes:
        """A block of a table is written with the chunk whose row begins it."""
        if stop > self.length:
            raise OtherLayout("some chunks were never written")
        parts = []
        while start < stop:
            (offset, length), begins = self._first, 0
            if start >= length:
                index, within = divmod(start - length, self._block_bytes)
                begins = start - within
                near = first_chunk + begins // row_bytes
                _, offset, length = self._elements.find((LINKED,), self._blocks[index + 1], near)
                if length != self._block_bytes:
                    raise OtherLayout("a linked block has the wrong length")
            end = min(stop, begins + length)
            parts.append(self._elements.read(offset + start - begins, end - start))
            start = end
        return b"".join(parts)


def _references(elements: Elements, table: _Stream, grid: list[int], rank: int, slab: int) -> list[int]:
    """The references of the chunks in one slab of bands, row by row."""
    row = np.dtype([("at", ">i4", rank), ("tag", ">u2"), ("reference", ">u2")])
    count = grid[1] * grid[2]
    wanted = np.column_stack([np.full(count, slab), *np.divmod(np.arange(count), grid[2])])[:, -rank:]
    if table.length != math.prod(grid) * row.itemsize:  # Chunks never written stand for the fill value.
        raise OtherLayout("some chunks were never written")

    # Chunks that were written in order are listed and numbered in order, so part of the table will do.
    first = int(np.frombuffer(table.read(0, row.itemsize), row)["reference"][0])
    start = slab * count
    elements.expect(first + start, first + start + count - 1)
    span = start * row.itemsize, (start + count) * row.itemsize
    rows = np.frombuffer(table.read(*span, first, row.itemsize), row)
    if (
        not np.array_equal(rows["at"], wanted)
        or (rows["reference"] != first + start + np.arange(count)).any()
    ):
        if elements.strict:
            raise OtherLayout("its chunks are not in order")
        rows = np.frombuffer(table.read(0, table.length), row)
        distinct = len(np.unique(rows["reference"])) == len(rows)
        rows = rows[np.lexsort(rows["at"].T[::-1])][start : start + count]
        if not (distinct and np.array_equal(rows["at"], wanted)):
            raise ValueError("its table of chunks is wrong")
    if (rows["tag"] != CHUNK).any():
        raise OtherLayout("its table lists something other than chunks")
    return rows["reference"].tolist()


def _deflated(elements: Elements, headers: Sequence[tuple[int, int]], size: int, near: int) -> list[bytes]:
    """The bytes that these headers lead to. Each is to inflate to `size`."""
    chunks, references, total = [], [], 0
    for index, (at, length) in enumerate(headers):
        kind, inflated, reference, method = struct.unpack_from(
            ">H2xiH2xH", elements.read(at, min(length, 16))
        )
        if (kind, method) != (_IS_COMPRESSED, _DEFLATE):
            raise OtherLayout("it is compressed by another method")
        if inflated != size:
            raise ValueError("a chunk has the wrong length")
        tag, offset, length = elements.find((COMPRESSED, COMPRESSED | SPECIAL), reference, near + index)
        if elements.strict and (tag != COMPRESSED or offset - at not in _HEADER_TO_DATA):
            raise OtherLayout("a chunk is not beside its header")
        if tag == COMPRESSED:
            chunks.append(elements.read(offset, length))
        else:
            stream = _Stream(elements, COMPRESSED, reference, near)
            chunks.append(stream.read(0, stream.length))
        references.append(reference)
        if (total := total + len(chunks[-1])) > MAX_PLANE_BYTES:
            raise ValueError("an array is too large")
    if len(set(references)) < len(references):
        raise ValueError("two chunks share their data")
    if elements.strict and np.any(np.diff(references) != 1):
        raise OtherLayout("its chunks are not in order")
    return chunks


@dataclass(frozen=True)
class _Group:
    members: list[tuple[int, int]]
    name: str
    kind: str

    def all(self, tag: int) -> list[int]:
        return [reference for member, reference in self.members if member == tag]

    def one(self, tag: int) -> int:
        if len(found := self.all(tag)) != 1:
            raise OtherLayout("an array is incomplete")
        return found[0]


class Hdf4File(PackedSource):
    """One group lists the global attributes and the arrays, and each array is a group in turn."""

    def __init__(self, elements: Elements) -> None:
        self._elements = elements
        self._described: dict[str, Array] = {}
        with _unsurprised():
            groups = map(self._group, sorted(elements.groups(), reverse=True)[:_MAX_MEMBERS])
            if not (top := next((group for group in groups if group.kind == "CDF0.0"), None)):
                raise OtherLayout("it has no list of arrays")
            members = [self._group(reference) for reference in top.all(GROUP)]
            self._arrays = {group.name: group for group in reversed(members) if group.kind == "Var0.0"}
            self._attributes = self._attributes_of(top)

    def attribute(self, name: str) -> Any:
        with _unsurprised():
            return self._value(*self._attributes[name]) if name in self._attributes else None

    def describe(self, name: str) -> Array | None:
        if name not in self._described and (group := self._arrays.get(name)):
            with _unsurprised():
                attributes = {key: self._value(*place) for key, place in self._attributes_of(group).items()}
                self._described[name] = Array(self._shape(group), attributes)
        return self._described.get(name)

    def plane(self, name: str, band: int | None) -> Plane:
        with _unsurprised():
            group = self._arrays[name]
            _, kind, _, order = self._metadata(NUMBER_TYPE, group.one(NUMBER_TYPE))
            if order != _BIG_ENDIAN:
                raise OtherLayout("its numbers are not big-endian")
            return find_plane(self._elements, group.one(DATA), self._shape(group), _TYPES[kind], band)

    def _shape(self, group: _Group) -> list[int]:
        record = self._metadata(SHAPE, group.one(SHAPE))
        return list(struct.unpack_from(f">{int.from_bytes(record[:2])}I", record, 2))

    def _group(self, reference: int) -> _Group:
        record = self._metadata(GROUP, reference)
        if (count := int.from_bytes(record[:2])) > _MAX_MEMBERS:
            raise OtherLayout("a group is too large")
        numbers = struct.unpack_from(f">{2 * count}H", record, 2)
        name, kind = _names(record, 2 + 4 * count, 2)
        return _Group(list(zip(numbers[:count], numbers[count:], strict=True)), name, kind)

    def _attributes_of(self, group: _Group) -> dict[str, tuple[int, int, int]]:
        """Each attribute is a table of one field. This gives its reference, type and size by name."""
        found: dict[str, tuple[int, int, int]] = {}
        for reference in group.all(TABLE_HEADER):
            record = self._metadata(TABLE_HEADER, reference)
            rows, row_bytes, fields, kind = struct.unpack_from(">2xiHHH", record)
            if fields == 1 and (names := _names(record, 18, 3))[2] == "Attr0.0":
                found.setdefault(names[1], (reference, kind, rows * row_bytes))
        return found

    def _value(self, reference: int, kind: int, size: int) -> Any:
        if len(data := self._metadata(TABLE, reference)) != size:
            raise OtherLayout("an attribute has the wrong length")
        if kind == _TEXT:
            return data.decode("latin-1")
        if size % np.dtype(_TYPES[kind]).itemsize:
            raise OtherLayout("an attribute has the wrong type")
        values = np.frombuffer(data, _TYPES[kind]).tolist()
        return values[0] if len(values) == 1 else values

    def _metadata(self, tag: int, reference: int) -> bytes:
        _, offset, length = self._elements.find((tag,), reference)
        if length > _MAX_METADATA_BYTES or (tag == NUMBER_TYPE and length != 4):
            raise OtherLayout("a record has the wrong length")
        return self._elements.read(offset, length)


def _names(record: bytes, offset: int, count: int) -> list[str]:
    names = []
    for _ in range(count):
        (length,) = struct.unpack_from(">H", record, offset)
        names.append(record[offset + 2 : offset + 2 + length].decode("latin-1"))
        offset += 2 + length
    return names


@contextmanager
def _unsurprised() -> Iterator[None]:
    try:
        yield
    except (struct.error, LookupError) as error:
        raise OtherLayout("a record is not as expected") from error
