"""A scene as a Zarr group."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.encoding import GroupFiles
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.composites.store import CompositeStore
from cloudtracks.errors import GranuleError
from cloudtracks.images import COLOURS
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import GranuleName
from cloudtracks.modis.stretch import quantise

if TYPE_CHECKING:
    import zarr

# Positions are stored to 1/1024 of a degree, so within 54 m. The lower bits would not compress.
_STEP_DEGREES = 1 / 1024
_ROUNDING = np.float32(1.5 * 2**23 * _STEP_DEGREES)


def store_scene(store: CompositeStore, scene: Scene) -> None:
    store.put(scene.name.granule_id, _group_files(scene))


def read_stored(store: CompositeStore, granule_id: str) -> Scene:
    import zarr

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
    about = {
        "granule_id": scene.name.granule_id,
        "source": scene.name.filename,
        "platform": scene.name.platform,
        "time": scene.name.start.isoformat(),
        "recipe": scene.recipe,
        "method": scene.method,
        "data": "simulated" if scene.simulated else "observed",
    }
    group = GroupFiles(about)
    pixels, located = ("y", "x"), {"coordinates": "lon lat"}
    group.add("composite", scene.image, (*pixels, "band"), long_name=f"{scene.recipe}, RGB", **located)
    meanings = {"flag_masks": [int(f) for f in Flag], "flag_meanings": " ".join(Flag.__members__).lower()}
    group.add("flags", scene.flags, pixels, **meanings, **located)
    for colour, channel in zip(COLOURS, scene.channels, strict=True):
        about = {"long_name": channel.description, "units": channel.units}
        group.add(
            colour, channel.levels, pixels, **about, **_coding(channel.scale, channel.offset), **located
        )
    for name, degrees, side in zip(("lon", "lat"), scene.swath.pixels, ("east", "north"), strict=True):
        stored, coding = _positions(degrees)
        group.add(name, stored, pixels, units=f"degrees_{side}", **coding)
    for field in fields(Swath):
        group.add(f"tie_{field.name}", getattr(scene.swath, field.name), ("tie_y", "tie_x"), units="degrees")
    return group.files()


def _positions(degrees: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
    """In 16 bits where the range allows, which takes a third of the time to pack."""
    low, high = float(np.nanmin(degrees)), float(np.nanmax(degrees))
    if not high - low < 65000 * _STEP_DEGREES:
        return degrees + _ROUNDING - _ROUNDING, {}
    offset = (low // _STEP_DEGREES - 2) * _STEP_DEGREES
    return quantise(degrees, _STEP_DEGREES, offset), _coding(_STEP_DEGREES, offset)


def _coding(scale: float, offset: float) -> dict[str, float]:
    return {"scale_factor": scale, "add_offset": offset, "_FillValue": 0}


def _read_group(group: "zarr.Group", recipe: str) -> Scene:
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
    about: Any = group.attrs
    simulated, method = about["data"] == "simulated", about.get("method", 1)
    return Scene(name, recipe, array("composite"), channels, array("flags"), swath, simulated, method)
