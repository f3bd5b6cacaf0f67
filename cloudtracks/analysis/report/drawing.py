"""Any `Chart`, drawn with Bokeh.

Bokeh draws only what has axes. Titles, legends and colour scales are left to the page, where they wrap.
"""

import base64
import io
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas
from bokeh import models
from bokeh.core.properties import value
from bokeh.embed import json_item
from bokeh.plotting import figure
from matplotlib.colors import to_hex
from PIL import Image, ImageColor

from cloudtracks.analysis.charts.parts import (
    COLOURS,
    LAND,
    MARK,
    THIN,
    Curve,
    Extent,
    MapPanel,
    Panel,
    degrees,
    land_mask,
)
from cloudtracks.lines import runs

# Pixels around a map's frame. They are fixed, so that the page can give the frame its true shape.
MAP_BORDERS = {"top": 8, "right": 16, "bottom": 28, "left": 46}
# Each layer's colour and width.
TRACK_LAYERS = {"tracks": ("#12335c", 1), "pictured": ("#0a9b8e", 2.5), "picked": ("#e4572e", 4)}

_FRAME_HEIGHT = 220
_FONT = "12px"
_LAND_COLUMNS, _WORLD_COLUMNS = 1200, 3600


@dataclass(frozen=True)
class Drawn:
    """`plot` is what BokehJS embeds. `keys` are the legend's swatch styles, colours and labels.

    A map has the `aspect` of its frame, and a scale of `palette` from the first of `ends` to the last.
    """

    plot: Any
    keys: list[tuple[str, str, str]]
    aspect: float = 0
    palette: list[str] = field(default_factory=list)
    ends: list[str] = field(default_factory=list)


def draw(panel: Panel | MapPanel) -> Drawn | None:
    if isinstance(panel, MapPanel):
        return _draw_map(panel)
    return _draw_curves(panel) if panel.curves else None


def draw_track_map() -> Any:
    """The land, three times round the globe, under empty layers that map.js fills."""
    plot = _map_figure((-540, 540, -360, 360))
    plot.background_fill_color = "#eaf2f8"
    land = _land_picture((-180, 180, -90, 90), _WORLD_COLUMNS)
    plot.image_url(value(land), "west", 90, 360, 180, source={"west": [-540, -180, 180]})
    for name, (colour, width) in TRACK_LAYERS.items():
        plot.multi_line("xs", "ys", source={"xs": [], "ys": []}, color=colour, line_width=width, name=name)
    return json_item(plot)


def _map_figure(extent: Extent) -> figure:
    """An empty map that fills its element."""
    borders: dict[str, Any] = {f"min_border_{side}": pixels for side, pixels in MAP_BORDERS.items()}
    plot = _figure(x_range=extent[:2], y_range=extent[2:], sizing_mode="stretch_both", **borders)
    labels = (
        {lon: degrees((lon + 180) % 360 - 180, "WE") for lon in range(extent[0], extent[1] + 1)},
        {lat: degrees(lat, "SN") if abs(lat) <= 90 else "" for lat in range(extent[2], extent[3] + 1)},
    )
    for axis, own in zip((plot.xaxis, plot.yaxis), labels, strict=True):
        axis.ticker = models.AdaptiveTicker(
            mantissas=[1, 2, 3, 6], min_interval=1, max_interval=60, desired_num_ticks=5, num_minor_ticks=0
        )
        axis.major_label_overrides = own
    plot.outline_line_color = THIN
    return plot


def _land_picture(extent: Extent, columns: int) -> str:
    """A data address of the land, with the sea left clear."""
    image = Image.fromarray(land_mask(extent, columns)[::-1].view(np.uint8)).convert("P")
    image.putpalette(ImageColor.getrgb(LAND) * 2)
    image.save(content := io.BytesIO(), "PNG", bits=1, transparency=0)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def _figure(**options: Any) -> figure:
    plot = figure(tools="", toolbar_location=None, **options)
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = COLOURS["both"], 0.1
    plot.axis.major_label_text_font_size, plot.axis.minor_tick_line_color = _FONT, None
    plot.axis.major_label_policy = models.NoOverlap(min_distance=10)
    return plot


def _draw_map(panel: MapPanel) -> Drawn:
    west, east, south, north = panel.extent
    plot, keys = _map_figure(panel.extent), []
    place: dict[str, Any] = {"x": west, "y": south, "dw": east - west, "dh": north - south}
    values = panel.values.astype("f4")
    if panel.thin is not None and panel.thin.any():
        values[panel.thin] = np.nan
        grey = models.LinearColorMapper(palette=["#00000000", THIN], low=0, high=1)
        plot.image([panel.thin.astype("u1")], color_mapper=grey, **place)
        keys.append(("steps", THIN, "too little seen"))
    palette = [to_hex(colour) for colour in panel.colours(np.linspace(0, 1, 33))]
    low, high = map(float, panel.limits)
    mapper = models.LinearColorMapper(palette=palette, low=low, high=high, nan_color="#00000000")
    cells = plot.image([values], color_mapper=mapper, **place)
    plot.add_tools(models.HoverTool(renderers=[cells], tooltips="@image{0,0.[00]}"))
    land = _land_picture(panel.extent, _LAND_COLUMNS)
    plot.image_url([land], west, north, east - west, north - south)
    if len(panel.dots):
        size = 7 if east - west < 120 else 4
        plot.scatter(*panel.dots.T, size=size, color="black", line_color="white", line_width=size / 6)
    if len(panel.outlines):
        xs, ys = ([line[:, axis].astype("f4") for line in panel.outlines] for axis in (0, 1))
        plot.multi_line(xs, ys, color="black", line_width=1.5)
    ends = [_number(end) for end in (low, (low + high) / 2, high)]
    ends[0], ends[-1] = (
        "≤ " * bool((values < low).any()) + ends[0],
        "≥ " * bool((values > high).any()) + ends[-1],
    )
    return Drawn(json_item(plot), keys, 1 / panel.shape, palette, ends)


def _draw_curves(panel: Panel) -> Drawn:
    bottom, top = map(float, panel.y_range or _y_range(panel))
    panel = replace(panel, y_range=(bottom, top))
    plot = _figure(
        x_axis_type="datetime" if panel.curves[0].x.dtype.kind == "M" else "linear",
        y_range=(bottom, top),
        frame_height=_FRAME_HEIGHT,
        sizing_mode="stretch_width",
        min_border_left=MAP_BORDERS["left"],
        min_border_right=MAP_BORDERS["right"],
        min_border_top=MAP_BORDERS["top"],
        outline_line_color=None,
    )
    if panel.x_range:
        plot.x_range = models.Range1d(*map(_place, panel.x_range))
    plot.yaxis.formatter = models.NumeralTickFormatter(format="0,0.[0000]")
    if panel.ticks:
        labels = {_place(x): label for x, label in panel.ticks.items()}
        plot.xaxis.ticker, plot.xaxis.major_label_overrides = list(labels), labels
    if panel.zero:
        plot.add_layout(models.Span(location=0, dimension="width", line_color=COLOURS["both"]))
    keys: list[tuple[str, str, str]] = [(c.style, c.colour, c.label) for c in panel.curves if c.label]
    for x, label in panel.marks:
        plot.add_layout(
            models.Span(location=_place(x), dimension="height", line_color=MARK, line_dash="dashed")
        )
        if label:  # Labels on the lines would run into each other on a phone.
            dated = not pandas.api.types.is_number(x)
            keys.append(("mark", MARK, f"{pandas.Timestamp(x):%Y-%m-%d}: {label}" if dated else label))

    hovered = [_draw_curve(plot, curve, panel) for curve in panel.curves]
    plot.add_tools(models.HoverTool(renderers=hovered, tooltips="@text"))
    inset = 4 * (top - bottom) / _FRAME_HEIGHT
    for curve in panel.curves:
        ends = (("inverted_triangle", bottom + inset), ("triangle", top - inset))
        for xs, (marker, y) in zip(panel.cut_off(curve), ends, strict=True):
            if len(xs):
                plot.scatter(_places(xs), y, marker=marker, size=9, color=curve.colour, name="cut off")
                keys.append(("cut", COLOURS["both"], "runs off the axes"))
    return Drawn(json_item(plot), list(dict.fromkeys(keys)))


def _draw_curve(plot: figure, curve: Curve, panel: Panel) -> Any:
    """Returns the renderer that shows the numbers under the pointer."""
    bottom, top = panel.y_range or (0, 1)
    x, far = _places(curve.x), 100 * (top - bottom)  # A canvas cannot draw to infinity.
    low, high = (np.clip(edge, bottom - far, top + far) for edge in (curve.low, curve.high))
    data: dict[str, Any] = {"x": x, "y": curve.y.astype(float), "text": _texts(curve, panel)}
    source = models.ColumnDataSource(data)
    if curve.style == "steps":
        source.data.update(low=low, high=high, next=np.append(x[1:], np.nan))
        return plot.quad("x", "next", "high", "low", source=source, color=curve.colour, line_color=None)
    if curve.style == "line":
        for start, stop in runs(np.isfinite(curve.low)):
            plot.varea(x[start:stop], low[start:stop], high[start:stop], color=curve.colour, alpha=0.18)
        plot.line("x", "y", source=source, color=curve.colour, line_width=1.3)
    bars, points = curve.barred, curve.style == "points"
    if bars.any():
        look: dict[str, Any] = {
            "color": curve.colour,
            "line_width": curve.bar_width,
            "alpha": 1 if points else 0.4,
        }
        plot.segment(x[bars], low[bars], x[bars], high[bars], **look)
    size = max(7, curve.bar_width + 3) if points else 3 if np.isfinite(curve.y).sum() > 40 else 5
    fill = "white" if curve.bar_width > 3 else curve.colour
    return plot.scatter(
        "x", "y", source=source, size=size, color=curve.colour, fill_color=fill, hit_dilation=2
    )


def _texts(curve: Curve, panel: Panel) -> list[str]:
    texts = []
    numbered = bool(panel.ticks) and all(isinstance(tick, int) for tick in panel.ticks)
    for x, y, low, high in zip(curve.x, curve.y, curve.low, curve.high, strict=True):
        # Points that share a whole-numbered tick stand side by side.
        at = round(x) if curve.style == "points" and numbered else x
        place = x.astype("datetime64[M]") if curve.x.dtype.kind == "M" else panel.ticks.get(at, f"{at:g}")
        if curve.style == "steps":
            amount = _number(high - low)
        else:
            amount = _number(y) + (f" ({_number(low)} to {_number(high)})" if np.isfinite(low) else "")
        texts.append(f"{curve.label} {place}: {amount}".strip())
    return texts


def _y_range(panel: Panel) -> tuple[float, float]:
    values = np.concatenate([np.ravel([curve.y, curve.low, curve.high]) for curve in panel.curves])
    values = values[np.isfinite(values)]
    if panel.zero or not len(values):
        values = np.append(values, 0)
    margin = 0.06 * np.ptp(values) or 1
    stacked = any(curve.style == "steps" for curve in panel.curves)
    return values.min() - margin * (not stacked), values.max() + margin


def _places(xs: np.ndarray) -> np.ndarray:
    """Bokeh counts time in milliseconds."""
    return xs.astype("datetime64[ms]").astype(float) if xs.dtype.kind == "M" else xs.astype(float)


def _place(x: Any) -> float:
    return float(x) if pandas.api.types.is_number(x) else pandas.Timestamp(x).value / 1e6


def _number(number: float) -> str:
    return format(number, "z,.0f" if abs(number) >= 100 else "z.3g")
