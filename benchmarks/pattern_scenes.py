"""Labelled pictures as Level 1B granules: each pixel is the mean of the ground that MODIS would see in it."""

from datetime import UTC, datetime, timedelta

import cv2
import numpy as np

from cloudtracks.modis import geometry
from cloudtracks.modis.names import GranuleName
from cloudtracks.patterns.north_up import STRETCH, air_reflectance
from cloudtracks.regions import Box
from cloudtracks.simulate.granules import FILL, Granule
from cloudtracks.simulate.orbit import Overpass

SURROUNDINGS = ("missing", "clear", "mirrored")
_SEA = 10


def granule_of(pixels: np.ndarray, box: Box, number: int, around: str = "missing") -> Granule:
    """The pass is over the picture's middle: Terra's for an even `number`, and otherwise Aqua's.

    `around` says what lies beyond the picture, and in its black gap. Band 2 has the red channel's light.
    """
    west, south, east, north = box
    platform, heading, hour = ("terra", 192, 10.5) if number % 2 == 0 else ("aqua", 348, 13.5)
    overpass = Overpass((west + east) / 2, (south + north) / 2, heading)
    minutes = 5 * round(12 * (hour - overpass.lon / 15))
    time = datetime(2016, 1, 2, tzinfo=UTC) + timedelta(days=number, minutes=minutes)
    swath, (rows, columns) = overpass.swath(time), pixels.shape[:2]
    reflectance = np.interp(np.arange(256), *STRETCH[::-1]).astype(np.float32)
    black = (
        cv2.morphologyEx(cv2.inRange(pixels, (0, 0, 0), (12, 12, 12)), cv2.MORPH_OPEN, np.ones((9, 9))) > 0
    )
    ground = reflectance[pixels[..., 0]]
    outside = np.nan if around == "missing" else float(reflectance[_SEA])
    ground[black] = outside
    border = cv2.BORDER_REFLECT if around == "mirrored" else cv2.BORDER_CONSTANT
    row, column = np.arange(overpass.rows)[:, None], np.arange(geometry.COLUMNS)
    along, length = geometry.along_km(row, column), geometry.pixel_length_km(column)
    visible = np.zeros(along.shape, np.float32)
    # A detector moves a pixel's width while it integrates, so it sees a triangle twice as wide.
    samples = [(-0.6, -0.25, 1), (-0.2, 0.25, 2), (0.2, -0.25, 2), (0.6, 0.25, 1)]
    for across, ahead, weight in samples:
        km = np.broadcast_arrays(geometry.across_km(column + across), along + ahead * length)
        lon, lat = overpass.ground(np.stack(km, axis=-1))
        x = ((lon - overpass.lon + 180) % 360 - 180) / (east - west) * columns + columns / 2 - 0.5
        y = (north - lat) / (north - south) * rows - 0.5
        seen = cv2.remap(ground, x.astype("f4"), y.astype("f4"), cv2.INTER_LINEAR, None, border, outside)
        visible += weight / 6 * seen
    missing, visible = np.isnan(visible), np.nan_to_num(visible)
    warmth = 293 - 0.1 * visible
    name = GranuleName.parse(
        f"{'MOD' if platform == 'terra' else 'MYD'}021KM.A{time:%Y%j.%H%M}.061.2017001000000.hdf"
    )
    granule = Granule.showing(name, swath, visible + air_reflectance(swath, "2"), 1 + visible / 6, warmth)
    for counts in granule.counts.values():
        counts[missing] = FILL
    return granule
