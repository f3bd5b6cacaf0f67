"""A release's list of checksums, in the form that `sha256sum -c` reads."""

import re
from pathlib import Path

from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import files_under, write_bytes
from cloudtracks.storage.receipts import checksum

CHECKSUMS = "SHA256SUMS"


def write_checksums(folder: Path) -> None:
    lines = [f"{checksum(folder / name)}  {name}\n" for name in sorted(files_under(folder))]
    write_bytes(folder / CHECKSUMS, "".join(lines).encode())


def read_checksums(folder: Path) -> dict[str, str]:
    """By each file's path within the release."""
    lines = (folder / CHECKSUMS).read_text("utf-8-sig", "replace").strip().splitlines()
    found = [re.fullmatch(r"([0-9a-f]{64}) [ *]((?:\w[\w.-]*/)*\w[\w.-]*)", line) for line in lines]
    if not found or not all(found):
        raise CloudtracksError(f"{folder / CHECKSUMS} is damaged. Download it again.")
    return {match[2]: match[1] for match in found if match}


def wrong_files(folder: Path, checksums: dict[str, str]) -> list[str]:
    """A sentence for each."""
    return [
        f"{name} is {'not as it was published' if (folder / name).exists() else 'missing'}: download it."
        for name, expected in checksums.items()
        if not (folder / name).exists() or checksum(folder / name) != expected
    ]
