"""Write results for other programs to read, and never over a file or a layer that is the user's own."""

import hashlib
import marshal
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import geopandas
import pandas

from cloudtracks.catalogue.layout import check_outside
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage import files
from cloudtracks.storage.receipts import Receipt, checksum, would_be_lost

# A box like -140,20,-120,45 cannot be a formula.
_FORMULA = r"^(?=[=+\-@\t\r])(?![-\d.,]+$)"


@contextmanager
def output(path: str | Path) -> Iterator[Path]:
    """Yield a local file of the same name, which takes the place of `path` once it is whole.

    Only an earlier output of ours, as we left it, is replaced.
    """
    target = output_place(path)
    receipt = Receipt(target)
    with staged(target, Path(path).name) as file:
        receipt.check(target)
        yield file
        receipt.check(target)  # Someone may have saved an edit meanwhile.
        receipt.add([checksum(file)])


def output_place(path: str | Path) -> Path:
    """A link is followed, so that it stays."""
    target = files.locate(path)
    with files.explained(target):
        if target.exists() and not target.is_file():
            raise CloudtracksError(
                f"{path} is a {'folder' if target.is_dir() else 'device'}. Give a file's name."
            )
        check_outside(target)
        return target if files.is_remote(target) else target.resolve()


@contextmanager
def staged(target: Path, name: str) -> Iterator[Path]:
    """Yield a local file of this name, which then replaces whatever `target` is."""
    remote = files.is_remote(target)
    with files.explained(target):
        if not remote:
            target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=None if remote else target.parent) as folder:
            yield (written := Path(folder) / name)
            if remote:
                bucket, key = files.bucket_of(target)
                bucket.put_file(str(written), key)
            else:
                shutil.move(written, target)


def write_result(frame: pandas.DataFrame, path: str | Path) -> None:
    """CSV or Parquet, by the suffix. Parquet keeps the geometry, as GeoParquet 1.1."""
    with output(path) as file:
        if result_format(path) == "csv":
            as_text(frame.drop(columns="geometry", errors="ignore")).to_csv(file, index=False)
        elif isinstance(frame, geopandas.GeoDataFrame):
            frame.to_parquet(file, write_covering_bbox=True, schema_version="1.1.0")
        else:
            frame.to_parquet(file)


def result_format(path: str | Path) -> str:
    formats = {".csv": "csv", ".parquet": "parquet", ".geoparquet": "parquet"}
    if (suffix := Path(path).suffix.lower()) not in formats:
        raise CloudtracksError(f"{path}: end the name in .csv or .parquet.")
    return formats[suffix]


def as_text(frame: pandas.DataFrame) -> pandas.DataFrame:
    """A region is named after the user's file, and a spreadsheet would run a name like =cmd."""
    names = [name for name in ("region", "model_id", "reason", "source") if name in frame]
    return pandas.DataFrame(frame).assign(
        **{
            name: frame[name].astype("string[python]").str.replace(_FORMULA, "'", regex=True)
            for name in names
        }
    )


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
