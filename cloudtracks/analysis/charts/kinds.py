"""The charts by name, and which of them a selection has the data for."""

from collections.abc import Callable
from datetime import date

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.changes import change_chart, eca_chart
from cloudtracks.analysis.charts.checks import clouds_chart, contrast_chart, coverage_chart
from cloudtracks.analysis.charts.curves import season_chart, series_chart, view_chart
from cloudtracks.analysis.charts.maps import density_chart
from cloudtracks.analysis.charts.parts import Chart
from cloudtracks.analysis.effects import has_clouds
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.review_summary import review_chart, review_summary
from cloudtracks.analysis.reviewed import has_reviews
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
KINDS = (*CHARTS, "change", "eca", "review")


def kinds_for(selection: Basis, day: date | None) -> list[str]:
    """Those that the selection has the kind of data for."""
    applies = {
        "clouds": has_clouds(selection),
        "change": selection.divided_by(day or GLOBAL_SULPHUR_RULE),
        "review": has_reviews(selection),
        "eca": sees_control_area(selection),
    }
    return [kind for kind in KINDS if applies.get(kind, True)]


def chart_of(
    kind: str, selection: Basis, day: date | None, baseline_years: int | None, degrees: int = PLACE_DEGREES
) -> Chart:
    if kind == "change":
        return change_chart(Periods.around(selection, day or GLOBAL_SULPHUR_RULE, baseline_years), degrees)
    if kind == "eca":
        return eca_chart(control_periods(selection, day, baseline_years))
    if kind == "review":
        day = day or GLOBAL_SULPHUR_RULE
        periods = Periods.around(selection, day, baseline_years) if selection.divided_by(day) else None
        return review_chart(review_summary(selection, periods), selection)
    return CHARTS[kind](selection)


def charts_for(selection: Basis, day: date, baseline_years: int | None) -> dict[str, Chart]:
    """Every chart that applies. `day` is that of the map of the change: the control area has its own."""
    return {
        kind: chart_of(kind, selection, None if kind == "eca" else day, baseline_years)
        for kind in kinds_for(selection, day)
    }
