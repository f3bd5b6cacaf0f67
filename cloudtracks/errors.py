"""Errors whose message is one line meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class CloudtracksError(Exception):
    """The command cannot go on. The message names the cause and what to do."""


class CredentialsError(CloudtracksError):
    """Earthdata credentials are missing, expired or refused."""


class SearchError(CloudtracksError):
    """A search did not give a complete answer. It may on another try."""


class GranuleError(CloudtracksError):
    """One granule gave no result. A scan writes `status` and the message to its ledger and goes on."""

    status = "failed"


class GranuleMissing(GranuleError):
    """The archive lists the granule but does not have the file."""

    status = "missing"


class GranuleSkipped(GranuleError):
    """The file is sound, but no track could be seen in it."""

    status = "skipped"


class NightGranule(GranuleError):
    """The granule has no daylight."""

    status = "night"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that a missing package names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CloudtracksError(
            f"This needs the '{extra}' extra ({error.name} is not installed): "
            f'run pip install ".[{extra}]" in the cloudtracks checkout.'
        ) from error


def some(names: list[str]) -> str:
    """A list that is short enough for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
