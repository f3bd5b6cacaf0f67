"""HDF4 elements in a remote file, whose chain of descriptor blocks is far too long to follow.

A block can be recognised wherever it turns up, and the numbers of compressed chunks rise through the file.
So a search by those numbers fetches the right stretch, and the blocks in it say exactly what it holds.
The search only guesses where to look: a bad guess costs bytes or fails, and cannot change what is read.
"""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterable

from cloudtracks.modis.formats.hdf4_elements import CHUNK, COMPRESSED, DATA, GROUP, MAGIC, SPECIAL, Elements
from cloudtracks.modis.formats.source import OtherLayout
from cloudtracks.modis.formats.windows import Span, Windows

_PER_BLOCK = 16
_BLOCK_BYTES = 6 + 12 * _PER_BLOCK
_FREE = 1
_BLOCK_START = re.compile(rb"\x00\x10(?=[\x00-\x3f]...[\x00-\x07\x40-\x47])", re.DOTALL)
_CHUNK_HEADER = re.compile(rb"\x00\x03\x00\x00....(..)\x00\x00\x00\x04\x00[\x00-\x09]", re.DOTALL)

# Enough for two of NASA's chunks, which give a place and a rate.
_PROBE_BYTES = 56_000
# A gap this small is fetched, not searched.
_SMALL_BYTES = 250_000
# Added to a read, for the block of a table that may follow.
_SPARE_BYTES = 12_000
_OVERSHOOT = 1.02
_TAIL_BYTES = 320_000
_MAX_TAIL_BYTES = 4_000_000
# A chunk's descriptor is in a block up to eight chunks before it.
_LEAD, _TRAIL = 9, 3

type _Mark = tuple[int, int]  # an offset, and the number of the chunk there


class RemoteElements(Elements):
    strict = True

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._following: dict[int, int] = {}
        self._places: dict[int, tuple[int, int, int]] = {}
        self._marks: dict[int, int] = {0: 0}
        self._unchecked: list[Span] = []
        self._tail = 0
        self._skews = {0: 0}
        if windows.read(0, len(MAGIC)) != MAGIC or not self._take_block(len(MAGIC)):
            raise OtherLayout("its descriptors are not in blocks of 16")
        self._notice(windows.held)
        self._grow_tail()
        self._marks[windows.size] = max(key & 0xFFFF for key in self._places) + 1

    def groups(self) -> list[int]:
        while 0 not in self._following.values():
            self._grow_tail()
        return [key & 0xFFFF for key in self._places if key >> 16 == GROUP]

    def find(self, tags: Iterable[int], reference: int, near: int | None = None) -> tuple[int, int, int]:
        searched = False
        while True:
            for tag in tags:
                if place := self._places.get(tag << 16 | reference):
                    offset, length, block = place
                    if near is None or tag == DATA:
                        self._unchecked += [(block, block + _BLOCK_BYTES), (offset, offset + length)]
                    return tag, offset, length
            if near is None:
                self._grow_tail()
            elif not searched:
                self._cover(near - _LEAD - 1, self._number(near) + _TRAIL)
                searched = True
            else:
                self._follow_chain(near)

    def read(self, offset: int, length: int) -> bytes:
        if offset < 0 or length < 0:
            raise OtherLayout("an element is empty")
        if self._windows.missing(offset, offset + length):
            self._load((offset, offset + length + _SPARE_BYTES))
        return self._windows.read(offset, offset + length)

    def expect(self, first: int, last: int) -> None:
        self._cover(self._number(first) - _LEAD, self._number(last))

    def confirm(self) -> None:
        """Raise ValueError unless what has no checksum reads the same again."""
        self._windows.confirm(span for span in self._unchecked if not self._windows.missing(*span))

    def _number(self, chunk: int) -> int:
        """The number of a chunk's compressed bytes. It runs ahead, as unchunked arrays take one too."""
        return chunk + self._skews[max((known for known in self._skews if known <= chunk), default=0)]

    def _grow_tail(self) -> None:
        size = self._windows.size
        if self._tail >= min(size, _MAX_TAIL_BYTES):
            raise OtherLayout("its metadata is not at its end")
        self._tail = 2 * self._tail or min(_TAIL_BYTES, size // 50)
        self._load((size - self._tail, size))

    def _follow_chain(self, near: int) -> None:
        """Read on from the last known block before chunk `near`."""
        limit = min(
            (at for at, number in self._marks.items() if number > near + _LEAD), default=self._windows.size
        )
        loose = [at for at in self._following.values() if 0 < at <= limit and at not in self._following]
        if not loose or not self._load((max(loose), max(loose) + _PROBE_BYTES)):
            raise OtherLayout("an element is missing")

    def _cover(self, first: int, last: int) -> None:
        """Fetch the stretch from chunk `first` to chunk `last`."""
        widths: list[int] = []
        while True:
            marks = sorted(self._marks.items())
            numbers = [number for _, number in marks]
            low = max(bisect_right(numbers, first) - 1, 0)
            high = min(max(bisect_right(numbers, last), low + 1), len(marks) - 1)
            if not self._windows.missing(marks[low][0], marks[high][0]):
                return
            wide = [
                index
                for index in range(low, high)
                if self._is_wide(marks[index], marks[index + 1], first, last)
            ]
            if not wide:
                self._load((marks[low][0], marks[high][0] + _SPARE_BYTES))
                return
            if high - low == 1 and numbers[low] < first - _TRAIL and numbers[high] > last + _TRAIL:
                widths.append(marks[high][0] - marks[low][0])
                creeping = len(widths) > 2 and widths[-1] > 0.7 * widths[-3]
                self._probe(marks, low, (first + last) / 2, creeping)
            else:
                self._load(*(self._onward(marks, index, first, last) for index in wide))

    def _is_wide(self, one: _Mark, following: _Mark, first: int, last: int) -> bool:
        """Whether fetching all between two marks might waste much."""
        if following[0] - one[0] <= _SMALL_BYTES or (first <= one[1] and following[1] <= last + 1):
            return False
        return sum(b - a for a, b in self._windows.missing(one[0], following[0])) > _SMALL_BYTES

    def _onward(self, marks: list[_Mark], index: int, first: int, last: int) -> Span:
        """The rest of the stretch on one side of what is held, at the rate seen so far."""
        (start, before), (stop, after) = marks[index : index + 2]
        gaps = self._windows.missing(start, stop)
        if before >= first - _TRAIL:
            reach = _rate(marks, index, -1, before - first - _LEAD) * (last + 2 - before)
            return start, min(max(start + int(_OVERSHOOT * reach), gaps[0][0]) + _PROBE_BYTES, stop)
        reach = _rate(marks, index + 1, 1, last - after) * (after - first + 1)
        return max(min(stop - int(_OVERSHOOT * reach), gaps[-1][1]) - _PROBE_BYTES, start), stop

    def _probe(self, marks: list[_Mark], index: int, number: float, halve: bool) -> None:
        """Look for a chunk in the gap after `marks[index]`."""
        (start, before), (stop, after) = marks[index : index + 2]
        share = (number - before) / (after - before)
        guess = start + (stop - start) * (0.5 if halve else share)
        # Chunks change size slowly within an array, and by a factor of 500 between arrays.
        if share < 0.5:
            local = start + _rate(marks, index, -1, 8) * (number - before)
        else:
            local = stop - _rate(marks, index + 1, 1, 8) * (after - number)
        if start < local < stop and not halve and not 1 / 3 < share < 2 / 3:
            guess = local
        a, b = min(self._windows.missing(start, stop), key=lambda gap: max(gap[0] - guess, guess - gap[1]))
        at = max(a, min(int(guess) - _PROBE_BYTES // 2, b - _PROBE_BYTES))
        known = len(self._marks)
        self._load((at, min(at + _PROBE_BYTES, b)))
        if len(self._marks) == known:  # Inside one large element, which uses up no numbers.
            self._marks[at + 1] = before if share < 0.5 else after

    def _load(self, *spans: Span) -> bool:
        self._notice(fetched := self._windows.load(*spans))
        return bool(fetched)

    def _notice(self, spans: list[Span]) -> None:
        """Take in the blocks among new bytes, and the chunks that come before the first of them."""
        self._extend_chains()
        for start, stop in spans:
            first, last = next(span for span in self._windows.held if span[0] <= start < span[1])
            start, stop = max(start - _BLOCK_BYTES, first), min(stop + _BLOCK_BYTES, last)
            stop = min((at for at in self._following if start <= at < stop), default=stop)
            for at in range(start, stop, 4 * _PROBE_BYTES):
                data = self._windows.read(at, min(at + 4 * _PROBE_BYTES + 16, stop))
                for header in _CHUNK_HEADER.finditer(data):
                    self._marks[at + header.end()] = int.from_bytes(header[1])
                if any(self._take_block(at + found.start()) for found in _BLOCK_START.finditer(data)):
                    break
        self._extend_chains()

    def _extend_chains(self) -> None:
        for at in set(self._following.values()) - self._following.keys():
            while at and at not in self._following and not self._windows.missing(at, at + _BLOCK_BYTES):
                if not self._take_block(at):
                    raise OtherLayout("its descriptors do not form a chain")
                at = self._following[at]

    def _take_block(self, at: int) -> bool:
        """Random bytes pass these tests less than once in 2^80 tries."""
        size, end = self._windows.size, at + _BLOCK_BYTES
        if end > size or self._windows.missing(at, end):
            return False
        block = self._windows.read(at, end)
        count, following = struct.unpack_from(">Hi", block)
        used = [entry for entry in struct.iter_unpack(">HHii", block[6:]) if entry[0] != _FREE]
        if count != _PER_BLOCK or not used or not (following == 0 or end <= following <= size - _BLOCK_BYTES):
            return False
        for tag, reference, offset, length in used:
            placed = (offset, length) == (-1, -1) or (len(MAGIC) < offset <= offset + length <= size)
            if not (placed and reference and 0 < tag & ~SPECIAL < 0x800):
                return False
        self._following[at] = following
        for index, (tag, reference, offset, length) in enumerate(used):
            place = offset, length, at
            if self._places.setdefault(tag << 16 | reference, place) != place:
                raise OtherLayout("an element is listed twice")
            if tag == COMPRESSED and offset > 0:
                self._marks[offset] = reference
                if index and used[index - 1][0] == CHUNK | SPECIAL:
                    self._skews[used[index - 1][1]] = reference - used[index - 1][1]
        return True


def _rate(marks: list[_Mark], index: int, direction: int, most: int) -> float:
    """Bytes per chunk over the unbroken run of up to `most` chunks on one side of a mark; 0 if unknown."""
    end = index
    while 0 <= end + direction < len(marks) and abs(end - index) < most:
        if marks[end + direction][1] - marks[end][1] != direction:
            break
        end += direction
    return abs(marks[end][0] - marks[index][0]) / max(abs(end - index), 1)
