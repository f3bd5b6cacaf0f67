"""Small simulated granules, and ways to compare what comes back with what was planted."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import geopandas
import numpy as np
import pyproj
import shapely

from cloudtracks import lines
from cloudtracks.modis import radiometry
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import _CALIBRATION, Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.plumes import Plume
from cloudtracks.simulate.scenes import SimulatedScene, simulate_scene
from cloudtracks.simulate.window import Window

DAY = "2016-06-26"
NOON = datetime(2016, 6, 26, 21, 0, tzinfo=UTC)
DECK = Weather(low_cloud=1, texture=0.4, streaks=0.1)


def plume(*corners_km, **settings):
    path = lines.smooth(lines.resample(np.array(corners_km, float), 1), 200)
    return Plume(path, **{"strength": 1.4} | settings)


def name_at(minutes=0, product="MOD021KM", production="2017001000000"):
    return GranuleName(product, NOON + timedelta(minutes=minutes), "061", production)


@dataclass
class Planted:
    overpass: Overpass
    scene: SimulatedScene

    def granule(self, name=None, overpass=None):
        name, scene = name or name_at(), self.scene
        swath = (overpass or self.overpass).swath(name.start)
        return Granule.showing(name, swath, scene.visible, scene.shortwave, scene.kelvin)

    def truth(self):
        return [self.overpass.ground(p.path_km) for p in self.scene.plumes]


def plant(plumes, lon=-140, lat=30, scans=16, seed=0, weather=DECK):
    overpass = Overpass(lon, lat, scans=scans)
    return Planted(
        overpass, simulate_scene(np.random.default_rng(seed), Window(overpass.rows), plumes, weather)
    )


def kill_detector(granule, band, detector):
    granule.counts[band][detector::10] = 65531


def warm(granule, band, where, kelvin):
    """Miscalibrate some of a thermal band's pixels."""
    (scale, offset), counts = _CALIBRATION[band], granule.counts[band]
    read = radiometry.temperature(band, (counts[where] - offset) * scale)
    counts[where] = np.rint(radiometry.radiance(band, read + kelvin) / scale + offset)


def misplace(granule, scan):
    granule.swath.lon[2 * scan : 2 * scan + 2] = granule.swath.lat[2 * scan : 2 * scan + 2] = 0


def table(catalogue, name):
    return geopandas.read_parquet(catalogue / name)


def statuses(catalogue):
    ledger = table(catalogue, "granules")
    return dict(zip(ledger.granule_id, ledger.status, strict=True))


def offsets_km(found, truth):
    """From each vertex of a catalogue geometry to a true (lon, lat) line, and that line's length."""
    lon, lat = truth
    flat = pyproj.Proj(
        proj="aeqd", lon_0=lon[len(lon) // 2], lat_0=lat[len(lat) // 2], ellps="WGS84", units="km"
    )
    true_line = shapely.LineString(np.column_stack(flat(lon, lat)))
    return shapely.distance(
        shapely.points(*flat(*shapely.get_coordinates(found).T)), true_line
    ), true_line.length
