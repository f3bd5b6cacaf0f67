"""Download the files of a Zenodo record."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from threading import Event
from urllib.parse import quote

from cloudtracks.earthdata import http
from cloudtracks.earthdata.http import resume_through
from cloudtracks.earthdata.retry import RequestFailed, RetryPolicy, Transient, with_retries
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar

CLOUDTRACKS_RECORD = "10042922"

_PATIENT = RetryPolicy(attempts=8, timeout_s=60)
# Zenodo has answered 403 or 429 to the agent that requests names by default.
_AGENT = {"User-Agent": f"cloudtracks/{version('cloudtracks')}"}


@dataclass(frozen=True)
class _Listed:
    name: str
    size: int
    md5: str


def fetch_record(record: str, folder: Path, policy: RetryPolicy = _PATIENT) -> Path:
    """Download what `folder` lacks of the record, and return the folder. A finished one needs no network."""
    finished = folder / ".complete"
    if finished.exists() and all((folder / name).exists() for name in json.loads(finished.read_bytes())):
        return folder
    server = os.environ.get("CLOUDTRACKS_ZENODO_URL", "").strip().rstrip("/") or "https://zenodo.org"
    url = f"{server}/api/records/{record}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        files = with_retries(lambda: _list(url, policy), policy)
        for file in files:
            if not (folder / file.name).exists():
                _download(f"{url}/files/{quote(file.name)}/content", file, folder, policy)
    except RequestFailed as error:
        raise CloudtracksError(
            f"Zenodo record {record} was not fetched: {error}. Run again to resume, or download it from "
            f"{server}/records/{record} and give it to --data."
        ) from None
    finished.write_text(json.dumps([file.name for file in files]))
    return folder


def _list(url: str, policy: RetryPolicy) -> list[_Listed]:
    """Zenodo has listed files in two forms: key and size, or filename and filesize."""
    answer = http.get(url, "", _AGENT, lambda _, body: b"".join(body), policy.timeout_s)
    try:
        files = [
            _Listed(
                file.get("key") or file["filename"],
                int(file["size"] if "size" in file else file["filesize"]),
                file["checksum"].removeprefix("md5:").lower(),
            )
            for file in json.loads(answer)["files"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Transient("the answer is not a list of files") from None
    if not files:
        raise RequestFailed("it lists no open files")
    for file in files:
        if Path(file.name).name != file.name or file.name.startswith("."):
            raise RequestFailed(f"it lists the unsafe file name {file.name!r}")
    return files


def _download(url: str, file: _Listed, folder: Path, policy: RetryPolicy) -> None:
    # The name is fixed, so that the next run finds what a killed one left.
    part, stop = folder / f".{file.name}.partial", Event()
    part.touch()
    if shutil.disk_usage(folder).free < file.size - part.stat().st_size:
        raise CloudtracksError(f"{folder} has no room for {file.name} ({file.size / 1e9:.1f} GB).")

    def get(headers: dict[str, str], consume: http.Consumer[None]) -> None:
        http.get(url, "", headers | _AGENT, consume, policy.timeout_s, stop)

    def attempt() -> None:
        if part.stat().st_size < file.size:
            resume_through(get, part, file.size)
        with part.open("r+b") as content:
            if (
                hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
                != file.md5
            ):
                content.truncate(0)
                raise Transient(f"the MD5 checksum of {file.name} is not the listed one")

    try:
        _watch(lambda: with_retries(attempt, policy, stop), part, file, stop)
    except OSError as error:
        raise CloudtracksError(f"Cannot write {file.name} to {folder}: {error.strerror}.") from error
    part.replace(folder / file.name)


def _watch(download: Callable[[], None], part: Path, file: _Listed, stop: Event) -> None:
    shown = part.stat().st_size >> 20
    with (
        progress_bar(f"MiB of {file.name}", file.size >> 20, shown) as advance,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(download)
        try:
            while wait([running], timeout=0.5).not_done:
                advance((size := part.stat().st_size >> 20) - shown)
                shown = size
        finally:
            stop.set()
        running.result()
