"""The real 2002 scene off Oregon. No model learns from it, and no threshold is set on it."""

from datetime import UTC, datetime

import numpy as np
import shapely

from cloudtracks.images import read_image
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.orbit import Overpass

PICTURE = "ship-tracks/unlabelled/mod2002121.1920D_crop_0.jpg"
DAY = "2002-05-01"
OVERPASS = Overpass(-123.6, 45.6, heading=194, scans=101)

# Model-labelled, by eye: a stretch of each of the plainest tracks, as (x, y).
STRETCHES = [
    [(90, 765), (102, 850), (115, 920), (135, 990)],
    [(160, 675), (135, 740), (112, 805)],
    [(50, 890), (68, 950), (88, 1005)],
    [(135, 545), (175, 575), (215, 580)],
    [(175, 432), (215, 465), (255, 484), (290, 480)],
    [(205, 392), (260, 393), (300, 380)],
    [(385, 290), (340, 337), (300, 400), (275, 455)],
    [(385, 345), (345, 392), (315, 440)],
    [(8, 25), (25, 70), (38, 110)],
    [(395, 705), (378, 750), (366, 790)],
]


def followed(lines):
    """How many of the stretches are followed by one line from end to end."""
    shapes = [line if hasattr(line, "wkt") else shapely.LineString(line) for line in lines]
    return sum(
        any(shapely.distance(shape, shapely.points(stretch)).max() < 10 for shape in shapes)
        for stretch in STRETCHES
    )


def write_granule(real_data, folder):
    """The picture mapped back to counts, with its usual ranges."""
    name = GranuleName("MOD021KM", datetime(2002, 5, 1, 19, 20, tzinfo=UTC), "061", "2017179000000")
    shares = np.moveaxis(read_image(real_data / PICTURE)[: OVERPASS.rows] / 255, 2, 0)
    channels = [
        low + (high - low) * s for s, (low, high) in zip(shares, [(2, 79), (2, 22), (260, 300)], strict=True)
    ]
    return Granule.showing(name, OVERPASS.swath(name.start), *channels).write(folder)


def assert_catalogued(catalogue):
    import geopandas

    tracks, granules = (geopandas.read_parquet(catalogue / name) for name in ("tracks", "granules"))
    assert (granules.status.tolist(), granules.n_tracks.tolist()) == (["ok"], [len(tracks)])
    assert 10 <= len(tracks) <= 35
    assert followed(shapely.from_wkt(tracks.pixels_wkt)) >= 7
    assert tracks.total_bounds[2] < -123.5
