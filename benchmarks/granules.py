"""Full-size simulated granules, stored as NASA stores them."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cloudtracks.modis.l1b import TIE_ARRAYS
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import DATASETS, SATURATED, Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window

# Open ocean, a coast, and across 180°.
PLACES = (Overpass(-140, 30), Overpass(-126, 38), Overpass(-178, 40))


def rechunk(source: Path, target: Path, band_chunk: str = "1x10x1354", tie_rows: int = 32) -> None:
    """Deflate level 4, by default in NASA's chunks. With no `tie_rows`, tie points are left as they are.

    Needs hrepack, from hdf4-tools.
    """
    chunks = {dataset + suffix: band_chunk for dataset in DATASETS for suffix in ("", "_Uncert_Indexes")}
    chunks |= dict.fromkeys(TIE_ARRAYS if tie_rows else (), f"{tie_rows}x271")
    options = [
        part for name, sides in chunks.items() for part in ("-t", f"{name}:GZIP 4", "-c", f"{name}:{sides}")
    ]
    subprocess.run(["hrepack", "-i", source, "-o", target, *options], check=True, capture_output=True)


def fill_other_bands(granule: Granule, rng: np.random.Generator) -> Granule:
    """Give the bands that no recipe uses about the size of real ones."""
    filler = granule.counts["31"] // 8 + rng.integers(0, 40, granule.counts["31"].shape, np.uint16)
    for band in ",".join(DATASETS.values()).split(","):
        granule.counts.setdefault(band, filler)
    return granule


def full_size_granule(folder: Path, seed: int, collection: str = "061") -> Path:
    """Twelve tracks, noise in every band, and some saturation in band 2. Made once, and kept in `folder`."""
    start = datetime(2016, 6, 1, 21, 0, tzinfo=UTC) + timedelta(days=seed)
    name = GranuleName("MOD021KM", start, collection, "2018059014343")
    if (path := folder / name.filename).exists():
        return path
    rng, overpass = np.random.default_rng([1, seed]), PLACES[seed % len(PLACES)]
    window = Window(overpass.rows)
    scene = simulate_scene(rng, window, scatter_plumes(rng, window, 12), Weather(0.85, high_cloud=0.1))
    granule = Granule.showing(name, overpass.swath(start), scene.visible, scene.shortwave, scene.kelvin)
    granule.counts["2"][scene.visible > np.quantile(scene.visible, 0.99)] = SATURATED
    fill_other_bands(granule, rng)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        written = granule.write(Path(scratch), compress=path.suffix == ".nc")
        if path.suffix == ".hdf":
            rechunk(written, Path(scratch) / "chunked")
            written = Path(scratch) / "chunked"
        written.rename(path)
    return path
