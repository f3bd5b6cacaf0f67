"""Why a track ends where it does, judged from the pixels beyond the end."""

import numpy as np

from cloudtracks.composites.low_cloud import MIN_KELVIN
from cloudtracks.composites.scene import Flag, Scene

# A detector's line stops a few pixels short of whatever cuts it.
_BEYOND_PX = np.arange(0, 15)
# A line that meets the edge at a shallow angle ends beside it.
_BESIDE_EDGE_PX = 4


def why_stopped(scene: Scene, ends: np.ndarray, outwards: np.ndarray, at_ship: np.ndarray) -> list[str]:
    """One of schemas.STOPS for each (x, y) end, given the unit direction in which it points."""
    rows, columns = scene.flags.shape
    x, y = np.rint(ends.T[..., None] + outwards.T[..., None] * _BEYOND_PX).astype(int)
    pixels = y.clip(0, rows - 1), x.clip(0, columns - 1)
    flags = scene.flags[pixels]

    def has(flag: Flag) -> np.ndarray:
        return flags & np.uint8(flag) > 0

    def leaves(index: np.ndarray, size: int) -> np.ndarray:
        return (np.minimum(index, size - 1 - index) < np.where(_BEYOND_PX, 0, _BESIDE_EDGE_PX)).any(axis=1)

    cold = np.zeros(flags.shape, bool)
    if (blue := scene.channels[-1]).units == "K":
        cold = blue.levels[pixels] * blue.scale + blue.offset <= MIN_KELVIN
    not_low = ~has(Flag.LOW_CLOUD) & ~has(Flag.BAD)
    hidden = not_low.mean(axis=1) > 0.5
    # A lost scan has no position, so it is not ocean either: gaps come before land.
    causes = {
        "bad_data": has(Flag.GAP).any(axis=1),
        "land": (~has(Flag.OCEAN)).any(axis=1),
        "low_sun": (~has(Flag.VALID)).any(axis=1),
        "seam": leaves(y, rows),
        "swath_side": leaves(x, columns),
        "high_cloud": hidden & (2 * (not_low & cold).sum(axis=1) > not_low.sum(axis=1)),
        "clear_sky": hidden,
        "ship": at_ship,
    }
    return np.select(list(causes.values()), list(causes), "faded").tolist()
