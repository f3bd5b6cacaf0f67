"""How much of the ocean lies under each cloud pattern, by place, season and year."""

from collections.abc import Iterator, Sequence
from typing import Any

import geopandas
import numpy as np
from xarray import Dataset

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.cells import cell_columns, check_degrees, map_parts
from cloudtracks.analysis.mapped import LABELLED, mapped_ground, read_mapped, with_labelled_shares
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.strata import GROUPINGS, MILLION, as_frame, groupings, regions_for
from cloudtracks.analysis.trends import ANOMALY, RATE, rate_rows
from cloudtracks.catalogue.schemas import KINDS, MAPPED
from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.errors import CloudtracksError
from cloudtracks.intervals import most_if_none
from cloudtracks.regions import Region

FREQUENCY = ("frequency_pct", "frequency_low_pct", "frequency_high_pct")
UNITS = "% of the mapped ocean"
# Each pattern's column of the sums.
EXPECTED = dict(zip(KINDS[:-1], MAPPED.names[1:], strict=True))

# A frequency is worked as a rate is, with this much of a pattern, about a 1° cell, in place of one track.
_PATCH_KM2 = 10_000


def pattern_frequency(
    catalogue: Catalogue, by: str | Sequence[str] = "year", degrees: int = PLACE_DEGREES, **options: Any
) -> geopandas.GeoDataFrame:
    """The share of the mapped ocean under each cloud pattern, by region and group, with 95% intervals.

    The intervals cover sampling and weather, and not the pattern model's own error.

    Args:
        catalogue: A catalogue that was scanned with a pattern model, or a `Selection`.
        by: One or several of `"region"`, `"cell"`, `"month"`, `"year"`, `"season"` (the calendar month),
            `"platform"` and `"view"`. With `()`, each region has one row for each pattern.
        degrees: The side of a cell: 1, 2 or 5.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each region or cell, group and `pattern`. What too little data bears on is null.

        - `frequency_pct`, between `frequency_low_pct` and `frequency_high_pct`, is the expected area
          `pattern_km2` over `mapped_km2`. It moves when the coverage does, and patterns may overlap.
        - `anomaly_pct`, between `anomaly_low_pct` and `anomaly_high_pct`, is the relative difference from
          the pattern's other groups at the same place, season, platform and view angle. Judge trends by it.
        - `labelled_share` is how much of the mapped area lies in the regions where the labels were made, and
          `labelled_season_share` how much lies there in the labelled months. Unless all does, the row is
          `extrapolated`.

    Example:
        ```python
        yearly = pattern_frequency("mapped", by="year", regions="trades-atlantic")
        yearly[["year", "pattern", "frequency_pct", "anomaly_pct", "extrapolated"]]
        ```
    """
    by = tuple(key for key in groupings(by, ("region", "cell", *GROUPINGS)) if key != "pattern")
    check_degrees(degrees)
    if (by_cell := "cell" in by) and "region" in by:
        raise CloudtracksError("A map joins its regions: group by cell or by region.")
    ground = mapped_ground(Selection.of(catalogue, **options))
    if ground.pattern and ground.pattern not in EXPECTED:
        raise CloudtracksError("Patterns may overlap, so `none` has no frequency: name one of the four.")
    patterns = [ground.pattern] if ground.pattern else list(EXPECTED)
    rows: list[dict[str, Any]] = []
    for region in map_parts(ground, degrees) if by_cell else regions_for(ground, by):
        rows += _rows_of(ground, region, by, patterns, degrees if by_cell else PLACE_DEGREES)
    numbers = ("mapped_km2", "pattern_km2", *FREQUENCY, *ANOMALY, *LABELLED)
    frame = as_frame(rows, by, [*["lon", "lat"] * by_cell, "pattern", *numbers], ground)
    frame = with_labelled_shares(frame.astype(dict.fromkeys(numbers, float)), "mapped_km2")
    if by_cell:
        frame = frame.drop(columns="region").sort_values(["lat", "lon"], kind="stable", ignore_index=True)
    return frame.assign(units=UNITS)


def _rows_of(
    ground: Basis, region: Region, by: Sequence[str], patterns: Sequence[str], degrees: int
) -> Iterator[dict[str, Any]]:
    # Expected areas do not follow the masks, so the ground under every one counts.
    ground = ground.changed(pattern=None)
    strata = ground.recent(
        "strata",
        (region, degrees, *ground.cut),
        lambda: read_mapped(ground, region, MAPPED.names, degrees),
    )
    axes = ["place" if key == "cell" else key for key in by]
    corners = np.column_stack([strata["west"], strata["south"]]).tolist()
    found = [frequency_rows(strata, axes, pattern, ground.platforms) for pattern in patterns]
    for group in zip(*found, strict=True):
        for row in group:
            if "place" not in row:
                yield row | {"region": region.name, "geometry": region.geometry}
            elif "mapped_km2" in row:
                west, south = corners[row["place"]]
                yield row | cell_columns(west, south, degrees)


def frequency_rows(
    strata: Dataset, by: Sequence[str], pattern: str, platforms: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """`strata` has `mapped_km2` and the pattern's expected area. Any of LABELLED are added up too."""
    expected = strata[EXPECTED[pattern]]
    as_tracks = strata[[name for name in LABELLED if name in strata]].assign(
        pattern_km2=expected, tracks=expected / _PATCH_KM2, ocean_km2=strata["mapped_km2"]
    )
    for row in rate_rows(as_tracks, by, "pattern_km2", "ocean_km2", platforms):
        if "ocean_km2" in row:
            row["mapped_km2"] = row.pop("ocean_km2")
        if "rate" in row:
            value, low, high = (row.pop(name) / MILLION for name in RATE)
            # A model's probabilities are never quite zero, and a trace says no more than none does.
            if np.isfinite(low):
                high = np.fmax(high, most_if_none() * _PATCH_KM2 / row["mapped_km2"])
            row |= dict(zip(FREQUENCY, 100 * np.minimum([value, low, high], 1), strict=True))
        yield row | {"pattern": pattern}
