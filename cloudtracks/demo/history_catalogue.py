"""Write a simulated history as a catalogue. A day's looks stand as one granule, and no image is made."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from cloudtracks import eca
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.layout import partition_of, record_file
from cloudtracks.catalogue.parquet_files import geometry_columns
from cloudtracks.catalogue.records import write_records
from cloudtracks.catalogue.schemas import EXPOSURE, PROFILE, PROFILED, RECORD
from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.demo.history import MEAN_LENGTH_KM, MIN_SCORE, History, Skies, simulate_skies
from cloudtracks.demo.lanes import SIDE, STEP_DEGREES, Ground
from cloudtracks.formats import METHOD
from cloudtracks.modis.names import PRODUCTS, GranuleName
from cloudtracks.modis.recipes import DEFAULT_RECIPE

MODEL = Model(
    id="simulated-history",
    kind="none",
    trained_on="Nothing: the tracks were drawn at random, with no image and no detector.",
    parameters={"min_score": MIN_SCORE},
    files={},
)

_VIEW_ZENITHS = np.array([15.0, 38, 50, 60])
_SEGMENTS = 6


def write_history(folder: Path, history: History, seed: int = 0) -> None:
    """Its tables are derived from its records as a scan's are."""
    rng = np.random.default_rng(seed)
    writer = CatalogueWriter(
        folder, Description(model=MODEL, recipe=DEFAULT_RECIPE, holds_simulated_data=True), []
    )
    written = []
    for records in month_records(history, simulate_skies(history, rng), rng):
        for index, granule in enumerate(records.select(["platform", "time"]).to_pylist()):
            write_records(record_file(folder, **granule), records.slice(index, 1))
        written.append(partition_of(**granule))
    writer.republish(written)


def month_records(history: History, skies: Skies, rng: np.random.Generator) -> Iterator[pa.Table]:
    patches = _patches(skies.ground)
    months = skies.days.astype("datetime64[M]")
    for month in np.unique(months):
        for number, (platform, product) in enumerate(PRODUCTS.items()):
            days = np.flatnonzero((months == month) & skies.seen[:, number].any(axis=1))
            if not len(days):
                continue
            starts = skies.days[days] + np.timedelta64(19 + 3 * number, "h")
            names = [GranuleName(product, datetime.replace(t, tzinfo=UTC), "061") for t in starts.tolist()]
            granules = {
                "granule_id": np.array([name.granule_id for name in names]),
                "platform": np.full(len(days), platform),
                "time": starts.astype("datetime64[us]"),
                "model_id": np.full(len(days), MODEL.id),
                "simulated": np.ones(len(days), bool),
            }
            seen, outline = skies.seen[days, number], geometry_columns(_outline(skies))
            day, tracks = _tracks(history, skies, days, number, granules, rng)
            columns = granules | {name: [value] * len(days) for name, value in outline.items()}
            columns |= {
                "status": ["ok"] * len(days),
                "source": [name.filename for name in names],
                "n_scans": [203] * len(days),
                "method": [METHOD] * len(days),
                "n_tracks": np.bincount(day, minlength=len(days)),
                "track_km": np.bincount(day, tracks.field("length_km").to_numpy(), len(days)),
                "ocean_km2": (skies.ocean_km2[days, number] * seen).sum(axis=1),
                "low_cloud_km2": (skies.low_cloud_km2[days, number] * seen).sum(axis=1),
                "tracks": _lists(day, len(days), tracks),
                "exposure": _exposure(skies, patches, days, number),
            }
            yield pa.Table.from_struct_array(_rows(RECORD, columns))


def _tracks(
    history: History,
    skies: Skies,
    days: np.ndarray,
    platform: int,
    granules: dict[str, np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, pa.StructArray]:
    """Each track's day, and the tracks. One that runs out of what was seen is cut there, as a real one is."""
    counts = skies.tracks[days, platform]
    day, cell = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    step_km = rng.gamma(3, MEAN_LENGTH_KM / 3 / _SEGMENTS, len(day))
    ground = skies.ground
    # Each 5° cell's running share of traffic, raised by its number, rises throughout.
    running = ground.traffic.cumsum(axis=1) / ground.traffic.sum(axis=1, keepdims=True)
    spot = np.searchsorted((running + np.arange(len(running))[:, None]).ravel(), cell + rng.random(len(day)))
    heading = rng.normal(ground.heading.ravel()[spot], 0.35)[:, None]
    heading = heading + rng.normal(0, 0.15, (len(day), _SEGMENTS + 1)).cumsum(axis=1)
    north, east = ((step_km[:, None] / 111.2 * turn(heading)).cumsum(axis=1) for turn in (np.sin, np.cos))
    lon, lat = (
        (axis.ravel()[spot] + STEP_DEGREES * rng.uniform(-0.5, 0.5, len(day)))[:, None]
        for axis in (ground.lon, ground.lat)
    )
    lat = lat + north - north[:, 3:4]
    lon = lon + (east - east[:, 3:4]) / np.cos(np.radians(lat[:, 3:4]))
    centre_lon, centre_lat = ((axis[:, 1:] + axis[:, :-1]) / 2 for axis in (lon, lat))

    numbers = np.full((360 // PLACE_DEGREES + 4, 180 // PLACE_DEGREES), -1)
    numbers[(skies.west + 180) // PLACE_DEGREES, (skies.south + 90) // PLACE_DEGREES] = range(len(skies.west))
    under = numbers[
        tuple(
            ((axis + edge) // PLACE_DEGREES).astype(int)
            for axis, edge in ((centre_lon, 180), (centre_lat, 90))
        )
    ]
    looks = days[day, None], platform, under
    seen = (under >= 0) & skies.seen[looks] & (np.maximum(abs(lon[:, 1:]), abs(lon[:, :-1])) < 180)
    east, north = ((axis % PLACE_DEGREES // STEP_DEGREES).astype(int) for axis in (centre_lon, centre_lat))
    seen &= ground.ocean[under, (east * SIDE + north).clip(max=SIDE**2 - 1)]
    # A ship changes its fuel as it crosses the edge, so its track ends there.
    clean = (skies.days[days[day]] >= np.datetime64(history.eca_rule)) & (
        rng.random(len(day)) < history.eca_fall
    )
    seen &= ~(clean[:, None] & shapely.contains_xy(eca.area(), centre_lon, centre_lat))
    # Only its first unbroken stretch is kept.
    seen &= np.cumsum(seen & ~np.pad(seen, ((0, 0), (1, 0)))[:, :-1], axis=1) == 1
    found = seen.any(axis=1)
    view = _VIEW_ZENITHS[skies.view_class[looks]]
    day, step_km, lon, lat, centre_lon, centre_lat, seen, view = (
        column[found] for column in (day, step_km, lon, lat, centre_lon, centre_lat, seen, view)
    )
    row, first, count = np.arange(len(day)), seen.argmax(axis=1), seen.sum(axis=1)
    ids = [
        f"{name}.{n + 1:03d}"
        for name, n in zip(granules["granule_id"][day], row - np.searchsorted(day, day), strict=True)
    ]
    owner, place = np.nonzero(seen)
    profile = {
        "segment_id": [
            f"{ids[track]}.{n + 1:03d}" for track, n in zip(owner, place - first[owner], strict=True)
        ],
        "granule_id": granules["granule_id"][day][owner],
        "from_head_km": (place - first[owner] + 0.5) * step_km[owner],
        "length_km": step_km[owner],
        "lon": centre_lon[seen],
        "lat": centre_lat[seen],
        "pixel_y": np.full(len(owner), 1000.0),
        "view_zenith_deg": view[seen],
        "crossing": np.zeros(len(owner), bool),
    }
    drawn = np.pad(seen, ((0, 0), (1, 0))) | np.pad(seen, ((0, 0), (0, 1)))
    shapes = shapely.linestrings(lon[drawn].round(4), lat[drawn].round(4), indices=np.nonzero(drawn)[0])
    score, beside = MIN_SCORE + (1 - MIN_SCORE) * rng.beta(2, 1.2, len(day)), rng.uniform(9, 14, len(day))
    columns: dict[str, Any] = {name: values[day] for name, values in granules.items()}
    for name, at in (("head", first), ("tail", first + count), ("middle", first + count // 2)):
        columns |= {f"{name}_lon": lon[row, at], f"{name}_lat": lat[row, at]}
    columns |= {
        "track_id": ids,
        "piece_ids": ids,
        "length_km": step_km * count,
        "width_km": rng.gamma(9, 0.9, len(day)),
        "score": score,
        "head_known": rng.random(len(day)) < 0.5,
        "view_zenith_deg": view[row, first + count // 2],
        "green_beside": beside,
        "green_track": beside * (1 + score * rng.gamma(6, 0.05, len(day))),
        "geometry": shapely.to_wkb(shapes),
        "bbox": pa.StructArray.from_arrays(list(shapely.bounds(shapes).T), ["xmin", "ymin", "xmax", "ymax"]),
        "profile": _lists(owner, len(day), _rows(PROFILE, profile)),
    }
    return day, _rows(PROFILED, columns)


def _patches(ground: Ground) -> dict[str, np.ndarray]:
    """One small cell stands for the ocean in each 1° cell, or in each zone of the control area there."""
    cell = np.nonzero(ground.ocean)[0]
    lon, lat = ground.lon[ground.ocean], ground.lat[ground.ocean]
    keys = np.column_stack([cell, lon // 1, lat // 1, eca.zone_at(lon, lat)])
    _, first, count = np.unique(keys, axis=0, return_index=True, return_counts=True)
    share = count / ground.ocean.sum(axis=1)[cell[first]]
    return {"cell": cell[first], "lon": lon[first], "lat": lat[first], "share": share}


def _exposure(skies: Skies, patches: dict[str, np.ndarray], days: np.ndarray, platform: int) -> pa.ListArray:
    """Each 5° look is spread evenly over its ocean."""
    day, patch = np.nonzero(skies.seen[days, platform][:, patches["cell"]])
    at = days[day], platform, patches["cell"][patch]
    columns = {name: patches[name][patch] for name in ("lon", "lat")}
    for name in ("ocean_km2", "low_cloud_km2"):
        columns[name] = getattr(skies, name)[at] * patches["share"][patch]
    return _lists(day, len(days), _rows(EXPOSURE, columns | {"view_class": skies.view_class[at]}))


def _outline(skies: Skies) -> shapely.Geometry:
    return shapely.box(
        skies.west.min(),
        skies.south.min(),
        skies.west.max() + PLACE_DEGREES,
        skies.south.max() + PLACE_DEGREES,
    )


def _rows(schema: pa.Schema, columns: dict[str, Any]) -> pa.StructArray:
    """A column that is not given is null."""
    count = len(next(iter(columns.values())))
    arrays = [
        pa.array(columns[field.name]).cast(field.type)
        if field.name in columns
        else pa.nulls(count, field.type)
        for field in schema
    ]
    return pa.StructArray.from_arrays(arrays, fields=list(schema))


def _lists(owner: np.ndarray, count: int, rows: pa.StructArray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.searchsorted(owner, np.arange(count + 1)).astype(np.int32), rows)
