"""Open a table or a list as text. Kaggle takes and gives them compressed."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

from cloudtracks.errors import CloudtracksError, some

MAX_BYTES = 2 << 30

_STREAMS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_NOT_TEXT = {
    rb"\xd0\xcf\x11\xe0": "a spreadsheet",
    rb"PAR1": "a Parquet file",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!": "a RAR archive",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive",
    rb".{257}ustar": "a tar archive",
    rb"PK\x03\x04": "an archive within an archive",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
}


def unpacked_name(path: Path) -> str:
    """In lower case."""
    return re.sub(r"\.(zip|gz|bz2|xz)$", "", path.name.lower())


@contextmanager
def opened_table(path: Path) -> Iterator[TextIO]:
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb"))
            start = file.peek(8)
            if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                file = stack.enter_context(_only_table(path, stack.enter_context(zipfile.ZipFile(file))))
            elif stream := next((s for magic, s in _STREAMS.items() if start.startswith(magic)), None):
                file = stack.enter_context(stream.open(file))
                file.seek(MAX_BYTES)  # It lists no size, and one endless line would fill the memory.
                _check_size(path, file.tell())
                file.seek(0)
            for magic, kind in _NOT_TEXT.items():
                if re.match(magic, file.peek(512), re.DOTALL):
                    raise CloudtracksError(f"{path} is {kind}. Give the table as a CSV file.")
            yield stack.enter_context(io.TextIOWrapper(file, encoding="utf-8-sig", newline=""))
    except UnicodeDecodeError as error:
        raise CloudtracksError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise CloudtracksError(f"{path} cannot be unpacked ({error}).") from error
    except OSError as error:
        raise CloudtracksError(f"{path} cannot be read: {error.strerror or error}.") from error


def _only_table(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    names = [
        n for n in archive.namelist() if not n.endswith("/") and not PurePosixPath(n).name.startswith(".")
    ]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise CloudtracksError(f"{path} is a spreadsheet. Give the table as a CSV file.")
    tables = [name for name in names if name.lower().endswith(".csv")] or names
    if len(tables) != 1:
        raise CloudtracksError(f"{path} is a zip of {some(tables) or 'nothing'}. Give one table.")
    _check_size(path, archive.getinfo(tables[0]).file_size)
    return archive.open(tables[0])


def _check_size(path: Path, size: int) -> None:
    if size >= MAX_BYTES:
        raise CloudtracksError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB. Unpack it yourself.")
