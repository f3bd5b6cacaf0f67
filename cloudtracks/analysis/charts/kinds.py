"""The charts by name, and which of them a selection has the data for."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.change import change_at
from cloudtracks.analysis.charts.changes import change_chart, eca_chart
from cloudtracks.analysis.charts.checks import clouds_chart, contrast_chart, coverage_chart
from cloudtracks.analysis.charts.curves import season_chart, series_chart, view_chart
from cloudtracks.analysis.charts.maps import density_chart
from cloudtracks.analysis.charts.parts import Chart
from cloudtracks.analysis.charts.recall import recall_chart
from cloudtracks.analysis.completeness.sample import has_planted
from cloudtracks.analysis.effects import has_clouds
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.reviews.scores import has_reviews
from cloudtracks.analysis.reviews.summary import review_chart, review_summary
from cloudtracks.analysis.wording import change_sentence
from cloudtracks.analysis.zones import control_periods, sees_control_area
from cloudtracks.catalogue.sums import PLACE_DEGREES

CHARTS: dict[str, Callable[[Basis], Chart]] = {
    "density": density_chart,
    "series": series_chart,
    "season": season_chart,
    "view": view_chart,
    "contrast": contrast_chart,
    "coverage": coverage_chart,
    "clouds": clouds_chart,
}
KINDS = (*CHARTS, "change", "eca", "recall", "review")


def kinds_for(selection: Basis, day: date | None) -> list[str]:
    """Those that the selection has the kind of data for."""
    applies = {
        "clouds": has_clouds(selection),
        "change": selection.divided_by(day or GLOBAL_SULPHUR_RULE),
        "recall": has_planted(selection),
        "review": has_reviews(selection),
        "eca": sees_control_area(selection),
    }
    return [kind for kind in KINDS if applies.get(kind, True)]


def chart_of(
    kind: str, selection: Basis, day: date | None, baseline_years: int | None, degrees: int = PLACE_DEGREES
) -> Chart:
    if kind == "eca":
        return eca_chart(control_periods(selection, day, baseline_years))
    day = day or GLOBAL_SULPHUR_RULE
    if kind == "change":
        return change_chart(Periods.around(selection, day, baseline_years), degrees)
    if kind == "recall":
        return recall_chart(selection, day if selection.divided_by(day) else None)
    if kind == "review":
        periods = Periods.around(selection, day, baseline_years) if selection.divided_by(day) else None
        return review_chart(review_summary(selection, periods), selection)
    if kind == "series":
        return _with_answer(series_chart(selection), selection, day, baseline_years)
    return CHARTS[kind](selection)


def _with_answer(chart: Chart, selection: Basis, day: date, baseline_years: int | None) -> Chart:
    """The rates that it draws are never corrected, so it states the change that is."""
    if not (chart.panels and has_planted(selection)):
        return chart
    rows = change_at(selection, day, baseline_years)
    answers = [
        f" The change at {day}{f' in {row.region}' * (len(rows) > 1)} is {change_sentence(row)}."
        for row in rows.itertuples()
    ]
    return replace(chart, caption=f"{chart.caption} The rates are as counted.{''.join(answers)}")


def charts_for(selection: Basis, day: date, baseline_years: int | None) -> dict[str, Chart]:
    """Every chart that applies. `day` is that of the map of the change: the control area has its own."""
    return {
        kind: chart_of(kind, selection, None if kind == "eca" else day, baseline_years)
        for kind in kinds_for(selection, day)
    }
