"""What the builders of charts share: the words around a chart, curves from a table, and the time axis."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.parts import COLOURS, GREY, Chart, Curve, MapPanel, Panel
from cloudtracks.analysis.periods import Periods, rules_for

EFFECT_CAPTION = "Under the strict filter, with 95% intervals. The null is the same line moved off the track."


def new_chart(
    about: Basis | Periods,
    title: str,
    panels: Sequence[Panel | MapPanel],
    numbers: pandas.DataFrame,
    **rest: Any,
) -> Chart:
    """`rest` are the other fields of a `Chart`. Its `instead` is used if no panel has anything to show."""
    selection = about.both if isinstance(about, Periods) else about
    days = selection.span(date.min, date.max)
    period = str(about) if isinstance(about, Periods) else days and f"{days[0]} to {days[1]}"
    notes = [*(about.notes if isinstance(about, Periods) else ()), *selection.warnings]
    instead = rest.pop("instead", "Too little was observed.")
    if not any(isinstance(panel, MapPanel) or panel.curves for panel in panels):
        panels, rest = [], {"instead": instead if days else "Nothing was observed in this selection."}
    numbers = pandas.DataFrame(numbers).drop(columns="geometry", errors="ignore")
    first, last = days or (None, None)
    stated = {"first_day": first, "last_day": last, **selection.provenance}
    numbers = numbers.assign(**{name: value for name, value in stated.items() if name not in numbers})
    simulated = selection.description.holds_simulated_data
    return Chart(
        title, period or "no day observed", panels, numbers, notes=notes, simulated=simulated, **rest
    )


def curve(
    label: str, colour: str, x: Any, rows: pandas.DataFrame, columns: Sequence[str], **style: Any
) -> Curve:
    """`columns` are those of the value and its two bounds."""
    y, low, high = (rows[name].to_numpy(float) for name in columns)
    return Curve(label, colour, np.asarray(x), y, low, high, **style)


def effect_curves(x: Any, rows: pandas.DataFrame) -> list[Curve]:
    """The change in tracks and its null control, from one property's rows of `cloud_effects`."""
    return [
        curve(label, colour, x, rows, [f"{column}{bound}_pct" for bound in ("", "_low", "_high")])
        for column, colour, label in (("change", COLOURS["aqua"], "tracks"), ("null", GREY, "null"))
        if rows[f"{column}_pct"].notna().any()
    ]


def range_from_zero(curves: Sequence[Curve]) -> tuple[float, float] | None:
    """One thin month's interval should not flatten the rest."""
    if not curves:
        return None
    values, highs = (
        pandas.Series(np.concatenate([getattr(c, name) for c in curves])) for name in ("y", "high")
    )
    top = np.fmin(1.6 * values.max(), np.fmax(values.max(), highs.max()))
    return 0, float(1.1 * top) or 1


def time_axis(selection: Basis, months: pandas.Series, labelled: bool = True) -> dict[str, Any]:
    """A panel's `x_range` for these months, and its `marks` for the sulphur rules within them."""
    if months.empty:
        return {}
    first, last = months.min(), months.max() + pandas.offsets.MonthBegin()
    if last - first < pandas.Timedelta(days=180):  # or the ticks would be days, which the data is not
        first, last = first - pandas.DateOffset(months=3), last + pandas.DateOffset(months=3)
    rules = [rule for rule in rules_for(selection) if first <= pandas.Timestamp(rule.day) <= last]
    return {
        "x_range": (first.to_datetime64(), last.to_datetime64()),
        "marks": [(np.datetime64(rule.day), rule.limit * labelled) for rule in rules],
    }
