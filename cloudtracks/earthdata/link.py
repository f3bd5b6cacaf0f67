"""The way to one granule's bytes, over HTTPS or straight from S3."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import requests

from cloudtracks.earthdata import transport
from cloudtracks.earthdata.gateway import through_gateway
from cloudtracks.earthdata.records import RemoteGranule
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy, with_retries
from cloudtracks.earthdata.s3 import S3Access
from cloudtracks.earthdata.transfers import Transfers
from cloudtracks.errors import GranuleMissing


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

    def get[T](self, headers: Mapping[str, str], consume: transport.Consumer[T]) -> T:
        """One try at a request, which lasts through a lapse of the gateway's."""
        request = partial(self._get, headers, consume)
        return through_gateway(request, self.granule.url or "", self.token, self.policy, self.stop)

    def _get[T](self, headers: Mapping[str, str], consume: transport.Consumer[T]) -> T:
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
            return transport.get(url, token, headers, receive, self.policy.timeout_s, self.stop)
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
