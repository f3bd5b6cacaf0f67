"""Scan granules on this machine: threads fetch them, and worker processes compute them."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from cloudtracks.catalogue.parquet_files import geometry_columns
from cloudtracks.catalogue.records import Record
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.batching import shared_network
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.formats import METHOD
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan.download import Downloader
from cloudtracks.scan.granule import GranuleResult, scan_granule, warm_up
from cloudtracks.scan.plan import Job
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.storage.scratch import scratch_folder
from cloudtracks.workers import WorkerLost, Workers


@contextmanager
def start_workers(count: int, settings: ScanSettings, bundle: Bundle) -> Iterator[Workers]:
    with (
        shared_network(bundle, settings.inference_batch) as environment,
        Workers(count, environment) as workers,
    ):
        yield workers


class LocalScanner:
    """A thread holds one granule from download to result, which bounds the scratch folder's size."""

    def __init__(
        self,
        settings: ScanSettings,
        bundle: Bundle,
        store: Path | None,
        workers: Workers,
        token: str,
        scratch: Path,
        patterns: Bundle | None,
    ) -> None:
        self._bundle, self._patterns, self._workers = bundle, patterns, workers
        self._store = CompositeStore(store) if store else None
        self._stop, self._files = threading.Event(), ExitStack()
        folder = self._files.enter_context(scratch_folder(settings.scratch or scratch))
        self._downloader = Downloader(settings, bundle.manifest.recipe, token, folder, workers, self._stop)
        self._capacity = workers.count + settings.downloads
        self._threads = ThreadPoolExecutor(self._capacity)

    def prepare(self, granules: int) -> None:
        """Have workers load the model while the first downloads run."""
        self._workers.start(granules, warm_up, self._bundle)

    def capacity(self) -> int:
        """How many granules can be in hand at once."""
        return self._capacity

    def submit(self, job: Job) -> Future[GranuleResult]:
        return self._threads.submit(self.scan, job)

    def result(self, job: Job, future: Future[GranuleResult]) -> GranuleResult:
        return future.result()

    def close(self) -> None:
        """Abandon the granules in hand."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._stop.set()
        self._workers.close()
        self._threads.shutdown()
        self._files.close()

    def scan(self, job: Job) -> GranuleResult:
        """Any thread may call this."""
        if not (remote := job.remote):
            return self._from_copies(job)
        if result := self._from_store(job):
            return result
        try:
            result = self._downloader.scan(remote, partial(self._compute, job, job.name))
        except GranuleError as error:
            record = Record.of_error(job.name, error, remote.footprint)
            return GranuleResult(record, fetched=False if error.status == "failed" else None)
        if result.record and "geometry" not in result.record.granule:
            result.record.granule.update(geometry_columns(remote.footprint))
        return result

    def _from_copies(self, job: Job) -> GranuleResult:
        """The first copy that can be read, or else the first one's failure."""
        failures = []
        for copy in (job, *job.spares):
            if not (result := self._compute(job, copy.name, copy.path)).failed:
                return result
            failures.append(result)
        return failures[0]

    def _from_store(self, job: Job) -> GranuleResult | None:
        # After a failure the stored scene is suspect, so the file is fetched again.
        held = not job.retry and self._store and self._store.held(job.name.granule_id)
        if not held or held.version < job.name.version:
            return None
        result = self._compute(job, held, None)
        return result if result.record and result.record.granule.get("method") == METHOD else None

    def _compute(self, job: Job, name: GranuleName, path: Path | None) -> GranuleResult:
        """`name` and `path` are those of one copy of the job's granule."""
        arguments = name, path, self._bundle, self._store, job.within, self._patterns, job.held
        scan = partial(self._workers.call, scan_granule, *arguments)
        try:
            try:
                return scan()
            except WorkerLost:  # Only a second death is the granule's fault.
                return scan()
        except GranuleError as error:
            cause = str(error)
        except CloudtracksError:
            raise
        except Exception as error:  # One odd file in a million must not end the scan.
            cause = f"{type(error).__name__}: {error}"
        return GranuleResult.failure(name, cause)
