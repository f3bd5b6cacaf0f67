"""Where the sun is, to about 0.01°, by the Astronomical Almanac's short formulas."""

from datetime import UTC, datetime, timedelta

import numpy as np

_EPOCH = datetime(2000, 1, 1, 12, tzinfo=UTC)


def towards_sun(time: datetime) -> np.ndarray:
    """A unit vector fixed to the Earth, with x at longitude 0 and z at the north pole."""
    days = (time - _EPOCH) / timedelta(days=1)
    anomaly = np.radians(357.528 + 0.9856003 * days)
    longitude = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    tilt = np.radians(23.439 - 4e-7 * days)
    x, y, z = np.cos(longitude), np.cos(tilt) * np.sin(longitude), np.sin(tilt) * np.sin(longitude)
    spin = np.radians(280.46061837 + 360.98564736629 * days)
    return np.array([x * np.cos(spin) + y * np.sin(spin), y * np.cos(spin) - x * np.sin(spin), z])
