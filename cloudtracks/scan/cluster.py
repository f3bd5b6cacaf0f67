"""A scan's granules on the workers of a Dask cluster. Each fetches for itself, and returns only records."""

import logging
import multiprocessing
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress

import loky

from cloudtracks.composites.store import is_store
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.errors import CloudtracksError, CredentialsError, needs_extra
from cloudtracks.scan.crew import start_workers
from cloudtracks.scan.plan import Job
from cloudtracks.scan.request import open_bundle
from cloudtracks.scan.station import Orders, Result, Station, failure
from cloudtracks.storage.files import explained
from cloudtracks.storage.scratch import temporary_folder

with needs_extra("dask"):
    import distributed

_RECOUNT_S = 2
_COMPLAIN_S = 300
# A coordinator that is killed cannot tell the stations to close.
_IDLE_S = 300

_log = logging.getLogger(__name__)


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


class DaskCrew:
    """Dask gives a lost worker's granules to another. Workers may join and leave at any time."""

    def __init__(self, client: distributed.Client, orders: Orders) -> None:
        self._client, self._orders, self._run = client, orders, uuid.uuid4().hex
        self._address = client.scheduler.address if client.scheduler else "its address"
        self._executor = client.get_executor(pure=False)
        self._threads, self._counted, self._complained = 0, -float("inf"), -float("inf")

    def prepare(self, granules: int) -> None:
        """A station starts with its first granule."""

    def lanes(self) -> int:
        if (now := time.monotonic()) - self._counted > _RECOUNT_S:
            with self._connected():
                self._threads, self._counted = sum(self._client.nthreads().values()), now
            if not self._threads and now - self._complained > _COMPLAIN_S:
                _log.warning("The Dask scheduler has no workers. The scan waits for some.")
                self._complained = now
        # With no workers, queued granules are what makes an adaptive cluster start some.
        return self._threads or 8

    def submit(self, job: Job) -> Future[Result]:
        with self._connected():
            return self._executor.submit(scan_granule, self._run, self._orders, job)

    def result(self, job: Job, future: Future[Result]) -> Result:
        try:
            return future.result()
        except distributed.KilledWorker:
            return Result(failure(job.name, "several Dask workers died while they held it"))
        except CancelledError as error:
            raise self._lost() from error

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(Exception):  # The stations close themselves in the end.
                self._executor.shutdown(wait=False)
                self._client.run(_close_post, self._run, on_error="ignore", callback_timeout=30)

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


class _Post:
    """A scan's station in one Dask worker, open while granules keep coming."""

    def __init__(self, orders: Orders, threads: int) -> None:
        settings, self.busy, self.used = orders.settings, 0, time.monotonic()
        if orders.store and not is_store(orders.store):
            raise CloudtracksError(
                f"{orders.store} cannot be seen from there. Use a shared folder, s3://, or --no-composites."
            )
        # HDF4 crashes must stay in processes of our own, which a daemon like Dask's may not start.
        multiprocessing.current_process().daemon = False
        with ExitStack() as stack:
            bundle = stack.enter_context(open_bundle(settings.model))
            if bundle.model_id != orders.model_id:
                raise CloudtracksError(
                    f"its model is {bundle.model_id}, not {orders.model_id}. Install one version everywhere."
                )
            token = "" if settings.source else find_token()
            workers = stack.enter_context(start_workers(min(threads, loky.cpu_count()), settings, bundle))
            self.station = Station(orders, bundle, workers, token, settings.scratch or temporary_folder())
            stack.callback(self.station.close)
            stack.callback(self.station.stop)
            self.close = stack.pop_all().close


_posts: dict[tuple[str, str], _Post] = {}
# By run. A bad login for every granule would lock the account.
_refusals: dict[str, str] = {}
_posts_lock = threading.Lock()


def scan_granule(run: str, orders: Orders, job: Job) -> Result:
    """The Dask task."""
    worker = distributed.get_worker()
    try:
        with explained(orders.store or orders.settings.out), _post(run, orders, worker) as post:
            if job.path and not job.path.exists():
                raise CloudtracksError(f"{job.path} cannot be seen from there. Use a shared folder.")
            return post.station.work(job)
    except CloudtracksError as error:
        kind = CredentialsError if isinstance(error, CredentialsError) else CloudtracksError
        raise kind(f"On the Dask worker {worker.address}: {error}") from None


@contextmanager
def _post(run: str, orders: Orders, worker: distributed.Worker) -> Iterator[_Post]:
    key = run, worker.address
    with _posts_lock:
        if key not in _posts:
            if run in _refusals:
                raise CredentialsError(_refusals[run])
            try:
                _posts[key] = _Post(orders, worker.state.nthreads)
            except CredentialsError as error:
                _refusals[run] = str(error)
                raise
            threading.Thread(target=_close_when_idle, args=[key], daemon=True).start()
        post = _posts[key]
        post.busy += 1
    try:
        yield post
    finally:
        with _posts_lock:
            post.busy, post.used = post.busy - 1, time.monotonic()


def _close_when_idle(key: tuple[str, str]) -> None:
    while post := _posts.get(key):
        with _posts_lock:
            if not post.busy and time.monotonic() - post.used > _IDLE_S and key in _posts:
                _posts.pop(key).close()
                return
        time.sleep(_IDLE_S / 10)


def _close_post(run: str, dask_worker: distributed.Worker) -> None:
    with _posts_lock:
        if post := _posts.pop((run, dask_worker.address), None):
            post.close()
