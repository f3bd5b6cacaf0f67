"""What came back of planted tracks, measured as the catalogue's own tracks are."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import RECOVERED, UNMEASURED_WIDTH_KM
from cloudtracks.composites.scene import Scene
from cloudtracks.lines import Line
from cloudtracks.measure.planting import Ground, Planted
from cloudtracks.measure.tracks import measure_tracks
from cloudtracks.modis.geometry import across_km

# A segment follows a track if it lies within the track's width of its centre, or within this.
_NEAR_KM = 7.0
# A line that only crosses a track has not found it.
_FEWEST_SEGMENTS = 2


def recovery_rows(
    ground: Ground, planted: Sequence[Planted], scene: Scene, traced: list[list[Line]]
) -> list[Row]:
    """A row of PLANTED for each track, less the columns of its granule. `traced` were found in `scene`."""
    rows = [_planted_row(ground, track) for track in planted]
    owners = np.repeat(np.arange(len(planted)), [len(track.path) for track in planted])
    reach = np.concatenate([np.maximum(track.widths, _NEAR_KM) for track in planted])
    tree = KDTree(np.concatenate([track.path for track in planted]))
    for line in measure_tracks(scene, traced):
        x, y, length, cloud, width = np.array(
            [
                [segment[name] for name in ("pixel_x", "pixel_y", "length_km", "low_cloud_share", "width_km")]
                for segment in line["profile"]
            ],
            float,
        ).T
        width = np.nan_to_num(width, nan=line["width_km"] or UNMEASURED_WIDTH_KM)
        distance, nearest = tree.query(np.column_stack([across_km(x), y]))
        owner = np.where(distance <= reach[nearest], owners[nearest], -1)
        for index in set(owner.tolist()) - {-1}:
            if (own := owner == index).sum() >= _FEWEST_SEGMENTS:
                lengths = {"length_km": length[own].sum(), "area_km2": length[own] @ width[own]}
                lengths["low_cloud_share"] = np.average(np.nan_to_num(cloud[own], nan=1), weights=length[own])
                rows[index]["found"].append({name: (line | lengths)[name] for name in RECOVERED.names})
    return rows


def _planted_row(ground: Ground, track: Planted) -> Row:
    swath, seen = ground.scene.swath, track.under(ground.valid)
    x, y = track.pixels[seen].T
    lon, lat = swath.lon_lat_at(x[len(x) // 2, None], y[len(y) // 2, None])
    lengths = track.step_lengths[seen]
    return {
        "lon": lon.item(),
        "lat": lat.item(),
        "view_zenith_deg": np.nanmean(swath.angles_at(x, y)["view_zenith_deg"]),
        "contrast": track.peaks[seen].mean(),
        "thickening": track.thickening,
        "width_km": track.widths[seen].mean(),
        "length_km": lengths.sum(),
        "low_cloud_share": np.average(track.under(ground.cloud)[seen], weights=lengths),
        "roughness": ground.roughness(track),
        "found": [],
    }
