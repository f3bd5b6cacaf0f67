"""From lines in a scene to a granule's record."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyproj
import shapely

from cloudtracks import lines
from cloudtracks.catalogue.exposure import measure_exposure
from cloudtracks.catalogue.records import Record, Row, geometry_columns
from cloudtracks.catalogue.sections import Sections
from cloudtracks.composites.scene import Scene
from cloudtracks.modis.geolocation import Swath, lon_lat
from cloudtracks.modis.geometry import ROWS_PER_SCAN, SCAN_SECONDS, TIE_START, TIE_STEP
from cloudtracks.regions import split_line, split_polygon

_EARTH = pyproj.Geod(ellps="WGS84")


def footprint(swath: Swath) -> shapely.Geometry:
    return split_polygon(*swath.outline())


def measure_scene(scene: Scene, tracks: list[list[lines.Line]], model_id: str) -> Record:
    """Each track is a list of its parts."""
    sections = Sections(scene, [part.points for parts in tracks for part in parts])
    shared = {"model_id": model_id, "simulated": scene.simulated}
    # Numbered from the top of the image, which rounding on another processor is least likely to change.
    tracks = sorted(tracks, key=lambda parts: parts[0].points.mean(axis=0)[::-1].tolist())
    rows = [
        {"track_id": f"{scene.name.granule_id}.{number:03d}"}
        | _measure_track(scene, sections, parts)
        | shared
        for number, parts in enumerate(tracks, 1)
    ]
    exposure = measure_exposure(scene)
    record = Record.of(
        scene.name,
        "ok",
        footprint(scene.swath),
        n_tracks=len(rows),
        track_km=sum(row["length_km"] for row in rows),
        n_scans=scene.swath.rows // ROWS_PER_SCAN,
        **{
            area: float(exposure[area].to_numpy().sum(dtype=float)) for area in ("ocean_km2", "low_cloud_km2")
        },
        **shared,
    )
    return replace(record, tracks=rows, exposure=exposure)


def _measure_track(scene: Scene, sections: Sections, parts: list[lines.Line]) -> Row:
    swath = scene.swath
    located = [np.round(lon_lat(swath.locate(*part.points.T)), 4) for part in parts]
    pieces = shapely.get_parts([split_line(*part) for part in located])
    head, tail = located[0][:, 0].tolist(), located[-1][:, -1].tolist()

    dense = [lines.resample(part.points, 3) for part in parts]
    points = np.concatenate(dense)
    ground = swath.locate(*points.T)
    along = lines.distances(ground.T)
    middle = int(np.searchsorted(along, along[-1] / 2))
    middle_lon, middle_lat = lon_lat(ground[:, middle])
    return {
        "granule_id": scene.name.granule_id,
        "platform": scene.name.platform,
        "time": scene.name.start + timedelta(seconds=round(points[middle, 1] / ROWS_PER_SCAN * SCAN_SECONDS)),
        "length_km": sum(_EARTH.line_length(*part) for part in located) / 1000,
        "score": parts[0].score,
        "bearing_deg": _EARTH.inv(*head, *tail)[0] % 360,
        "head_known": bool(parts[0].head_known),
        **dict(zip(("head_lon", "head_lat", "tail_lon", "tail_lat"), head + tail, strict=True)),
        "middle_lon": float(middle_lon),
        "middle_lat": float(middle_lat),
        **_angles(swath, points, middle),
        **sections.measure(points, np.concatenate([lines.tangents(part) for part in dense])),
        "pixels_wkt": shapely.to_wkt(_joined([shapely.LineString(part.points) for part in parts]), 1),
        **geometry_columns(_joined(list(pieces))),
    }


def _joined(pieces: list[shapely.LineString]) -> shapely.Geometry:
    return pieces[0] if len(pieces) == 1 else shapely.MultiLineString(pieces)


def _angles(swath: Swath, points: np.ndarray, middle: int) -> Row:
    last_tie = np.array(swath.lon.shape[::-1]) - 1
    column, row = np.rint((points - TIE_START) / TIE_STEP).astype(int).clip(0, last_tie).T
    fields = (swath.sensor_zenith, swath.sensor_azimuth, swath.solar_zenith, swath.solar_azimuth)
    view, view_azimuth, sun, sun_azimuth = (np.radians(field[row, column], dtype=float) for field in fields)
    cos_glint = np.cos(view) * np.cos(sun) - np.sin(view) * np.sin(sun) * np.cos(view_azimuth - sun_azimuth)
    angles = {
        "view_zenith_deg": view,
        "solar_zenith_deg": sun,
        "glint_angle_deg": np.arccos(cos_glint.clip(-1, 1)),
        "view_azimuth_deg": view_azimuth[middle, None] % (2 * np.pi),
        "solar_azimuth_deg": sun_azimuth[middle, None] % (2 * np.pi),
    }
    return {
        name: None if np.isnan(a).all() else float(np.degrees(np.nanmean(a))) for name, a in angles.items()
    }
