"""The user's files: finding them, and noticing when they change."""

import glob
from collections.abc import Sequence
from pathlib import Path

from cloudtracks.errors import CloudtracksError
from cloudtracks.ships.overpasses import hashed

type Files = str | Path | Sequence[str | Path]

_ZARR_MARKS = ("zarr.json", ".zgroup")


def find_files(given: Files, suffixes: Sequence[str]) -> list[Path]:
    """A pattern stands for what it matches, and a folder for all within it that has one of the suffixes."""
    found: list[Path] = []
    for name in [given] if isinstance(given, str | Path) else given:
        if "://" in str(name):
            raise CloudtracksError(f"{name} is an address. Winds and AIS are read from this machine's disks.")
        path = Path(name).expanduser()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not (own := [file for match in matches for file in _within(match, suffixes)]):
            cause = f"holds no {' or '.join(suffixes[:2])} file" if path.exists() else "does not exist"
            raise CloudtracksError(f"{name} {cause}.")
        found += own
    return sorted({path.resolve() for path in found})


def is_zarr(path: Path) -> bool:
    return any((path / mark).exists() for mark in _ZARR_MARKS)


def fingerprint(path: Path) -> str:
    """Reading a file to see whether it changed would take as long as using it. No copy can keep a ctime."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    states = ((file.name, file.stat()) for file in files)
    return hashed([(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states])


def _within(path: Path, suffixes: Sequence[str]) -> list[Path]:
    if not path.is_dir() or is_zarr(path):
        return [path]
    inner = [own for own in path.iterdir() if not own.name.startswith(".")]
    inner = [own for own in inner if own.is_dir() or own.suffix.lower() in suffixes]
    return [file for own in inner for file in _within(own, suffixes)]
