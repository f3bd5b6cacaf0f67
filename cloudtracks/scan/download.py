"""Get a listed granule to the code that scans it: by byte range where that is safe, or else whole."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from cloudtracks.earthdata.fetch import Link, fetch_whole, writing_to
from cloudtracks.earthdata.ranges import DAMAGED, Surprise, fetch_extract
from cloudtracks.earthdata.s3 import S3Access
from cloudtracks.earthdata.search import RemoteGranule
from cloudtracks.errors import GranuleError
from cloudtracks.modis.extracts import holds_bands, matches_whole
from cloudtracks.modis.recipes import BANDS
from cloudtracks.scan.granule import GranuleResult
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.workers import Workers

# Below this, finding the bands costs more than fetching everything.
MIN_RANGE_BYTES = 8_000_000
DISTRUSTED = "a granule read both ways differed"

_USUAL_BYTES = 154_000_000


def goes_by_range(remote: RemoteGranule, settings: ScanSettings, recipe: str) -> bool:
    """satpy's recipes need the file itself."""
    return not settings.whole_files and recipe in BANDS and (remote.size or _USUAL_BYTES) >= MIN_RANGE_BYTES


class Downloader:
    """One for each run on each machine, shared by its threads."""

    def __init__(
        self,
        settings: ScanSettings,
        recipe: str,
        token: str,
        scratch: Path,
        workers: Workers,
        stop: threading.Event,
    ) -> None:
        self._settings, self._recipe, self._token = settings, recipe, token
        self._scratch, self._workers, self._stop = scratch, workers, stop
        self._s3 = S3Access(token, settings.policy, stop) if settings.access == "s3" else None
        self._trusted: bool | None = None
        self._comparing = threading.Lock()

    def scan(self, remote: RemoteGranule, compute: Callable[[Path], GranuleResult]) -> GranuleResult:
        """`compute` may be called twice: what fails from ranges is tried again from the whole file."""
        s3 = self._s3 if remote.s3_url else None
        link = Link(remote, self._token, self._settings.policy, self._stop, s3)
        with ExitStack() as files:

            @cache
            def whole() -> Path:
                path = fetch_whole(link, self._scratch)
                files.callback(path.unlink, missing_ok=True)
                return path

            if goes_by_range(remote, self._settings, self._recipe):
                try:
                    if (result := compute(self._extract(link, files, whole))).failed:
                        raise Surprise(DAMAGED)
                    link.transfers.by_range += 1
                    return replace(result, transfers=link.transfers, fetched=True)
                except Surprise as surprise:
                    link.transfers.fallbacks[str(surprise)] += 1
            link.transfers.whole += 1
            return replace(compute(whole()), transfers=link.transfers, fetched=True)

    def _extract(self, link: Link, files: ExitStack, whole: Callable[[], Path]) -> Path:
        """No band read by range is used until one extract has been seen to match its whole file."""
        if self._trusted is False:
            raise Surprise(DISTRUSTED)
        with writing_to(self._scratch, filename := link.granule.name.filename):
            folder = files.enter_context(TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True))
            path = Path(folder) / filename
            fetch_extract(link, path, BANDS[self._recipe], self._workers)
        with self._comparing:
            if self._trusted is None and holds_bands(path):
                file = whole()
                try:
                    self._trusted = self._workers.call(matches_whole, path, file)
                except GranuleError as error:  # This settles nothing, so the next one is compared.
                    raise Surprise(DAMAGED) from error
                link.transfers.compared += 1
        if self._trusted is False:
            raise Surprise(DISTRUSTED)
        return path
