"""Write a scene as a Zarr group, read it back, and check that it is whole."""

import json
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import cv2
import google_crc32c
import numpy as np
from numcodecs import blosc

from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.composites.store import CompositeStore
from cloudtracks.errors import GranuleError
from cloudtracks.images import COLOURS
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import GranuleName
from cloudtracks.modis.stretch import quantise

if TYPE_CHECKING:
    import zarr

_METADATA = "zarr.json"
_SHUFFLES = {"noshuffle": blosc.NOSHUFFLE, "shuffle": blosc.SHUFFLE}
_LEVEL, _BLOCK_BYTES = 1, 1 << 20
# Added to differences. The high bytes of small ones are then all 0, and no longer repeat their signs.
_BIAS = 128

# Positions are stored to 1/1024 of a degree, so within 54 m. The lower bits would not compress.
_STEP_DEGREES = 1 / 1024
_ROUNDING = np.float32(1.5 * 2**23 * _STEP_DEGREES)

type _Codec = dict[str, Any]


class GroupFiles:
    """The files of a Zarr 3 group whose arrays are one chunk each.

    zarr's own writer spends three times as long, on copies and on a round through its event loop per array.
    """

    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = attributes
        self._arrays: dict[str, Any] = {}
        self._chunks: dict[str, bytes] = {}

    def add(
        self,
        name: str,
        data: np.ndarray,
        dimensions: tuple[str, ...],
        differences: bool = False,
        last_axis_first: bool = False,
        **attributes: Any,
    ) -> None:
        """With `differences`, integers are stored as steps from the one before, which are mostly small."""
        stream, codecs = np.ascontiguousarray(data), list[_Codec]()
        if last_axis_first:
            stream = cv2.transpose(stream.reshape(-1, data.shape[-1]))
            codecs.append(_codec("transpose", order=np.roll(range(data.ndim), 1).tolist()))
        if differences and data.dtype.kind != "f":
            stream, following = _differences(stream.ravel())
            codecs += following
        shuffle = "noshuffle" if data.itemsize == 1 else "shuffle"
        packed = blosc.compress(stream, b"zstd", _LEVEL, _SHUFFLES[shuffle], _BLOCK_BYTES)
        checksum = google_crc32c.value(packed).to_bytes(4, "little")
        self._chunks["/".join([name, "c", *"0" * data.ndim])] = packed + checksum
        packing = {"cname": "zstd", "clevel": _LEVEL, "shuffle": shuffle, "blocksize": _BLOCK_BYTES}
        codecs += [_codec("bytes", endian="little"), _codec("blosc", typesize=data.itemsize, **packing)]
        self._arrays[name] = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": data.shape,
            "data_type": data.dtype.name,
            "chunk_grid": _codec("regular", chunk_shape=data.shape),
            "chunk_key_encoding": _codec("default", separator="/"),
            "fill_value": "NaN" if data.dtype.kind == "f" else 0,
            "codecs": [*codecs, {"name": "crc32c"}],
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


def _codec(name: str, **configuration: Any) -> _Codec:
    return {"name": name, "configuration": configuration}


def _differences(values: np.ndarray) -> tuple[np.ndarray, list[_Codec]]:
    """Unsigned integers wrap round. Signed ones must leave room for the bias."""
    steps, dtype = np.empty_like(values), values.dtype.str
    steps[0] = values[0]
    np.subtract(values[1:], values[:-1], out=steps[1:])
    codecs = [_codec("numcodecs.delta", dtype=dtype)]
    if values.dtype.kind == "i":
        steps += _BIAS
        codecs.append(_codec("numcodecs.fixedscaleoffset", offset=-_BIAS, scale=1, dtype=dtype))
    return steps, codecs


def store_scene(store: CompositeStore, scene: Scene) -> None:
    store.put(scene.name.granule_id, _group_files(scene))


def read_stored(store: CompositeStore, granule_id: str) -> Scene:
    import zarr  # It is slow to import, and writing does without it.

    folder = store.location(granule_id)
    try:
        # A lost chunk would otherwise be read as fill values.
        with zarr.config.set({"array.read_missing_chunks": False}):
            return _read_group(zarr.open_group(folder, mode="r"), store.recipe)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, RuntimeError) as error:
        raise GranuleError(
            f"{folder} is damaged ({type(error).__name__}). "
            f"To rebuild it, scan its day or L1B file into this catalogue with --composites {store.folder}."
        ) from error


def _group_files(scene: Scene) -> dict[str, bytes]:
    about: dict[str, Any] = {
        "granule_id": scene.name.granule_id,
        "source": scene.name.filename,
        "platform": scene.name.platform,
        "time": scene.name.start.isoformat(),
        "recipe": scene.recipe,
        "method": scene.method,
        "data": "simulated" if scene.simulated else "observed",
    }
    group = GroupFiles(about)
    pixels = "y", "x"
    located: dict[str, Any] = {"coordinates": "lon lat"}
    about = {"long_name": f"{scene.recipe}, RGB"} | located
    group.add("composite", scene.image, (*pixels, "band"), differences=True, last_axis_first=True, **about)
    if scene.stretch is not None:
        group.add(
            "stretch", scene.stretch, ("band", "grey"), long_name="The value that each grey level shows"
        )
    meanings: dict[str, Any] = {
        "flag_masks": [int(f) for f in Flag],
        "flag_meanings": " ".join(Flag.__members__).lower(),
    }
    group.add("flags", scene.flags, pixels, **meanings, **located)
    for colour, channel in zip(COLOURS, scene.channels, strict=True):
        about = {"long_name": channel.description, "units": channel.units} | located
        signed = channel.levels.max() <= np.iinfo(np.int16).max - _BIAS
        levels = channel.levels.view(np.int16) if signed else channel.levels
        group.add(colour, levels, pixels, differences=True, **about, **_coding(channel.scale, channel.offset))
    for name, degrees, side in zip(("lon", "lat"), scene.swath.pixels, ("east", "north"), strict=True):
        stored, coding = _positions(degrees)
        about = {"units": f"degrees_{side}"} | coding
        group.add(name, stored, pixels, differences=True, last_axis_first=True, **about)
    for field in fields(Swath):
        group.add(f"tie_{field.name}", getattr(scene.swath, field.name), ("tie_y", "tie_x"), units="degrees")
    return group.files()


def _positions(degrees: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """In 16 bits where the range allows, which takes a third of the time to pack."""
    low, high = float(np.nanmin(degrees)), float(np.nanmax(degrees))
    if not high - low < 65000 * _STEP_DEGREES:
        return degrees + _ROUNDING - _ROUNDING, {}
    offset = (low // _STEP_DEGREES - 2) * _STEP_DEGREES
    return quantise(degrees, _STEP_DEGREES, offset), _coding(_STEP_DEGREES, offset)


def _coding(scale: float, offset: float) -> dict[str, Any]:
    return {"scale_factor": scale, "add_offset": offset, "_FillValue": 0}


def _read_group(group: "zarr.Group", recipe: str) -> Scene:
    def array(name: str) -> np.ndarray:
        return np.asarray(group.get_array(name)[:])

    def channel(name: str) -> StoredChannel:
        about: Any = group[name].attrs
        levels = array(name).view(np.uint16)
        return StoredChannel(
            about["long_name"], about["units"], levels, about["scale_factor"], about["add_offset"]
        )

    if not (name := GranuleName.parse(str(group.attrs["source"]))):
        raise ValueError("it names no granule")
    swath = Swath(*(array(f"tie_{field.name}") for field in fields(Swath)))
    channels = [channel(colour) for colour in COLOURS]
    about: Any = group.attrs
    simulated, method = about["data"] == "simulated", about.get("method", 1)
    image, stretch = (
        np.ascontiguousarray(array("composite")),
        array("stretch") if "stretch" in group else None,
    )
    return Scene(name, recipe, image, channels, array("flags"), swath, simulated, method, stretch)


def is_sound(store: CompositeStore, granule_id: str) -> bool:
    """Each chunk has a checksum, and each array's metadata is kept twice."""
    import zarr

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
