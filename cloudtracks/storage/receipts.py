"""Tell our own earlier results, as we left them, from files that would be lost if they were replaced."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import write_bytes


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def would_be_lost(what: object) -> CloudtracksError:
    return CloudtracksError(
        f"{what} is not as cloudtracks left it, and would be lost. Move it, or choose another --out."
    )


class Receipt:
    """A hidden file beside a result, with the checksums of what was written. A CSV has no room for a mark."""

    def __init__(self, result: Path) -> None:
        self._path = result.with_name(f".{result.name}.sha256")

    def checksums(self) -> set[str]:
        found = self._path.read_bytes().split() if self._path.exists() else []
        if not all(re.fullmatch(rb"[0-9a-f]{64}", word) for word in found):
            raise would_be_lost(self._path)
        return {word.decode() for word in found}

    def check(self, path: Path) -> None:
        """Refuse a file that is someone else's, or has been edited. An empty one holds nothing to lose."""
        held = self.checksums()
        if path.exists() and path.stat().st_size and checksum(path) not in held:
            raise would_be_lost(path)

    def add(self, checksums: Iterable[str]) -> None:
        """Before the results are put in place, so that a kill leaves none of ours unlisted."""
        write_bytes(self._path, "\n".join(sorted({*self.checksums(), *checksums})).encode())
