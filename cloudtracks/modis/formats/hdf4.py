"""HDF4's scientific data sets: their names, shapes and attributes, read without the HDF4 library."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cloudtracks.modis.formats.chunks import find_plane
from cloudtracks.modis.formats.elements import DATA, GROUP, NUMBER_TYPE, SHAPE, TABLE, TABLE_HEADER, Elements
from cloudtracks.modis.formats.source import Array, OtherLayout, PackedSource, Plane

_TEXT = 4
_TYPES = {3: "u1", 5: ">f4", 6: ">f8", 20: "i1", 21: "u1", 22: ">i2", 23: ">u2", 24: ">i4", 25: ">u4"}
_BIG_ENDIAN = 1
_MAX_MEMBERS = 2000
_MAX_METADATA_BYTES = 1 << 20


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
