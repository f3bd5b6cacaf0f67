"""Worker processes. HDF4 is not thread-safe, and a damaged file can crash or hang it."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any, Self

from loky import BrokenProcessPool, ProcessPoolExecutor

from cloudtracks.errors import GranuleError

GRANULE_TIMEOUT_S = 600

_FEEDER_WAIT_S = 2
_SUSPECTS = "The file may be damaged, or memory short"
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLOSC_NTHREADS"), "1"),
    # glibc would hand each large array back to the system, and fault its pages in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # loky restarts a worker that has grown by 300 MB, which the first granule alone does.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
}
_started_early: list[ProcessPoolExecutor] = []


def serve(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class WorkerLost(GranuleError):
    """A worker died, which may or may not be its granule's fault."""


class Workers:
    """Each process has a pool to itself, so that a crash is laid at the right granule and spoils no other."""

    def __init__(self, count: int, environment: Mapping[str, str] | None = None) -> None:
        self.count = count
        self._environment = _ENVIRONMENT | dict(environment or {})
        self._pools = [self._new_pool() for _ in range(count)]
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()
        self._closed = False
        for index in reversed(range(count)):
            self._idle.put(index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start[*A](self, count: int, function: Callable[[*A], object], *arguments: *A) -> None:
        """Have `count` workers get ready while the first downloads run."""
        for index in range(min(count, self.count)):
            self._submit(index, function, arguments)

    def call[*A, T](self, function: Callable[[*A], T], *arguments: *A) -> T:
        """Run a module's function on the next free worker. Any thread may call this."""
        index = self._idle.get()
        try:
            return self._submit(index, function, arguments).result(GRANULE_TIMEOUT_S)
        except (BrokenProcessPool, TimeoutError) as error:
            self._replace(index)
            if isinstance(error, TimeoutError):
                raise GranuleError(f"the worker hung. {_SUSPECTS}") from error
            raise WorkerLost(f"the worker crashed or was killed. {_SUSPECTS}") from error
        finally:
            self._idle.put(index)

    def _submit(self, index: int, function: Callable[..., Any], arguments: tuple[object, ...]) -> Future[Any]:
        with _interrupts_held():
            try:
                return self._pools[index].submit(function, *arguments)
            except BrokenProcessPool:  # It died while idle, which is no granule's fault.
                self._replace(index)
                return self._pools[index].submit(function, *arguments)

    def _new_pool(self) -> ProcessPoolExecutor:
        with suppress(IndexError):
            if self._environment == _ENVIRONMENT:
                return _started_early.pop()
        return _pool(self._environment)

    def _replace(self, index: int) -> None:
        if not self._closed:
            _stop(self._pools[index])
            self._pools[index] = self._new_pool()

    def close(self) -> None:
        self._closed = True
        for pool in self._pools:
            _stop(pool)


def _pool(environment: dict[str, str]) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=serve, initargs=(os.getpid(),), env=environment)


def _stop(pool: ProcessPoolExecutor) -> None:
    # loky does not wait for this daemon thread. Cut off by the program's end while it frees a
    # semaphore, it would leave a warning of a leak on the user's terminal.
    feeder = getattr(pool._call_queue, "_thread", None)
    pool.shutdown(kill_workers=True)
    if feeder:
        feeder.join(_FEEDER_WAIT_S)


@contextmanager
def start_early(*modules: str) -> Iterator[None]:
    """Have the first worker of the next `Workers` import these, while this process imports its own."""
    with _interrupts_held():
        (pool := _pool(_ENVIRONMENT)).submit(_import, modules)
    _started_early.append(pool)
    try:
        yield
    finally:
        with suppress(ValueError):  # It was taken.
            _started_early.remove(pool)
            _stop(pool)


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        import_module(name)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process started meanwhile inherits the mask, so Ctrl-C cannot reach it before `serve` has run."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # loky needs it, and starting it later would clear the mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
