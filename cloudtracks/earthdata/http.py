"""One HTTP GET: the token on trusted hops only, a watchdog, failures sorted by cause, and resuming."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from cloudtracks.earthdata.credentials import LOGIN_HOST, NEW_TOKEN, checked, is_loopback, may_send_token
from cloudtracks.earthdata.retry import RequestFailed, Transient, retry_after_s
from cloudtracks.errors import CredentialsError

MIN_BYTES_PER_S = 4096

_MAX_REDIRECTS = 10
_NO_PROXY = {"http": "", "https": "", "all": ""}
_REFUSED = f"Earthdata refused the token, which may have expired: {NEW_TOKEN}."

type Consumer[T] = Callable[[requests.Response, Iterator[bytes]], T]


class SentToLogin(Transient):
    """The token is bad, or the server could not check it just now."""


def get[T](
    url: str,
    token: str,
    headers: Mapping[str, str],
    consume: Consumer[T],
    timeout_s: float,
    stop: threading.Event | None = None,
    answer_s: float = 0,
) -> T:
    """Give a successful response and its body to `consume`, and return the result.

    `answer_s` is how long the server may think before it answers, if that is longer than `timeout_s`.
    The transfer has its own thread, because a blocked socket notices neither `stop` nor a trickle.
    """
    outcome: Future[T] = Future()
    abandoned = threading.Event()
    received, silence_s = 0, max(timeout_s, answer_s)
    checked_at: float

    def body(response: requests.Response) -> Iterator[bytes]:
        nonlocal received
        while (chunk := response.raw.read1(1 << 20, decode_content=True)) and not abandoned.is_set():
            received += len(chunk)
            yield chunk

    def transfer() -> None:
        nonlocal checked_at
        try:
            with _follow(url, token, headers, (timeout_s, silence_s)) as response:
                checked_at = time.monotonic()
                outcome.set_result(consume(response, body(response)))
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            outcome.set_exception(_explain(error, url, silence_s))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=transfer, name="earthdata-transfer", daemon=True)
    window_s = 2 * timeout_s
    checked_at, checked_bytes = time.monotonic() + silence_s - timeout_s, 0
    try:
        while not outcome.done():
            if stop and stop.is_set():
                raise RequestFailed("it was stopped")
            if time.monotonic() - checked_at > window_s:
                if received - checked_bytes < MIN_BYTES_PER_S * window_s:
                    raise Transient(f"the transfer stalled at under {MIN_BYTES_PER_S} bytes a second")
                checked_at, checked_bytes = time.monotonic(), received
            if not thread.ident:
                thread.start()
            wait([outcome], timeout=0.1)
        return outcome.result()
    finally:
        abandoned.set()


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Leave redirects to `_follow`: requests would add netrc credentials to them."""


@functools.cache
def _connections(pid: int) -> HTTPAdapter:
    """One pool for all threads. It is keyed by process, so that a fork does not share sockets."""
    return HTTPAdapter(pool_maxsize=32)


def _follow(
    first_url: str, token: str, headers: Mapping[str, str], timeout_s: tuple[float, float]
) -> requests.Response:
    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if token and may_send_token(request.url or "", first_url):
            request.headers["Authorization"] = f"Bearer {checked(token)}"
        return request

    session = _Session()  # not closed, as that would empty the shared pool
    session.auth = authorise  # having any `auth` also keeps requests away from netrc
    for scheme in ("http://", "https://"):
        session.mount(scheme, _connections(os.getpid()))
    url = first_url
    for _ in range(_MAX_REDIRECTS):
        # A proxy would see the token of a plain HTTP request.
        proxies = dict(_NO_PROXY) if is_loopback(url) else None
        response = session.get(url, headers=headers, stream=True, timeout=timeout_s, proxies=proxies)
        if response.status_code in (200, 206):
            return response
        with response:
            # Reading a short body to its end frees the connection for the next request.
            text = response.raw.read(1 << 16, decode_content=True)
        if not response.is_redirect:
            raise _refusal(response, text)
        try:
            url = urljoin(url, response.headers["Location"])
        except ValueError:
            raise RequestFailed(f"{_host(url)} redirected to a malformed address") from None
        if _host(url).endswith(LOGIN_HOST):
            raise SentToLogin(f"{_host(first_url)} redirected to the login page")
    raise RequestFailed(f"{_host(first_url)} redirected more than {_MAX_REDIRECTS} times")


def _refusal(response: requests.Response, text: bytes) -> Exception:
    """Messages never quote `text`, because a server may echo the token."""
    status = response.status_code
    cause = f"{_host(response.url)} answered HTTP {status}"
    if status in (401, 403) and b"eula" in text.lower():
        return CredentialsError(
            f"Earthdata wants a licence agreement (EULA) accepted first: accept it at https://{LOGIN_HOST}."
        )
    about_token = status == 401 or (status == 403 and b"token" in text.lower())
    if about_token and "Authorization" in response.request.headers:
        return CredentialsError(_REFUSED)
    if status == 401:
        cause += "; the token is sent only to Earthdata over HTTPS, and to loopback"
    # 403 is also what a signed link gives once it has expired.
    if status in (403, 408, 429) or status >= 500:
        return Transient(cause, retry_after_s(response.headers.get("Retry-After")), status)
    return RequestFailed(cause, status)


def _explain(error: Exception, url: str, timeout_s: float) -> RequestFailed:
    """The libraries' own messages quote signed addresses."""
    if isinstance(error, ValueError):
        return RequestFailed("the link is not a valid web address")
    host = _host(getattr(getattr(error, "request", None), "url", None) or url)
    if isinstance(error, requests.ReadTimeout | urllib3.exceptions.ReadTimeoutError):
        return Transient(f"the transfer stalled: {host} sent nothing for {timeout_s:g} s")
    if isinstance(error, requests.exceptions.SSLError):
        return Transient(f"the TLS connection to {host} failed")
    if isinstance(error, requests.ConnectionError):
        return Transient(f"the connection to {host} failed")
    return Transient("the transfer was cut short")


def _host(url: str) -> str:
    return urlsplit(url).hostname or "the server"


def resume_through(get: Callable[[dict[str, str], Consumer[None]], None], part: Path, max_bytes: int) -> None:
    """One try at making `part` the whole file. The caller checks the result."""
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
