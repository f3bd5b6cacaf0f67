"""Tell from its listing that a granule cannot hold a track, so that it is not fetched."""

from functools import cached_property
from typing import Final

import shapely

from cloudtracks.composites.ocean import coarse_ocean
from cloudtracks.earthdata.listing import MARGIN_DEGREES, RemoteGranule
from cloudtracks.errors import GranuleError, GranuleSkipped, NightGranule
from cloudtracks.regions import Area


class Screen:
    """For a scan of `area`. In doubt, a granule is fetched."""

    # Its only ocean is outside the area. It gets no ledger row, so a region added later still finds it.
    ELSEWHERE: Final = "elsewhere"

    def __init__(self, area: Area) -> None:
        self._area = area

    def verdict(self, remote: RemoteGranule) -> GranuleError | str | None:
        """None to fetch it, the error to put in the ledger, or ELSEWHERE."""
        if remote.night:
            return NightGranule("Listed as night.")
        if remote.footprint is None or self._ocean_in_area.dwithin(remote.footprint, MARGIN_DEGREES):
            return None
        if coarse_ocean().dwithin(remote.footprint, MARGIN_DEGREES):
            return self.ELSEWHERE
        return GranuleSkipped("Its listed footprint holds no ocean.")

    @cached_property
    def _ocean_in_area(self) -> shapely.Geometry:
        _, south, _, north = self._area.bounds
        ocean = coarse_ocean(south, north).intersection(self._area)
        shapely.prepare(ocean)
        return ocean
