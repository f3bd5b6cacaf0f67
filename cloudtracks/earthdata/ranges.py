"""Fetch just the bands in use from a granule, by byte range."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import requests

from cloudtracks.earthdata.fetch import MAX_BYTES, Link
from cloudtracks.earthdata.retry import RequestFailed, Transient
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.modis.extracts import extract_hdf4, extract_netcdf
from cloudtracks.modis.formats.windows import Span, Windows
from cloudtracks.modis.l1b import HDF5_MAGIC
from cloudtracks.workers import Workers

NO_RANGES = "the server does not serve ranges"
CHANGED = "the file changed"
FAILED = "range requests failed"
LAYOUT = "the file has another layout"
DAMAGED = "the ranges were damaged"

# The positions come first in NASA's files, and take up about this share.
_HEAD_SHARE = 1 / 160
_HEAD_BYTES = 1 << 16


class Surprise(Exception):
    """Ranges will not do for this granule. The message is one of a few causes, for counting."""


def fetch_extract(link: Link, target: Path, bands: Sequence[str], workers: Workers) -> None:
    """Write an extract to `target`, or raise Surprise."""
    file = _RemoteFile(link)
    try:
        head = file.fetch(0, max(_HEAD_BYTES, int((link.granule.size or 0) * _HEAD_SHARE)))
        assert file.size
        # A sparse file, so that memory does not grow with the granules in flight.
        with (sparse := target.with_name("sparse")).open("w+b") as space:
            space.truncate(file.size)
            windows = Windows(file.size, head, file.fetch, space)
            if head.startswith(HDF5_MAGIC):
                _netcdf(windows, lambda held: workers.call(extract_netcdf, sparse, target, bands, held))
            else:
                extract_hdf4(windows, target, bands)
        sparse.unlink()
    except RequestFailed as error:
        raise Surprise(FAILED) from error
    except ValueError as error:
        raise Surprise(DAMAGED) from error
    except Exception as error:  # One odd file in a million must not end the scan.
        if isinstance(error, Surprise | OSError | CloudtracksError) and not isinstance(error, GranuleError):
            raise
        raise Surprise(LAYOUT) from error


def _netcdf(windows: Windows, attempt: Callable[[list[Span]], tuple[list[Span], list[Span]]]) -> None:
    while True:
        missed, unchecked = attempt(windows.held)
        if not missed:
            return windows.confirm(unchecked)
        if not windows.load(*missed):
            raise ValueError("it points outside itself")


class _RemoteFile:
    """Every answer must be the range asked for, from the same file as the first."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.size = link.granule.size
        self._version: tuple[str | None, ...] | None = None

    def fetch(self, start: int, stop: int) -> bytes:
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={start}-{stop - 1}"}
        return self._link.retrying(partial(self._link.get, headers, partial(self._receive, start, stop)))

    def _receive(self, start: int, stop: int, response: requests.Response, body: Iterator[bytes]) -> bytes:
        given = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", "").strip())
        if response.status_code != 206 or not given:
            raise Surprise(NO_RANGES)
        first, last, size = map(int, given.groups())
        version = tuple(response.headers.get(name) for name in ("ETag", "Last-Modified"))
        self.size, self._version = self.size or size, self._version or version
        if (size, version) != (self.size, self._version):
            raise Surprise(CHANGED)
        if not 0 < size <= MAX_BYTES:
            raise Surprise(LAYOUT)
        if (first, last + 1) != (start, stop := min(stop, size)):
            raise Surprise(NO_RANGES)
        pieces, length = [], 0
        for piece in body:
            pieces.append(piece)
            if (length := length + len(piece)) > stop - start:
                raise Surprise(NO_RANGES)
        if length < stop - start:
            raise Transient("the transfer was cut short")
        return b"".join(pieces)
