"""A day's records as an Arrow file that carries its own checksum."""

from collections.abc import Sequence
from pathlib import Path

import deflate
import pyarrow as pa
from pyarrow import ipc

from cloudtracks.catalogue.schemas import RECORD
from cloudtracks.catalogue.versions import to_read, upgraded
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage import write_bytes

# In the batch's metadata, followed by the CRC-32 of every other byte of the file. So it can be checked before
# Arrow parses anything, and the file is still plain Arrow.
_LABEL = b"cloudtracks-crc32:"
_DIGITS = 8


def write_records(path: Path, table: pa.Table) -> None:
    table = table.sort_by([("time", "ascending"), ("granule_id", "ascending")])
    batch = pa.record_batch([column.combine_chunks() for column in table.columns], schema=RECORD)
    sink, options = pa.BufferOutputStream(), ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with ipc.new_file(sink, RECORD, options=options) as file:
        file.write_batch(batch, custom_metadata={"checksum": _LABEL + b"0" * _DIGITS})
    content = bytearray(sink.getvalue())
    start = content.index(_LABEL) + len(_LABEL)
    content[start : start + _DIGITS] = _checksum(content, start)
    write_bytes(path, bytes(content))


def read_columns(path: Path, names: Sequence[str]) -> pa.Table:
    """Some columns of a file of records, without unpacking the rest. A file that is not there has no rows."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return RECORD.empty_table().select(names)
    try:
        if _LABEL not in content:
            return _read_version_1(content, names)
        start = content.index(_LABEL) + len(_LABEL)
        if content[start : start + _DIGITS] != _checksum(content, start):
            raise ValueError("Its checksum is wrong.")
        return _unpack(content, RECORD, names).select(names)
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        # Going on without it would quietly drop its tracks.
        raise CloudtracksError(f"{path} is damaged. Delete it, and scan its day again.") from error


def has_checksum(path: Path) -> bool:
    return _LABEL in path.read_bytes()


def _checksum(content: bytes | bytearray, start: int) -> bytes:
    view = memoryview(content)
    return b"%08x" % deflate.crc32(view[start + _DIGITS :], deflate.crc32(view[:start]))


def _unpack(content: bytes, schema: pa.Schema, names: Sequence[str]) -> pa.Table:
    fields = [index for index, name in enumerate(schema.names) if name in names]
    options = ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    return ipc.open_file(pa.BufferReader(content), options=options).read_all()


def _read_version_1(content: bytes, names: Sequence[str]) -> pa.Table:
    schema = ipc.open_file(pa.BufferReader(content)).schema
    # A later file without the label has lost it, and a name that we never wrote is a damaged one.
    if "method" in schema.names or pa.unify_schemas([RECORD, schema], promote_options="permissive") != RECORD:
        raise ValueError("These are not the columns of version 1.")
    table = _unpack(content, schema, to_read(names))
    table.validate(full=True)
    return upgraded(table, RECORD, names).cast(pa.schema(RECORD.field(name) for name in names))
