"""Rates against time, the season and the view angle."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.framing import curve, new_chart, range_from_zero, time_axis
from cloudtracks.analysis.charts.parts import COLOURS, GREY, Chart, Curve, Panel
from cloudtracks.analysis.completeness.sample import has_planted
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.strata import FEWEST_TRACKS, regions_for
from cloudtracks.analysis.trends import ANOMALY, RATE, rates
from cloudtracks.analysis.wording import MONTHS, VIEW_CLASSES, change_sentence

_FEWEST_MONTHS = 2
_FEWEST_FOR_A_CYCLE = 6
_HALF_MONTH = pandas.Timedelta(days=14)


def series_chart(question: Question) -> Chart:
    selection = question.basis
    panels, tables = [], []
    for name, region in _each_region(selection):
        monthly, together, yearly = (rates(region, by) for by in (["month", "platform"], "month", "year"))
        tables += [monthly, together.assign(platform="both"), yearly.assign(platform="both")]
        told = together["rate"] if together["tracks"].sum() >= FEWEST_TRACKS else together["rate_low"]
        enough = told.count() >= _FEWEST_MONTHS
        plain = _by_platform(monthly, lambda rows: rows["month"] + _HALF_MONTH, RATE) if enough else []
        axis = time_axis(region, monthly["month"])
        panels.append(Panel(name, selection.units, plain, y_range=range_from_zero(plain), **axis))
        if axis:
            axis["marks"] = [(day, "") for day, _ in axis["marks"]]
        panels.append(_anomalies(together, yearly.dropna(subset="anomaly_pct"), axis))
    return new_chart(
        selection,
        "Monthly rates, and the limits on sulphur in fuel",
        panels,
        pandas.concat(tables),
        caption="Bands and bars are 95% intervals, and a gap is a month that was not observed. Judge trends "
        "like for like, because a plain rate moves with the coverage." + _corrected_change(question),
        instead="A series needs rates in at least two months, from several tracks or weeks.",
    )


def _corrected_change(question: Question) -> str:
    """The rates that are drawn are never corrected, so the caption states the change that is."""
    if not has_planted(basis := question.basis):
        return ""
    text = " The rates are as counted."
    if question.has_both_sides:
        rows = question.change[question.change["min_score"] == basis.thresholds[basis.level]]
        for row in rows.itertuples():
            where = f" in {row.region}" * (len(rows) > 1)
            text += f" The change at {question.day}{where} is {change_sentence(row)}."
    return text


def _anomalies(months: pandas.DataFrame, years: pandas.DataFrame, axis: dict[str, Any]) -> Panel:
    label = "like for like: against the same months and coverage (%)"
    if years.empty and months["anomaly_pct"].isna().all():
        return Panel(
            "",
            label,
            [],
            instead="Like for like needs tracks in the same months of two years.",
            **axis,
        )
    middles = pandas.to_datetime([f"{year}-07-01" for year in years["year"]])
    curves = [
        curve("months", GREY, months["month"] + _HALF_MONTH, months, ANOMALY),
        curve("years", COLOURS["both"], middles, years, ANOMALY, style="points"),
    ]
    bounds = [months["anomaly_pct"].abs().quantile(0.98), years["anomaly_high_pct"].median(), 20]
    reach = 1.5 * float(np.nanmax(bounds))
    return Panel("", label, curves, y_range=(-min(reach, 100), reach), zero=True, **axis)


def season_chart(question: Question) -> Chart:
    selection = question.basis
    panels, tables = [], []
    instead = "A seasonal cycle needs rates with intervals in at least six calendar months."
    for name, region in _each_region(selection):
        for per in ("ocean", "low-cloud"):
            chosen = region.changed(per=per)
            tables.append(frame := rates(chosen, ["season", "platform"]))
            enough = frame.dropna(subset="rate_low")["season"].nunique() >= _FEWEST_FOR_A_CYCLE
            curves = _by_platform(frame, lambda rows: rows["season"], RATE) if enough else []
            axes: dict[str, Any] = {"x_range": (0.5, 12.5), "y_range": range_from_zero(curves)}
            ticks = dict(enumerate(MONTHS, 1))
            panels.append(Panel(name, chosen.units, curves, ticks=ticks, instead=instead, **axes))
    caption = "With 95% intervals. The two rates together tell more cloud from more responsive cloud."
    numbers = pandas.concat(tables)
    return new_chart(
        selection, "The seasonal cycle", panels, numbers, caption=caption, columns=2, instead=instead
    )


def view_chart(question: Question) -> Chart:
    selection = question.basis
    panels, tables = [], []
    instead = "A bias with the view angle needs enough tracks at the same places, seen in several weeks."
    axis: dict[str, Any] = {"x_label": "view zenith angle", "x_range": (-0.3, 3.3), "instead": instead}
    axis["ticks"] = dict(enumerate(VIEW_CLASSES))
    for name, region in _each_region(selection):
        tables.append(frame := rates(region, ["view", "platform"]))
        enough = frame["anomaly_low_pct"].notna().any()
        plain, matched = (
            _by_platform(frame, lambda rows: rows["view_class"], columns) if enough else []
            for columns in (RATE, ANOMALY)
        )
        panels += [
            Panel(name, selection.units, plain, y_range=range_from_zero(plain), **axis),
            Panel(name, "against all angles at the same place and month (%)", matched, zero=True, **axis),
        ]
    caption = (
        "With 95% intervals. Ships do not know where the satellite is, so a slope here comes from the "
        "instrument or the detector."
    )
    numbers = pandas.concat(tables)
    return new_chart(
        selection, "Rates by view angle", panels, numbers, caption=caption, columns=2, instead=instead
    )


def _each_region(selection: Basis) -> list[tuple[str, Basis]]:
    return [
        (region.name if selection.regions else "", selection.changed(regions=[region]))
        for region in regions_for(selection, ())
    ]


def _by_platform(
    frame: pandas.DataFrame, across: Callable[[pandas.DataFrame], Any], columns: Sequence[str]
) -> list[Curve]:
    return [
        curve(platform.title(), COLOURS[platform], across(rows), rows, columns)
        for platform, rows in frame.groupby("platform", sort=False)
        if rows[columns[0]].notna().any()
    ]
