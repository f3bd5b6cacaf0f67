"""Cloud patterns: their frequency on a map, through the year and over the years, and the tracks in each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.framing import curve, new_chart, range_from_zero
from cloudtracks.analysis.charts.maps import WIDE, cut, extent_of, on_grid
from cloudtracks.analysis.charts.parts import GREY, Chart, Curve, Extent, MapPanel, Panel
from cloudtracks.analysis.frequency import EXPECTED, FREQUENCY, UNITS, pattern_frequency
from cloudtracks.analysis.mapped import WHOLE_MONTHS, in_whole_months, mapped_ground
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.trends import ANOMALY, RATE, rates
from cloudtracks.analysis.wording import EXTRAPOLATED, MONTHS, SAMPLING_ONLY, labelled_words
from cloudtracks.catalogue.schemas import KINDS
from cloudtracks.patterns import scenes
from cloudtracks.regions import LABELLED_REGIONS

_COLOURS = dict(zip(KINDS, [*(f"#{bytes(colour).hex()}" for colour in scenes.COLOURS), GREY], strict=True))
_APART, _MOST_TICKS = 0.16, 10


def pattern_map_chart(question: Question) -> Chart:
    ground, title = mapped_ground(question.basis), "The frequency of cloud patterns"
    cells = pattern_frequency(ground, "cell", question.degrees)
    if cells["frequency_pct"].isna().all():
        return _chart(ground, title, [], cells, instead="No cell was mapped enough.")
    panels = []
    for pattern in EXPECTED:
        values, seen = on_grid(cells[cells["pattern"] == pattern], "frequency_pct")
        extent = extent_of(seen)
        values, top = cut(values, extent), max(float(np.nanpercentile(values, 98)), 1)
        thin, boxes = cut(seen, extent) & np.isnan(values), _labelled_boxes(extent)
        panels.append(
            MapPanel(pattern, UNITS, extent, values, (0, top), _COLOURS[pattern], thin, outlines=boxes)
        )
    caption = f"In {question.degrees}° cells. Each pattern has its own scale, and white was not mapped."
    if panels[0].outlines:
        caption += " Boxes are the regions in which the patterns were labelled."
    columns = 1 if panels[0].shape < WIDE / 2 else 2
    return _chart(ground, title, panels, cells, caption=caption, columns=columns)


def _labelled_boxes(extent: Extent) -> list[np.ndarray]:
    """The outlines that reach into a map, which may run on past 180°."""
    return [
        np.column_stack([np.array([west, east, east, west, west]) + lap, [south, south, north, north, south]])
        for (west, south, east, north), _ in LABELLED_REGIONS.values()
        for lap in (-360, 0, 360)
        if west + lap < extent[1] and east + lap > extent[0] and south < extent[3] and north > extent[2]
    ]


def pattern_season_chart(question: Question) -> Chart:
    frame = pattern_frequency(ground := mapped_ground(question.basis), "season")
    instead, panels = "A seasonal cycle needs frequencies in at least two calendar months.", []
    for name, rows in frame.groupby("region", sort=False):
        curves = _by_pattern(rows, "season", FREQUENCY)
        other = rows.loc[rows["labelled_season_share"] < rows["labelled_share"], "season"]
        ticks = {number: month + "*" * (number in set(other)) for number, month in enumerate(MONTHS, 1)}
        axes: dict[str, Any] = {"x_range": (0.5, 12.5), "ticks": ticks, "y_range": range_from_zero(curves)}
        x_label = "* not a labelled month" * (not other.empty)
        panels.append(Panel(_place(ground, name, rows), UNITS, curves, x_label, instead=instead, **axes))
    title, caption = "The seasonal cycle of cloud patterns", "Bands and bars are 95% intervals."
    return _chart(ground, title, panels, frame, caption=caption, instead=instead)


def pattern_years_chart(question: Question) -> Chart:
    frame = pattern_frequency(ground := mapped_ground(question.basis), "year")
    instead, panels = "A series needs frequencies in at least two years.", []
    unmatched = "Like for like needs the same months and places in two years."
    for name, rows in frame.groupby("region", sort=False):
        years = sorted(set(rows["year"]))
        ticks = {year: str(year) for year in years[:: -(-len(years) // _MOST_TICKS)]}
        axis: dict[str, Any] = {"x_range": (years[0] - 0.5, years[-1] + 0.5), "ticks": ticks}
        plain, matched = _by_pattern(rows, "year", FREQUENCY), _apart(_by_pattern(rows, "year", ANOMALY))
        place = _place(ground, name, rows)
        panels += [
            Panel(place, UNITS, plain, y_range=range_from_zero(plain), instead=instead, **axis),
            Panel("", "like for like: against all years (%)", matched, zero=True, instead=unmatched, **axis),
        ]
    caption = (
        "Bands and bars are 95% intervals. Judge trends like for like, because a plain frequency moves with "
        "the coverage."
    )
    return _chart(ground, "Cloud patterns in each year", panels, frame, caption=caption, instead=instead)


def pattern_rates_chart(question: Question) -> Chart:
    ground, title = mapped_ground(question.basis), "Tracks under each cloud pattern"
    if not in_whole_months(ground):
        return new_chart(ground, title, [], pandas.DataFrame(), instead=WHOLE_MONTHS.replace("`", ""))
    frame, panels = rates(ground, "pattern"), []
    axis: dict[str, Any] = {"x_range": (-0.5, len(KINDS) - 0.5), "ticks": dict(enumerate(KINDS))}
    unmatched = "Like for like needs enough tracks under two patterns at the same places."
    for name, rows in frame.groupby("region", sort=False):
        plain, matched = (
            [
                curve("", _COLOURS[kind], [number], own, columns, style="points")
                for number, kind in enumerate(KINDS)
                if (own := rows[rows["pattern"] == kind])[columns[0]].notna().any()
            ]
            for columns in (RATE, ANOMALY)
        )
        label = "like for like: against all patterns (%)"
        panels += [
            Panel(_place(ground, name, rows), ground.units, plain, y_range=range_from_zero(plain), **axis),
            Panel("", label, matched, zero=True, instead=unmatched, **axis),
        ]
    caption = (
        "With 95% intervals. Patterns and ships each have their places and seasons, so compare like for like."
    )
    return _chart(ground, title, panels, frame, caption=caption, columns=2)


def _by_pattern(rows: pandas.DataFrame, across: str, columns: Sequence[str]) -> list[Curve]:
    return [
        curve(pattern, _COLOURS[pattern], own[across], own, columns)
        for pattern in EXPECTED
        if (own := rows[rows["pattern"] == pattern])[columns[0]].count() > 1
    ]


def _apart(curves: Sequence[Curve]) -> list[Curve]:
    """As points side by side, for bands that would hide each other."""
    steps = _APART * (np.arange(len(curves)) - (len(curves) - 1) / 2)
    return [replace(own, x=own.x + step, style="points") for own, step in zip(curves, steps, strict=True)]


def _place(ground: Basis, name: Any, rows: pandas.DataFrame) -> str:
    """A panel's title: its region and, if there are several, how that lies against the labelled ones."""
    words = _extrapolation(rows) if len(ground.regions) > 1 else ""
    return ", ".join(filter(None, [str(name) * bool(ground.regions), words]))


def _extrapolation(rows: pandas.DataFrame) -> str:
    """Empty if all the rows lie in the labelled regions and months."""
    if "extrapolated" not in rows or not rows["extrapolated"].any():
        return ""
    words = labelled_words(rows["labelled_share"].mean(), rows["labelled_season_share"].mean())
    return f"{words} the labelled regions" if "OUTSIDE" in words else f"{words} than those labelled"


def _chart(
    ground: Basis, title: str, panels: Sequence[Panel | MapPanel], numbers: pandas.DataFrame, **rest: Any
) -> Chart:
    words = _extrapolation(numbers)
    chart = new_chart(ground, f"{title} ({words})" if words else title, panels, numbers, **rest)
    return replace(chart, notes=[SAMPLING_ONLY, *[EXTRAPOLATED] * bool(words), *chart.notes])
