"""How the cloud in tracks differs from the cloud beside them, and from nothing at all."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import geopandas
import numpy as np
import pandas
import pyarrow as pa
from pyarrow import compute

from cloudtracks.analysis.basis import warn
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE
from cloudtracks.analysis.selection import Catalogue, Selection, choices
from cloudtracks.analysis.ships.rows import check_ships, ship_tables
from cloudtracks.analysis.tracks import segments_of, track_months
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each, read_file
from cloudtracks.catalogue.schemas import CLOUD_PLACES, CLOUDS, SEGMENTS, UNMEASURED_WIDTH_KM
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.intervals import effective_count, resampled_variance, student
from cloudtracks.modis.geometry import pixel_width_km
from cloudtracks.ships.schemas import AGES
from cloudtracks.ships.tables import ShipTables

RATIOS = ("re_um", "re37_um", "tau", "nd_cm3", "lwp_gm2")
DISTANCE_EDGES_KM = (0, 20, 50, 100, 200, 400)
BACKGROUND_EDGES_UM = (0, 10, 12, 15, 18)
AGE_CLASSES_H = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24)
# The words of `by`, and their columns.
SPLITS = {"period": "period", "year": "year", "background": "background_re_um", "age": "age_h"}

_FEWEST_PIXELS = 3
_FEWEST_SEGMENTS = 3
_PIXELS_ACROSS = 2
_FEWEST_MONTHS = 4
_NEEDED = [name for name in CLOUDS.names if name != "source" and "_top_" not in name]
_RESULTS = ("change_pct", "change_low_pct", "change_high_pct", "segments")
_NULLS = ("null_pct", "null_low_pct", "null_high_pct", "null_segments")


def read_clouds(catalogue: Catalogue, **options: Any) -> geopandas.GeoDataFrame:
    """The cloud properties in and beside the selected tracks, once `sample_clouds` has sampled them.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        Four rows for each segment: the track and its null control, under the strict and the loose filter.
        Each has the columns of the `clouds` and `segments` tables, and a point. A column's name ends in
        its unit, as in `core_re_um` and `left_nd_cm3`.

    Example:
        ```python
        rows = read_clouds("catalogue").query("line == 'track' and filter == 'strict'")
        (rows.core_re_um - rows.left_re_um).median()
        ```
    """
    selection = Selection.of(catalogue, **options)
    rows = pa.concat_tables(_joined(selection, month, CLOUDS.names) for month in _months(selection))
    order = ("time", "track_id", "from_head_km", "filter", "line")
    frame = rows.sort_by([(name, "ascending") for name in order]).to_pandas()
    return geopandas.GeoDataFrame(frame, geometry=geopandas.points_from_xy(frame.lon, frame.lat), crs=4326)


def cloud_effects(
    catalogue: Catalogue,
    along_track: bool = False,
    by: str | Sequence[str] = (),
    day: Day = GLOBAL_SULPHUR_RULE,
    **options: Any,
) -> pandas.DataFrame:
    """How the cloud in tracks differs from the cloud on both sides, with a null control.

    The catalogue needs cloud properties, which `sample_clouds` adds.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        along_track: Give the changes by distance from the head, for tracks whose head is known.
        by: Any of `"period"` (before and from `day`), `"year"`, `"background"` (the droplet radius of
            the cloud beside the track) and `"age"` (of the exhaust, which `match_ships` works out).
        day: The first day of the later period.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each filter and property, and for each `from_head_km`, `period`, `year`, `background_re_um`
        or `age_h` that was asked for. Classes are named by their lower edge, but a segment goes to the
        nearest `age_h`. `change_pct` is the change in the geometric mean over `segments`, in percent,
        between the 95% bounds `change_low_pct` and `change_high_pct`. For `liquid_fraction` it is a
        difference in points. The `null_` columns give the same for the line moved sideways, where there
        should be no change.

    Example:
        ```python
        cloud_effects("catalogue").query("filter == 'strict'")
        ```
    """
    selection = Selection.of(catalogue, **options)
    splits = [SPLITS[name] for name in choices("grouping", by, list(SPLITS))]
    keys, first = ["filter", "property", *splits, *["from_head_km"] * along_track], period(day)[0]
    if "age_h" in keys:
        check_ships(selection)
    ships = ship_tables(selection) if "age_h" in keys else None

    def read(month: Month) -> pandas.DataFrame:
        joined = _joined(selection, month, _NEEDED)
        return _by_day(_with_ages(joined, month, ships) if ships else joined, keys, first)

    totals = pandas.concat(read_each(_months(selection), read))
    if (outdated := totals["outdated"]).any():
        # Their core was as wide as the whole track's median, which makes a slope from the head by itself.
        left_out = along_track or "age_h" in keys or not outdated.all()
        fate = "are left out" if left_out else "understate the effects"
        warn(
            [f"Cloud properties sampled at format version 1 {fate}. `cloudtracks clouds` samples them again."]
        )
        totals = totals[~outdated] if left_out else totals
    rows = []
    for labels, group in totals.groupby(keys, sort=False):
        row = dict(zip(keys, labels, strict=True))
        for line, names in (("track", _RESULTS), ("shifted", _NULLS)):
            if len(days := group[group["line"] == line].groupby("day")[["sum", "count"]].sum()):
                bounds = (
                    mean_and_bounds(days) if days["count"].sum() >= _FEWEST_SEGMENTS else np.full(3, np.nan)
                )
                changes = 100 * (np.expm1(bounds) if row["property"] in RATIOS else bounds)
                row |= dict(zip(names, (*changes, days["count"].sum()), strict=True))
        rows.append(row)
    order = {name: index for index, name in enumerate(("strict", "loose", *RATIOS, "liquid_fraction"))}
    rows.sort(key=lambda row: [order.get(row[key], row[key]) for key in keys])
    return pandas.DataFrame(rows, columns=[*keys, *_RESULTS, *_NULLS]).assign(**selection.provenance)


def has_clouds(selection: Selection) -> bool:
    return bool(selection.months("clouds") and track_months(selection))


def _months(selection: Selection) -> list[Month]:
    if not has_clouds(selection):
        raise CloudtracksError(f"{selection.folder} has no cloud properties here: run `cloudtracks clouds`.")
    return track_months(selection)


def still_valid(clouds: pa.Table, month: Month) -> pa.Table:
    """A granule that is reprocessed, or brought to a newer method, has other segments under the same ids."""
    ledger = read_file(month.of_table("granules"), ["source", "method"])
    rows = compute.index_in(clouds["l1b_source"], ledger["source"])
    return clouds.filter(
        compute.equal(ledger["method"].fill_null(1).take(rows), clouds["l1b_method"].fill_null(1))
    )


def _joined(selection: Selection, month: Month, columns: Sequence[str]) -> pa.Table:
    tables, segments = [CLOUDS.empty_table().select(columns)], SEGMENTS.empty_table()
    if sampled := [own for own in (month, month.after) if own.of_table("clouds").exists()]:
        segments = segments_of(selection, month)
    for own in sampled:
        ledger = read_file(own.of_table("granules"), ["granule_id"])
        if compute.any(compute.is_in(ledger["granule_id"], segments["granule_id"].unique())).as_py():
            tables.append(still_valid(read_file(own.of_table("clouds"), columns), own))
    clouds = pa.concat_tables(tables).drop_columns("granule_id")
    return segments.join(clouds, "segment_id", join_type="inner", use_threads=False)


def _with_ages(joined: pa.Table, month: Month, ships: ShipTables) -> pa.Table:
    ages = ships.around(month, "ages", ["segment_id", "age_h"]) if len(joined) else AGES.empty_table()
    rows = compute.index_in(joined["segment_id"], ages["segment_id"].combine_chunks())
    return joined.append_column("age_h", ages["age_h"].take(rows))


def _by_day(joined: pa.Table, keys: Sequence[str], day: date) -> pandas.DataFrame:
    """Both sides are needed, so that a gradient across the track cancels."""
    rows = joined.drop_columns(["segment_id", "granule_id", "l1b_source"]).to_pandas()
    rows = rows[_is_measurable(rows) & (rows["head_known"] | ("from_head_km" not in keys))]

    def places(name: str, counted: str) -> list[pandas.Series]:
        return [rows[f"{p}_{name}"].where(rows[f"{p}_{counted}"] >= _FEWEST_PIXELS) for p in CLOUD_PLACES]

    changes = {}
    for name in RATIOS:
        core, left, right = np.log(places(name, "valid"))
        changes[name] = core - (left + right) / 2
    core, left, right = np.divide(places("liquid", "pixels"), places("pixels", "pixels"))
    changes["liquid_fraction"] = core - (left + right) / 2
    edge = np.take(DISTANCE_EDGES_KM, np.digitize(rows["from_head_km"], DISTANCE_EDGES_KM[1:]))
    labels = rows[["filter", "line"]].assign(day=rows["time"].dt.floor("D"), from_head_km=edge)
    labels["year"] = rows["time"].dt.year
    if "period" in keys:
        later = rows["time"] >= pandas.Timestamp(day, tz="UTC")
        labels["period"] = np.where(later, f"from {day}", f"before {day}")
    if "background_re_um" in keys:
        labels["background_re_um"] = _background(rows, np.log(places("re_um", "valid")[1:]).mean(axis=0))
    if "age_h" in keys:
        nearest = np.digitize(rows["age_h"], np.convolve(AGE_CLASSES_H, (0.5, 0.5), "valid"))
        labels["age_h"] = np.where(rows["age_h"].isna(), np.nan, np.take(AGE_CLASSES_H, nearest))
    labels["outdated"] = rows["l1b_method"].isna()
    others = [key for key in (*keys, "line", "day", "outdated") if key != "property"]
    grouped = labels.assign(**changes).groupby(others)
    totals = pandas.concat(
        {name: grouped[name].agg(["sum", "count"]) for name in changes}, names=["property"]
    )
    return totals[totals["count"] > 0].reset_index()


def _background(rows: pandas.DataFrame, log_radius: np.ndarray) -> np.ndarray:
    """Each segment's class of radius, from the sides of its line's other segments.

    Its own sides are its control. Sorting by them would turn their noise into a slope.
    """
    sides = pandas.Series(log_radius, rows.index)
    line = sides.groupby([rows["track_id"], rows["filter"], rows["line"]])
    others = line.transform("count") - sides.notna()
    radius = np.exp((line.transform("sum") - sides.fillna(0)) / others.where(others > 0))
    classes = np.take(BACKGROUND_EDGES_UM, np.digitize(radius, BACKGROUND_EDGES_UM[1:]))
    return np.where(radius.isna(), np.nan, classes)


def _is_measurable(rows: pandas.DataFrame) -> pandas.Series:
    """Whether a segment's core holds nothing but its own track.

    A traced line runs on past the track's ends by up to a segment, and pixels at the swath's side are wider
    than a narrow track. Either would mix clean cloud into the core, and mostly at the head.
    """
    along = rows.groupby("track_id")["from_head_km"]
    inner = rows["from_head_km"].between(along.transform("min"), along.transform("max"), "neither")
    resolved = rows["width_km"].fillna(UNMEASURED_WIDTH_KM) >= _PIXELS_ACROSS * pixel_width_km(
        rows["pixel_x"]
    )
    return inner & resolved & ~rows["crossing"]


def mean_and_bounds(days: pandas.DataFrame) -> np.ndarray:
    """The wider interval of resampling days and months. One day gives none."""
    months = days.groupby([days.index.year, days.index.month]).sum()
    reaches = [
        student(effective_count(counts) - 1) * np.sqrt(resampled_variance(tops, counts))
        for blocks, fewest in ((days, 2), (months, _FEWEST_MONTHS))
        if len(blocks) >= fewest
        for tops, counts in [blocks.to_numpy(float).T]
    ]
    mean, reach = days["sum"].sum() / days["count"].sum(), max(reaches, default=np.nan)
    return np.array([mean, mean - reach, mean + reach])
