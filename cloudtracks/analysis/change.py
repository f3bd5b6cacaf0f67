"""Before against after a date, like for like."""

from collections.abc import Sequence
from typing import Any

import geopandas
import pandas

from cloudtracks.analysis.basis import warn
from cloudtracks.analysis.completeness import correction
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.rate_ratio import change_rows
from cloudtracks.analysis.reading import read_strata
from cloudtracks.analysis.selection import Catalogue, Selection, choices
from cloudtracks.analysis.strata import as_frame, groups, regions_for
from cloudtracks.analysis.verdicts import verdict
from cloudtracks.catalogue.schemas import SCORE_LEVELS
from cloudtracks.dates import Day

_COLUMNS = (
    *("min_score", "change_pct", "change_low_pct", "change_high_pct", "rate_before", "rate_after"),
    *("unadjusted_change_pct", "tracks_before", "tracks_after", "years_before", "years_after"),
    *("matched_pct", "blocks", "verdict", "checked", *correction.COLUMNS),
)
_NUMBERS = [name for name in _COLUMNS if name not in ("blocks", "verdict", "checked")]


def compare(
    catalogue: Catalogue,
    day: Day = GLOBAL_SULPHUR_RULE,
    by: str | Sequence[str] = (),
    baseline_years: int | None = None,
    **options: Any,
) -> geopandas.GeoDataFrame:
    """The change in the rate of tracks at a date, like for like, with a 95% interval.

    Only looks at the same 5° cell, in the same calendar month, by the same platform and in the same view
    class are compared (Mantel and Haenszel's rate ratio), so a change in coverage is not taken for a change
    in tracks. The later period runs to the next sulphur rule, unless `end` is given. Once
    `measure_completeness` has covered both periods, the change is corrected for what the detector missed.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        day: The first day of the later period. By default, that of the global sulphur rule of 2020.
        by: Any of `"region"`, `"platform"`, `"season"` and `"view"`, for a row each.
        baseline_years: How many years before `day` to compare with. By default five, or back to the rule
            before.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each region, group and score threshold (`min_score`). Too few tracks, or periods that
        were measured by different methods, give nulls.

        - `change_pct`, between `change_low_pct` and `change_high_pct`, is in percent.
        - `rate_before` and `rate_after` are at like coverage, in the row's `units`: by default km of track
          per million km² of low cloud.
        - `unadjusted_change_pct` is the change in the plain rate.
        - `matched_pct` is the share of the later area that has earlier looks to compare with.
        - `verdict` is the answer in words.
        - `checked` says whether planted tracks cover both periods. If so, the change, its interval and
          `rate_after` are multiplied by `correction`, or are null where too little could be seen.
          `raw_change_pct`, `raw_change_low_pct` and `raw_change_high_pct` are never corrected.
        - `precision_before_pct` and `precision_after_pct` are there if reviews entered the correction.
        - `contrast_change_pct`, between `contrast_low_pct` and `contrast_high_pct`, says how much brighter
          or fainter the tracks themselves became.

    Example:
        ```python
        change = compare("catalogue", "2020-01-01", by="platform")
        change[["platform", "min_score", "change_pct", "change_low_pct", "change_high_pct"]]
        ```
    """
    periods = Periods.around(Selection.of(catalogue, **options), day, baseline_years)
    warn(periods.notes + periods.both.warnings)
    return compare_periods(periods, by)


def compare_periods(periods: Periods, by: str | Sequence[str] = ()) -> geopandas.GeoDataFrame:
    selection, day = periods.both, periods.day
    by = choices("grouping for a comparison", by, ("region", "platform", "season", "view"))
    names = list(dict.fromkeys(("tracks", selection.numerator)))
    amounts = [
        selection.denominator,
        *(selection.amount(n, level) for n in names for level in range(SCORE_LEVELS)),
    ]
    rows, corrector = [], correction.Corrector.of(periods)
    for region in regions_for(selection, by):
        before, after = strata = read_strata(periods.sides, region, amounts)
        by_level = []
        for level in range(SCORE_LEVELS):
            wanted = [selection.amount(name, level) for name in (selection.denominator, names[-1], "tracks")]
            by_level.append(change_rows(before, after, wanted, day, by, selection.platforms))
        grouped = zip(groups(before, by, selection.platforms), zip(*by_level, strict=True), strict=True)
        for found in corrector.correct(region, strata, grouped):
            for threshold, row in zip(selection.thresholds, found, strict=True):
                about = {"region": region.name, "geometry": region.geometry, "min_score": threshold}
                rows.append(about | row | {"verdict": verdict(row)})
    frame = as_frame(rows, by, _COLUMNS, selection).astype(dict.fromkeys(_NUMBERS, float))
    for name, days, end in zip(("first_day", "last_day"), periods.observed, (0, 1), strict=True):
        frame.insert(frame.columns.get_loc("units"), name, pandas.to_datetime(days[end] if days else "NaT"))
    return frame
