"""Put a layer into a GeoPackage that may hold the user's own."""

import hashlib
import marshal
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cloudtracks.analysis.files import output_place, staged
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.receipts import Receipt, would_be_lost


@contextmanager
def layer_output(path: str | Path, layer: str) -> Iterator[Path]:
    """As `output`, but what is yielded is a copy of the file there, in which only `layer` may be replaced.

    The receipt is of the layer's rows, because a GIS changes the file's bytes by opening it.
    """
    target = output_place(path)
    receipt, others = Receipt(target), set()
    with staged(target, Path(path).name) as file:
        if (log := target.with_name(f"{target.name}-wal")).exists() and log.stat().st_size:
            raise CloudtracksError(f"{path} is open in another program, whose edits would be lost. Close it.")
        if target.exists() and target.stat().st_size:
            with target.open("rb") as old, file.open("wb") as new:
                shutil.copyfileobj(old, new)
            if "gpkg_contents" not in (others := _tables(file)):
                raise would_be_lost(path)
            if layer in others and _checksum(file, layer) not in receipt.checksums():
                raise would_be_lost(f"The layer {layer} of {path}")
        yield file
        if others - _tables(file):  # pyogrio starts afresh if GDAL cannot open the file.
            raise would_be_lost(path)
        receipt.add([_checksum(file, layer)])


def _tables(path: Path) -> set[str]:
    with closing(sqlite3.connect(path)) as database:
        try:
            rows = database.execute("SELECT lower(name) FROM sqlite_master WHERE type IN ('table', 'view')")
        except sqlite3.DatabaseError:
            return set()
        return {name for (name,) in rows}


def _checksum(path: Path, layer: str) -> str:
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute(f'SELECT * FROM "{layer}"')
        digest = hashlib.sha256(repr(rows.description).encode())
        while some := rows.fetchmany(10_000):
            digest.update(marshal.dumps(some, 2))  # Later versions depend on which objects are shared.
    return digest.hexdigest()
