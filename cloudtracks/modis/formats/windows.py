"""The parts of a remote file that have been fetched so far."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import BinaryIO

from cloudtracks.modis.formats.source import OtherLayout

type Span = tuple[int, int]

# Past either of these, the whole file is the better buy.
MAX_REQUESTS = 150
MAX_SHARE = 0.6

_JOIN_BYTES = 120_000
# An answer is held in memory, and fetched again from its start if it breaks.
_MAX_REQUEST_BYTES = 12_000_000


def joined(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    """Sorted, and merged where no more than `gap` apart."""
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1] + gap:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged


def missing(held: list[Span], start: int, stop: int) -> list[Span]:
    gaps = []
    for first, last in held[max(bisect_right(held, (start, start)) - 1, 0) :]:
        if first >= stop or start >= stop:
            break
        if first > start:
            gaps.append((start, first))
        start = max(start, last)
    return [*gaps, (start, stop)] if start < stop else gaps


class Windows:
    """`fetch(start, stop)` gives exactly those bytes. They are kept at their own offsets in `space`."""

    def __init__(self, size: int, head: bytes, fetch: Callable[[int, int], bytes], space: BinaryIO) -> None:
        self.size, self._fetch, self._space = size, fetch, space
        self.held: list[Span] = []
        self._requests, self._bytes = 1, len(head)
        self._keep(0, head)

    def missing(self, start: int, stop: int) -> list[Span]:
        return missing(self.held, max(start, 0), min(stop, self.size))

    def load(self, *spans: Span) -> list[Span]:
        """Fetch what is missing of these, and return what that was."""
        requests = [
            (start, min(start + _MAX_REQUEST_BYTES, last))
            for first, last in joined((gap for span in spans for gap in self.missing(*span)), _JOIN_BYTES)
            for start in range(first, last, _MAX_REQUEST_BYTES)
        ]
        self._spend(requests)
        gaps = [gap for request in requests for gap in self.missing(*request)]
        for start, stop in requests:
            data = self._fetch(start, stop)
            # What is held may have been used, so it stays as it is.
            for first, last in self.missing(start, stop):
                self._keep(first, memoryview(data)[first - start : last - start])
        return gaps

    def read(self, start: int, stop: int) -> bytes:
        """Bytes that are held."""
        self._space.seek(start)
        return self._space.read(stop - start)

    def confirm(self, spans: Iterable[Span]) -> None:
        """Fetch held bytes a second time. This stands in for the checksum that they lack."""
        exact = joined(spans)
        # Starting elsewhere keeps a fault that depends on the request from repeating itself.
        requests = [(max(start - 3, 0), stop) for start, stop in joined(exact, 2 * _JOIN_BYTES)]
        self._spend(requests)
        for start, stop in requests:
            data = self._fetch(start, stop)
            for first, last in exact:
                if start <= first < stop and data[first - start : last - start] != self.read(first, last):
                    raise ValueError("two reads of the same bytes differ")

    def _spend(self, spans: list[Span]) -> None:
        self._requests += len(spans)
        self._bytes += sum(stop - start for start, stop in spans)
        if self._requests > MAX_REQUESTS or self._bytes > MAX_SHARE * self.size:
            raise OtherLayout("its bands are too scattered")

    def _keep(self, start: int, data: bytes | memoryview) -> None:
        self._space.seek(start)
        self._space.write(data)
        self._space.flush()
        self.held = joined([*self.held, (start, start + len(data))])
