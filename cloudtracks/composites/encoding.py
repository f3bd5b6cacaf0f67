"""The files of a Zarr 3 group whose arrays are one chunk each.

zarr's own writer spends three times as long, on copies and on a round through its event loop per array.
"""

import json
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

_METADATA = "zarr.json"
_SHUFFLES = {"noshuffle": blosc.NOSHUFFLE, "shuffle": blosc.SHUFFLE}
_LEVEL = 1


class GroupFiles:
    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = attributes
        self._arrays: dict[str, Any] = {}
        self._chunks: dict[str, bytes] = {}

    def add(self, name: str, data: np.ndarray, dimensions: tuple[str, ...], **attributes: Any) -> None:
        shuffle = "noshuffle" if data.itemsize == 1 else "shuffle"
        packed = blosc.compress(np.ascontiguousarray(data), b"lz4", _LEVEL, _SHUFFLES[shuffle])
        checksum = google_crc32c.value(packed).to_bytes(4, "little")
        self._chunks["/".join([name, "c", *"0" * data.ndim])] = packed + checksum
        packing = {
            "typesize": data.itemsize,
            "cname": "lz4",
            "clevel": _LEVEL,
            "shuffle": shuffle,
            "blocksize": 0,
        }
        self._arrays[name] = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": data.shape,
            "data_type": data.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": data.shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": "NaN" if data.dtype.kind == "f" else 0,
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": packing},
                {"name": "crc32c"},
            ],
            "attributes": attributes,
            "dimension_names": dimensions,
        }

    def files(self) -> dict[str, bytes]:
        """By path within the group."""
        # xarray expects the arrays' metadata in the group's as well.
        repeated = {"kind": "inline", "must_understand": False, "metadata": self._arrays}
        group = {"zarr_format": 3, "node_type": "group", "attributes": self._attributes}
        documents = {f"{name}/{_METADATA}": about for name, about in self._arrays.items()}
        documents[_METADATA] = group | {"consolidated_metadata": repeated}
        return self._chunks | {path: json.dumps(about).encode() for path, about in documents.items()}
