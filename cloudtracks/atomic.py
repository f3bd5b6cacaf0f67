"""Replace a file so that readers, and a rerun after a kill, see the old content or the new."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
