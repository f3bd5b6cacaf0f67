"""An extract: the parts of a granule that a scan needs, still compressed, on their way to a worker."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from cloudtracks.modis.formats.source import Array, PackedSource, Plane

MAGIC = b"cloudtracks extract\n"

type PlaneKey = tuple[str, int | None]


def write_extract(
    path: Path, attributes: dict[str, Any], arrays: dict[str, Array], planes: Mapping[PlaneKey, Plane]
) -> None:
    """The magic, an index on one line, and then the chunks."""
    listed = [(key, vars(plane) | {"chunks": list(map(len, plane.chunks))}) for key, plane in planes.items()]
    index = [attributes, {name: vars(array) for name, array in arrays.items()}, listed]
    with path.open("wb", buffering=1 << 20) as file:
        file.write(MAGIC + json.dumps(index).encode() + b"\n")
        for plane in planes.values():
            file.writelines(plane.chunks)


class Extract(PackedSource):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(len(MAGIC))
        self.attributes, arrays, listed = json.loads(file.readline())
        self.arrays = {name: Array(**about) for name, about in arrays.items()}
        self.planes: dict[PlaneKey, tuple[int, dict[str, Any]]] = {}
        offset = file.tell()
        for (name, band), about in listed:
            self.planes[name, band] = offset, about
            offset += sum(about["chunks"])

    def attribute(self, name: str) -> Any:
        return self.attributes.get(name)

    def describe(self, name: str) -> Array | None:
        return self.arrays.get(name)

    def plane(self, name: str, band: int | None) -> Plane:
        if (name, band) not in self.planes:
            raise ValueError(f"band {band} of {name} was not fetched")
        offset, about = self.planes[name, band]
        self._file.seek(offset)
        return replace(Plane(**about), chunks=[self._file.read(length) for length in about["chunks"]])
