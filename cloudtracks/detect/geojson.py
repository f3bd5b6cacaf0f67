"""Write a placed picture's tracks in lon/lat, as GeoJSON."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyproj
import shapely

from cloudtracks.detect import provenance
from cloudtracks.detect.places import Place
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line
from cloudtracks.regions import split_line
from cloudtracks.storage.files import replacing

_EARTH = pyproj.Geod(ellps="WGS84")


def write_geojson(
    path: Path, tracks: Sequence[Sequence[Line]], place: Place, image: Path, model_id: str
) -> None:
    """Each track is a list of its parts, and has the number that the overlay gives it."""
    features = []
    for number, track in enumerate(tracks, 1):
        located = (place.lon_lat(part.points).round(5) for part in track)
        parts = [points[np.isfinite(points[:, 0])] for points in located]
        parts = [points for points in parts if len(points) > 1]
        pieces = shapely.get_parts([split_line(*points.T) for points in parts]).tolist()
        shape = pieces[0] if len(pieces) == 1 else shapely.MultiLineString(pieces)
        properties = {
            "image": image.name,
            "number": number,
            "score": round(float(track[0].score), 4),
            "head_known": bool(track[0].head_known),
            "length_km": round(sum(_EARTH.line_length(*points.T) for points in parts) / 1000, 2),
            "model_id": model_id,
        }
        features.append({"type": "Feature", "properties": properties, "geometry": shape.__geo_interface__})
    origin = f"{provenance.BY_MODEL} by {model_id}"
    document = provenance.digested({"type": "FeatureCollection", "origin": origin, "features": features})
    check_replaceable(path)
    with replacing(path) as partial:
        partial.write_text(json.dumps(document) + "\n", encoding="utf-8")


def check_replaceable(path: Path) -> None:
    """Only a file that is still as `write_geojson` left it may be replaced."""
    if not path.exists():
        return
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(document := json.loads(path.read_bytes()), dict) and provenance.fits_digest(document):
            return
    raise CloudtracksError(
        f"{path} is not as cloudtracks wrote it, and would be lost. Move it, or choose another --out."
    )
