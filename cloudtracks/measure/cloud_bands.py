"""Sample one granule's cloud product in bands along its tracks. This runs in a worker process.

Bands are laid out in kilometres across and along the swath, which the scan pattern turns into pixels.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import shapely

from cloudtracks import lines
from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import CLOUD_PLACES, CLOUD_PROPERTIES, CLOUDS
from cloudtracks.catalogue.shapes import EARTH, parts_of
from cloudtracks.errors import GranuleError
from cloudtracks.measure.sections import BESIDE_KM, UNMEASURED_WIDTH_KM, control_start_km
from cloudtracks.modis import geometry, mod06
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN
from cloudtracks.modis.l1b import open_source
from cloudtracks.ocean import is_ocean

LINES = ("track", "shifted")

_STEP_KM = 0.7
_LEAST_SHIFT_KM = 50.0
_HALF_SWATH_KM = float(geometry.across_km(COLUMNS - 0.5))
# The product's positions are 5 pixels apart, and a pixel is up to 5 km wide.
_MISPLACED_KM = 25


def sample_granule(path: Path, granule: Row) -> pa.Table:
    """Rows of CLOUDS for a record's tracks."""
    rows = granule["n_scans"] * ROWS_PER_SCAN
    segments = [segment for piece in granule["tracks"] for segment in piece["profile"]]
    shape = (len(segments), len(LINES), len(CLOUD_PLACES))
    # A pixel counts once in a band, however many samples fall in it.
    keys = np.unique(np.concatenate(list(_samples(granule["tracks"], rows, shape))))
    band, row, column = np.unravel_index(keys, (int(np.prod(shape)), rows, COLUMNS))
    centres = np.array(
        [[segment[name] for name in ("pixel_x", "pixel_y", "lon", "lat")] for segment in segments]
    )
    x, y = np.rint(centres[:, :2]).astype(int).clip(0, (COLUMNS - 1, rows - 1)).T
    with open_source(path) as source:
        pixels = mod06.read_pixels(source, path.name, rows, np.append(y, row), np.append(x, column))
    apart_m = EARTH.inv(centres[:, 2], centres[:, 3], pixels["lon"][: len(x)], pixels["lat"][: len(x)])[2]
    if np.mean(apart_m < 1000 * _MISPLACED_KM) < 0.5:
        raise GranuleError(f"{path.name} does not show the same place as {granule['granule_id']}.")
    pixels = {name: values[len(x) :] for name, values in pixels.items()}
    at_sea = is_ocean(pixels["lon"], pixels["lat"]) & np.isfinite(pixels["phase"])

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(band, values, np.prod(shape)).reshape(-1, len(CLOUD_PLACES)).T

    with np.errstate(invalid="ignore", divide="ignore"):
        pixels["nd_cm3"] = mod06.droplets_cm3(pixels["tau"], pixels["re_um"])
        pixels["lwp_gm2"] = mod06.water_path_gm2(pixels["tau"], pixels["re_um"])
        pixels["top_km"] = pixels["top_m"] / 1000
        tables = []
        for name, passed in mod06.filters(pixels).items():
            found = {"pixels": total(at_sea), "liquid": total(at_sea & (pixels["phase"] == mod06.LIQUID))}
            found["valid"] = total(valid := at_sea & passed)
            for quantity in CLOUD_PROPERTIES:
                known = valid & np.isfinite(pixels[quantity])
                found[quantity] = total(np.where(known, pixels[quantity], 0)) / total(known)
            labels = {"granule_id": granule["granule_id"], "l1b_source": granule["source"]}
            labels |= {"l1b_method": granule["method"], "source": path.name, "filter": name}
            tables.append(_table(segments, labels, found))
    return pa.concat_tables(tables)


def _samples(pieces: list[Row], rows: int, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Keys into (segment, line, place, row, column)."""
    paths = [[_on_ground(part) for part in parts_of(shapely.from_wkt(p["pixels_wkt"]))] for p in pieces]
    widths = [piece["width_km"] or UNMEASURED_WIDTH_KM for piece in pieces]
    starts = control_start_km(np.array(widths))
    polluted = np.zeros((rows, 2 * int(_HALF_SWATH_KM) + 3), np.uint8)
    for parts, start in zip(paths, starts, strict=True):
        drawn = [np.rint(part[::4] + np.array([_HALF_SWATH_KM, 0])).astype(np.int32) for part in parts]
        cv2.polylines(polluted, drawn, False, 1, int(2 * start) - 2)

    first = 0
    for number, (piece, parts, start) in enumerate(zip(pieces, paths, starts, strict=True)):
        points = np.concatenate(parts)
        # Columns rise to the left of the flight path.
        left = np.concatenate([lines.tangents(lines.smooth(part, 60)) for part in parts])[:, ::-1] * (1, -1)
        count = len(piece["profile"])
        ends = np.cumsum([segment["length_km"] for segment in piece["profile"]])
        segment = first + np.searchsorted(ends[:-1], (np.arange(len(points)) + 0.5) / len(points) * ends[-1])
        first += count
        beside = np.arange(start, start + BESIDE_KM, _STEP_KM)
        # The core is the centre line alone. A band of the track's width would take in clean cloud wherever
        # the track is narrower than that, and so understate the effect towards the head.
        bands = np.zeros(1), beside, -beside
        # Sides alternate, so that a gradient across the lane cancels.
        shift = max(_LEAST_SHIFT_KM, 2 * start + BESIDE_KM + 2) * (-1) ** number
        for line, place in np.ndindex(*shape[1:]):
            offsets = bands[place] + line * shift
            across, along = (points[:, axis, None] + left[:, axis, None] * offsets for axis in (0, 1))
            kept = (abs(across) < _HALF_SWATH_KM) & (along > -0.5) & (along < rows - 0.5)
            if line or place:
                cells = np.rint([along[kept], across[kept] + _HALF_SWATH_KM]).astype(int)
                kept[kept] = polluted[*cells] == 0
            own = np.broadcast_to(segment[:, None], kept.shape)[kept]
            index = (own, line, place, *_pixel_at(across[kept], along[kept]))
            yield np.ravel_multi_index(index, (*shape, rows, COLUMNS), mode="clip")


def _on_ground(pixels: np.ndarray) -> np.ndarray:
    return lines.resample(np.column_stack([geometry.across_km(pixels[:, 0]), pixels[:, 1]]), _STEP_KM)


def _pixel_at(across_km: np.ndarray, along_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    column = geometry.column_at(across_km)
    middle = (along_km + 0.5) // ROWS_PER_SCAN * ROWS_PER_SCAN + (ROWS_PER_SCAN - 1) / 2
    row = middle + (along_km - middle) / geometry.pixel_length_km(column)
    return np.rint(row).astype(int), np.rint(column).astype(int)


def _table(segments: list[Row], labels: Row, found: dict[str, np.ndarray]) -> pa.Table:
    columns = {name: pa.repeat(label, len(segments) * len(LINES)) for name, label in labels.items()}
    columns["segment_id"] = pa.array([segment["segment_id"] for segment in segments for _ in LINES])
    columns["line"] = pa.array(LINES * len(segments))
    for name, by_place in found.items():
        for place, values in zip(CLOUD_PLACES, by_place, strict=True):
            columns[f"{place}_{name}"] = pa.array(values, from_pandas=True)
    return pa.table([columns[name] for name in CLOUDS.names], CLOUDS.names).cast(CLOUDS)
