"""A granule's own result. The public tables are derived from these, so nothing can be counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import shapely
from pyarrow import ipc

from cloudtracks.atomic import replacing
from cloudtracks.catalogue.schemas import EXPOSURE, RECORD
from cloudtracks.errors import GranuleError
from cloudtracks.modis.names import GranuleName

Row = dict[str, Any]


def geometry_columns(geometry: shapely.Geometry | None) -> Row:
    if geometry is None or geometry.is_empty:
        return {}
    box = dict(zip(("xmin", "ymin", "xmax", "ymax"), geometry.bounds, strict=True))
    return {"geometry": geometry.wkb, "bbox": box}


def partition_of(platform: str | None, time: datetime | None) -> str:
    """Records and public files are grouped by platform and month."""
    return f"{platform}-{time:%Y-%m}" if platform and time else "unnamed"


@dataclass(frozen=True, eq=False)
class Record:
    granule: Row
    tracks: Sequence[Row] = ()
    exposure: pa.Table = field(default_factory=EXPOSURE.empty_table)

    @classmethod
    def of(cls, name: GranuleName, status: str, footprint: shapely.Geometry | None, **columns: Any) -> Self:
        identity = {"granule_id": name.granule_id, "platform": name.platform, "time": name.start}
        return cls(
            identity | {"source": name.filename, "status": status} | geometry_columns(footprint) | columns
        )

    @classmethod
    def of_error(cls, name: GranuleName, error: GranuleError, footprint: shapely.Geometry | None) -> Self:
        return cls.of(name, error.status, footprint, reason=str(error))

    @property
    def partition(self) -> str:
        return partition_of(self.granule.get("platform"), self.granule.get("time"))

    def write(self, path: Path) -> None:
        table = pa.Table.from_pylist([self.granule | {"tracks": self.tracks}], RECORD)
        cells = pa.StructArray.from_arrays(
            [column.combine_chunks() for column in self.exposure.columns], fields=EXPOSURE
        )
        exposure = pa.ListArray.from_arrays([0, len(cells)], cells)
        table = table.set_column(len(RECORD) - 1, RECORD.field("exposure"), exposure)
        options = ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with replacing(path) as partial, ipc.new_file(str(partial), RECORD, options=options) as file:
            file.write_table(table)

    @classmethod
    def read(cls, path: Path) -> Self:
        table = read_columns(path, RECORD.names)
        exposure = pa.Table.from_struct_array(table["exposure"].combine_chunks().flatten())
        (row,) = table.drop_columns("exposure").to_pylist()
        return cls(row, row.pop("tracks"), exposure)


@dataclass(frozen=True)
class Outcome:
    """A record, and what its red, green and blue columns measure."""

    record: Record
    channels: dict[str, str] | None = None


def read_columns(path: Path, names: Sequence[str]) -> pa.Table:
    """Some columns of a record, without unpacking the rest."""
    options = ipc.IpcReadOptions(
        included_fields=[RECORD.get_field_index(n) for n in names], use_threads=False
    )
    with pa.OSFile(str(path)) as file:
        return ipc.open_file(file, options=options).read_all()
