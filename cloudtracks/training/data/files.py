"""List the files of a data set, unpacking the zip files that it comes in."""

import hashlib
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import SUFFIXES
from cloudtracks.progress import progress_bar

MAX_BYTES = 200 * 10**9
MAX_FILES = 200_000
MAX_RATIO = 200

# Below this a high ratio does no harm, and blank images reach it.
_HARMLESS_BYTES = 1 << 28


_NESTING = 2


def unpack(archive: Path, parent: Path) -> Path:
    """The folder under `parent` that holds the archive's files. It appears whole, and is used again."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [member for member in zipped.infolist() if not member.is_dir()]
            listing = repr([(member.filename, member.CRC) for member in members]).encode()
            folder = parent / f"{archive.stem}-{hashlib.sha256(listing).hexdigest()[:8]}"
            if not folder.exists():
                partial = parent / f".{folder.name}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(parents=True)
                try:
                    _check(archive, members, shutil.disk_usage(partial).free)
                    _extract(zipped, members, partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
            return folder
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise CloudtracksError(f"{archive} is not a whole zip file ({error}). Get it again.") from error
    except (RuntimeError, OSError) as error:  # a password, an unknown compression, or the disk
        raise CloudtracksError(
            f"{archive} cannot be unpacked ({error}). Give the unpacked folder."
        ) from error


def _name(member: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(member.filename.replace("\\", "/"))


def _check(archive: Path, members: list[zipfile.ZipInfo], free: int) -> None:
    """zipfile stops reading a member at its listed size, so the listing can be believed."""
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or size > min(
        MAX_BYTES, max(_HARMLESS_BYTES, MAX_RATIO * archive.stat().st_size)
    ):
        raise CloudtracksError(
            f"{archive} unpacks to {len(members):,} files of {size / 1e9:.1f} GB. Limits: {MAX_FILES:,} "
            f"files, {MAX_BYTES // 10**9} GB and {MAX_RATIO} times the archive's size."
        )
    if size > free:
        raise CloudtracksError(f"{archive} unpacks to {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free.")
    for name in map(_name, members):
        if name.is_absolute() or ".." in name.parts or ":" in str(name)[:2]:
            raise CloudtracksError(f"{archive} holds {str(name)!r}, which lies outside its folder.")


def _extract(zipped: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: Path) -> None:
    """A link comes out as a plain file."""
    with progress_bar("Unpacking", len(members)) as advance:
        for member in members:
            if not member.filename.endswith("\\"):
                path = folder / _name(member)
                path.parent.mkdir(parents=True, exist_ok=True)
                with zipped.open(member) as source, path.open("wb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
            advance(1)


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
