"""A scene: everything about a granule that detection and measurement need, and nothing else."""

from dataclasses import dataclass
from enum import IntFlag
from pathlib import Path

import numpy as np

from cloudtracks.composites.ocean import is_ocean
from cloudtracks.detect.gaps import large_gaps
from cloudtracks.errors import GranuleError, GranuleSkipped, NightGranule
from cloudtracks.modis.blocks import blocks
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.l1b import L1B, MAX_SOLAR_ZENITH, open_l1b
from cloudtracks.modis.names import GranuleName
from cloudtracks.modis.recipes import (
    DEFAULT_RECIPE,
    RECIPES,
    Channel,
    Composite,
    Fields,
    build_composite,
    recipe_name,
)
from cloudtracks.modis.satpy_recipes import build_with_satpy, check_recipe
from cloudtracks.modis.stretch import quantise

LOW_CLOUD_MIN_REFLECTANCE = 20.0
LOW_CLOUD_MIN_KELVIN = 268.0

_COS_SUNLIT = float(np.cos(np.radians(MAX_SOLAR_ZENITH)))


class Flag(IntFlag):
    BAD = 1  # No measurement.
    GAP = 2  # Part of an area with no measurements, rather than of a small hole.
    OCEAN = 4
    VALID = 8  # Ocean, no gap and the sun high enough. Tracks and exposure count here only.
    LOW_CLOUD = 16  # Valid, bright and warm.


@dataclass(frozen=True, eq=False)
class StoredChannel:
    """value = offset + scale * level, and level 0 is a gap."""

    description: str
    units: str
    levels: np.ndarray
    scale: float
    offset: float

    @classmethod
    def of(cls, channel: Channel) -> "StoredChannel":
        scale, offset = 0.02, -100.0  # Finer than the instrument's noise, in % or K.
        if channel.units not in ("%", "K"):
            low, high = float(np.nanmin(channel.values)), float(np.nanmax(channel.values))
            scale = (high - low or 1) / 65000
            offset = low - 100 * scale
        return cls(channel.description, channel.units, quantise(channel.values, scale, offset), scale, offset)


@dataclass(frozen=True, eq=False)
class Scene:
    """Channels are rounded as in the store, so scanning the store gives what scanning the file does."""

    name: GranuleName
    recipe: str
    image: np.ndarray
    channels: list[StoredChannel]
    flags: np.ndarray
    swath: Swath
    simulated: bool

    def mask(self, flag: Flag) -> np.ndarray:
        return (self.flags & np.uint8(flag)) > 0


def read_composite(path: Path | str, recipe: str = DEFAULT_RECIPE) -> np.ndarray:
    """The RGB picture of an L1B file."""
    check_recipe(recipe := recipe_name(recipe))
    with open_l1b(Path(path)) as granule:
        return _composite(Fields(granule), recipe).image


def read_scene(granule: L1B, recipe: str) -> Scene:
    """Raises a GranuleError if the file is bad, or has nothing in which a track could be seen."""
    if granule.is_dark:
        raise _night(granule)
    fields = Fields(granule)
    composite = _composite(fields, recipe)
    flags = _flags(fields, composite.bad)
    if not (flags & np.uint8(Flag.VALID)).any():
        if ((flags & np.uint8(Flag.OCEAN) > 0) & (fields.cos_zenith > _COS_SUNLIT)).any():
            raise GranuleError(f"{granule.path.name} has no good data over its sunlit ocean.")
        raise GranuleSkipped(f"{granule.path.name} has no sunlit ocean.")
    channels = [StoredChannel.of(channel) for channel in composite.channels]
    return Scene(granule.name, recipe, composite.image, channels, flags, granule.swath, granule.simulated)


def _composite(fields: Fields, recipe: str) -> Composite:
    granule = fields.granule
    composite = build_composite(fields, recipe) if recipe in RECIPES else build_with_satpy(granule, recipe)
    if composite.bad.all():
        if np.isfinite(granule.band("31").values()).any() and np.isnan(granule.band("1").values()).all():
            raise _night(granule)
        raise GranuleError(f"{granule.path.name} has no good data for {recipe}.")
    return composite


def _night(granule: L1B) -> NightGranule:
    return NightGranule(f"{granule.path.name} was taken at night, or with the sun too low.")


def _flags(fields: Fields, bad: np.ndarray) -> np.ndarray:
    lon, lat = fields.granule.swath.pixels
    gap, flags = large_gaps(bad), np.zeros(bad.shape, np.uint8)
    for rows in blocks(bad.shape):
        ocean = is_ocean(lon[rows], lat[rows])
        valid = ocean & ~gap[rows] & (fields.cos_zenith[rows] > _COS_SUNLIT)
        bright = fields.visible[rows] > LOW_CLOUD_MIN_REFLECTANCE
        low_cloud = valid & bright & (fields.kelvin31[rows] > LOW_CLOUD_MIN_KELVIN)
        for flag, mask in zip(Flag, (bad[rows], gap[rows], ocean, valid, low_cloud), strict=True):
            flags[rows] |= mask.view(np.uint8) * np.uint8(flag)
    return flags
