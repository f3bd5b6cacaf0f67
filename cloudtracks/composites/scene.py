"""A scene: everything about a granule that detection and measurement need, and nothing else."""

from dataclasses import dataclass, replace
from enum import IntFlag
from pathlib import Path
from typing import Self

import numpy as np

from cloudtracks.composites.channels import (
    StoredChannel,
    as_stored,
    is_low_cloud,
    microphysics_from_paper,
    with_aqua_constants,
)
from cloudtracks.detect.gaps import fill_bands, fill_from_neighbours, fill_holes, large_gaps
from cloudtracks.errors import CloudtracksError, GranuleError, GranuleSkipped, NightGranule
from cloudtracks.formats import METHOD
from cloudtracks.modis.faults import miscalibrated_columns, miscalibrated_rows, stripes, without_misplaced
from cloudtracks.modis.geolocation import Swath, fill_pixels
from cloudtracks.modis.geometry import ROWS_PER_SCAN
from cloudtracks.modis.l1b import L1B, MAX_SOLAR_ZENITH, open_l1b
from cloudtracks.modis.names import GranuleName, Platform
from cloudtracks.modis.recipes import (
    DEFAULT_RECIPE,
    RECIPES,
    Composite,
    Fields,
    build_composite,
    build_with_satpy,
    check_recipe,
    recipe_name,
    stretch,
)
from cloudtracks.modis.stretch import blocks
from cloudtracks.ocean import is_ocean

_COS_SUNLIT = float(np.cos(np.radians(MAX_SOLAR_ZENITH)))
# The least step that is a fault, in the channels of day-microphysics (%, %, K). Ordinary stripes are weaker.
_LEAST_FAULT = (1.5, 0.25, 0.25)


class Flag(IntFlag):
    BAD = 1  # No measurement.
    GAP = 2  # Part of an area with no measurements, rather than of a small hole.
    OCEAN = 4
    VALID = 8  # Ocean, no gap and the sun high enough. Tracks and exposure count here only.
    LOW_CLOUD = 16  # Valid, and under low cloud. A small hole is judged by the pixels around it.
    FAULT = 32  # Bad, because the instrument misplaced or miscalibrated it.
    FILLED = 64  # Bad, because a detector is dead. The picture shows an estimate.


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
    method: int = METHOD
    stretch: np.ndarray | None = None  # For each colour, the value that each grey level shows.

    def mask(self, flag: Flag) -> np.ndarray:
        return (self.flags & np.uint8(flag)) > 0

    @property
    def faulty_scans(self) -> int | None:
        """How many scans were left out whole. Method 1 did not look."""
        faulty = (self.flags[:, ::64] & np.uint8(Flag.FAULT)).reshape(self.swath.scans, -1)
        return int(faulty.all(axis=1).sum()) if self.method > 1 else None

    def showing(self, channels: list[StoredChannel]) -> Self:
        """The scene with changed channels. Its picture keeps its stretch, and changes only where they do."""
        if self.recipe not in RECIPES:
            raise CloudtracksError(f"satpy stretched the {self.recipe} picture, so it cannot be redrawn.")
        image = self.image.copy()
        for colour, (old, new) in enumerate(zip(self.channels, channels, strict=True)):
            shown = (
                stretch(self.recipe, colour, old.values())[1]
                if self.stretch is None
                else self.stretch[colour]
            )
            changed = (new.levels != old.levels) & (new.levels > 0) & (old.levels > 0)
            # The picture was made before rounding, and by satpy's conventions, so it is moved, not replaced.
            before, after = (channel.table()[channel.levels[changed]] for channel in (old, new))
            grey = image[changed, colour]
            start = np.where((grey == 0) | (grey == 255), before, shown[grey])
            image[changed, colour] = np.rint(np.interp(start + after - before, shown, np.arange(256)))
        return replace(self, image=image, channels=channels)

    def mended_image(self) -> np.ndarray:
        """The picture as a detector should see it: without stripes, holes or thin bands of bad rows."""
        image, gap = self.image, self.mask(Flag.GAP)
        # The green channel shows the tracks, and its stripes hide them.
        green = self.channels[1]
        if (
            self.recipe in RECIPES
            and (found := stripes(green.levels, _LEAST_FAULT[1] / green.scale)) is not None
        ):
            grey = stretch(self.recipe, 1, green.values() - found * np.float32(green.scale))[0]
            image = image.copy()
            np.copyto(image[..., 1], grey, where=green.levels > 0)
        unfilled = self.flags & np.uint8(Flag.BAD | Flag.FILLED) == Flag.BAD
        return fill_bands(fill_holes(image, unfilled, gap), gap)


def read_composite(path: Path | str, recipe: str = DEFAULT_RECIPE) -> np.ndarray:
    """Make the picture of a Level 1B granule, in the file's orientation.

    Args:
        path: A MOD021KM or MYD021KM file, of collection 6.1 or 7.
        recipe: `day-microphysics`, `day-microphysics-fixed`, `paper`, or the name of a satpy composite.

    Returns:
        RGB as uint8, with a row for each kilometre of flight and 1354 columns. Invalid pixels are black.

    Example:
        ```python
        image = cloudtracks.read_composite("MYD021KM.A2016178.2130.061.2018059014343.hdf")
        ```
    """
    check_recipe(recipe := recipe_name(recipe))
    with open_l1b(Path(path)) as granule:
        return _composite(Fields(granule), recipe).image


def build_scene(granule: L1B, recipe: str) -> Scene:
    """Raises a GranuleError if the file is bad, or has nothing in which a track could be seen."""
    if granule.is_dark:
        raise _night(granule)
    fields = Fields(granule, fill_dead=True)
    composite = _composite(fields, recipe)
    channels = as_stored(composite.channels)
    if recipe in RECIPES:
        judged = _as_microphysics(channels, recipe, fields.platform, fields.cos_zenith)
    else:
        judged = as_stored(build_composite(fields, DEFAULT_RECIPE).channels)
    flags = _flags(judged, composite.bad, granule.swath, fields.cos_zenith)
    filled = flags[fields.filled]
    filled[filled & np.uint8(Flag.BAD) == 0] |= np.uint8(Flag.BAD | Flag.FILLED)
    flags[fields.filled] = filled
    scene = Scene(granule.name, recipe, composite.image, channels, flags, granule.swath, granule.simulated)
    return _usable(replace(scene, stretch=composite.stretch), granule.path.name, fields.cos_zenith)


def updated(scene: Scene) -> Scene:
    """A stored scene as today's method judges it. satpy's recipes keep too little to be judged again."""
    if scene.method == METHOD or scene.recipe not in RECIPES:
        return scene
    swath, platform, channels = without_misplaced(scene.swath), scene.name.platform, scene.channels
    if not swath.is_located:
        raise GranuleSkipped(f"{scene.name.filename} has no geolocation.")
    cos_zenith = fill_pixels(np.cos(np.radians(swath.solar_zenith)))
    if platform == "aqua":
        channels = with_aqua_constants(channels, cos_zenith)
    judged = _as_microphysics(channels, scene.recipe, platform, cos_zenith)
    flags = _flags(judged, scene.mask(Flag.BAD), swath, cos_zenith)
    scene = replace(scene, channels=channels, flags=flags, swath=swath, method=METHOD)
    return _usable(scene, scene.name.filename, cos_zenith)


def _as_microphysics(
    channels: list[StoredChannel], recipe: str, platform: Platform, cos_zenith: np.ndarray
) -> list[StoredChannel]:
    return microphysics_from_paper(channels, platform, cos_zenith) if recipe == "paper" else channels


def _usable(scene: Scene, filename: str, cos_zenith: np.ndarray) -> Scene:
    """The scene with no values in its faults, if it has any valid pixel. The picture still shows them."""
    if not scene.mask(Flag.VALID).any():
        if (scene.mask(Flag.OCEAN) & (cos_zenith > _COS_SUNLIT)).any():
            raise GranuleError(f"{filename} has no good data over its sunlit ocean.")
        raise GranuleSkipped(f"{filename} has no sunlit ocean.")
    if (faulty := scene.mask(Flag.FAULT | Flag.FILLED)).any():
        for channel in scene.channels:
            channel.levels[faulty] = 0
    return scene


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


def _flags(judged: list[StoredChannel], bad: np.ndarray, swath: Swath, cos_zenith: np.ndarray) -> np.ndarray:
    """`judged` are the channels of day-microphysics."""
    faulty = np.isnan(swath.lon).reshape(swath.scans, -1).all(axis=1).repeat(ROWS_PER_SCAN)
    columns = np.zeros(bad.shape[1], bool)
    for channel, least in zip(judged, _LEAST_FAULT, strict=True):
        faulty |= miscalibrated_rows(channel.levels, least / channel.scale)
        columns |= miscalibrated_columns(channel.levels, least / channel.scale)
    bad = bad | faulty[:, None] | columns
    lon, lat = swath.pixels
    gap, flags = large_gaps(bad), np.zeros(bad.shape, np.uint8)
    cloud = fill_from_neighbours(is_low_cloud(judged, swath), bad, gap)
    for rows in blocks(bad.shape):
        ocean = is_ocean(lon[rows], lat[rows])
        valid = ocean & ~gap[rows] & (cos_zenith[rows] > _COS_SUNLIT)
        masks = {Flag.BAD: bad[rows], Flag.GAP: gap[rows], Flag.OCEAN: ocean, Flag.VALID: valid}
        for flag, mask in (masks | {Flag.LOW_CLOUD: valid & cloud[rows]}).items():
            flags[rows] |= mask.view(np.uint8) * np.uint8(flag)
    flags[faulty] |= np.uint8(Flag.FAULT)
    flags[:, columns] |= np.uint8(Flag.FAULT)
    return flags
