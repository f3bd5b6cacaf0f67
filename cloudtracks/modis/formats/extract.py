"""An extract: the parts of a granule that a scan needs, still compressed, on their way to a worker."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from cloudtracks.modis.formats.source import Array, PackedSource, Plane

MAGIC = b"cloudtracks extract\n"

type PlaneKey = tuple[str, int | None]


def write_extract(
    path: Path, attributes: dict[str, Any], arrays: dict[str, Array], planes: Iterable[tuple[PlaneKey, Plane]]
) -> None:
    """The magic, the chunks, an index, and the index's offset. Bands that share chunks share their bytes."""
    listed = []
    previous: dict[str, tuple[Sequence[bytes], int]] = {}
    with path.open("wb", buffering=1 << 20) as file:
        file.write(MAGIC)
        for key, plane in planes:
            chunks, offset = previous.get(key[0], ((), 0))
            if chunks != plane.chunks:
                previous[key[0]] = plane.chunks, (offset := file.tell())
                file.writelines(plane.chunks)
            listed.append((key, offset, vars(plane) | {"chunks": list(map(len, plane.chunks))}))
        index = [attributes, {name: vars(array) for name, array in arrays.items()}, listed]
        file.write(json.dumps(index).encode() + file.tell().to_bytes(8))


class Extract(PackedSource):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(-8, 2)
        file.seek(int.from_bytes(file.read()))
        self.attributes, arrays, listed = json.loads(file.read()[:-8])
        self.arrays = {name: Array(**about) for name, about in arrays.items()}
        self.planes = {(name, band): (offset, about) for (name, band), offset, about in listed}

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
