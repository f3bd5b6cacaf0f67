"""A scan's own folder for downloads, and clearing up after scans that were killed."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = "cloudtracks-scan-"
_ABANDONED_S = 3600


def temporary_folder() -> Path:
    """Where scratch goes when the catalogue is not on this machine. Users cannot share its lock file."""
    return Path(tempfile.gettempdir()) / f"cloudtracks-{Path.home().name}"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder is in use for as long as its lock is held, and a kill releases that."""
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / f".{_PREFIX}lock"):
        for other in parent.glob(f"{_PREFIX}*"):
            with suppress(Timeout, OSError), FileLock(other / "lock", timeout=0):
                shutil.rmtree(other)
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        lock = FileLock(folder / "lock")
        lock.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Delete half-written files and folders that are too old to be another scan's work in hand."""
    for path in paths:
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_S:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
