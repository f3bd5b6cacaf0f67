"""List the files of a data set, which may be in archives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import SUFFIXES
from cloudtracks.training.data.unpack import unpack

_NESTING = 2


@dataclass(frozen=True)
class File:
    """`name` is the path as the user knows it: from the folder or the archive that they gave."""

    path: Path
    name: Path


def visible_files(folder: Path, skip: Sequence[Path] = ()) -> Iterator[File]:
    """Without hidden files, the copies that macOS adds to archives, and the folders in `skip`."""
    seen = {path.resolve() for path in skip}
    for parent, folders, names in folder.walk(follow_symlinks=True):
        seen.add(parent.resolve())
        folders[:] = sorted(
            f for f in folders if f[0] != "." and f != "__MACOSX" and (parent / f).resolve() not in seen
        )
        yield from (File(parent / n, (parent / n).relative_to(folder)) for n in sorted(names) if n[0] != ".")


def gather(source: Path, work: Path, skip: Sequence[Path] = (), depth: int = 0) -> list[File]:
    """The files of a folder or a zip. Archives in a folder are opened unless it has labelled images."""
    if not source.exists():
        raise CloudtracksError(f"{source} does not exist. Give a folder or a zip of labelme files.")
    files = list(visible_files(source if source.is_dir() else unpack(source, work / "unpacked"), skip))
    labelled = {file.path.stem for file in files if file.path.suffix.lower() == ".json"}
    paired = any(file.path.stem in labelled for file in files if file.path.suffix.lower() in SUFFIXES)
    if depth < _NESTING and not paired:
        for archive in [file for file in files if file.path.suffix.lower() == ".zip"]:
            inner = gather(archive.path, work, (), depth + 1)
            files += [File(file.path, archive.name.with_suffix("") / file.name) for file in inner]
    return files
