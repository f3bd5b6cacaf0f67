"""A scene's physical channels, rounded as the store keeps them, and the low cloud that they show."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cloudtracks.modis import radiometry
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import Platform
from cloudtracks.modis.recipes import Channel
from cloudtracks.modis.stretch import quantise

# Of red, green and blue, in % or K. Finer steps would keep only noise. Widths are measured in green.
_STEPS = (0.25, 0.025, 0.1)
# Band 33 is not stored. Over low cloud, carbon dioxide lets about this much of band 20's emission through.
_USUAL_TRANSMISSION = 0.8

MIN_REFLECTANCE = 20.0
# Decks at high latitudes stay liquid far below freezing.
MIN_KELVIN = 253.0

_FREEZING_KELVIN = 273.0
# Sea ice and ice cloud reflect under this at 3.7 µm (%), and water droplets more.
_MIN_LIQUID_REFLECTANCE = 3.0
# The sea mirrors 3.7 µm about as well as 0.86 µm, while droplets absorb much of it.
_MAX_RATIO, _MAX_RATIO_IN_GLINT = 0.75, 0.6
_GLINT_DEGREES = 30.0


@dataclass(frozen=True, eq=False)
class StoredChannel:
    """value = offset + scale * level, and level 0 is a gap."""

    description: str
    units: str
    levels: np.ndarray
    scale: float
    offset: float

    @classmethod
    def of(cls, channel: Channel, scale: float) -> "StoredChannel":
        """In steps of `scale`, if it is in % or K."""
        offset = -100 + scale / 2  # So round thresholds fall between two levels, and are not shifted.
        if channel.units not in ("%", "K"):
            low, high = float(np.nanmin(channel.values)), float(np.nanmax(channel.values))
            scale = (high - low or 1) / 65000
            offset = low - 100 * scale
        return cls(channel.description, channel.units, quantise(channel.values, scale, offset), scale, offset)

    def level(self, value: float) -> int:
        """The highest level that is not above a value."""
        return int((value - self.offset) / self.scale + 1e-6)

    def table(self) -> np.ndarray:
        """The value of each level."""
        return np.append(np.nan, self.offset + self.scale * np.arange(1, 65536))

    def values(self, table: np.ndarray | None = None) -> np.ndarray:
        return cv2.LUT(self.levels, (self.table() if table is None else table).astype(np.float32))

    def holding(self, values: np.ndarray) -> "StoredChannel":
        return replace(self, levels=quantise(values, self.scale, self.offset))


def as_stored(channels: list[Channel]) -> list[StoredChannel]:
    return [StoredChannel.of(channel, step) for channel, step in zip(channels, _STEPS, strict=True)]


def microphysics_from_paper(
    channels: list[StoredChannel], platform: Platform, cos_zenith: np.ndarray
) -> list[StoredChannel]:
    """Bands 1, 20 and 32 as the channels of day-microphysics, well enough to judge cloud and faults."""
    band1, band20, band32 = channels
    visible = band1.values()
    radiometry.correct_for_sun(visible, cos_zenith)
    emitted = _USUAL_TRANSMISSION * _emission(band32, platform)
    available = np.maximum(radiometry.band20_sunlight(platform, cos_zenith) - emitted, 0.005)
    shortwave = 100 * (_emission(band20, platform) - emitted) / available
    return [band1.holding(visible), replace(band20, units="%").holding(shortwave), band32]


def with_aqua_constants(channels: list[StoredChannel], cos_zenith: np.ndarray) -> list[StoredChannel]:
    """Correct Aqua's green channel, as method 1 stored it: with band 20 read by Terra's constants."""
    red, green, blue = channels
    if green.units == "K":
        kelvin = radiometry.temperature("20", radiometry.radiance("20", green.table().clip(150)), "aqua")
        return [red, green.holding(green.values(kelvin)), blue]
    scale = np.arange(150.0, 400)
    corrected = radiometry.temperature("20", radiometry.radiance("20", scale), "aqua")
    emitted = _USUAL_TRANSMISSION * _emission(blue, "aqua")
    available = np.maximum(radiometry.band20_sunlight("aqua", cos_zenith) - emitted, 0.005)
    seen = emitted + green.values() / 100 * available
    seen = np.interp(
        seen, radiometry.band20_emission("aqua", scale), radiometry.band20_emission("aqua", corrected)
    )
    return [red, green.holding((100 * (seen - emitted) / available).astype(np.float32)), blue]


def _emission(kelvin: StoredChannel, platform: Platform) -> np.ndarray:
    return kelvin.values(radiometry.band20_emission(platform, kelvin.table().clip(150, 400)))


def is_low_cloud(channels: list[StoredChannel], swath: Swath) -> np.ndarray:
    """From the three channels of day-microphysics. False in their gaps."""
    visible, shortwave, kelvin = channels
    cloud = (visible.levels > visible.level(MIN_REFLECTANCE)) & (kelvin.levels > kelvin.level(MIN_KELVIN))
    liquid = shortwave.levels > shortwave.level(_MIN_LIQUID_REFLECTANCE)
    cloud &= liquid | (kelvin.levels > kelvin.level(_FREEZING_KELVIN))

    def darker(ratio: float) -> np.ndarray:
        scale = ratio * visible.scale / shortwave.scale
        offset = (ratio * visible.offset - shortwave.offset) / shortwave.scale
        return shortwave.levels < cv2.addWeighted(visible.levels, scale, visible.levels, 0, offset)

    cloud &= darker(_MAX_RATIO)
    if (glint := swath.glint_angle < _GLINT_DEGREES).any():
        near = cv2.resize(glint.view(np.uint8), cloud.shape[::-1], interpolation=cv2.INTER_NEAREST)
        cloud &= darker(_MAX_RATIO_IN_GLINT) | (near == 0)
    return cloud
