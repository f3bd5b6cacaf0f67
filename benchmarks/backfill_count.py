"""How many granules the default regions take, worked out from the satellites' orbits. No archive is asked.

uv run python -m benchmarks.backfill_count
"""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import shapely

from cloudtracks.earthdata.search import RemoteGranule
from cloudtracks.modis.geolocation import lon_lat
from cloudtracks.modis.names import GranuleName
from cloudtracks.ocean import coarse_ocean
from cloudtracks.regions import DEFAULT_REGIONS, great_circle_polygon, parse_region
from cloudtracks.scan.skip import reason_to_skip

_PERIOD_S = 16 * 86400 / 233  # The ground track repeats after 16 days.
_INCLINATION = np.radians(98.2)
_HALF_SWATH = 1165 / 6371
# The local time of the northward equator crossing, and the days of data in 2002-2021.
_PLATFORMS = {
    "MOD021KM": (22.5, (date(2022, 1, 1) - date(2002, 1, 1)).days),
    "MYD021KM": (13.5, (date(2022, 1, 1) - date(2002, 7, 4)).days),
}


def edges(seconds: float, node_hour: float) -> np.ndarray:
    """The two ends of the scan at a time after midnight UTC, as (3, 2) unit vectors."""
    angle, node = 2 * np.pi * seconds / _PERIOD_S, np.radians(15 * (node_hour - seconds / 3600))
    across = np.array([np.cos(node), np.sin(node), 0])
    ahead = np.array([-np.sin(node), np.cos(node), 0]) * np.cos(_INCLINATION) + [0, 0, np.sin(_INCLINATION)]
    below, side = across * np.cos(angle) + ahead * np.sin(angle), np.cross(across, ahead)
    return np.array([below * np.cos(_HALF_SWATH) + sign * side * np.sin(_HALF_SWATH) for sign in (-1, 1)]).T


def main() -> None:
    area = shapely.union_all([parse_region(name).geometry for name in DEFAULT_REGIONS])
    ocean, totals = coarse_ocean().intersection(area), Counter[str]()
    shapely.prepare(ocean)
    for product, (node_hour, days) in _PLATFORMS.items():
        for seconds in range(0, 16 * 86400, 300):  # At an equinox, which stands for the year.
            corners = np.hstack([edges(seconds, node_hour), edges(seconds + 300, node_hour)[:, ::-1]])
            if (footprint := great_circle_polygon(*lon_lat(corners))).intersects(area):
                sun = np.radians(180 - seconds / 240)
                night = bool((np.array([np.cos(sun), np.sin(sun), 0]) @ corners < 0).all())
                name = GranuleName(product, datetime(2016, 3, 12, tzinfo=UTC) + timedelta(seconds=seconds))
                verdict = reason_to_skip(RemoteGranule(name, "", night=night, footprint=footprint), ocean)
                totals["listed"] += days / 16
                totals["to scan"] += days / 16 * (verdict is None)
    print(", ".join(f"{count:,.0f} {kind}" for kind, count in totals.items()))


if __name__ == "__main__":
    main()
