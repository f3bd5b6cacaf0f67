"""Reach a granule's bytes over HTTPS or straight from S3, and download it whole."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import requests

from cloudtracks.earthdata import http
from cloudtracks.earthdata.credentials import NEW_TOKEN, is_loopback, search_url
from cloudtracks.earthdata.http import resume_through
from cloudtracks.earthdata.retry import (
    DEFAULT_POLICY,
    RequestFailed,
    RetryPolicy,
    Transient,
    pause,
    with_retries,
)
from cloudtracks.earthdata.s3 import S3Access
from cloudtracks.earthdata.search import RemoteGranule
from cloudtracks.errors import CloudtracksError, CredentialsError, GranuleError, GranuleMissing
from cloudtracks.storage.files import replacing

# In units of the policy's first pause, which is 1 s: 79 s in all.
_PAUSES = (1, 2, 4, 8, 16, 16, 16, 16)

# The gateways that have let this process through.
_passed: set[str] = set()

MAX_BYTES = 1 << 30

_MAGIC = (b"\x0e\x03\x13\x01", b"\x89HDF")
_HASHES = {"md5", "sha1", "sha256", "sha384", "sha512"}


@dataclass
class Transfers:
    """`by_range` and `whole` count granules. `fallbacks` counts those of `whole` that were tried by range."""

    bytes: int = 0
    requests: int = 0
    by_range: int = 0
    whole: int = 0
    compared: int = 0
    fallbacks: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Transfers") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def __str__(self) -> str:
        if not self.bytes:
            return ""
        text = f"Downloaded {self.bytes / 1e6:,.0f} MB"
        if self.by_range or self.fallbacks:
            text += f": {self.by_range:,} by byte range"
            text += f" ({self.compared:,} checked against the whole file)" if self.compared else ""
            text += f", {self.whole:,} whole" if self.whole else ""
            causes = [f"{count:,} because {cause}" for cause, count in self.fallbacks.most_common()]
            text += f" ({'; '.join(causes)})" if causes else ""
        return f"{text}."


def through_gateway[T](
    request: Callable[[], T], url: str, token: str, policy: RetryPolicy, stop: threading.Event | None
) -> T:
    """Repeat `request` while the gateway at `url` sends it to the login host, unless the token is bad."""
    gateway = urlsplit(url).netloc
    for waited, steps in enumerate((*_PAUSES, 0)):
        with suppress(http.SentToLogin):
            answer = request()
            _passed.add(gateway)
            return answer
        if not waited:
            _check_token(url, token, policy, stop)
        pause(steps * policy.backoff_s, stop)
    cause = f"{gateway} sent every try for {sum(_PAUSES) * policy.backoff_s:g} s to the login page"
    if gateway in _passed:
        raise RequestFailed(f"{cause}, though it took the token before")
    raise CredentialsError(
        f"{cause}. Earthdata Login may be down: try again later. If it lasts, {NEW_TOKEN}."
    )


def _check_token(url: str, token: str, policy: RetryPolicy, stop: threading.Event | None) -> None:
    """CMR checks tokens too, and its refusal raises CredentialsError. No answer from it proves nothing."""
    if is_loopback(url) == is_loopback(search := search_url()):  # a stand-in's token is not for NASA
        with suppress(RequestFailed):
            query = f"{search}?short_name=MOD021KM&page_size=0"
            http.get(query, token, {}, lambda *_: None, policy.timeout_s, stop)


@dataclass
class Link:
    """The archive's redirect is followed once, and again only after a failure. For one thread at a time."""

    granule: RemoteGranule
    token: str = field(repr=False)
    policy: RetryPolicy = DEFAULT_POLICY
    stop: threading.Event | None = None
    s3: S3Access | None = None
    transfers: Transfers = field(default_factory=Transfers)
    _signed: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.granule.url:
            raise GranuleMissing(f"{self.granule.name.filename} is listed without a download link.")

    def get[T](self, headers: Mapping[str, str], consume: http.Consumer[T]) -> T:
        """One try at a request, which lasts through a lapse of the gateway's."""
        request = partial(self._get, headers, consume)
        return through_gateway(request, self.granule.url or "", self.token, self.policy, self.stop)

    def _get[T](self, headers: Mapping[str, str], consume: http.Consumer[T]) -> T:
        def counted(body: Iterator[bytes]) -> Iterator[bytes]:
            for piece in body:
                self.transfers.bytes += len(piece)
                yield piece

        def receive(response: requests.Response, body: Iterator[bytes]) -> T:
            if "Authorization" not in response.request.headers:
                self._signed = response.url
            return consume(response, counted(body))

        if self.s3:
            url, token = self.s3.sign(self.granule), ""
        else:
            url, token = (self._signed, "") if self._signed else (self.granule.url or "", self.token)
        self.transfers.requests += 1
        try:
            return http.get(url, token, headers, receive, self.policy.timeout_s, self.stop)
        except RequestFailed as error:
            expired = self._signed == url and error.status in (400, 401)
            self._signed = None
            if self.s3:
                raise self.s3.explain(error, url) from None
            if expired:
                return self._get(headers, consume)
            raise

    def retrying[T](self, attempt: Callable[[], T]) -> T:
        return with_retries(attempt, self.policy, self.stop)


def fetch(
    granule: RemoteGranule,
    folder: Path,
    token: str,
    policy: RetryPolicy = DEFAULT_POLICY,
    stop: threading.Event | None = None,
) -> Path:
    """Download a whole granule, and check its size and checksum. A failure leaves no file.

    Args:
        granule: One of those that `search` listed.
        folder: Where to put it.
        token: The token from `find_token`.
        policy: How often, and for how many seconds, each request is tried.
        stop: An event that another thread can set to end the download.

    Returns:
        The file, which has NASA's name for it.

    Raises:
        GranuleError: The archive lacks the file, or it could not be downloaded.
        CredentialsError: The token was refused.

    Example:
        ```python
        from pathlib import Path

        from cloudtracks.earthdata.credentials import find_token
        from cloudtracks.earthdata.fetch import fetch

        path = fetch(granules[0], Path("l1b"), find_token())
        ```
    """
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
