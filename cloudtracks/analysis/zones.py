"""Tracks inside the Pacific emission control area against those outside, before and after a rule."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas
import shapely
from xarray import Dataset

from cloudtracks import eca, intervals
from cloudtracks.analysis.basis import Basis, warn
from cloudtracks.analysis.completeness.correction import Corrector
from cloudtracks.analysis.periods import ECA_RULES, GLOBAL_SULPHUR_RULE, Periods, reaches
from cloudtracks.analysis.rate_ratio import Side, change_between, matched_sides
from cloudtracks.analysis.reading import read_zones
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.strata import FEWEST_TRACKS, LEAST_AREA_KM2, MILLION
from cloudtracks.analysis.verdicts import verdict
from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.dates import Day
from cloudtracks.formats import FORMAT_VERSION
from cloudtracks.regions import Region

INSIDE, OUTSIDE, CONTRAST, BAND = "inside", "outside", "inside/outside", "band"

_RATES = [f"rate_{side}{bound}" for side in ("before", "after") for bound in ("", "_low", "_high")]
_COLUMNS = [
    *("from_km", "to_km", "change_pct", "change_low_pct", "change_high_pct", *_RATES),
    *("tracks_before", "tracks_after", "years_before", "years_after", "matched_pct"),
    *("raw_change_pct", "correction"),
]
_AROUND = Region("around eca-pacific", shapely.box(*eca.BOUNDS))


def control_area(
    catalogue: Catalogue, day: Day | None = None, baseline_years: int | None = None, **options: Any
) -> pandas.DataFrame:
    """The rate of tracks inside the control area `eca-pacific` and around it, before and after a date.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        day: The first day of the later period. By default it is the first of 2015-01-01, 2012-08-01 and
            2020-01-01 that has looks on both sides. If none has, all the looks count as after.
        baseline_years: How many years before `day` to compare with, as in `compare`.
        **options: Those of `Selection`. `regions` keep the 5° cells that they touch.

    Returns:
        A row for each `zone`, with the columns of `compare`, and 95% bounds for the two rates.

        - `inside`, and `outside` up to 800 km from the edge.
        - `inside/outside` has the ratios of their rates. Its `change_pct` is what changed inside beyond
          what changed outside, so weather, trade and the instrument cancel as far as both share them.
          It is never corrected for completeness.
        - A `band` for each distance from the edge, `from_km` to `to_km`. Inside is negative.

    Example:
        ```python
        zones = control_area("catalogue")
        zones[["zone", "from_km", "rate_before", "rate_after", "change_pct"]]
        ```
    """
    periods = control_periods(Selection.of(catalogue, **options), day, baseline_years)
    warn(periods.notes + periods.both.warnings)
    return compare_zones(periods)


def control_periods(selection: Selection, day: Day | None, baseline_years: int | None) -> Periods:
    """The scanned regions do not bound it, as granules fetched for the area show its surroundings too."""
    selection.need_current_format("the control area")
    chosen = [] if getattr(selection, "by_default", False) else selection.regions
    if not chosen or [region.name for region in chosen] == [eca.NAME]:
        chosen = [_AROUND]
    around = Basis(selection.changed(regions=chosen, by_default=False))
    dates = (*(rule.day for rule in ECA_RULES[::-1]), GLOBAL_SULPHUR_RULE)
    if day := day or next((one for one in dates if around.divided_by(one)), None):
        return Periods.around(around, day, baseline_years)
    first = (around.span(date.min, date.max) or [around.start or around.end or dates[0]])[0]
    return Periods(first, around, [])


def sees_control_area(selection: Basis) -> bool:
    """Whether the bounds of a selected granule reach it."""
    current = selection.description.format_version == FORMAT_VERSION
    return current and reaches(selection, eca.area())


def compare_zones(periods: Periods) -> pandas.DataFrame:
    selection = periods.both
    names = [selection.amount(name) for name in (selection.denominator, selection.numerator, "tracks")]
    strata = read_zones(periods.sides, list(dict.fromkeys(names)))
    west, south = (strata[0][edge].values for edge in ("west", "south"))
    cells = shapely.box(west, south, west + PLACE_DEGREES, south + PLACE_DEGREES)
    chosen = shapely.area(shapely.intersection(cells, selection.area)) > 0
    strata = [own.isel(place=chosen) for own in strata]
    rows = inside_and_outside(strata, names, periods.day)
    rows += [_row(BAND, range(zone, zone + 1), strata, names, periods.day)[0] for zone in range(eca.ZONES)]
    frame = pandas.DataFrame(_corrected(rows, periods), columns=["zone", *_COLUMNS, "verdict"])
    frame = frame.astype(dict.fromkeys(_COLUMNS, float))
    frame["from_km"] = frame["from_km"].where(np.isfinite(frame["from_km"]))
    return frame.assign(
        min_score=selection.thresholds[selection.level],
        **periods.columns,
        units=np.where(frame["zone"] == CONTRAST, "ratio", selection.units),
        method=selection.method,
        **selection.provenance,
    )


def _corrected(rows: Sequence[dict[str, Any]], periods: Periods) -> Iterator[dict[str, Any]]:
    """A band takes the correction of its side of the edge. The contrast stays that of the visible tracks."""
    corrector = Corrector.of(periods)
    outside = Region(OUTSIDE, _AROUND.geometry.difference(eca.area()).intersection(periods.both.area))
    inner, outer = (corrector.for_parts_of(own) for own in (Region(eca.NAME, eca.area()), outside))
    for row in rows:
        if row["zone"] != CONTRAST:
            row = inner(row) if row["to_km"] <= 0 else outer(row)
            for bound in {"rate_after_low", "rate_after_high"} & set(row):
                row[bound] *= row.get("correction", 1 if "rate_after" in row else np.nan)
        known = {name: value for name, value in row.items() if pandas.notna(value)}
        yield row | {"verdict": verdict({"years_before": rows[0]["years_before"]} | known)}


def inside_and_outside(strata: Sequence[Dataset], names: Sequence[str], day: date) -> list[dict[str, Any]]:
    """Their rows, and their contrast's. `strata` are the two periods', and `names` as in `change_rows`."""
    inside, inner_sides = _row(INSIDE, range(eca.INNER_ZONES), strata, names, day)
    outside, outer_sides = _row(OUTSIDE, range(eca.INNER_ZONES, eca.ZONES), strata, names, day)
    contrast: dict[str, Any] = {"zone": CONTRAST}
    for period in ("before", "after"):
        rate = f"rate_{period}"
        if rate in inside and outside.get(rate) and outside[f"tracks_{period}"] >= FEWEST_TRACKS:
            contrast[rate] = inside[rate] / outside[rate]
    if all("change_pct" in row and row["rate_after"] for row in (inside, outside)):
        before, after = map(_relative, inner_sides, outer_sides)
        found = change_between(before, after, FEWEST_TRACKS)
        contrast |= {name: value for name, value in found.items() if name.startswith(("change", "years"))}
    return [inside, outside, contrast]


def _row(
    name: str, zones: range, strata: Sequence[Dataset], names: Sequence[str], day: date
) -> tuple[dict[str, Any], Sequence[Side]]:
    before, after = (own.isel(place=np.isin(own["zone"], zones)) for own in strata)
    row = {"zone": name, "from_km": eca.ZONE_EDGES_KM[zones.start], "to_km": eca.ZONE_EDGES_KM[zones.stop]}
    _, old, new, support = next(matched_sides(before, after, names, day))
    row |= change_between(old, new, support)
    return row | _rates(row, (old, new), (before, after), names), (old, new)


def _rates(
    row: dict[str, Any], sides: Sequence[Side], strata: Sequence[Dataset], names: Sequence[str]
) -> dict[str, float]:
    """The bounds of each period's rate. Where the two have too little in common, the rates are plain."""
    found: dict[str, float] = {}
    for period, side, own in zip(("before", "after"), sides, strata, strict=True):
        if (name := f"rate_{period}") in row:
            rate, observed, expected, tracks = row[name], side.observed, side.expected, side.worth
        elif side.area >= LEAST_AREA_KM2:
            rate, tracks = MILLION * side.counted / side.area, side.tracks
            expected, observed = (own[amount].values.sum(axis=(3, 4, 5), dtype=float) for amount in names[:2])
        else:
            continue
        persists = intervals.persistence(observed, expected)
        low, high = intervals.count_bounds(observed, expected, tracks, persists) if rate else (np.nan, np.nan)
        found |= {name: rate, f"{name}_low": rate * low, f"{name}_high": rate * high}
    return found


def _relative(inside: Side, outside: Side) -> Side:
    """A side whose total is the inside's over the outside's, and whose weeks stray as that quotient does.

    So weather that the two share leaves the interval.
    """
    due = [side.expected / side.expected.sum() for side in (inside, outside)]
    seen = [side.observed / side.observed.sum() for side in (inside, outside)]
    expected = (due[0] + due[1]) / 2
    observed = expected + (seen[0] - due[0]) - (seen[1] - due[1])
    return replace(
        inside,
        observed=observed * inside.observed.sum() / outside.observed.sum(),
        expected=expected,
        worth=1 / (1 / inside.worth + 1 / outside.worth),
    )
