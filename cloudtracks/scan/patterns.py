"""Add a granule's cloud patterns to its record, in a worker. Only a scan that maps them imports this."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from cloudtracks.catalogue.parquet_files import geometry_columns
from cloudtracks.catalogue.records import Record, Row
from cloudtracks.catalogue.schemas import KINDS, MAPPED, PATTERN_CELLS
from cloudtracks.catalogue.seams import main_pattern
from cloudtracks.catalogue.sums import GRID, add_up, cell_index
from cloudtracks.composites.scene import Scene
from cloudtracks.detect.bundle import Bundle
from cloudtracks.measure.exposure import Stretches
from cloudtracks.patterns.granules import NOT_OBSERVED, PatternMap, map_patterns, open_for_scan
from cloudtracks.patterns.masks import PATTERNS
from cloudtracks.patterns.model import PatternModel
from cloudtracks.regions import LABELLED_REGIONS

_SHAPE = (len(KINDS), *GRID)
# A tenth of a mask's pixel. Multiples of a power of two take a third of the bytes, once compressed.
_PRECISION_DEGREES = 2**-8


def with_patterns(record: Record, scene: Scene, stretches: Stretches, bundle: Bundle) -> Record:
    found = map_patterns(scene, load_patterns(bundle.folder, bundle.model_id, scene.recipe))
    return measure_patterns(record, stretches, found, bundle.model_id)


@lru_cache(maxsize=1)
def load_patterns(folder: Path, model_id: str, recipe: str) -> PatternModel:
    """Once per worker."""
    model = open_for_scan(folder, recipe)
    model.bundle.check_still(model_id)
    return model


def measure_patterns(record: Record, stretches: Stretches, found: PatternMap | None, model_id: str) -> Record:
    """Every area comes from the stretches of the exposure, so all the catalogue's totals agree."""
    if not found or not len(cells := _cells(stretches, found)):
        return replace(record, granule=record.granule | {"mapped_km2": 0.0})
    lon, lat, ocean = (cells[name].to_numpy().astype(float) for name in ("lon", "lat", "ocean_km2"))
    observed, inside, in_season = float(ocean.sum()), 0.0, 0.0
    for (west, south, east, north), months in LABELLED_REGIONS.values():
        km2 = float(ocean[(west < lon) & (lon < east) & (south < lat) & (lat < north)].sum())
        inside, in_season = inside + km2, in_season + km2 * (record.granule["time"].month in months)
    shared = {name: record.granule[name] for name in ("granule_id", "platform", "time", "simulated")}
    shared |= {"observed_km2": observed, "model_id": model_id}
    shared |= {"labelled_share": inside / observed, "labelled_season_share": in_season / observed}
    areas = [float(cells[name].to_numpy().sum(dtype=float)) for name in MAPPED.names[1:]]
    shapes = shapely.set_precision(found.outlines(), _PRECISION_DEGREES)
    rows = [
        shared | {"pattern": name, "area_km2": km2, "area_fraction": km2 / observed} | geometry_columns(shape)
        for name, km2, shape in zip(PATTERNS, areas, shapes, strict=True)
    ]
    lines, count = _with_kinds([*record.tracks, *record.candidates], found), len(record.tracks)
    return Record(
        record.granule | {"mapped_km2": observed}, lines[:count], record.exposure, lines[count:], rows, cells
    )


def _cells(stretches: Stretches, found: PatternMap) -> pa.Table:
    kinds, chances = found.at(stretches.lon, stretches.lat)
    on_map = kinds != NOT_OBSERVED
    seen = Stretches(*(values[on_map] for values in stretches))
    keys = kinds[on_map].astype(int) * np.prod(GRID) + cell_index(seen.lon, seen.lat, seen.view_class)
    expected = chances[:, on_map] * seen.ocean_km2
    keys, totals = add_up(keys, np.array([seen.ocean_km2, seen.low_cloud_km2, *expected]))
    kind, view, row, column = np.unravel_index(keys, _SHAPE)
    return pa.table([kind, column - 179.5, row - 89.5, view, *totals], PATTERN_CELLS.names).cast(
        PATTERN_CELLS
    )


def _with_kinds(lines: list[Row], found: PatternMap) -> list[Row]:
    # Rounded as in a stored record, so that mapping later gives the same.
    places = np.array([(part["lon"], part["lat"]) for line in lines for part in line["profile"]], np.float32)
    kinds = found.at(*places.reshape(-1, 2).T)[0].tolist()
    names = (None if kind == NOT_OBSERVED else KINDS[kind] for kind in kinds)
    profiles = ([part | {"pattern": next(names)} for part in line["profile"]] for line in lines)
    return [
        line | {"pattern": main_pattern(profile), "profile": profile}
        for line, profile in zip(lines, profiles, strict=True)
    ]
