"""A scan's own folder for downloads, and clearing up after scans that were killed."""

import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = "cloudtracks-scan-"
# Only a name that no person would choose shows that a folder is ours.
_RANDOM = "[0-9a-f]" * 32
_ABANDONED_S = 3600


def temporary_folder() -> Path:
    """Where scratch goes when the catalogue is not on this machine. Users cannot share its lock file."""
    return Path(tempfile.gettempdir()) / f"cloudtracks-{Path.home().name}"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder is in use for as long as its lock is held, and a kill releases that."""
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / f".{_PREFIX}lock"):
        for other in parent.glob(_PREFIX + _RANDOM):
            with suppress(Timeout, OSError), FileLock(other / "lock", timeout=0):
                shutil.rmtree(other)
        folder = parent / f"{_PREFIX}{uuid.uuid4().hex}"
        folder.mkdir(0o700)
        lock = FileLock(folder / "lock")
        lock.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Delete a store's half-written groups that are too old to be another scan's work in hand."""
    for path in paths:
        with suppress(OSError):
            if re.fullmatch(_RANDOM, path.name) and time.time() - path.stat().st_mtime > _ABANDONED_S:
                shutil.rmtree(path)
