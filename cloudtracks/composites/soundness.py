"""Whether every file of a stored group is there and whole."""

import json

import zarr

from cloudtracks.composites.groups import read_stored
from cloudtracks.composites.store import CompositeStore
from cloudtracks.errors import GranuleError


def is_sound(store: CompositeStore, granule_id: str) -> bool:
    """Each chunk has a checksum, and each array's metadata is kept twice."""
    folder = store.folder / granule_id
    try:
        arrays = json.loads((folder / "zarr.json").read_bytes())["consolidated_metadata"]["metadata"]
        if any(json.loads((folder / name / "zarr.json").read_bytes()) != arrays[name] for name in arrays):
            return False
        read_stored(store, granule_id)
        # These are for xarray's users. A scene works its positions out from the tie points.
        with zarr.config.set({"array.read_missing_chunks": False}):
            group = zarr.open_group(store.location(granule_id), mode="r")
            for name in ("lon", "lat"):
                group.get_array(name)[:]
    except (
        GranuleError,
        FileNotFoundError,
        NotADirectoryError,
        ValueError,
        KeyError,
        TypeError,
        RuntimeError,
    ):
        return False
    return True
