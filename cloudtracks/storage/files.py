"""Read, list and atomically replace files, on a disk or at s3:// addresses, behind pathlib's interface."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

from cloudtracks.errors import CloudtracksError, needs_extra

# One slash is enough, because pathlib turns s3://bucket into s3:/bucket.
_ADDRESS = re.compile(r"\s*([a-z][a-z0-9]+):/+(.*)", re.IGNORECASE)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it becomes `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # pyarrow skips names that start with a dot, and DuckDB those that do not end in .parquet.
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def leftovers(folder: Path, within: str = "") -> Iterator[tuple[Path, str]]:
    """The files that `replacing` has not finished, each with the name it was to take. `within` is a glob."""
    for path in folder.glob(f"{within}.*.partial"):
        if (match := re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.partial", path.name)) and path.is_file():
            yield path, match[1]


class Listed(NamedTuple):
    """Only an object in a bucket has an `etag`."""

    size: int
    etag: str | None


def locate(place: str | Path) -> Path:
    """An absolute path or, for an s3:// address, a UPath, which behaves as one."""
    if not (address := _ADDRESS.fullmatch(str(place))):
        return Path(place).expanduser().absolute()
    if address[1].lower() != "s3" or not (key := address[2].strip().rstrip("/")):
        raise CloudtracksError(f"{place} is neither a folder nor an address like s3://bucket/folder.")
    with needs_extra("s3"):
        import s3fs  # noqa: F401
        from upath import UPath
    # Other scans write too, so no listing may be remembered.
    return cast(Path, UPath(f"s3://{key}", use_listings_cache=False))


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def bucket_of(path: Any) -> tuple[Any, str]:
    """The s3fs file system of a remote path, and the path's name in it."""
    return path.fs, path.path.rstrip("/")


def write_bytes(path: Path, content: bytes) -> None:
    """Readers, and a rerun after a kill, see the old content or the new."""
    if is_remote(path):
        bucket, key = bucket_of(path)
        bucket.pipe_file(key, content)
    else:
        with replacing(path) as partial:
            partial.write_bytes(content)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write many files at once. Nothing about this is atomic."""
    if is_remote(folder):
        bucket, key = bucket_of(folder)
        bucket.pipe({f"{key}/{name}": bytes(content) for name, content in files.items()})
    else:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    with suppress(FileNotFoundError):
        if is_remote(path):
            bucket, key = bucket_of(path)
            bucket.rm(bucket.find(key) or key)
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def listing(folder: Path) -> dict[str, Listed]:
    """A folder's visible files and folders by name, in order. A folder that is not there is empty."""
    found = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        if is_remote(folder):
            bucket, key = bucket_of(folder)
            for entry in bucket.ls(key, detail=True):
                if name := entry["name"].removeprefix(key).strip("/"):
                    found[name] = Listed(entry["size"], entry.get("ETag"))
        else:
            for file in os.scandir(folder):
                with suppress(FileNotFoundError):  # another scan has just moved it
                    found[file.name] = Listed(file.stat().st_size, None)
    return {name: found[name] for name in sorted(found) if not name.startswith((".", "_"))}


def files_under(folder: Path) -> list[str]:
    """The paths within a folder of all its files, at any depth and hidden or not."""
    if is_remote(folder):
        bucket, key = bucket_of(folder)
        return [name.removeprefix(f"{key}/") for name in bucket.find(key) if name != key]
    return [(top / name).relative_to(folder).as_posix() for top, _, names in folder.walk() for name in names]


@contextmanager
def local_copy(folder: Path) -> Iterator[Path]:
    """A local folder itself, or a temporary copy of the files directly in a remote one."""
    if not is_remote(folder):
        yield folder
        return
    with TemporaryDirectory(prefix="cloudtracks-") as copy:
        for name in (name for name, entry in listing(folder).items() if entry.etag):
            (Path(copy) / name).write_bytes((folder / name).read_bytes())
        yield Path(copy)


@contextmanager
def explained(place: Path) -> Iterator[None]:
    """Turn what a disk or an S3 client raises into one line."""
    try:
        yield
    except Exception as error:
        from_s3 = type(error).__module__.startswith(("botocore", "aiobotocore"))
        if not (from_s3 or isinstance(error, OSError)):
            raise
        cause = getattr(error, "strerror", None) or error
        advice = "Check the bucket and the AWS_ settings" if from_s3 or is_remote(place) else "Put that right"
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space"
        raise CloudtracksError(
            f"Cannot use {getattr(error, 'filename', None) or place} ({cause}). {advice}, and try again."
        ) from error
