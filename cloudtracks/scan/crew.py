"""Who does a scan's granules: this machine, or (in cluster.py) the workers of a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

from cloudtracks.detect.batching import shared_network
from cloudtracks.detect.bundle import Bundle
from cloudtracks.scan.plan import Job
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.station import WARM_UP, Orders, Result, Station
from cloudtracks.storage.files import is_remote
from cloudtracks.storage.scratch import temporary_folder
from cloudtracks.workers import Workers


class Crew(Protocol):
    def prepare(self, granules: int) -> None:
        """Get ready for a batch."""

    def lanes(self) -> int:
        """How many granules can be in hand at once, just now."""

    def submit(self, job: Job) -> Future[Result]: ...

    def result(self, job: Job, future: Future[Result]) -> Result: ...

    def close(self) -> None:
        """Abandon whatever is in hand."""


@contextmanager
def start_workers(count: int, settings: ScanSettings, bundle: Bundle) -> Iterator[Workers]:
    with (
        shared_network(bundle, settings.inference_batch) as environment,
        Workers(count, environment) as workers,
    ):
        yield workers


class LocalCrew:
    def __init__(self, orders: Orders, bundle: Bundle, workers: Workers, token: str) -> None:
        settings = orders.settings
        usual = temporary_folder() if is_remote(settings.out) else settings.out / ".scratch"
        self._station = Station(orders, bundle, workers, token, settings.scratch or usual)
        self._bundle, self._workers = bundle, workers
        self._lanes = workers.count + settings.downloads
        self._threads = ThreadPoolExecutor(self._lanes)

    def prepare(self, granules: int) -> None:
        self._workers.start(granules, WARM_UP, self._bundle)

    def lanes(self) -> int:
        return self._lanes

    def submit(self, job: Job) -> Future[Result]:
        return self._threads.submit(self._station.work, job)

    def result(self, job: Job, future: Future[Result]) -> Result:
        return future.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._station.stop()
        self._threads.shutdown()
        self._station.close()
