"""Get a listed granule to the code that scans it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from cloudtracks.catalogue.records import Outcome
from cloudtracks.earthdata.fetch import fetch_whole
from cloudtracks.earthdata.link import Link
from cloudtracks.earthdata.records import RemoteGranule
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.earthdata.s3 import S3Access
from cloudtracks.earthdata.transfers import Transfers

type Compute = Callable[[Path], Outcome | None]

_USUAL_BYTES = 154_000_000


@dataclass(frozen=True)
class Fetching:
    token: str = field(repr=False)
    policy: RetryPolicy
    recipe: str
    access: Literal["https", "s3"] = "https"
    whole_files: bool = False


def expected_bytes(remote: RemoteGranule, fetching: Fetching) -> int:
    return remote.size or _USUAL_BYTES


class Downloader:
    """One for each run on each machine, shared by its threads. `call` runs a function in a worker."""

    def __init__(
        self, fetching: Fetching, scratch: Path, call: Callable[..., Any], stop: threading.Event
    ) -> None:
        self._fetching, self._scratch, self._call, self._stop = fetching, scratch, call, stop
        self._s3 = S3Access(fetching.token, fetching.policy, stop) if fetching.access == "s3" else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def scan(self, remote: RemoteGranule, compute: Compute) -> tuple[Outcome | None, Transfers]:
        s3 = self._s3 if remote.s3_url else None
        link = Link(remote, self._fetching.token, self._fetching.policy, self._stop, s3)
        path = fetch_whole(link, self._scratch)
        link.transfers.whole += 1
        try:
            return compute(path), link.transfers
        finally:
            path.unlink()
