"""Draw a chart with Matplotlib, for print."""

import io
import textwrap
from typing import Any

import numpy as np
import pandas
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cloudtracks.analysis.charts.parts import (
    COLOURS,
    GREY,
    LAND,
    MARK,
    THIN,
    Chart,
    Curve,
    MapPanel,
    Panel,
    degrees,
    land_mask,
)

_WIDTH = 11
_LAND_PIXELS = 1200
_LABEL_LETTERS, _FOOT_LETTERS_PER_INCH = 30, 15


class Plot(Figure):
    """A Matplotlib figure, with the `numbers` that it shows."""

    numbers: pandas.DataFrame

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been used."""
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def new_figure(title: str, simulated: bool, size: tuple[float, float], numbers: pandas.DataFrame) -> Plot:
    figure = Plot(size, dpi=110, layout="constrained")
    figure.suptitle(_plain(f"SIMULATED  {title}" if simulated else title))
    figure.numbers = numbers
    return figure


def draw(chart: Chart) -> Plot:
    rows, title = -(-len(chart.panels) // chart.columns), f"{chart.title}\n{chart.period}"
    width, height = float(_WIDTH), 3.0 * rows
    if rows and isinstance(first := chart.panels[0], MapPanel):
        across = min(_WIDTH / chart.columns - 1.6, 6 / first.shape)
        width, height = max(chart.columns * (across + 1.6), 8), rows * (across * first.shape + 0.5)
    figure = new_figure(title, chart.simulated, (width, max(height, 0.6) + 1.1), chart.numbers)
    # The first sentence of each note says what is left out.
    foot = " ".join([chart.caption, *(f"{note.split('. ')[0].rstrip('.')}." for note in chart.notes)])
    if foot.strip():
        figure.supxlabel(
            _plain(textwrap.fill(foot.replace("`", ""), int(_FOOT_LETTERS_PER_INCH * width))), fontsize=8.5
        )
    if not rows:
        figure.text(0.5, 0.4, _plain(chart.instead), ha="center", va="center", color=COLOURS["both"])
    for number, panel in enumerate(chart.panels, 1):
        axes = figure.add_subplot(rows, chart.columns, number)
        axes.set_title(_plain(panel.title), loc="left", fontsize=10)
        _draw_map(figure, axes, panel) if isinstance(panel, MapPanel) else _draw_panel(axes, panel)
    return figure


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7ea", linewidth=0.6)
    axes.set_axisbelow(True)


def legend(axes: Axes) -> None:
    """Above the axes, where it hides nothing."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=5, frameon=False, borderaxespad=0)


def _plain(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def _draw_panel(axes: Axes, panel: Panel) -> None:
    if not panel.curves:
        axes.set_axis_off()
        text = _plain(panel.instead)
        axes.text(0.5, 0.5, textwrap.fill(text, 45), transform=axes.transAxes, ha="center", color=GREY)
        return
    tidy(axes)
    axes.set(xlabel=panel.x_label, ylabel=textwrap.fill(panel.y_label, _LABEL_LETTERS))
    for curve in panel.curves:
        _draw_curve(axes, curve)
    for curve in panel.curves:
        for x, edge, marker in zip(panel.cut_off(curve), (0.012, 0.988), "v^", strict=True):
            style: dict[str, Any] = {"color": curve.colour, "markersize": 4, "clip_on": False}
            if len(x):
                axes.plot(x, np.full(len(x), edge), marker, transform=axes.get_xaxis_transform(), **style)
    if panel.x_range:
        axes.set_xlim(*panel.x_range)
    if panel.y_range:
        axes.set_ylim(*panel.y_range)
    elif panel.curves[0].style == "steps":
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if panel.ticks:
        axes.set_xticks(list(panel.ticks), [_plain(text) for text in panel.ticks.values()])
    elif panel.curves[0].x.dtype.kind == "M":
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    if panel.zero:
        axes.axhline(0, color=COLOURS["both"], linewidth=0.7)
    for at, label in panel.marks:
        axes.axvline(at, color=MARK, linestyle="--", linewidth=0.9)
        place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        if label:
            axes.annotate(label, (at, 1), (3, -2), rotation=90, va="top", fontsize=8, color=MARK, **place)
    if any(curve.label for curve in panel.curves):
        # Beside a title there is no room above a narrow panel.
        axes.legend(frameon=False) if len(panel.title) > 20 else legend(axes)


def _draw_curve(axes: Axes, curve: Curve) -> None:
    x, colour, label, barred = curve.x, curve.colour, _plain(curve.label), curve.barred
    if curve.style == "steps":
        axes.fill_between(x, curve.low, curve.high, step="post", color=colour, linewidth=0, label=label)
    elif curve.style == "points":
        axes.plot(x, curve.y, "o", color=colour, label=label, zorder=4, markersize=4 + curve.bar_width)
        axes.vlines(
            x[barred], curve.low[barred], curve.high[barred], colour, linewidth=curve.bar_width, zorder=3
        )
    else:
        axes.plot(
            x, curve.y, "o-", color=colour, label=label, linewidth=1.1, markersize=2 if len(x) > 40 else 4
        )
        axes.fill_between(x, curve.low, curve.high, color=colour, alpha=0.18, linewidth=0)
        axes.vlines(x[barred], curve.low[barred], curve.high[barred], colour, alpha=0.4)


def _draw_map(figure: Figure, axes: Axes, panel: MapPanel) -> None:
    placed: dict[str, Any] = {"origin": "lower", "extent": panel.extent}
    cells: dict[str, Any] = placed | {"interpolation": "none"}
    if panel.thin is not None:
        axes.imshow(np.where(panel.thin, 0, np.nan), ListedColormap([THIN]), **cells)
    low, high = panel.limits
    image = axes.imshow(panel.values, panel.colours, vmin=low, vmax=high, **cells)
    beyond: Any = ("neither", "min", "max", "both")[
        (panel.values < low).any() + 2 * (panel.values > high).any()
    ]
    figure.colorbar(image, ax=axes, label=textwrap.fill(panel.label, 48), extend=beyond, shrink=0.85)
    land = land_mask(panel.extent, _LAND_PIXELS)
    axes.imshow(np.where(land, 0, np.nan), ListedColormap([LAND]), **cells)
    if land.any() and not land.all():
        axes.contour(land, [0.5], colors="#55595e", linewidths=0.4, **placed)
    for outline in panel.outlines:
        axes.plot(*outline.T, color="black", linewidth=1)
    across = panel.extent[1] - panel.extent[0]
    size = float(np.clip(600 / across * min(1, 100 / max(len(panel.dots), 1)) ** 0.5, 2, 7))
    axes.plot(
        *panel.dots.T, "o", color="black", markeredgecolor="white", markeredgewidth=0.4, markersize=size
    )
    axes.set(xlim=panel.extent[:2], ylim=panel.extent[2:], aspect=panel.stretch)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 6, 10]))
    axes.xaxis.set_major_formatter(lambda x, _: degrees((x + 180) % 360 - 180, "WE"))
    axes.yaxis.set_major_formatter(lambda y, _: degrees(y, "SN"))
