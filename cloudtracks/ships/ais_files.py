"""Read the columns that matter from an AIS file, a piece at a time, whatever its layout and packing."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from cloudtracks.errors import CloudtracksError, some

SUFFIXES = (".csv", ".parquet", ".zip", ".gz", ".zst", ".bz2", ".tsv", ".pq")
# What MarineCadastre, the Danish Maritime Authority, Global Fishing Watch and others call each column, in
# lower case and without signs. The first four are needed.
NAMES = {
    "mmsi": ("mmsi", "ssvid"),
    "time": ("basedatetime", "timestamp", "timerange", "datetime", "datetimeutc", "timeutc", "time", "date"),
    "lon": ("lon", "longitude", "long", "lng"),
    "lat": ("lat", "latitude"),
    "type": ("vesseltype", "shiptype", "vesselclass"),
    "length": ("length", "vessellength", "lengthm"),
}
_NEEDED = tuple(NAMES)[:4]
_DANISH_TIME = "%d/%m/%Y %H:%M:%S"
# The Danish files of some years have semicolons, decimal commas and no header.
_DANISH_ROW = re.compile(r"\d\d/\d\d/\d{4} [\d:]{8}([;,])(Class [AB]|Base Station|AtoN)\1")
_DANISH_PLACES = {"time": 0, "mmsi": 2, "lat": 3, "lon": 4, "type": 13, "length": 16}
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_HEADER_BYTES, _HEADER_LINES = 1 << 16, 30
_PIECE_ROWS = 1_000_000


@dataclass(frozen=True)
class Piece:
    """Rows under the keys of NAMES, as the file spells them. `broken` more had too few or too many fields.

    `late_s` is to be added to the times, and `time_format` is the layout's own, if it has one.
    """

    rows: pa.Table
    broken: int = 0
    late_s: int = 0
    time_format: str | None = None


def read_pieces(path: Path, named: Mapping[str, str]) -> Iterator[Piece]:
    """`named` gives the file's own names for any keys of NAMES."""
    try:
        if zipfile.is_zipfile(path) and _start(partial(path.open, "rb"), 2) == b"PK":
            with zipfile.ZipFile(path) as archive:
                for member in _tables_in(path, archive):
                    yield from _pieces(f"{member} in {path}", partial(archive.open, member), named)
        else:
            yield from _pieces(str(path), partial(pa.OSFile, str(path)), named)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise CloudtracksError(f"{path} cannot be read ({cause}).") from error


def _tables_in(path: Path, archive: zipfile.ZipFile) -> list[str]:
    names = [name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")]
    if not (tables := [name for name in names if PurePosixPath(name).suffix.lower() in SUFFIXES]):
        kind = "is a spreadsheet" if "[Content_Types].xml" in names else "holds no table"
        raise CloudtracksError(f"{path} {kind}. Give AIS as CSV or Parquet.")
    return tables


def _start(opened: Callable[[], Any], size: int) -> bytes:
    with opened() as file:
        return file.read(size)


def _pieces(label: str, opened: Callable[[], Any], named: Mapping[str, str]) -> Iterator[Piece]:
    start = _start(opened, 4)
    codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)

    @contextmanager
    def unpacked() -> Iterator[Any]:
        with opened() as file:
            yield pa.input_stream(file, compression=codec)

    if start != b"PAR1":
        yield from _csv_pieces(label, unpacked, named)
        return
    with opened() as source:
        file = parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
        header = file.schema_arrow.names
        places = _places(header, named)
        _check_places(label, header, places, named)
        for batch in file.iter_batches(_PIECE_ROWS, columns=[header[place] for place in places.values()]):
            rows = pa.table({key: batch[header[place]] for key, place in places.items()})
            yield Piece(rows, 0, _late_s(header, places))


def _csv_pieces(label: str, opened: Callable[[], Any], named: Mapping[str, str]) -> Iterator[Piece]:
    start = _start(opened, _HEADER_BYTES)
    encoding = "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf8"
    text = start.decode(encoding, "replace").removeprefix("\ufeff")
    if "\0" in text[:32] or not text.strip():
        raise CloudtracksError(f"{label} is {'not CSV or Parquet' if text.strip() else 'empty'}.")
    skipped, separator, header, places = _header(text, named)
    _check_places(label, header, places, named)
    danish = not skipped or "typeofmobile" in map(_plain, header)
    broken: list[None] = []

    def skip(row: Any) -> str:
        broken.extend([None] * bool(row.text.strip(f' "{separator}')))
        return "skip"

    def piece(batches: list[pa.RecordBatch]) -> Piece:
        rows = pa.Table.from_batches(batches, reader.schema).rename_columns(list(places))
        count = len(broken)
        del broken[:count]
        return Piece(rows, count, _late_s(header, places), _DANISH_TIME if danish else None)

    columns = [str(place) for place in places.values()]
    with opened() as file:
        reader = arrow_csv.open_csv(
            file,
            arrow_csv.ReadOptions(
                use_threads=False,
                skip_rows=skipped,
                column_names=[str(place) for place in range(len(header))],
                encoding=encoding,
            ),
            arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=skip),
            arrow_csv.ConvertOptions(include_columns=columns, column_types=dict.fromkeys(columns, "string")),
        )
        batches: list[pa.RecordBatch] = []
        for batch in reader:
            batches.append(batch)
            if sum(map(len, batches)) >= _PIECE_ROWS:
                yield piece(batches)
                batches = []
        yield piece(batches)


def _header(text: str, named: Mapping[str, str]) -> tuple[int, str, list[str], dict[str, int]]:
    """How many lines come before the data, the separator, the names, and the place of each key among them."""
    if match := _DANISH_ROW.match(text):
        return 0, match[1], next(csv.reader(text.splitlines()[:1], delimiter=match[1])), _DANISH_PLACES
    readings = [
        (number, separator, header, _places(header, named))
        for number, line in enumerate(islice(io.StringIO(text, newline=None), _HEADER_LINES), 1)
        for separator in ",;\t|"
        for header in csv.reader([line], delimiter=separator)
    ]
    return max(readings, key=lambda own: (len(own[3]), not own[3] and len(own[2])))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _places(header: Sequence[str], named: Mapping[str, str]) -> dict[str, int]:
    plain = [_plain(name) for name in header]
    known = NAMES | {key: (_plain(name),) for key, name in named.items()}
    found = {key: [plain.index(name) for name in names if name in plain] for key, names in known.items()}
    return {key: places[0] for key, places in found.items() if places}


def _check_places(
    label: str, header: Sequence[str], places: Mapping[str, int], named: Mapping[str, str]
) -> None:
    for key in (*_NEEDED, *named):
        if key not in places:
            raise CloudtracksError(
                f"{label} has no column {named.get(key) or f'for {key}'}. "
                f"Name it with --ais-column {key}=NAME. It has {some([repr(name[:30]) for name in header])}."
            )


def _late_s(header: Sequence[str], places: Mapping[str, int]) -> int:
    """Global Fishing Watch's hourly positions are dated by the hour's start."""
    return 1800 * (_plain(header[places["time"]]) == "timerange")
