"""Small pictures of some tracks, cut from the composite store."""

import base64
import logging
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.tracks import gather, track_months
from cloudtracks.composites.store import CompositeStore
from cloudtracks.errors import GranuleError
from cloudtracks.modis.geometry import pixel_width_km

# Each granule has to be read whole, and a store may hold only some of a catalogue's.
_MOST_GRANULES, _MOST_SOUGHT = 30, 300
_MOST_BYTES = 4_000_000
_MARGIN_KM, _OUTLINE_KM = 50, 12
_LONGEST_SIDE = 640

_log = logging.getLogger(__name__)


def track_pictures(selection: Selection, tracks: pa.Table, store: CompositeStore) -> dict[str, Any]:
    """By track id. `tracks` have their `track_id`, `piece_ids` and `time`."""
    from cloudtracks.composites.groups import read_stored

    image_of = lru_cache(4)(lambda granule_id: read_stored(store, granule_id).image)
    found, size = {}, 0
    held = (own for own in islice(_by_granule(tracks), _MOST_SOUGHT) if store.held(own[0]))
    granules = list(islice(held, _MOST_GRANULES))
    for number, (_, day, ids) in enumerate(granules, 1):
        # A track's time is that of its middle, which may lie in the next month.
        months = track_months(selection.changed(start=day, end=day))
        rows = gather(selection.changed(regions=[]), ["track_id", "piece_ids", "pixels_wkt"], months)
        for track in rows.filter(compute.field("track_id").isin(ids)).to_pylist():
            if size >= _MOST_BYTES * number / len(granules):  # Each granule has an equal share.
                break
            granule_ids = sorted({piece.rpartition(".")[0] for piece in track["piece_ids"].split()})
            if not all(map(store.held, granule_ids)):
                continue
            try:
                image = np.concatenate([image_of(granule_id) for granule_id in granule_ids])
            except GranuleError as error:
                _log.warning("%s", error)
                break
            found[track["track_id"]] = picture = _cut(image, shapely.from_wkt(track["pixels_wkt"]))
            size += len(picture["address"])
    return found


def _by_granule(tracks: pa.Table) -> Iterator[tuple[str, date, list[str]]]:
    """A granule, its day and its tracks. The years take turns, each with its granules shuffled."""
    years: dict[int, dict[str, tuple[date, list[str]]]] = {}
    shuffled = tracks.select(["track_id", "time"]).take(np.random.default_rng(0).permutation(len(tracks)))
    for track_id, time in zip(*shuffled.to_pydict().values(), strict=True):
        granules = years.setdefault(time.year, {})
        granules.setdefault(track_id.rpartition(".")[0], (time.date(), []))[1].append(track_id)
    for turn in zip_longest(*(granules.items() for granules in years.values())):
        for granule_id, (day, ids) in filter(None, turn):
            yield granule_id, day, ids


def _cut(image: np.ndarray, line: shapely.Geometry) -> dict[str, Any]:
    """The `size`, the first end and the `outline` (an SVG path) are in km from the picture's top left."""
    points = shapely.get_coordinates(line)
    scale = np.array([float(pixel_width_km(points[:, 0].mean())), 1])
    margin = _MARGIN_KM / scale
    corner = np.maximum(points.min(axis=0) - margin, 0).astype(int)
    far = np.minimum(points.max(axis=0) + margin, image.shape[1::-1]).astype(int)
    crop = image[corner[1] : far[1], corner[0] : far[0], ::-1]
    if (shrink := _LONGEST_SIDE / max(crop.shape)) < 1:
        crop = cv2.resize(crop, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    ground = shapely.transform(line, lambda pixels: (pixels - corner + 0.5) * scale)
    rings = shapely.get_parts(ground.buffer(_OUTLINE_KM).simplify(0.5).boundary)
    paths = (" ".join(f"{value:.1f}" for value in shapely.get_coordinates(ring).ravel()) for ring in rings)
    return {
        "address": f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}",
        "size": ((far - corner) * scale).round(1).tolist(),
        "head": shapely.get_coordinates(ground)[0].round(1).tolist(),
        "outline": "".join(f"M{path}Z" for path in paths),
    }
