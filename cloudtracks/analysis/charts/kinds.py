"""The charts by name, and which of them a selection has the data for."""

from collections.abc import Callable
from dataclasses import dataclass

from cloudtracks.analysis.charts.changes import change_chart, eca_chart
from cloudtracks.analysis.charts.checks import clouds_chart, contrast_chart, coverage_chart
from cloudtracks.analysis.charts.curves import season_chart, series_chart, view_chart
from cloudtracks.analysis.charts.maps import density_chart
from cloudtracks.analysis.charts.parts import Chart
from cloudtracks.analysis.charts.patterns import (
    pattern_map_chart,
    pattern_rates_chart,
    pattern_season_chart,
    pattern_years_chart,
)
from cloudtracks.analysis.charts.recall import recall_chart
from cloudtracks.analysis.completeness.sample import has_planted
from cloudtracks.analysis.effects import has_clouds
from cloudtracks.analysis.mapped import has_patterns
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.reviews.scores import has_reviews
from cloudtracks.analysis.reviews.summary import review_chart
from cloudtracks.analysis.zones import sees_control_area


@dataclass(frozen=True)
class Kind:
    """`plot` and the report draw it unasked if it `applies`."""

    build: Callable[[Question], Chart]
    applies: Callable[[Question], bool] = lambda _: True


PATTERN_CHARTS = {
    "patterns": pattern_map_chart,
    "pattern-season": pattern_season_chart,
    "pattern-years": pattern_years_chart,
    "pattern-rates": pattern_rates_chart,
}
KINDS = {
    "density": Kind(density_chart),
    "series": Kind(series_chart),
    "season": Kind(season_chart),
    "view": Kind(view_chart),
    "contrast": Kind(contrast_chart),
    "coverage": Kind(coverage_chart),
    "clouds": Kind(clouds_chart, lambda question: has_clouds(question.basis)),
    "change": Kind(change_chart, lambda question: question.has_both_sides),
    "eca": Kind(eca_chart, lambda question: sees_control_area(question.basis)),
    "recall": Kind(recall_chart, lambda question: has_planted(question.basis)),
    "review": Kind(review_chart, lambda question: has_reviews(question.basis)),
    **{
        name: Kind(build, lambda question: has_patterns(question.basis))
        for name, build in PATTERN_CHARTS.items()
    },
}


def kinds_for(question: Question) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.applies(question)]


def charts_for(question: Question) -> dict[str, Chart]:
    return {name: KINDS[name].build(question) for name in kinds_for(question)}
