"""Which pixels hold low, liquid cloud: the ground on which a ship track can form and be seen."""

import cv2
import numpy as np

from cloudtracks.composites.channels import StoredChannel
from cloudtracks.modis.geolocation import Swath

MIN_REFLECTANCE = 20.0
# Decks at high latitudes stay liquid far below freezing.
MIN_KELVIN = 253.0

_FREEZING_KELVIN = 273.0
# Sea ice and ice cloud reflect under this at 3.7 µm (%), and water droplets more.
_MIN_LIQUID_REFLECTANCE = 3.0
# The sea mirrors 3.7 µm about as well as 0.86 µm, while droplets absorb much of it.
_MAX_RATIO, _MAX_RATIO_IN_GLINT = 0.75, 0.6
_GLINT_DEGREES = 30.0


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
