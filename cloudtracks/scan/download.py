"""Get a listed granule to the code that scans it: by byte range where that is safe, or else whole."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from cloudtracks.catalogue.records import Outcome
from cloudtracks.earthdata.fetch import fetch_whole, writing_to
from cloudtracks.earthdata.link import Link, Transfers
from cloudtracks.earthdata.listing import RemoteGranule
from cloudtracks.earthdata.ranges import DAMAGED, Surprise, fetch_extract
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.earthdata.s3 import S3Access
from cloudtracks.errors import GranuleError
from cloudtracks.modis.extracts import holds_bands
from cloudtracks.modis.recipes import BANDS

type Compute = Callable[[Path], Outcome | None]

# Below this, finding the bands costs more than fetching everything.
MIN_RANGE_BYTES = 8_000_000
DISTRUSTED = "a granule read both ways differed"

_USUAL_BYTES = 154_000_000


@dataclass(frozen=True)
class Fetching:
    token: str = field(repr=False)
    policy: RetryPolicy
    recipe: str
    access: Literal["https", "s3"] = "https"
    whole_files: bool = False

    def by_range(self, remote: RemoteGranule) -> bool:
        """satpy's recipes need the file itself."""
        return (
            not self.whole_files and self.recipe in BANDS and (remote.size or _USUAL_BYTES) >= MIN_RANGE_BYTES
        )


class Downloader:
    """One for each run on each machine, shared by its threads. `call` runs a function in a worker."""

    def __init__(
        self, fetching: Fetching, scratch: Path, call: Callable[..., Any], stop: threading.Event
    ) -> None:
        self._fetching, self._scratch, self._call, self._stop = fetching, scratch, call, stop
        self._s3 = S3Access(fetching.token, fetching.policy, stop) if fetching.access == "s3" else None
        self._trusted: bool | None = None
        self._comparing = threading.Lock()

    def scan(self, remote: RemoteGranule, compute: Compute) -> tuple[Outcome | None, Transfers]:
        """`compute` may be called twice: what fails from ranges is tried again from the whole file."""
        s3 = self._s3 if remote.s3_url else None
        link = Link(remote, self._fetching.token, self._fetching.policy, self._stop, s3)
        with ExitStack() as files:

            @cache
            def whole() -> Path:
                path = fetch_whole(link, self._scratch)
                files.callback(path.unlink, missing_ok=True)
                return path

            if self._fetching.by_range(remote):
                try:
                    outcome = compute(self._extract(link, files, whole))
                    if outcome and outcome.record.granule["status"] == "failed":
                        raise Surprise(DAMAGED)
                    link.transfers.by_range += 1
                    return outcome, link.transfers
                except Surprise as surprise:
                    link.transfers.fallbacks[str(surprise)] += 1
            link.transfers.whole += 1
            return compute(whole()), link.transfers

    def _extract(self, link: Link, files: ExitStack, whole: Callable[[], Path]) -> Path:
        """No band read by range is used until one extract has been seen to match its whole file."""
        if self._trusted is False:
            raise Surprise(DISTRUSTED)
        with writing_to(self._scratch, filename := link.granule.name.filename):
            folder = files.enter_context(TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True))
            path = Path(folder) / filename
            fetch_extract(link, path, BANDS[self._fetching.recipe], self._call)
        with self._comparing:
            if self._trusted is None and holds_bands(path):
                file = whole()
                try:
                    self._trusted = self._call("cloudtracks.modis.extracts:matches_whole", path, file)
                except GranuleError as error:  # This settles nothing, so the next one is compared.
                    raise Surprise(DAMAGED) from error
                link.transfers.compared += 1
        if self._trusted is False:
            raise Surprise(DISTRUSTED)
        return path
