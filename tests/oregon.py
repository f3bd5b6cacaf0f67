"""The real 2002 scene off Oregon. No model learns from it, and no threshold is set on it."""

import numpy as np
import shapely

from cloudtracks.check.known import START, STRETCHES
from cloudtracks.images import read_image
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.orbit import Overpass

PICTURE = "ship-tracks/unlabelled/mod2002121.1920D_crop_0.jpg"
DAY = "2002-05-01"
OVERPASS = Overpass(-123.6, 45.6, heading=194, scans=101)
# That fit is rough, 38 km too far east. This one follows the picture's coast to a few kilometres.
FITTED = Overpass(-124.09, 45.64, heading=194, scans=101)
NAME = GranuleName("MOD021KM", START, "061", "2017179000000")
RANGES = [(2, 79), (2, 22), (260, 300)]


def followed(lines):
    """How many of the stretches are followed by one line from end to end."""
    shapes = [line if hasattr(line, "wkt") else shapely.LineString(line) for line in lines]
    return sum(
        any(shapely.distance(shape, shapely.points(stretch)).max() < 10 for shape in shapes)
        for stretch in STRETCHES
    )


def granule_showing(picture, overpass=OVERPASS, ranges=RANGES):
    """A picture mapped back to counts, by default with its usual ranges."""
    shares = np.moveaxis(picture[: overpass.rows] / 255, 2, 0)
    channels = [low + (high - low) * s for s, (low, high) in zip(shares, ranges, strict=True)]
    return Granule.showing(NAME, overpass.swath(START), *channels)


def write_granule(real_data, folder):
    return granule_showing(read_image(real_data / PICTURE)).write(folder)


def assert_catalogued(catalogue):
    import geopandas

    tracks, granules = (geopandas.read_parquet(catalogue / name) for name in ("tracks", "granules"))
    assert (granules.status.tolist(), granules.n_tracks.tolist()) == (["ok"], [len(tracks)])
    assert 10 <= len(tracks) <= 35
    assert followed(shapely.from_wkt(tracks.pixels_wkt)) >= 7
    assert tracks.total_bounds[2] < -123.5
