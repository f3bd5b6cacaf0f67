"""Simulate a few granules, serve them on loopback, and scan them as any others."""

import os
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import numpy as np

from cloudtracks.catalogue import description, layout
from cloudtracks.catalogue.records import partitions, read_records
from cloudtracks.composites.store import STORE
from cloudtracks.demo.pictures import draw_map, draw_overlays
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, is_marked
from cloudtracks.modis.formats.hdf4_library import has_library
from cloudtracks.modis.names import COLLECTIONS, Collection, GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.simulate.archive import Archive
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window
from cloudtracks.storage import files
from cloudtracks.storage.receipts import would_be_lost

_NOTICE = "The catalogue and pictures here are simulated. Nothing was observed."

_DAY = datetime(2016, 6, 26, tzinfo=UTC)
_REGION = "160,15,-110,60"
# Product, UTC hour and minute, place and tracks. One crosses 180°, and one is at night.
_GRANULES = (
    ("MOD021KM", 19, 55, Overpass(-139, 35), 9),
    ("MYD021KM", 23, 15, Overpass(-158, 41, heading=348, scans=204), 7),
    ("MOD021KM", 22, 50, Overpass(179, 42), 6),
    ("MYD021KM", 10, 30, Overpass(-135, 30, scans=7), 0),
)


def make_room(out: Path, pictures: Iterable[str]) -> Path:
    """Where the catalogue goes. Everything is checked before anything is removed."""
    catalogue, notice = out / "catalogue", out / "SIMULATED.txt"
    with files.explained(out):
        if notice.exists() and notice.read_bytes().strip() != _NOTICE.encode():
            raise would_be_lost(notice)
        for path in (out / name for name in pictures):
            if path.exists() and not is_marked(path):
                raise would_be_lost(path)
        if (catalogue / layout.FILE).exists():
            if not notice.exists() or not _is_simulated(catalogue):
                raise CloudtracksError(
                    f"{catalogue} is not a demo's, and the demo would replace it. Choose another --out."
                )
            _remove(catalogue)
        files.write_bytes(notice, f"{_NOTICE}\n".encode())
    return catalogue


def _is_simulated(catalogue: Path) -> bool:
    description.Description.read(catalogue)
    months = (read_records(catalogue, name, ["simulated"]) for name in partitions(catalogue))
    return not any(False in month["simulated"].to_pylist() for month in months)


def _remove(catalogue: Path) -> None:
    """Files beside the catalogue's own folders, such as a report, stay."""
    places = [catalogue / name for name in (*layout.FOLDERS, STORE)]
    others = [catalogue / name for name in layout.strays(catalogue)]
    for store in (catalogue / STORE, catalogue / layout.GRIDS):
        others += [group / name for group in store.glob("*/") for name in layout.strays_in_group(group)]
    others += [path for place in places for path in place.rglob("[._]*")]  # Listings leave these out.
    # What a killed write or a file browser leaves is nobody's work.
    if others := [path for path in others if path.suffix != ".partial" and path.name != ".DS_Store"]:
        raise would_be_lost(others[0])
    for place in (*places, catalogue / layout.FILE):
        files.remove(place)


def run_demo(out: Path) -> tuple[ScanSummary, int]:
    """Leave a catalogue, overlays and a map in `out`. Returns the summary and the true track count."""
    collection: Collection = "6.1" if has_library() else "7"  # Only the HDF4 library writes HDF4.
    names = [
        GranuleName(product, _DAY.replace(hour=hour, minute=minute), COLLECTIONS[collection], "2018059014343")
        for product, hour, minute, *_ in _GRANULES
    ]
    pictures = ["map.png", *(f"{name.granule_id}{OVERLAY}" for name in names)]
    catalogue, planted = make_room(out, pictures), []
    with tempfile.TemporaryDirectory() as folder, Archive() as archive:
        for seed, (name, (*_, overpass, count)) in enumerate(zip(names, _GRANULES, strict=True)):
            rng, window = np.random.default_rng(seed), Window(overpass.rows)
            plumes = scatter_plumes(rng, window, count)
            scene = simulate_scene(rng, window, plumes, Weather(low_cloud=0.96, high_cloud=0.02))
            granule = Granule.showing(
                name, overpass.swath(name.start), scene.visible, scene.shortwave, scene.kelvin
            )
            archive.add(granule.write(Path(folder)), overpass.corners(), night=not count)
            planted += [overpass.ground(plume.path_km) for plume in plumes]
        with patch.dict(os.environ, archive.environment):
            summary = scan(
                ScanSettings(
                    out=catalogue,
                    start=_DAY.date(),
                    end=_DAY.date(),
                    regions=_REGION,
                    whole_files=True,
                    collection=collection,
                )
            )
    draw_overlays(catalogue, out)
    draw_map(catalogue, planted, out / "map.png")
    return summary, len(planted)


def run_history(out: Path) -> None:
    """Leave a catalogue of several years in `out`."""
    from cloudtracks.demo.history import History
    from cloudtracks.demo.history_catalogue import write_history

    write_history(make_room(out, []), History())
