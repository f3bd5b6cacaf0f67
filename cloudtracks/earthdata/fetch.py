"""Download one granule, and keep it only if it is whole."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cloudtracks.earthdata.http import resume_through
from cloudtracks.earthdata.link import Link
from cloudtracks.earthdata.listing import RemoteGranule
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy, Transient
from cloudtracks.errors import CloudtracksError, GranuleError, GranuleMissing
from cloudtracks.storage.files import replacing

MAX_BYTES = 1 << 30

_MAGIC = (b"\x0e\x03\x13\x01", b"\x89HDF")
_HASHES = {"md5", "sha1", "sha256", "sha384", "sha512"}


def fetch(
    granule: RemoteGranule,
    folder: Path,
    token: str,
    policy: RetryPolicy = DEFAULT_POLICY,
    stop: threading.Event | None = None,
) -> Path:
    """Download into `folder` and return the file. A failure, or setting `stop`, leaves nothing there."""
    return fetch_whole(Link(granule, token, policy, stop), folder)


def fetch_whole(link: Link, folder: Path) -> Path:
    path = folder / link.granule.name.filename  # rebuilt from its parts, so a listing cannot choose the path
    try:
        with writing_to(folder, path.name), replacing(path) as part:
            link.retrying(partial(_attempt, link, part))
    except RequestFailed as error:
        if error.status in (404, 410):
            raise GranuleMissing(f"{path.name} is listed but not in the archive: {error}.") from None
        raise GranuleError(f"{path.name} was not downloaded: {error}.") from None
    return path


@contextmanager
def writing_to(folder: Path, filename: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CloudtracksError(
            f"Cannot write {filename} to {folder} ({error.strerror or error}): "
            "free some space there, or use another folder."
        ) from error


def _attempt(link: Link, part: Path) -> None:
    resume_through(link.get, part, MAX_BYTES)
    if flaw := _flaw(link.granule, part):
        part.unlink()
        raise Transient(flaw)


def _flaw(granule: RemoteGranule, part: Path) -> str | None:
    size = part.stat().st_size
    if granule.size is not None and size != granule.size:
        return f"its size is {size:,} bytes, not the listed {granule.size:,}"
    with part.open("rb") as file:
        if file.read(4) not in _MAGIC:
            return "it is not an HDF4 or netCDF-4 file"
        algorithm, expected = granule.checksum or ("", "")
        if (name := algorithm.lower().replace("-", "")) in _HASHES:
            file.seek(0)
            digest = hashlib.file_digest(file, lambda: hashlib.new(name, usedforsecurity=False))
            if digest.hexdigest() != expected.strip().lower():
                return f"its {algorithm} checksum is not the listed one"
    return None
