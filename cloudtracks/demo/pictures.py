"""The demo's pictures, drawn from the catalogue as an analyst would read it."""

from pathlib import Path

import geopandas
import numpy as np
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from cloudtracks.composites.groups import read_stored
from cloudtracks.composites.ocean import is_ocean
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.pictures import draw_overlay
from cloudtracks.images import write_image
from cloudtracks.lines import Line

_WEST, _EAST, _SOUTH, _NORTH = 158, 248, 20, 62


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
