"""Rates against time, the season and the view angle."""

from typing import Any

import numpy as np
import pandas
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.periods import rules_for
from cloudtracks.analysis.plots.canvas import (
    COLOURS,
    GREY,
    legend,
    mark_rules,
    new_figure,
    plain,
    say,
    units_label,
)
from cloudtracks.analysis.selection import Catalogue
from cloudtracks.analysis.strata import regions_for
from cloudtracks.analysis.trends import rates
from cloudtracks.analysis.wording import MONTHS, VIEW_CLASSES

_RATE = ("rate", "rate_low", "rate_high")
_ANOMALY = ("anomaly_pct", "anomaly_low_pct", "anomaly_high_pct")


def plot_series(catalogue: Catalogue, **options: Any) -> Figure:
    """Monthly rates against time, with 95% intervals and the limits on sulphur in fuel.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with two panels for each region: each platform's rate, by default in km of track per million
        km² of low cloud, and the anomaly at like coverage, in percent.

    Example:
        ```python
        plot_series("catalogue", regions="ne-pacific").savefig("series.png")
        ```
    """
    selection = Basis.of(catalogue, **options)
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
    """The seasonal cycle of each platform's rate, with 95% intervals.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with two panels for each region: per million km² of ocean, and of low cloud. Together they
        tell more cloud from more responsive cloud.

    Example:
        ```python
        plot_season("catalogue").savefig("season.png")
        ```
    """
    selection = Basis.of(catalogue, **options)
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
    """The rate against the view zenith angle, in degrees.

    Ships do not know where the satellite is, so any slope here is the instrument's or the detector's.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with two panels for each region: the plain rate, and its anomaly in percent against all
        angles at the same place and month.

    Example:
        ```python
        plot_view("catalogue").savefig("view.png")
        ```
    """
    selection = Basis.of(catalogue, **options)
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


def _each_region(selection: Basis) -> list[tuple[str, Basis]]:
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
