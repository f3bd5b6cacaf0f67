"""A loopback stand-in for CMR and the LAADS downloads, which can be told to fail as they do."""

import hmac
import itertools
import json
import math
import re
import secrets
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from cloudtracks.simulate.archive_listing import Listing
from cloudtracks.simulate.archive_server import LoopbackServer, Reply, Request, Wire

DOWNLOAD_FAULTS = ("login-page", "404", "stall", "truncate", "corrupt", "429", "503")
SEARCH_FAULTS = ("short-page", "lost-items", "timed-out", "no-cursor", "429", "500")
STORM_FAULTS = ("429", "500", "502", "503", "504")
BUCKET = "prod-lads"

_SEARCH = "/search/granules.umm_json"
_LOGIN_PAGE = b"<!DOCTYPE html><html><head><title>Earthdata Login</title></head><body>Log in</body></html>"


class Archive:
    """Serves the files given to `add` while the `with` block runs.

    `page_size` caps search pages, and `retry_after` is the header sent with a 429 or 503.
    `latency_s` and `bits_per_s` describe the link, which all requests share.
    `downloads` names each file that was sent whole, `sent` counts each file's bytes, and `requests` logs
    every request. `s3_keys` are what /s3credentials hands out, for an S3 server that is run separately.
    """

    def __init__(
        self,
        page_size: int = 2000,
        retry_after: str = "0",
        latency_s: float = 0,
        bits_per_s: float | None = None,
        ranges: bool = True,
    ) -> None:
        self.page_size = page_size
        self.retry_after = retry_after
        self.token = secrets.token_urlsafe(24)
        self.ranges = ranges
        self.s3_keys = ("access", "secret", "session")
        self.s3_lifetime_s = 3600.0
        self.downloads: list[str] = []
        self.sent: Counter[str] = Counter()
        self.requests: list[Request] = []
        self._listings: dict[str, Listing] = {}
        self._faults: dict[str, tuple[str, int | None]] = {}
        self._storm: Iterator[str | None] = iter(())
        self._starts_left: float = math.inf
        self._expired = False
        self._secret = secrets.token_bytes()
        self._wire = Wire(latency_s, bits_per_s)
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._closed.clear()
        with ExitStack() as stack:
            self._front = stack.enter_context(closing(LoopbackServer(self._answer, self._wire)))
            # Signed links point at another origin, as NASA's do.
            self._storage = stack.enter_context(closing(LoopbackServer(self._send_file, self._wire)))
            self._servers = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._servers.close()

    @property
    def cmr_url(self) -> str:
        return f"{self._front.url}/search/"

    @property
    def environment(self) -> dict[str, str]:
        return {"CLOUDTRACKS_CMR_URL": self.cmr_url, "EARTHDATA_TOKEN": self.token}

    def add(
        self, path: Path, footprint: Sequence[tuple[float, float]], night: bool = False, checksum: bool = True
    ) -> None:
        """List a file under its own name, with its (lon, lat) corners. Add it again if it changes."""
        listing = Listing.of(Path(path), footprint, night, checksum)
        self._listings[listing.path.name] = listing

    def fail(self, filename: str, fault: str, times: int | None = None) -> None:
        """Spoil the next `times` downloads of a file, or all of them."""
        if filename not in self._listings:
            raise ValueError(f"{filename} is not in the archive")
        self._set_fault(filename, fault, times, DOWNLOAD_FAULTS)

    def fail_search(self, fault: str, times: int | None = None) -> None:
        """Spoil the next `times` search pages, or all of them."""
        self._set_fault(_SEARCH, fault, times, SEARCH_FAULTS)

    def storm(self, faults: Sequence[str] = STORM_FAULTS, times: int | None = None, every: int = 1) -> None:
        """Answer one request in `every`, of any kind, by these statuses in turn, `times` times or always."""
        if not set(faults) <= set(STORM_FAULTS):
            raise ValueError(f"unknown fault in {faults!r}: choose from {', '.join(STORM_FAULTS)}")
        statuses = itertools.islice(itertools.cycle(faults), times)
        with self._lock:
            self._storm = (step for fault in statuses for step in (fault, *[None] * (every - 1)))

    def expire_token(self, after: int = 0) -> None:
        """Answer 401 to the token, once `after` more downloads have begun. Signed links stay good."""
        with self._lock:
            self._starts_left, self._expired = after, not after

    def renew_token(self) -> str:
        """Accept a new token, and no longer the old one."""
        with self._lock:
            self.token = secrets.token_urlsafe(24)
            self._starts_left, self._expired = math.inf, False
        return self.token

    def heal(self) -> None:
        """End every fault, and accept the token again."""
        with self._lock:
            self._faults.clear()
            self._storm, self._starts_left, self._expired = iter(()), math.inf, False

    def _set_fault(self, target: str, fault: str, times: int | None, known: Sequence[str]) -> None:
        if fault not in known:
            raise ValueError(f"unknown fault {fault!r}: choose from {', '.join(known)}")
        with self._lock:
            self._faults[target] = (fault, times)

    def _take_fault(self, target: str) -> str | None:
        with self._lock:
            fault, times = self._faults.get(target, ("", 0))
            if times:
                self._faults[target] = (fault, times - 1)
            return None if times == 0 else fault

    def _signature(self, filename: str) -> str:
        return hmac.new(self._secret, filename.encode(), "sha256").hexdigest()

    def _answer(self, request: Request) -> Reply:
        self.requests.append(request)
        if stormy := self._stormy():
            return stormy
        given = request.headers.get("authorization")
        accepted = given == f"Bearer {self.token}" and not self._expired
        # CMR serves anonymous searches, but not those with a bad token.
        if not accepted and (given or request.path != _SEARCH):
            return _error(401, "The token is missing, invalid or expired.")
        if request.path == _SEARCH:
            try:
                return self._search(request)
            except (ValueError, TypeError) as error:
                return _error(400, str(error))
        if request.path == "/s3credentials":
            keys = dict(zip(("accessKeyId", "secretAccessKey", "sessionToken"), self.s3_keys, strict=True))
            end = datetime.now(UTC) + timedelta(seconds=self.s3_lifetime_s)
            return Reply(200, json.dumps(keys | {"expiration": str(end)}).encode())
        if (filename := request.path.removeprefix("/data/")) not in self._listings:
            return _error(404, "Not found.")
        with self._lock:
            self._starts_left -= 1
            self._expired |= self._starts_left <= 0
        signed = f"{self._storage.url}/signed/{filename}?Signature={self._signature(filename)}"
        return Reply(303, headers={"Location": signed})

    def _search(self, request: Request) -> Reply:
        fault = self._take_fault(_SEARCH)
        if fault in ("429", "500"):
            return self._status_fault(fault)
        hits = [listing for listing in self._listings.copy().values() if listing.matches(request.query)]
        hits.sort(key=lambda listing: listing.sort_key)
        after = json.loads(request.headers.get("cmr-search-after", "[]"))
        size = min(int(request.query.get("page_size", 10)), self.page_size)
        page = [listing for listing in hits if listing.sort_key > after][:size]
        if fault == "short-page":
            page = page[: max(1, len(page) // 2)]
        headers = {"Content-Type": "application/vnd.nasa.cmr.umm_results+json", "CMR-Hits": str(len(hits))}
        if fault == "timed-out":  # the count is partial too, so only the header gives it away
            page = hits = page[: len(page) // 2]
            headers |= {"CMR-Timed-Out": "true", "CMR-Hits": str(len(hits))}
        if page and fault != "no-cursor":
            headers["CMR-Search-After"] = json.dumps(page[-1].sort_key)
        if fault == "lost-items":
            page = page[1:]
        items = [self._record(listing) for listing in page]
        return Reply(200, json.dumps({"hits": len(hits), "took": 1, "items": items}).encode(), headers)

    def _record(self, listing: Listing) -> dict[str, Any]:
        record = listing.record(f"{self._front.url}/data/{listing.path.name}")
        direct = f"s3://{BUCKET}/{listing.name.product}/{listing.path.name}"
        record["umm"]["RelatedUrls"].append({"URL": direct, "Type": "GET DATA VIA DIRECT ACCESS"})
        return record

    def _send_file(self, request: Request) -> Reply:
        self.requests.append(request)
        if stormy := self._stormy():
            return stormy
        filename = request.path.removeprefix("/signed/")
        if "authorization" in request.headers:
            return _error(400, "Only one way to authenticate is allowed.")
        if request.query.get("Signature") != self._signature(filename):
            return _error(403, "The signature does not match.")
        fault = self._take_fault(filename)
        if fault == "login-page":
            return Reply(200, _LOGIN_PAGE, {"Content-Type": "text/html"})
        if fault in ("404", "429", "503"):
            return self._status_fault(fault)
        if not (path := self._listings[filename].path).is_file():
            return _error(404, "Not found.")
        size, tag = (stat := path.stat()).st_size, f'"{stat.st_mtime_ns:x}"'
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", "") if self.ranges else "")
        start = int(asked[1]) if asked else 0
        end = min(int(asked[2]) + 1, size) if asked and asked[2] else size
        if asked and start >= end:
            return Reply(416, headers={"Content-Range": f"bytes */{size}"})
        headers = {"Content-Type": "application/x-hdfeos", "Content-Length": str(end - start), "ETag": tag}
        if asked:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        whole = not (asked and asked[2])
        return Reply(206 if asked else 200, self._chunks(path, start, end, fault, whole), headers)

    def _chunks(self, path: Path, start: int, end: int, fault: str | None, whole: bool) -> Iterator[bytes]:
        middle = (start + end) // 2
        broken = fault in ("stall", "truncate")
        end = middle if broken else end
        with path.open("rb") as file:
            file.seek(start)
            while chunk := bytearray(file.read(min(1 << 18, end - (offset := file.tell())))):
                if fault == "corrupt" and offset <= middle < file.tell():
                    chunk[middle - offset] ^= 0xFF
                with self._lock:  # logged before the client can have it
                    self.sent[path.name] += len(chunk)
                    if file.tell() == end and whole and not broken:
                        self.downloads.append(path.name)
                yield bytes(chunk)
        if fault == "stall":
            self._closed.wait()

    def _stormy(self) -> Reply | None:
        with self._lock:
            fault = next(self._storm, None)
        return self._status_fault(fault) if fault else None

    def _status_fault(self, fault: str) -> Reply:
        return Reply(int(fault), headers={"Retry-After": self.retry_after} if fault in ("429", "503") else {})


def _error(status: int, message: str) -> Reply:
    return Reply(status, json.dumps({"errors": [message]}).encode(), {"Content-Type": "application/json"})
