"""Tell a bad token from a bad minute at NASA's download gateway.

The gateway redirects to the login host for a token that it cannot decode. It does the same when its own
look-up of a good token fails, and then remembers that answer for 60 s.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from cloudtracks.earthdata import transport
from cloudtracks.earthdata.credentials import NEW_TOKEN, is_loopback, search_url
from cloudtracks.earthdata.retry import RequestFailed, RetryPolicy, pause
from cloudtracks.errors import CredentialsError

# In units of the policy's first pause, which is 1 s: 79 s in all.
_PAUSES = (1, 2, 4, 8, 16, 16, 16, 16)

# The gateways that have let this process through.
_passed: set[str] = set()


def through_gateway[T](
    request: Callable[[], T], url: str, token: str, policy: RetryPolicy, stop: threading.Event | None
) -> T:
    """Repeat `request` while the gateway at `url` sends it to the login host, unless the token is bad."""
    gateway = urlsplit(url).netloc
    for waited, steps in enumerate((*_PAUSES, 0)):
        with suppress(transport.SentToLogin):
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
            transport.get(query, token, {}, lambda *_: None, policy.timeout_s, stop)
