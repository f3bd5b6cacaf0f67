"""Rates against time, the season and the view angle."""

from typing import Any

import numpy as np
import pandas
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cloudtracks.analysis.basis import for_rates
from cloudtracks.analysis.groups import regions_for
from cloudtracks.analysis.plots.canvas import COLOURS, GREY, legend, new_figure, plain, say, units_label
from cloudtracks.analysis.rules import Rule, rules_for
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.series import rates
from cloudtracks.analysis.wording import MONTHS, VIEW_CLASSES

_RATE = ("rate", "rate_low", "rate_high")
_ANOMALY = ("anomaly_pct", "anomaly_low_pct", "anomaly_high_pct")


def plot_series(catalogue: Catalogue, **options: Any) -> Figure:
    """For each region: each platform's monthly rate, and the anomaly at like coverage."""
    selection = for_rates(catalogue, **options)
    own = _each_region(selection)
    title = "Monthly rates with 95% intervals, and the limits on sulphur in fuel"
    figure, axes = new_figure(selection, title, (11, 0.5 + 5.5 * len(own)), 2 * len(own), sharex=True)
    for (name, region), (upper, lower) in zip(own, axes.reshape(-1, 2), strict=True):
        monthly, together, yearly = (rates(region, by) for by in (["month", "platform"], "month", "year"))
        upper.set_title(name, loc="left")
        upper.set_ylabel(units_label(selection))
        lower.set_ylabel("like for like: against the same\nmonths and coverage (%)")
        _by_platform(upper, monthly, lambda rows: rows["month"] + pandas.Timedelta(days=14), _RATE)
        if together["anomaly_pct"].notna().any() or yearly["anomaly_pct"].notna().any():
            _curve(lower, together["month"] + pandas.Timedelta(days=14), together, _ANOMALY, GREY, "months")
            years = yearly.dropna(subset="anomaly_pct")
            middles = pandas.to_datetime([f"{year}-07-01" for year in years["year"]])
            _bars(lower, middles, years, _ANOMALY, COLOURS["both"], "years")
            lower.axhline(0, color=COLOURS["both"], linewidth=0.7)
            bounds = [together["anomaly_pct"].abs().quantile(0.98), years["anomaly_high_pct"].median(), 20]
            reach = 1.5 * np.nanmax(bounds)
            lower.set_ylim(-min(reach, 100), reach)
            legend(lower)
        else:
            say(lower, "This needs enough tracks in the same months of two years.")
        if len(monthly):
            rules = rules_for(region)
            mark_rules(upper, monthly["month"], rules, labelled=True)
            mark_rules(lower, monthly["month"], rules)
    return figure


def plot_season(catalogue: Catalogue, **options: Any) -> Figure:
    """Under both denominators, which tells more cloud from more responsive cloud."""
    selection = for_rates(catalogue, **options)
    own = _each_region(selection)
    title = "The seasonal cycle, with 95% intervals"
    figure, axes = new_figure(selection, title, (11, 0.5 + 3.3 * len(own)), len(own), 2)
    for (name, region), row in zip(own, axes, strict=True):
        for one, per in zip(row, ("ocean", "low-cloud"), strict=True):
            chosen = region.changed(per=per)
            _by_platform(one, rates(chosen, ["season", "platform"]), lambda rows: rows["season"], _RATE)
            one.set_title(name, loc="left")
            one.set(ylabel=units_label(chosen), xlim=(0.5, 12.5))
            one.set_xticks(range(1, 13), MONTHS)
    return figure


def plot_view(catalogue: Catalogue, **options: Any) -> Figure:
    """Ships do not know where the satellite is, so any slope here is the instrument's or the detector's."""
    selection = for_rates(catalogue, **options)
    own = _each_region(selection)
    title = "View-angle bias, with 95% intervals"
    figure, axes = new_figure(selection, title, (11, 0.5 + 3.3 * len(own)), len(own), 2)
    for (name, region), row in zip(own, axes, strict=True):
        frame = rates(region, ["view", "platform"])
        labels = units_label(selection), "against all angles at the\nsame place and month (%)"
        for one, columns, label in zip(row, (_RATE, _ANOMALY), labels, strict=True):
            _by_platform(one, frame, lambda rows: rows["view_class"], columns)
            one.set_title(name, loc="left")
            one.set(ylabel=label, xlabel="view zenith angle", xlim=(-0.3, 3.3))
            one.set_xticks(range(len(VIEW_CLASSES)), VIEW_CLASSES)
    return figure


def mark_rules(axes: Axes, months: pandas.Series, rules: list[Rule], labelled: bool = False) -> None:
    """Set a time axis to these months, and mark the rules within them."""
    first, last = months.min(), months.max() + pandas.offsets.MonthBegin()
    if last - first < pandas.Timedelta(days=180):  # or the ticks would be days, which the data is not
        first, last = first - pandas.DateOffset(months=3), last + pandas.DateOffset(months=3)
    axes.set_xlim(first, last)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    for rule in rules:
        if first <= pandas.Timestamp(rule.day) <= last:
            at = float(dates.date2num(rule.day))
            axes.axvline(at, color="#5b3f8c", linestyle="--", linewidth=0.9)
            if labelled:
                place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
                style: dict[str, Any] = {"rotation": 90, "va": "top", "fontsize": 8, "color": "#5b3f8c"}
                axes.annotate(rule.limit, (at, 1), (3, 0), **place, **style)


def _each_region(selection: Selection) -> list[tuple[str, Selection]]:
    return [
        (plain(region.name) if selection.regions else "", selection.changed(regions=[region]))
        for region in regions_for(selection, ())
    ]


def _by_platform(axes: Axes, frame: pandas.DataFrame, across: Any, columns: tuple[str, str, str]) -> None:
    if frame[columns[0]].isna().all():
        say(axes, "Too little was observed.")
        return
    for platform, rows in frame.groupby("platform", sort=False):
        if rows[columns[0]].notna().any():
            _curve(axes, across(rows), rows, columns, COLOURS[platform], platform.title())
    # One thin month's interval should not flatten the rest.
    highest = frame[columns[0]].max()
    if columns == _RATE:
        axes.set_ylim(
            0, 1.1 * np.fmin(1.6 * highest, np.fmax(highest, frame[columns[2]].quantile(0.95))) or None
        )
    legend(axes)


def _curve(
    axes: Axes, x: Any, rows: pandas.DataFrame, columns: tuple[str, ...], colour: str, label: str
) -> None:
    """A month that was not observed breaks the line, and one that stands alone gets a bar."""
    value, low, high = (rows[name].to_numpy() for name in columns)
    axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    axes.plot(
        x, value, color=colour, label=label, linewidth=1.1, marker="o", markersize=2 if len(x) > 40 else 4
    )
    bounded = np.pad(np.isfinite(low), 1)
    alone = bounded[1:-1] & ~bounded[:-2] & ~bounded[2:]
    axes.vlines(np.asarray(x)[alone], low[alone], high[alone], color=colour, alpha=0.4)


def _bars(
    axes: Axes, x: Any, rows: pandas.DataFrame, columns: tuple[str, ...], colour: str, label: str
) -> None:
    value, low, high = (rows[name].to_numpy() for name in columns)
    axes.vlines(x, low, high, color=colour, linewidth=2, zorder=3)
    axes.plot(x, value, "o", color=colour, label=label)
