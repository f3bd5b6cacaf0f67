"""What every figure shares."""

import io
from typing import Any

import numpy as np
import pandas
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.periods import Rule
from cloudtracks.analysis.selection import Selection

COLOURS = {"terra": "#c4622d", "aqua": "#2a6f97", "both": "#22303c"}
GREY = "#8a949e"


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been used."""
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def new_figure(
    selection: Selection,
    title: str,
    size: tuple[float, float],
    rows: int = 1,
    columns: int = 1,
    **layout: Any,
) -> tuple[Figure, np.ndarray]:
    """A figure that says whether its data is simulated, and its rows of axes."""
    figure = _Figure(size, dpi=110, layout="constrained")
    figure.suptitle(plain(f"SIMULATED  {title}" if selection.description.holds_simulated_data else title))
    if isinstance(selection, Basis) and (warnings := selection.warnings):
        # The first sentence of each says what is left out.
        figure.supxlabel("   ".join(text.split(". ")[0] + "." for text in warnings), fontsize=8, wrap=True)
    axes = figure.subplots(rows, columns, squeeze=False, **layout)
    for one in axes.flat:
        one.spines[["top", "right"]].set_visible(False)
        one.grid(color="#e4e7ea", linewidth=0.6)
        one.set_axisbelow(True)
    return figure, axes


def plain(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def say(axes: Axes, text: str) -> None:
    """In place of a plot that there is nothing to draw in."""
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=GREY)
    axes.set_yticks([])


def legend(axes: Axes) -> None:
    """Above the axes, where it hides nothing."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=5, frameon=False, borderaxespad=0)


def units_label(selection: Selection) -> str:
    return selection.units.replace(" per ", " per\n")


def degrees(value: float, sides: str) -> str:
    return f"{abs(value):g}°{sides[int(value > 0)] if value % 180 else ''}"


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
