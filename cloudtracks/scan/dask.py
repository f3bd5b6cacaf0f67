"""A scan's granules on the workers of a Dask cluster. Each fetches for itself, and returns only records."""

import logging
import multiprocessing
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import loky

from cloudtracks.composites.store import is_store
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.errors import CloudtracksError, CredentialsError, needs_extra
from cloudtracks.scan.granule import GranuleResult
from cloudtracks.scan.local import LocalScanner, start_workers
from cloudtracks.scan.model import open_on_worker
from cloudtracks.scan.plan import Job, Plan
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.storage.files import explained
from cloudtracks.storage.scratch import temporary_folder

with needs_extra("dask"):
    import distributed

_RECOUNT_S = 2
_COMPLAIN_S = 300
# A scan that is killed cannot tell the Dask workers to close their scanners.
_IDLE_S = 300

_log = logging.getLogger(__name__)

# The ids of the track model and of any pattern model.
type _Models = tuple[str, str | None]


@contextmanager
def reaching(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise CloudtracksError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Start one, and give its address like tcp://host:8786."
        ) from error


def connect(address: str) -> distributed.Client:
    with reaching(address):
        return distributed.Client(address.strip(), set_as_default=False)


class DaskScanner:
    """A LocalScanner in each Dask worker. Workers may come and go, and a lost one's granules move on."""

    def __init__(self, client: distributed.Client, plan: Plan) -> None:
        self._client, self._run = client, uuid.uuid4().hex
        about = plan.description
        models = about.model.id, about.patterns.id if about.patterns else None
        # These cross the network, so they hold no secret.
        self._arguments = self._run, plan.settings, models, plan.store
        self._address = client.scheduler.address if client.scheduler else "its address"
        self._executor = client.get_executor(pure=False)
        self._threads, self._counted, self._complained = 0, -float("inf"), -float("inf")

    def prepare(self, granules: int) -> None:
        """A worker's scanner starts with its first granule."""

    def capacity(self) -> int:
        if (now := time.monotonic()) - self._counted > _RECOUNT_S:
            with self._connected():
                self._threads, self._counted = sum(self._client.nthreads().values()), now
            if not self._threads and now - self._complained > _COMPLAIN_S:
                _log.warning("The Dask scheduler has no workers. The scan waits for some.")
                self._complained = now
        # With no workers, queued granules are what makes an adaptive cluster start some.
        return self._threads or 8

    def submit(self, job: Job) -> Future[GranuleResult]:
        with self._connected():
            return self._executor.submit(_scan_on_worker, *self._arguments, job)

    def result(self, job: Job, future: Future[GranuleResult]) -> GranuleResult:
        try:
            return future.result()
        except distributed.KilledWorker:
            return GranuleResult.failure(job.name, "several Dask workers died while they held it")
        except CancelledError as error:
            raise self._lost() from error

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(Exception):  # The scanners close themselves in the end.
                self._executor.shutdown(wait=False)
                self._client.run(_close_scanner, self._run, on_error="ignore", callback_timeout=30)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask has no one error for a connection that is gone.
            raise self._lost() from error

    def _lost(self) -> CloudtracksError:
        return CloudtracksError(
            f"The Dask scheduler at {self._address} was lost, or cancelled the work. Run the scan again."
        )


class _OpenScanner:
    """A scan's LocalScanner in one Dask worker, open while granules keep coming."""

    def __init__(self, settings: ScanSettings, models: _Models, store: Path | None, threads: int) -> None:
        self.busy, self.used = 0, time.monotonic()
        if store and not is_store(store):
            raise CloudtracksError(
                f"{store} cannot be seen from there. Use a shared folder, s3://, or --no-composites."
            )
        # HDF4 crashes must stay in processes of our own, which a daemon like Dask's may not start.
        multiprocessing.current_process().daemon = False
        with ExitStack() as stack:
            bundle = stack.enter_context(open_on_worker(settings, models[0]))
            patterns = stack.enter_context(open_on_worker(settings, models[1], True)) if models[1] else None
            token = "" if settings.source else find_token()
            workers = stack.enter_context(start_workers(min(threads, loky.cpu_count()), settings, bundle))
            self.scanner = LocalScanner(settings, bundle, store, workers, token, temporary_folder(), patterns)
            stack.callback(self.scanner.close)
            self.close = stack.pop_all().close


# By run and Dask worker, of which one process may hold several.
_open: dict[tuple[str, str], _OpenScanner] = {}
# By run. A bad login for every granule would lock the account.
_refusals: dict[str, str] = {}
_lock = threading.Lock()


def _scan_on_worker(
    run: str, settings: ScanSettings, models: _Models, store: Path | None, job: Job
) -> GranuleResult:
    """The Dask task."""
    worker = distributed.get_worker()
    start = partial(_OpenScanner, settings, models, store, worker.state.nthreads)
    try:
        with explained(store or settings.out), _in_use(run, worker.address, start) as scanner:
            if job.path and not job.path.exists():
                raise CloudtracksError(f"{job.path} cannot be seen from there. Use a shared folder.")
            return scanner.scan(job)
    except CloudtracksError as error:
        kind = CredentialsError if isinstance(error, CredentialsError) else CloudtracksError
        raise kind(f"On the Dask worker {worker.address}: {error}") from None


@contextmanager
def _in_use(run: str, address: str, start: Callable[[], _OpenScanner]) -> Iterator[LocalScanner]:
    key = run, address
    with _lock:
        if key not in _open:
            if run in _refusals:
                raise CredentialsError(_refusals[run])
            try:
                _open[key] = start()
            except CredentialsError as error:
                _refusals[run] = str(error)
                raise
            threading.Thread(target=_close_when_idle, args=[key], daemon=True).start()
        held = _open[key]
        held.busy += 1
    try:
        yield held.scanner
    finally:
        with _lock:
            held.busy, held.used = held.busy - 1, time.monotonic()


def _close_when_idle(key: tuple[str, str]) -> None:
    while held := _open.get(key):
        with _lock:
            if not held.busy and time.monotonic() - held.used > _IDLE_S and key in _open:
                _open.pop(key).close()
                return
        time.sleep(_IDLE_S / 10)


def _close_scanner(run: str, dask_worker: distributed.Worker) -> None:
    with _lock:
        if held := _open.pop((run, dask_worker.address), None):
            held.close()
