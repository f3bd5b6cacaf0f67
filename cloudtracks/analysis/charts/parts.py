"""What a chart shows, apart from how it is drawn: `plots` draws it for print, and the report for a screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas

from cloudtracks.ocean import is_ocean

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

COLOURS = {"terra": "#c4622d", "aqua": "#2a6f97", "both": "#22303c"}
GREY, MARK, THIN, LAND = "#8a949e", "#5b3f8c", "#b9bec4", "#ded9cc"

# West, east, south and north. Longitudes may run on past 180°.
type Extent = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Curve:
    """`x` holds numbers or datetime64. A NaN in `y` was not observed, and breaks a line.

    A line has a band from `low` to `high`, and points have bars. Steps are filled from `low` to `high`,
    from each x to the next. A curve with no label stays out of the legend.
    """

    label: str
    colour: str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    style: Literal["line", "points", "steps"] = "line"
    bar_width: float = 2

    @property
    def barred(self) -> np.ndarray:
        """Which intervals are drawn as bars: those of points, and on a line one that has no neighbour."""
        known = np.pad(np.isfinite(self.low), 1)
        return known[1:-1] & ((self.style == "points") | (~known[:-2] & ~known[2:]))


@dataclass(frozen=True, eq=False)
class Panel:
    """`ticks` name places on the x axis, and `marks` are labelled upright lines. `zero` draws y = 0.

    With no curves, `instead` says why.
    """

    title: str
    y_label: str
    curves: Sequence[Curve]
    x_label: str = ""
    x_range: tuple[Any, Any] | None = None
    y_range: tuple[float, float] | None = None
    ticks: Mapping[Any, str] = field(default_factory=dict)
    marks: Sequence[tuple[Any, str]] = ()
    zero: bool = False
    instead: str = "Too little was observed."

    def cut_off(self, curve: Curve) -> tuple[np.ndarray, np.ndarray]:
        """Each x at which a curve or its interval runs off the bottom, and off the top, to be marked."""
        bottom, top = self.y_range or (-np.inf, np.inf)
        return curve.x[np.fmin(curve.low, curve.y) < bottom], curve.x[np.fmax(curve.high, curve.y) > top]


@dataclass(frozen=True, eq=False)
class MapPanel:
    """Rows of `values` run from the south, and fill the `extent`. `palette` is Matplotlib's name for one,
    or a colour like #56b4e9 to shade from light to dark.

    `thin` cells were seen too little to colour. `dots` are lon and lat, and `outlines` are lines of them.
    """

    title: str
    label: str
    extent: Extent
    values: np.ndarray
    limits: tuple[float, float]
    palette: str
    thin: np.ndarray | None = None
    dots: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    outlines: Sequence[np.ndarray] = ()

    @property
    def colours(self) -> "Colormap":
        from matplotlib import colormaps, colors

        if not self.palette.startswith("#"):
            return colormaps[self.palette]
        # The lightest is not white, which is a cell that was not seen.
        colour = np.array(colors.to_rgb(self.palette))
        return colors.LinearSegmentedColormap.from_list("shades", [0.8 + 0.2 * colour, colour, 0.35 * colour])

    @property
    def stretch(self) -> float:
        """How much longer a degree of latitude is than one of longitude, in the middle."""
        return float(1 / np.cos(np.radians(sum(self.extent[2:]) / 2)))

    @property
    def shape(self) -> float:
        """Its height over its width."""
        west, east, south, north = self.extent
        return (north - south) * self.stretch / (east - west)


@dataclass(frozen=True, eq=False)
class Chart:
    """`period` gives the days that were observed, and `numbers` are what is drawn.

    `columns` of panels stand side by side where there is room. `caption` says how to read them, and `notes`
    what they leave out. With no panels, `instead` is the one sentence that stands for the chart.
    """

    title: str
    period: str
    panels: Sequence[Panel | MapPanel]
    numbers: pandas.DataFrame
    caption: str = ""
    columns: int = 1
    notes: Sequence[str] = ()
    simulated: bool = False
    instead: str = ""


def land_mask(extent: Extent, columns: int) -> np.ndarray:
    """Rows run from the south."""
    west, east, south, north = extent
    step = (east - west) / columns
    lon, lat = np.arange(west + step / 2, east, step), np.arange(south + step / 2, north, step)
    return ~is_ocean(*np.meshgrid(((lon + 180) % 360 - 180).astype("f4"), lat.astype("f4")))


def degrees(value: float, sides: str) -> str:
    return f"{abs(value):g}°{sides[int(value > 0)] if value % 180 else ''}"
