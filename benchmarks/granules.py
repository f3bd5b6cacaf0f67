"""Full-size simulated granules, stored as NASA stores them."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import DATASETS, SATURATED, Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window

# Open ocean, a coast, and across 180°.
PLACES = (Overpass(-140, 30), Overpass(-126, 38), Overpass(-178, 40))


def rechunk(source: Path, target: Path) -> None:
    """Deflate level 4, in chunks of one band by one scan. Needs hrepack, from hdf4-tools."""
    options = []
    for name in (dataset + suffix for dataset in DATASETS for suffix in ("", "_Uncert_Indexes")):
        options += ["-t", f"{name}:GZIP 4", "-c", f"{name}:1x10x1354"]
    subprocess.run(["hrepack", "-i", source, "-o", target, *options], check=True, capture_output=True)


def full_size_granule(folder: Path, seed: int) -> Path:
    """Twelve tracks, noise in every band, and some saturation in band 2. Made once, and kept in `folder`."""
    start = datetime(2016, 6, 1, 21, 0, tzinfo=UTC) + timedelta(days=seed)
    name = GranuleName("MOD021KM", start, "061", "2018059014343")
    if (path := folder / name.filename).exists():
        return path
    rng, overpass = np.random.default_rng([1, seed]), PLACES[seed % len(PLACES)]
    window = Window(overpass.rows)
    scene = simulate_scene(rng, window, scatter_plumes(rng, window, 12), Weather(0.85, high_cloud=0.1))
    granule = Granule.showing(name, overpass.swath(start), scene.visible, scene.shortwave, scene.kelvin)
    granule.counts["2"][scene.visible > np.quantile(scene.visible, 0.99)] = SATURATED
    filler = granule.counts["31"] // 8 + rng.integers(0, 40, scene.kelvin.shape, np.uint16)
    for band in ",".join(DATASETS.values()).split(","):
        granule.counts.setdefault(band, filler)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        rechunk(granule.write(Path(scratch), compress=False), Path(scratch) / "chunked")
        (Path(scratch) / "chunked").rename(path)
    return path
