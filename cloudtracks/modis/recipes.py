"""Composite recipes: which three channels make the picture, and their stretch. satpy makes any others."""

import tempfile
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.errors import CloudtracksError, GranuleError, needs_extra
from cloudtracks.modis import radiometry
from cloudtracks.modis.geolocation import fill_pixels
from cloudtracks.modis.l1b import L1B, MAX_COUNT, Band
from cloudtracks.modis.names import COLLECTIONS, Platform
from cloudtracks.modis.radiometry import towards_sun
from cloudtracks.modis.stretch import blocks, equalise_with_curve, linear

DEFAULT_RECIPE = "day-microphysics"
# What a scan reads for each recipe. Low cloud is judged from the recipe's own channels.
BANDS = {
    DEFAULT_RECIPE: ("1", "2", "20", "31", "33"),
    "day-microphysics-fixed": ("1", "2", "20", "31", "33"),
    "paper": ("1", "2", "20", "31", "32"),
}
RECIPES = tuple(BANDS)

_FIXED_STRETCH = ((2.0, 78.8), (1.8, 22.0), (236.6, 300.8))


@dataclass(frozen=True, eq=False)
class Channel:
    description: str
    units: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Composite:
    """An RGB picture and the float32 channels behind it. A gap in one channel is a gap in all."""

    image: np.ndarray
    channels: list[Channel]
    bad: np.ndarray
    stretch: np.ndarray | None = None


def recipe_name(text: str) -> str:
    """Our recipes in any spelling. Any other name is satpy's."""
    ours = text.strip().lower().replace("_", "-")
    return ours if ours in RECIPES else text.strip()


class Fields:
    """Physical fields of one granule, each worked out when first used.

    With `fill_dead`, a dead thermal detector's rows are interpolated in their own band, which spares the
    picture what the other bands saw there. `filled` then tells which rows those are.
    """

    def __init__(self, granule: L1B, fill_dead: bool = False) -> None:
        self.granule, self._fill_dead = granule, fill_dead
        self.filled = np.zeros(granule.swath.rows, bool)
        self._thermal: dict[str, Band] = {}

    def thermal(self, name: str) -> Band:
        if name not in self._thermal:
            band = self.granule.band(name)
            if self._fill_dead:
                band, rows = band.with_dead_rows_filled()
                self.filled[rows] = True
            self._thermal[name] = band
        return self._thermal[name]

    @property
    def platform(self) -> Platform:
        return self.granule.name.platform

    @cached_property
    def cos_zenith(self) -> np.ndarray:
        return fill_pixels(np.cos(np.radians(self.granule.swath.solar_zenith)))

    @cached_property
    def visible(self) -> np.ndarray:
        """Band 2 saturates over bright cloud, and band 1 then stands in."""
        band, reflectance = self.granule.band("2"), np.empty(self.cos_zenith.shape, np.float32)
        table, stand_in = band.table(), cache(lambda: self.granule.band("1").table())
        for rows in blocks(reflectance.shape):
            block = cv2.LUT(band.counts[rows], table, reflectance[rows])
            if band.counts[rows].max() > MAX_COUNT:
                gaps = band.counts[rows] > MAX_COUNT
                block[gaps] = stand_in().take(self.granule.band("1").counts[rows][gaps])
            radiometry.correct_for_sun(block, self.cos_zenith[rows])
        return reflectance

    @cached_property
    def kelvin31(self) -> np.ndarray:
        return self.kelvin("31")

    def kelvin(self, band: str) -> np.ndarray:
        return self.thermal(band).values(partial(radiometry.temperature, band, platform=self.platform))

    def shortwave(self) -> tuple[np.ndarray, np.ndarray]:
        """Band 20 less what the scene emits there, as a share of the sunlight (%): truly, and by satpy.

        satpy lights the whole granule with the sun of its first moment, and reads Aqua's band 20 as Terra's.
        The picture must do the same to match those that models learn from, but measurements must not.
        """
        platform = self.platform

        def emission(band: str, read_as: Platform, radiance: np.ndarray) -> np.ndarray:
            # pyspectral looks this up in steps of 0.1 K, and the stretch makes those steps visible.
            steps = np.floor(radiometry.temperature(band, radiance, read_as) * 10).astype(float) / 10
            return radiometry.band20_emission(platform, steps.clip(150, 359.9))

        band20, band31, band33 = map(self.thermal, ("20", "31", "33"))
        readings: tuple[Platform, Platform] = platform, "terra"
        tables20 = {read_as: band20.table(partial(emission, "20", read_as)) for read_as in set(readings)}
        table31 = band31.table(partial(emission, "31", platform))
        table33 = band33.table(partial(radiometry.temperature, "33"))
        suns = self.cos_zenith, self._cos_zenith_at_start()
        shares = np.empty_like(suns[0]), suns[1]  # The second overwrites its sun, block by block.
        for rows in blocks(suns[0].shape):
            emitted: np.ndarray = cv2.LUT(band31.counts[rows], table31)
            emitted *= radiometry.co2_transmission(self.kelvin31[rows], cv2.LUT(band33.counts[rows], table33))
            reflected = {
                key: cv2.LUT(band20.counts[rows], table) - emitted for key, table in tables20.items()
            }
            for sun, share, read_as in zip(suns, shares, readings, strict=True):
                available = radiometry.band20_sunlight(platform, sun[rows])
                available -= emitted
                for values, least in ((available, 0.005), (sun[rows], radiometry.COS_DUSK)):
                    if not values.min() >= least:
                        available[values < least] = np.nan
                cv2.divide(reflected[read_as], available, share[rows], scale=100)
        return shares

    def _cos_zenith_at_start(self) -> np.ndarray:
        swath = self.granule.swath
        at_start = np.tensordot(towards_sun(self.granule.name.start), swath.vectors, 1)
        # Five minutes move the sun 1.25°. More means a wrong name, which must not turn day into dusk.
        zenith = np.degrees(np.arccos(at_start.clip(-1, 1)))
        unknown = np.isnan(zenith) | (zenith > np.maximum(swath.solar_zenith + 3, 75)).any()
        return fill_pixels(np.where(unknown, np.cos(np.radians(swath.solar_zenith)), at_start))


def build_composite(fields: Fields, recipe: str) -> Composite:
    """One of `RECIPES`. The stretch is over the whole granule, in the file's orientation."""
    if recipe == "paper":
        channels = [
            Channel("0.65 um reflectance (band 1)", "%", fields.granule.band("1").values()),
            Channel("3.75 um brightness temperature (band 20)", "K", fields.kelvin("20")),
            Channel("12 um brightness temperature (band 32)", "K", fields.kelvin("32")),
        ]
        planes = [channel.values for channel in channels]
    else:
        measured, pictured = fields.shortwave()
        planes = [fields.visible, pictured, fields.kelvin31]
        channels = [
            Channel("0.86 um reflectance (band 2), corrected for sun angle", "%", fields.visible),
            Channel("3.75 um reflectance (solar part of band 20)", "%", measured),
            Channel("11 um brightness temperature (band 31)", "K", fields.kelvin31),
        ]
    bad = share_gaps([*planes, channels[1].values])
    grey, shown = zip(*(stretch(recipe, colour, plane) for colour, plane in enumerate(planes)), strict=True)
    return Composite(cv2.merge(grey), channels, bad, np.array(shown, np.float32))


def stretch(recipe: str, colour: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The red (0), green or blue channel of one of `RECIPES` in grey levels, and the value of each level."""
    if recipe == "day-microphysics-fixed":
        return linear(values, *_FIXED_STRETCH[colour]), np.linspace(*_FIXED_STRETCH[colour], 256)
    return equalise_with_curve(values)


def share_gaps(planes: list[np.ndarray]) -> np.ndarray:
    """Make a gap in any plane a gap in all of them, and return where the gaps are."""
    bad = np.zeros(planes[0].shape, bool)
    for rows in blocks(bad.shape):
        if not all(np.isfinite(plane[rows]).all() for plane in planes):
            bad[rows] = ~np.logical_and.reduce([np.isfinite(plane[rows]) for plane in planes])
            for plane in planes:
                plane[rows][bad[rows]] = np.nan
    return bad


def check_recipe(name: str) -> None:
    """Fail before any download if satpy is missing or has no such composite."""
    if name in RECIPES:
        return
    try:
        with needs_extra("satpy"):
            from satpy.composites.config_loader import load_compositor_configs_for_sensors
    except CloudtracksError as error:
        raise CloudtracksError(f"Recipe '{name}' is none of {', '.join(RECIPES)}. {error}") from error
    known = sorted({key["name"] for key in load_compositor_configs_for_sensors(["modis"])[0]["modis"]})
    if name not in known:
        raise CloudtracksError(
            f"Recipe '{name}' is unknown: use {', '.join(RECIPES)} or one of satpy's MODIS composites, "
            "such as natural_color or dust."
        )


def build_with_satpy(granule: L1B, name: str) -> Composite:
    if granule.name.collection == COLLECTIONS["7"]:
        raise CloudtracksError(f"satpy cannot read collection 7, so {name} needs collection 6.1.")
    import dask
    from satpy import Scene
    from satpy.enhancements.enhancer import get_enhanced_image

    # satpy goes by the file's name, and HDF4 handles are not safe in threads.
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"):
        link = Path(folder) / f"{granule.name.granule_id}.061.{granule.name.start:%Y%j%H%M%S}.hdf"
        link.symlink_to(granule.path.resolve())
        try:
            scene = Scene(filenames=[str(link)], reader="modis_l1b")
            scene.load([name], resolution=1000)
            data = scene[name].compute()
        except KeyError as error:
            raise CloudtracksError(f"satpy cannot make {name} from the bands of a 1 km file.") from error
        except OSError as error:
            raise GranuleError(f"satpy cannot make {name} from {granule.path.name}: {error}.") from error
        picture = get_enhanced_image(data.chunk()).pil_image().convert("RGB")

    stack = data.to_numpy().astype(np.float32).reshape(-1, *data.shape[-2:])
    planes = [stack[index if len(stack) >= 3 else 0].copy() for index in range(3)]
    bad = share_gaps(planes)
    units = str(data.attrs.get("units") or "")
    channels = [Channel(f"{name}, channel {n + 1}", units, plane) for n, plane in enumerate(planes)]
    return Composite(np.array(picture) * ~bad[..., None], channels, bad)
