"""One track over its composite, with its profile from head to tail."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas
import shapely
from matplotlib.axes import Axes
from pyarrow import compute

from cloudtracks import lines
from cloudtracks.analysis.charts.parts import COLOURS, GREY, degrees
from cloudtracks.analysis.plots.drawing import Plot, legend, new_figure, tidy
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.tracks import open_store, read_composite_of
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_file
from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import SEGMENTS, TRACKS
from cloudtracks.catalogue.shapes import parts_of
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.geometry import pixel_width_km
from cloudtracks.modis.names import GranuleName
from cloudtracks.ships.ground import in_space, on_plane
from cloudtracks.ships.schemas import AGES_H, SHIPS
from cloudtracks.ships.tables import ShipTables

_MARGIN_KM = 60
_OUTLINE_KM = 12


def plot_track(catalogue: Catalogue, track_id: str, composites: str | Path | None = None) -> Plot:
    """One track over its composite, with its profile from head to tail.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        track_id: The track's id, or that of any of its pieces.
        composites: The composite store, if it has been moved.

    Returns:
        A figure with the picture in pixels, above the green channel and the width in km along the track.
        If `match_ships` gave the track a ship, a map beside the picture shows its course and its plume.

    Example:
        ```python
        first = read_tracks("catalogue").track_id[0]
        plot_track("catalogue", first).savefig("track.png")
        ```
    """
    selection = Selection.of(catalogue)
    track, month = _find(selection, track_id.strip().upper())
    store = open_store(selection, composites)
    granule_ids = sorted({piece.rpartition(".")[0] for piece in track["piece_ids"].split()})
    images = [read_composite_of(store, granule_id).image for granule_id in granule_ids]
    parts = parts_of(shapely.from_wkt(track["pixels_wkt"]))
    points = np.concatenate(parts)
    scale = np.array([float(pixel_width_km(points[:, 0].mean())), 1])
    image, margin = np.concatenate(images), _MARGIN_KM / scale
    left, top = np.maximum(points.min(axis=0) - margin, 0).astype(int)
    right, bottom = np.minimum(points.max(axis=0) + margin, image.shape[1::-1]).astype(int)

    place = f"{degrees(round(track['middle_lat'], 1), 'SN')} {degrees(round(track['middle_lon'], 1), 'WE')}"
    title = (
        f"{track['track_id']}\n{track['time']:%Y-%m-%d %H:%M} UTC at {place}: "
        f"{track['length_km']:.0f} km, score {track['score']:.2f}"
    )
    segments = read_file(month.of_table("segments"), SEGMENTS.names)
    profile = segments.filter(compute.field("track_id") == track["track_id"]).to_pandas()
    tables = ShipTables(selection.folder)
    if ship := _ship_of(track, month, tables):
        ages = tables.around(month, "ages", ["segment_id", "age_h"]).to_pandas()
        profile = profile.merge(ages, how="left", on="segment_id")
    numbers = profile.assign(**selection.provenance)
    figure = new_figure(title, selection.description.holds_simulated_data, (13 if ship else 9, 10), numbers)
    panels = figure.subplot_mosaic("PS;CC;WW" if ship else "P;C;W", height_ratios=(5, 1, 1))
    picture, contrast, width = (panels[name] for name in "PCW")
    for axes in panels.values():
        tidy(axes)
    if ship:
        _draw_ship(panels["S"], track, ship, profile)
    extent = left - 0.5, right - 0.5, bottom - 0.5, top - 0.5
    picture.imshow(image[top:bottom, left:right], extent=extent, aspect=1 / scale[0], interpolation="nearest")
    for part in parts:
        ground = lines.smooth(lines.resample(part * scale, 2), 20)
        side = _OUTLINE_KM * lines.tangents(ground)[:, ::-1] * (-1, 1)
        for edge in (ground + side, ground - side):
            picture.plot(*(edge / scale).T, color="white", linewidth=2.4)
            picture.plot(*(edge / scale).T, color="black", linewidth=1)
    for seam in np.cumsum([len(one) for one in images[:-1]]):
        picture.axhline(seam - 0.5, color="white", linestyle=":")
    names = ("head", "tail") if track["head_known"] else ("one end", "other end")
    for name, end, stop in zip(names, points[[0, -1]], (track["head_stop"], track["tail_stop"]), strict=True):
        style: dict[str, Any] = {"bbox": {"color": "white", "alpha": 0.85}, "ha": "center", "fontsize": 9}
        outwards = 22 if end[1] < points[:, 1].mean() else -30
        picture.annotate(f"{name}: {stop}", end, (0, outwards), textcoords="offset points", **style)
    picture.set(xlabel="column", ylabel="row", xlim=extent[:2], ylim=extent[2:])
    picture.grid(False)

    along = profile["from_head_km"]
    contrast.plot(
        along, profile["green_track"], "o-", markersize=3, color=COLOURS["aqua"], label="in the track"
    )
    contrast.plot(along, profile["green_beside"], "o-", markersize=3, color=GREY, label="beside it")
    contrast.set_ylabel("green channel")
    legend(contrast)
    width.sharex(contrast)
    width.plot(along, profile["width_km"], color=COLOURS["aqua"], drawstyle="steps-mid")
    width.set(
        xlabel=f"km from {'the head' if track['head_known'] else 'one end'}", ylabel="width (km)", ylim=0
    )
    return figure


def _ship_of(track: Row, month: Month, tables: ShipTables) -> Row | None:
    """None too if a release has left out the ship's course."""
    ships = tables.around(month, "ships", SHIPS.names).filter(compute.field("track_id") == track["track_id"])
    return next((ship for ship in ships.to_pylist() if ship["course_lon"]), None)


def _draw_ship(axes: Axes, track: Row, ship: Row, profile: pandas.DataFrame) -> None:
    """A map of the track, with as much of the ship's course and plume as is about its age."""

    def on_map(lon: Any, lat: Any) -> np.ndarray:
        places = np.array(lon, float) + 1j * np.array(lat, float)
        return on_plane(in_space(places), complex(track["middle_lon"], track["middle_lat"]))

    shown = profile["age_h"].fillna(0).max() + 2 >= AGES_H
    course, plume = (on_map(ship[f"{name}_lon"], ship[f"{name}_lat"])[shown] for name in ("course", "plume"))
    for points, style, label in (
        (on_map(profile["lon"], profile["lat"]), {"color": COLOURS["aqua"], "linewidth": 4}, "track"),
        (course, {"color": COLOURS["both"], "linestyle": "--"}, "ship's course"),
        (plume, {"color": COLOURS["terra"], "marker": ".", "markevery": 2}, "plume, hour by hour"),
        (course[:1], {"color": COLOURS["both"], "marker": "D", "linestyle": ""}, "ship"),
    ):
        axes.plot(points.real, points.imag, label=label, **style)
    for point, age in zip(plume[4::4], AGES_H[4::4], strict=False):
        if np.isfinite(point):
            axes.annotate(
                f"{age:g} h", (point.real, point.imag), (5, 5), textcoords="offset points", fontsize=8
            )
    fit = f"{ship['distance_km']:.0f} km from its plume, margin {ship['margin']:.1f}"
    axes.set(xlabel="km east", ylabel="km north", title=f"MMSI {ship['mmsi']} ({ship['ship_type']})\n{fit}")
    axes.set_aspect(1, "datalim")
    axes.legend(frameon=False)


def _find(selection: Selection, piece_id: str) -> tuple[Row, Month]:
    if name := GranuleName.parse(piece_id):
        day = name.start.date()
        for month in selection.changed(start=day, end=day, platforms=[name.platform]).months("tracks", 1):
            tracks = read_file(month, TRACKS.names)
            for track in tracks.filter(compute.match_substring(tracks["piece_ids"], piece_id)).to_pylist():
                if piece_id in track["piece_ids"].split():
                    return track, month
    raise CloudtracksError(
        f"{selection.folder} has no track {piece_id}. An id is like MYD021KM.A2016178.2130.001."
    )
