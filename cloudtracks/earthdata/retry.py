"""How often and how patiently a request is tried."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial

import tenacity

MAX_WAIT_S = 120.0


@dataclass(frozen=True)
class RetryPolicy:
    """`timeout_s` bounds a connection and each silence. The pause starts at `backoff_s` and doubles."""

    attempts: int = 4
    timeout_s: float = 20.0
    backoff_s: float = 1.0


DEFAULT_POLICY = RetryPolicy()


class RequestFailed(Exception):
    """A request failed. The message is a cause that is safe to show: no token and no signature."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Transient(RequestFailed):
    """Another try may work, no sooner than `wait_s` from now."""

    def __init__(self, cause: str, wait_s: float = 0.0, status: int | None = None) -> None:
        super().__init__(cause, status)
        self.wait_s = wait_s


def retry_after_s(header: str | None) -> float:
    """The pause that a Retry-After header asks for, as seconds or as a date, capped."""
    try:
        seconds = float(header or 0)
    except ValueError:
        try:
            when = parsedate_to_datetime(header or "")
        except ValueError:
            return 0.0
        seconds = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(seconds, MAX_WAIT_S) if seconds > 0 else 0.0


def pause(seconds: float, stop: threading.Event | None) -> None:
    if (stop or threading.Event()).wait(seconds):
        raise RequestFailed("it was stopped")


def with_retries[T](attempt: Callable[[], T], policy: RetryPolicy, stop: threading.Event | None = None) -> T:
    """Call `attempt` until it stops raising `Transient`; raise `RequestFailed` when the tries run out."""
    # The jitter keeps threads that failed together from coming back together.
    backoff = tenacity.wait_exponential(policy.backoff_s, MAX_WAIT_S) + tenacity.wait_random(
        0, policy.backoff_s / 4
    )

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(backoff(state), error.wait_s if isinstance(error, Transient) else 0.0)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient),
        stop=tenacity.stop_after_attempt(policy.attempts),
        wait=wait,
        sleep=partial(pause, stop=stop),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except Transient as error:
        tries = f" (tried {policy.attempts} times)" if policy.attempts > 1 else ""
        raise RequestFailed(f"{error}{tries}") from None
