"""A lock between processes and machines that a killed holder does not keep."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import bucket_of, is_remote

LEASE_S = 60.0

_POLL_S = 0.2
# What S3 answers when another writer got there first.
_LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


@contextmanager
def locked(path: Path) -> Iterator[Callable[[], None]]:
    """Not re-entrant. Yields a check to make before each write, which raises if the lock is lost."""
    if not is_remote(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            yield lambda: None
        return
    lease = _Lease(path)
    lease.acquire()
    try:
        yield lease.check
    finally:
        lease.release()


def check_locking(path: Path) -> None:
    """Refuse an S3 server that ignores conditional writes, as it would give the lock to everyone."""
    if is_remote(path):
        with locked(path):
            if _Lease(path).put(IfNoneMatch="*"):
                raise CloudtracksError(
                    f"The server of {path.parent} ignores conditional writes (If-None-Match), "
                    "so scans could overwrite each other. Upgrade it, or use a folder."
                )


class _Lease:
    """An object that its holder keeps rewriting. One seen unchanged for LEASE_S is taken over.

    Each side times this on its own clock, so clocks need not agree.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bucket, self._key = bucket_of(path)
        self._etag, self._renewed = "", 0.0
        self._released = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def put(self, **condition: str) -> bool:
        sent = time.time()  # A monotonic clock would stand still while the machine sleeps.
        try:
            self._etag = self._bucket.pipe_file(self._key, uuid.uuid4().bytes, **condition)["ETag"]
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if isinstance(error, FileExistsError) or code in _LOST_RACE:
                return False
            raise
        self._renewed = sent
        return True

    def acquire(self) -> None:
        seen, since = None, 0.0
        while not self.put(IfNoneMatch="*"):
            with suppress(FileNotFoundError):
                if (etag := self._bucket.info(self._key, refresh=True).get("ETag")) != seen:
                    seen, since = etag, time.monotonic()
                elif etag and time.monotonic() - since > LEASE_S and self.put(IfMatch=etag):
                    break
                time.sleep(_POLL_S)
        self._keeper.start()

    def _keep(self) -> None:
        while not self._released.wait(LEASE_S / 10):
            with suppress(Exception):  # `check` reports a lease that could not be renewed.
                self.put(IfMatch=self._etag)

    def _fresh(self) -> bool:
        return time.time() - self._renewed < LEASE_S / 2

    def check(self) -> None:
        if not self._fresh():
            raise CloudtracksError(f"The lock {self._path} could not be renewed. Run the scan again.")

    def release(self) -> None:
        self._released.set()
        self._keeper.join()
        if self._fresh():
            self._bucket.rm_file(self._key)
