import numpy as np
import pytest
import shapely

from cloudtracks.detect.bundle import Bundle
from cloudtracks.earthdata.search import RemoteGranule
from cloudtracks.ocean import coarse_ocean, is_ocean
from cloudtracks.scan import ScanSettings
from cloudtracks.scan.plan import Plan
from cloudtracks.scan.skip import ELSEWHERE, reason_to_skip
from tests.granules import DAY, name_at


@pytest.mark.parametrize(
    ("region", "box", "night", "expected"),
    [
        ("ne-pacific", (-140, 25, -118, 43), False, None),
        ("ne-pacific", (-140, 25, -118, 43), True, "night"),
        ("ne-pacific", None, False, None),
        ("ne-pacific", (-123, 40, -100, 55), False, None),  # A strip of coast.
        ("ne-pacific", (-112, 36, -90, 58), False, ELSEWHERE),  # Hudson Bay is outside the region.
        ("-20,10,30,40", (0, 12, 20, 28), False, "skipped"),  # The Sahara.
        ("170,-90,190,90", (-180, 80, 180, 90), False, None),
    ],
)
def test_what_cannot_hold_a_track_is_not_fetched(region, box, night, expected):
    remote = RemoteGranule(name_at(), "", night=night, footprint=box and shapely.box(*box))
    verdict = reason_to_skip(
        remote, Plan(ScanSettings(out="out", start=DAY, end=DAY, regions=region), Bundle.open()).ocean
    )
    assert getattr(verdict, "status", verdict) == expected


def test_the_coarse_ocean_holds_all_of_the_fine_one():
    lon, lat = np.random.default_rng(0).uniform((-180, -90), (180, 90), (20_000, 2)).T
    fine, coarse = is_ocean(lon, lat), shapely.intersects_xy(coarse_ocean(), lon, lat)
    assert coarse[fine].all() and coarse.mean() < fine.mean() + 0.08
