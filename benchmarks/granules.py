"""Full-size simulated granules, stored as NASA stores them."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cloudtracks.images import read_image
from cloudtracks.modis.l1b import TIE_ARRAYS
from cloudtracks.modis.names import COLLECTIONS, Collection, GranuleName
from cloudtracks.simulate.archive import Archive
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import DATASETS, SATURATED, Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window
from tests.oregon import RANGES

FOLDER = Path("runs/granules")
DISTINCT = 12
JUNE = ("--start", "2016-06-01", "--end", "2016-06-30", "--region", "ne-pacific")
# Open ocean, a coast, and across 180°.
PLACES = (Overpass(-140, 30), Overpass(-126, 38), Overpass(-178, 40))
KINDS = {
    "ocean": (Overpass(-150, 35), Weather(0.85, high_cloud=0.05, cellular=True)),
    "half-land": (Overpass(-123, 41), Weather(0.85, high_cloud=0.05, cellular=True)),
    "high-cloud": (Overpass(-150, 35), Weather(0.6, high_cloud=0.85, cellular=True)),
    "real-texture": (Overpass(-150, 35), None),
}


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


def full_size_granule(folder: Path, seed: int, collection: Collection = "6.1") -> Path:
    """Twelve tracks under mostly low cloud."""
    overpass, sky = PLACES[seed % len(PLACES)], partial(_simulated, Weather(0.85, high_cloud=0.1))
    return _kept(folder, seed, collection, overpass, sky, np.random.default_rng([1, seed]))


def granule_of_kind(folder: Path, kind: str, seed: int, data: Path) -> Path:
    """One of `KINDS`. `data` holds the real test data."""
    overpass, weather = KINDS[kind]
    sky = partial(_simulated, weather) if weather else partial(_real_texture, data)
    return _kept(folder / kind, seed, "6.1", overpass, sky, np.random.default_rng([2, seed]))


def _simulated(weather: Weather, rows: int, rng: np.random.Generator) -> list[np.ndarray]:
    window = Window(rows)
    scene = simulate_scene(rng, window, scatter_plumes(rng, window, 12), weather)
    return [scene.visible, scene.shortwave, scene.kelvin]


def _real_texture(data: Path, rows: int, rng: np.random.Generator) -> list[np.ndarray]:
    """A real composite and its mirror image, mapped back to physical values."""
    half = read_image(data / "ship-tracks/labelled/val52_image.png")[:1010]
    grey = np.pad(half, ((0, rows - len(half)), (0, 0), (0, 0)), "symmetric")
    shares = np.moveaxis(grey + rng.uniform(-0.5, 0.5, grey.shape), 2, 0) / 255
    return [low + (high - low) * share for share, (low, high) in zip(shares, RANGES, strict=True)]


def _kept(
    folder: Path,
    day: int,
    collection: Collection,
    overpass: Overpass,
    sky: Callable[[int, np.random.Generator], list[np.ndarray]],
    rng: np.random.Generator,
) -> Path:
    """With noise in every band, and some saturation in band 2. Made once, and kept in `folder`."""
    start = datetime(2016, 6, 1, 21, 0, tzinfo=UTC) + timedelta(days=day)
    name = GranuleName("MOD021KM", start, COLLECTIONS[collection], "2018059014343")
    if (path := folder / name.filename).exists():
        return path
    visible, *others = sky(overpass.rows, rng)
    granule = Granule.showing(name, overpass.swath(start), visible, *others)
    granule.counts["2"][visible > np.quantile(visible, 0.99)] = SATURATED
    fill_other_bands(granule, rng)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        written = granule.write(Path(scratch), compress=path.suffix == ".nc")
        if path.suffix == ".hdf":
            rechunk(written, Path(scratch) / "chunked")
            written = Path(scratch) / "chunked"
        written.rename(path)
    return path


def copies(files: list[Path], links: Path, count: int) -> list[Path]:
    """`count` links to the files in turn, under names five minutes apart."""
    paths = []
    for index in range(count):
        step, number = divmod(index, len(files))
        name = GranuleName.parse(files[number].name)
        paths.append(links / replace(name, start=name.start + timedelta(minutes=5 * step)).filename)
        paths[-1].symlink_to(files[number].resolve())
    return paths


def listed_copies(
    archive: Archive, folder: Path, links: Path, count: int, collection: Collection = "6.1"
) -> list[Path]:
    """List `count` granules of June 2016, as copies of the `DISTINCT` ones."""
    files = [full_size_granule(folder, seed, collection) for seed in range(min(count, DISTINCT))]
    paths = copies(files, links, count)
    for index, path in enumerate(paths):
        archive.add(path, PLACES[index % DISTINCT % len(PLACES)].corners())
    return paths
