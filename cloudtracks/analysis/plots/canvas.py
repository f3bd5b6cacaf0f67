"""What every figure shares."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cloudtracks.analysis.basis import warnings_of
from cloudtracks.analysis.selection import Selection

COLOURS = {"terra": "#c4622d", "aqua": "#2a6f97", "both": "#22303c"}
GREY = "#8a949e"


def new_figure(
    selection: Selection,
    title: str,
    size: tuple[float, float],
    rows: int = 1,
    columns: int = 1,
    **layout: Any,
) -> tuple[Figure, np.ndarray]:
    """A figure that says whether its data is simulated, and its rows of axes."""
    figure = Figure(size, dpi=110, layout="constrained")
    figure.suptitle(plain(f"SIMULATED  {title}" if selection.description.holds_simulated_data else title))
    if warnings := warnings_of(selection):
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
