"""The composite store: a Zarr group per granule, which xarray opens."""

import json
import shutil
import uuid
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock
from zarr.codecs import BloscCodec

from cloudtracks.atomic import replacing
from cloudtracks.composites.scene import Flag, Scene, StoredChannel
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.images import COLOURS
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import GranuleName

FORMAT_VERSION = 1

_METADATA = "zarr.json"
_CHUNK_ROWS = 1020
# Rounding to 1/2048 of a degree (54 m) clears the low bits, which would not compress.
_POSITION_STEPS = 2048


def is_store(folder: Path) -> bool:
    return (folder / _METADATA).is_file()


class CompositeStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            attributes = json.loads((folder / _METADATA).read_bytes())["attributes"]
            version, self.recipe = attributes["cloudtracks_format_version"], attributes["recipe"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CloudtracksError(f"{folder} is not a cloudtracks composite store.") from error
        if version > FORMAT_VERSION:
            raise CloudtracksError(f"{folder} was written by a newer cloudtracks. Upgrade to read it.")

    @classmethod
    def for_recipe(cls, folder: Path, recipe: str) -> "CompositeStore":
        """Open the store, making it if there is none. One store holds one recipe."""
        if not is_store(folder):
            attributes = {"cloudtracks_format_version": FORMAT_VERSION, "recipe": recipe}
            with replacing(folder / _METADATA) as partial:
                partial.write_text(
                    json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})
                )
        store = cls(folder)
        if store.recipe != recipe:
            raise CloudtracksError(
                f"{folder} holds {store.recipe} composites, but the model needs {recipe}. "
                "Scan the L1B files into another store."
            )
        return store

    def names(self) -> list[GranuleName]:
        """The granules held, with their production times where their metadata can be read."""
        found = (
            self.held(path.name) or GranuleName.parse(path.name) for path in sorted(self.folder.iterdir())
        )
        return [name for name in found if name]

    def held(self, granule_id: str) -> GranuleName | None:
        try:
            metadata = json.loads((self.folder / granule_id / _METADATA).read_bytes())
            return GranuleName.parse(metadata["attributes"]["source"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, scene: Scene) -> None:
        """Built beside the store and then moved in, so that a group is whole or absent."""
        staging = self.staging / uuid.uuid4().hex
        target = self.folder / scene.name.granule_id
        try:
            _write_group(staging / "new", scene)
            with FileLock(self.staging / "lock"):
                if target.exists():
                    target.rename(staging / "old")
                (staging / "new").rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    @property
    def staging(self) -> Path:
        folder = self.folder.resolve()
        return folder.with_name(f".{folder.name}.partial")

    def read(self, granule_id: str) -> Scene:
        try:
            # A lost chunk would otherwise be read as fill values.
            with zarr.config.set({"array.read_missing_chunks": False}):
                return _read_group(zarr.open_group(self.folder / granule_id, mode="r"), self.recipe)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise GranuleError(
                f"{self.folder / granule_id} is damaged ({error}). Delete it, and scan its L1B file again."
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
        group.create_array(
            name,
            data=data,
            chunks=(_CHUNK_ROWS, *data.shape[1:]),
            dimension_names=dimensions,
            attributes=attributes,
            fill_value=np.nan if data.dtype.kind == "f" else 0,
            compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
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
        put(name, np.rint(degrees * _POSITION_STEPS) / _POSITION_STEPS, pixels, units=f"degrees_{side}")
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
