"""Sign links to NASA's bucket with its temporary credentials, which work only inside AWS us-west-2."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import quote, urljoin, urlsplit

import requests

from cloudtracks.earthdata import http
from cloudtracks.earthdata.credentials import cmr_override, is_loopback
from cloudtracks.earthdata.retry import RequestFailed, RetryPolicy, Transient
from cloudtracks.earthdata.search import RemoteGranule
from cloudtracks.errors import CloudtracksError

REGION = "us-west-2"

_LIFETIME_S = 3600
_RENEW_AT_SHARE = 0.8
_LINK_S = 900

# At the debug level, these would log signed links, which hold the session token.
for _name in ("botocore.auth", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(
        lambda record: not re.search("Signature|X-Amz-Security-Token", record.getMessage())
    )


@dataclass(frozen=True, repr=False)
class _Keys:
    access: str
    secret: str
    session: str
    renew_at: float


@dataclass
class S3Access:
    """Shared by threads. The user's own AWS credentials and settings play no part."""

    token: str = field(repr=False)
    policy: RetryPolicy
    stop: threading.Event | None = None
    _keys: _Keys | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._endpoint = os.environ.get("CLOUDTRACKS_S3_URL", "").strip().rstrip("/")
        if self._endpoint and not (self._endpoint.startswith("https://") or is_loopback(self._endpoint)):
            raise CloudtracksError("CLOUDTRACKS_S3_URL must be an https:// address, or on loopback.")
        if not self._endpoint and is_loopback(cmr_override() or ""):
            raise CloudtracksError("The search address is on loopback, so set CLOUDTRACKS_S3_URL as well.")

    def sign(self, granule: RemoteGranule) -> str:
        from botocore.auth import S3SigV4QueryAuth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        address = urlsplit(granule.s3_url or "")
        endpoint = self._endpoint or f"https://s3.{REGION}.amazonaws.com"
        request = AWSRequest("GET", f"{endpoint}/{quote(address.netloc + address.path)}")
        keys = self._current(urljoin(granule.url or "", "/s3credentials"))
        credentials = Credentials(keys.access, keys.secret, keys.session or None)
        S3SigV4QueryAuth(credentials, "s3", REGION, _LINK_S).add_auth(request)
        return str(request.url)

    def explain(self, error: RequestFailed, url: str) -> RequestFailed:
        """S3 answers 400 or 403 to expired credentials, so the next try gets new ones."""
        if error.status not in (400, 403):
            return error
        with self._lock:
            if self._keys and quote(self._keys.access, safe="") in url:
                self._keys = None
        return Transient(f"{error}; NASA's bucket can be read only from inside AWS {REGION}")

    def _current(self, url: str) -> _Keys:
        with self._lock:
            if not self._keys or time.time() > self._keys.renew_at:
                self._keys = http.get(url, self.token, {}, _read_keys, self.policy.timeout_s, self.stop)
            return self._keys


def _read_keys(response: requests.Response, body: Iterator[bytes]) -> _Keys:
    try:
        answer = json.loads(b"".join(islice(body, 16)))
        keys = [str(answer[name]) for name in ("accessKeyId", "secretAccessKey", "sessionToken")]
        lifetime_s: float = _LIFETIME_S
        if "expiration" in answer:
            end = datetime.fromisoformat(answer["expiration"])
            lifetime_s = end.replace(tzinfo=end.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, KeyError, TypeError):
        raise Transient("the archive's answer holds no S3 credentials") from None
    return _Keys(keys[0], keys[1], keys[2], time.time() + _RENEW_AT_SHARE * lifetime_s)
