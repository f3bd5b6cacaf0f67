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


def would_be_lost(what: object, writer: str = "cloudtracks") -> CloudtracksError:
    return CloudtracksError(
        f"{what} is not as {writer} left it, and would be lost. Move it, or choose another --out."
    )


class Receipt:
    """A hidden file beside a result, with the checksums of what was written. A CSV has no room for a mark."""

    def __init__(self, result: Path, writer: str = "cloudtracks") -> None:
        self._writer = writer
        self.path = result.with_name(f".{result.name}.sha256")

    def checksums(self) -> set[str]:
        found = self.path.read_bytes().split() if self.path.exists() else []
        if not all(re.fullmatch(rb"[0-9a-f]{64}", word) for word in found):
            raise would_be_lost(self.path)
        return {word.decode() for word in found}

    def vouches_for(self, path: Path) -> bool:
        """Whether it is a file that we wrote, and is unchanged."""
        held = self.checksums()
        return bool(held) and path.is_file() and checksum(path) in held

    def check(self, path: Path) -> None:
        """Refuse a file that is someone else's, or has been edited. An empty one holds nothing to lose."""
        if not self.vouches_for(path) and path.exists() and path.stat().st_size:
            raise would_be_lost(path, self._writer)

    def add(self, checksums: Iterable[str]) -> None:
        """Before the results are put in place, so that a kill leaves none of ours unlisted."""
        self.replace([*self.checksums(), *checksums])

    def replace(self, checksums: Iterable[str]) -> None:
        write_bytes(self.path, "\n".join(sorted(set(checksums))).encode())
