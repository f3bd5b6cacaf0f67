"""A scene as a Zarr group."""

import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from cloudtracks.composites.scene import Flag, Scene, StoredChannel
from cloudtracks.composites.store import CompositeStore
from cloudtracks.errors import GranuleError
from cloudtracks.images import COLOURS
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import GranuleName

_CHUNK_ROWS = 2040
# Adding this to a float32 rounds it to 1/2048 of a degree (54 m). The lower bits would not compress.
_ROUNDING = 6144


def store_scene(store: CompositeStore, scene: Scene) -> None:
    with store.replacing(scene.name.granule_id) as folder:
        _write_group(folder, scene)


def read_stored(store: CompositeStore, granule_id: str) -> Scene:
    folder = store.folder / granule_id
    try:
        # A lost chunk would otherwise be read as fill values.
        with zarr.config.set({"array.read_missing_chunks": False}):
            return _read_group(zarr.open_group(folder, mode="r"), store.recipe)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise GranuleError(
            f"{folder} is damaged ({type(error).__name__}). "
            f"To rebuild it, scan its day or L1B file into this catalogue with --composites {store.folder}."
        ) from error


def _write_group(folder: Path, scene: Scene) -> None:
    about = {
        "granule_id": scene.name.granule_id,
        "source": scene.name.filename,
        "platform": scene.name.platform,
        "time": scene.name.start.isoformat(),
        "recipe": scene.recipe,
        "data": "simulated" if scene.simulated else "observed",
    }
    group = zarr.create_group(folder, attributes=about)

    def put(name: str, data: np.ndarray, dimensions: tuple[str, ...], **attributes: Any) -> None:
        shuffle: Any = "bitshuffle" if data.itemsize == 1 else "shuffle"
        group.create_array(
            name,
            data=data,
            chunks=(_CHUNK_ROWS, *data.shape[1:]),
            dimension_names=dimensions,
            attributes=attributes,
            fill_value=np.nan if data.dtype.kind == "f" else 0,
            compressors=[
                BloscCodec(cname="lz4", clevel=1 if data.itemsize == 1 else 5, shuffle=shuffle),
                Crc32cCodec(),
            ],
            config={"write_empty_chunks": True},
        )

    pixels, located = ("y", "x"), {"coordinates": "lon lat"}
    put("composite", scene.image, (*pixels, "band"), long_name=f"{scene.recipe}, RGB", **located)
    meanings = {"flag_masks": [int(f) for f in Flag], "flag_meanings": " ".join(Flag.__members__).lower()}
    put("flags", scene.flags, pixels, **meanings, **located)
    for colour, channel in zip(COLOURS, scene.channels, strict=True):
        coding = {"scale_factor": channel.scale, "add_offset": channel.offset, "_FillValue": 0}
        put(
            colour,
            channel.levels,
            pixels,
            long_name=channel.description,
            units=channel.units,
            **coding,
            **located,
        )
    for name, degrees, side in zip(("lon", "lat"), scene.swath.pixels, ("east", "north"), strict=True):
        put(name, degrees + _ROUNDING - _ROUNDING, pixels, units=f"degrees_{side}")
    for field in fields(Swath):
        put(f"tie_{field.name}", getattr(scene.swath, field.name), ("tie_y", "tie_x"), units="degrees")
    with warnings.catch_warnings(action="ignore"):  # Zarr notes that this is an extension. xarray expects it.
        zarr.consolidate_metadata(folder)


def _read_group(group: zarr.Group, recipe: str) -> Scene:
    def array(name: str) -> np.ndarray:
        return np.asarray(group.get_array(name)[:])

    def channel(name: str) -> StoredChannel:
        about: Any = group[name].attrs
        return StoredChannel(
            about["long_name"], about["units"], array(name), about["scale_factor"], about["add_offset"]
        )

    if not (name := GranuleName.parse(str(group.attrs["source"]))):
        raise ValueError("it names no granule")
    swath = Swath(*(array(f"tie_{field.name}") for field in fields(Swath)))
    channels = [channel(colour) for colour in COLOURS]
    return Scene(
        name, recipe, array("composite"), channels, array("flags"), swath, group.attrs["data"] == "simulated"
    )
