"""Carry a download on from the bytes that an earlier try left."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import requests

from cloudtracks.earthdata import transport
from cloudtracks.earthdata.retry import RequestFailed, Transient


def resume(
    url: str, part: Path, token: str, max_bytes: int, timeout_s: float, stop: threading.Event | None = None
) -> None:
    """One try at making `part` the whole file. The caller checks the result."""
    resume_through(partial(transport.get, url, token, timeout_s=timeout_s, stop=stop), part, max_bytes)


def resume_through(
    get: Callable[[dict[str, str], transport.Consumer[None]], None], part: Path, max_bytes: int
) -> None:
    with part.open("ab") as file:
        offset = file.tell()
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
        try:
            get(headers, partial(_save, file, max_bytes))
        except RequestFailed as error:
            if error.status != 416:
                raise
            file.truncate(0)
            raise Transient("the server could not resume the transfer") from None


def _save(file: BinaryIO, max_bytes: int, response: requests.Response, body: Iterator[bytes]) -> None:
    resumed = response.status_code == 206
    if resumed and not response.headers.get("Content-Range", "").startswith(f"bytes {file.tell()}-"):
        file.truncate(0)
        raise Transient("the server resumed the transfer at the wrong place")
    if not resumed:
        file.seek(0)
        file.truncate()
    for chunk in body:
        # Judged by the content, because archives label HDF files in many ways.
        if not file.tell() and chunk.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            raise RequestFailed("the server sent a web page, probably a login page, instead of the file")
        if file.tell() + len(chunk) > max_bytes:
            raise RequestFailed(f"it is over the size limit of {max_bytes >> 20} MiB")
        file.write(chunk)
