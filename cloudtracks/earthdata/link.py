"""The way to one granule's bytes, over HTTPS or straight from S3."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

import requests

from cloudtracks.earthdata import http
from cloudtracks.earthdata.credentials import NEW_TOKEN, is_loopback, search_url
from cloudtracks.earthdata.listing import RemoteGranule
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy, pause, with_retries
from cloudtracks.earthdata.s3 import S3Access
from cloudtracks.errors import CredentialsError, GranuleMissing

# In units of the policy's first pause, which is 1 s: 79 s in all.
_PAUSES = (1, 2, 4, 8, 16, 16, 16, 16)

# The gateways that have let this process through.
_passed: set[str] = set()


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
