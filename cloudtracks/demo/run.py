"""The demo: simulate a few granules, serve them on loopback, scan them as any others, and draw the result."""

import os
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import geopandas
import numpy as np
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from cloudtracks.catalogue import description, layout
from cloudtracks.catalogue.model_copy import copy_folder
from cloudtracks.catalogue.records import partitions, read_records
from cloudtracks.composites.groups import read_stored
from cloudtracks.composites.store import STORE, CompositeStore
from cloudtracks.detect.pictures import draw_overlay
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, is_marked, write_image
from cloudtracks.lines import Line
from cloudtracks.modis.formats.hdf4_library import has_library
from cloudtracks.modis.names import COLLECTIONS, Collection, GranuleName
from cloudtracks.ocean import is_ocean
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

_WEST, _EAST, _SOUTH, _NORTH = 158, 248, 20, 62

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


def draw_overlays(catalogue: Path, out: Path) -> None:
    store, tracks = (
        CompositeStore(catalogue / "composites.zarr"),
        geopandas.read_parquet(catalogue / "tracks"),
    )
    for granule_id in (name.granule_id for name in store.names()):
        own = tracks[tracks.granule_id == granule_id].itertuples()
        found = [
            Line(shapely.get_coordinates(shapely.from_wkt(t.pixels_wkt)), t.score, t.head_known) for t in own
        ]
        picture = draw_overlay(read_stored(store, granule_id).image, found, f"SIMULATED  {granule_id}")
        write_image(out / f"{granule_id}.overlay.png", picture)


def draw_map(catalogue: Path, planted: list[tuple[np.ndarray, np.ndarray]], path: Path) -> None:
    """Centred on the Pacific, so longitudes run from 0 to 360."""
    figure = Figure(figsize=(12, 7.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    lon, lat = np.meshgrid(np.arange(_WEST, _EAST, 0.06), np.arange(_NORTH, _SOUTH, -0.06))
    ocean = is_ocean((lon + 180) % 360 - 180, lat)
    axes.imshow(ocean, ListedColormap(["#d8d2c4", "#eaf2f8"]), extent=(_WEST, _EAST, _SOUTH, _NORTH))

    def plot(shapes: np.ndarray, label: str, **style: object) -> None:
        for index, part in enumerate(shapely.get_parts(shapes)):
            x, y = shapely.get_coordinates(part).T
            axes.plot(x % 360, y, label=None if index else label, **style)  # type: ignore[arg-type]

    granules = geopandas.read_parquet(catalogue / "granules").query("status == 'ok'")
    whole = [
        shapely.union_all(shapely.get_parts(shapely.transform(g, lambda p: p % 360)))
        for g in granules.geometry
    ]
    plot(shapely.boundary(whole), "Scanned granules", color="#7f8c9a", linewidth=0.8)
    plot(
        np.array([shapely.LineString(np.column_stack(p)) for p in planted]),
        "Planted tracks",
        color="#f2b134",
        linewidth=4,
    )
    plot(
        geopandas.read_parquet(catalogue / "tracks").geometry.to_numpy(),
        "Tracks found",
        color="#12335c",
        linewidth=1.2,
    )

    axes.set_aspect(1 / np.cos(np.radians(40)))
    axes.xaxis.set_major_formatter(
        lambda x, _: f"{min(x, 360 - x):.0f}°{'E' if x < 180 else 'W' if x > 180 else ''}"
    )
    axes.yaxis.set_major_formatter("{x:.0f}°N")
    axes.set_title("SIMULATED ship tracks in the North Pacific")
    axes.legend(loc="lower left")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    write_image(path, np.asarray(canvas.buffer_rgba())[..., :3])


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
    model = copy_folder(catalogue, description.Description.read(catalogue).model.id)
    for place in (*places, model, catalogue / layout.FILE):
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
            scene = simulate_scene(
                rng, window, plumes, Weather(low_cloud=0.9, high_cloud=0.06, cellular=True)
            )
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
    from cloudtracks.demo.history import DEMO
    from cloudtracks.demo.history_catalogue import write_history

    write_history(make_room(out, []), DEMO)
