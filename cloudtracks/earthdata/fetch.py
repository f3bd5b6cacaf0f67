"""Download one granule, and keep it only if it is whole."""

import hashlib
import threading
from functools import partial
from pathlib import Path

from cloudtracks.atomic import replacing
from cloudtracks.earthdata import transport
from cloudtracks.earthdata.records import RemoteGranule
from cloudtracks.earthdata.resume import resume
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy, Transient, with_retries
from cloudtracks.errors import CloudtracksError, GranuleError, GranuleMissing

MAX_BYTES = 1 << 30

_HDF4_MAGIC = b"\x0e\x03\x13\x01"
_HASHES = {"md5", "sha1", "sha256", "sha384", "sha512"}


def fetch(
    granule: RemoteGranule,
    folder: Path,
    token: str,
    policy: RetryPolicy = DEFAULT_POLICY,
    stop: threading.Event | None = None,
) -> Path:
    """Download into `folder` and return the file. A failure, or setting `stop`, leaves nothing there."""
    path = folder / granule.name.filename  # rebuilt from its parts, so a listing cannot choose the path
    if not granule.url:
        raise GranuleMissing(f"{path.name} is listed without a download link.")
    try:
        with replacing(path) as part:
            with_retries(partial(_attempt, granule, part, token, policy, stop), policy, stop)
    except RequestFailed as error:
        if isinstance(error, transport.BadStatus) and error.status in (404, 410):
            raise GranuleMissing(f"{path.name} is listed but not in the archive: {error}.") from None
        raise GranuleError(f"{path.name} was not downloaded: {error}.") from None
    except OSError as error:
        raise CloudtracksError(
            f"Cannot write {path.name} to {folder} ({error.strerror or error}): "
            "free some space there, or use another folder."
        ) from error
    return path


def _attempt(
    granule: RemoteGranule, part: Path, token: str, policy: RetryPolicy, stop: threading.Event | None
) -> None:
    resume(granule.url or "", part, token, MAX_BYTES, policy.timeout_s, stop)
    if flaw := _flaw(granule, part):
        part.unlink()
        raise Transient(flaw)


def _flaw(granule: RemoteGranule, part: Path) -> str | None:
    size = part.stat().st_size
    if granule.size is not None and size != granule.size:
        return f"its size is {size:,} bytes, not the listed {granule.size:,}"
    with part.open("rb") as file:
        if file.read(len(_HDF4_MAGIC)) != _HDF4_MAGIC:
            return "it is not an HDF4 file"
        algorithm, expected = granule.checksum or ("", "")
        if (name := algorithm.lower().replace("-", "")) in _HASHES:
            file.seek(0)
            digest = hashlib.file_digest(file, lambda: hashlib.new(name, usedforsecurity=False))
            if digest.hexdigest() != expected.strip().lower():
                return f"its {algorithm} checksum is not the listed one"
    return None
