"""What the page shows of a scene: its picture at a chosen contrast, and the Bokeh plot that holds it."""

from typing import Any, Literal

import cv2
import numpy as np
from bokeh import models
from bokeh.embed import json_item
from pydantic import BaseModel, Field

from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.scene import Flag, Scene

_DIMMED = 0.45
_FITTED_PERCENTILES = (1, 99.5)
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_DARK = "#10151a"


class Look(BaseModel):
    """`fit` is the left, top, right and bottom of the pixels to stretch the physical channels to."""

    granule_id: str = Field(pattern=r"^M[OY]D021KM\.A\d{7}\.\d{4}$")
    channel: Literal["composite", "green"] = "composite"
    contrast: float = Field(default=0, ge=-1, le=3)
    brightness: float = Field(default=0, ge=-1, le=1)
    fit: tuple[int, int, int, int] | None = None


def picture_of(scene: Scene, look: Look) -> bytes:
    """A JPEG, in which the pixels where no track is sought are dimmed."""
    valid = scene.mask(Flag.VALID)
    planes = list(cv2.split(scene.image))
    colours = [1] if look.channel == "green" else [2, 1, 0]
    if look.fit:
        left, top, right, bottom = (max(edge, 0) for edge in look.fit)
        for colour in colours:
            fitted = _fitted(scene.channels[colour], valid, np.s_[top:bottom, left:right])
            planes[colour] = planes[colour] if fitted is None else fitted
    greys = 128 + (np.arange(256) - 128 + 128 * look.brightness) * 2**look.contrast
    image = cv2.LUT(cv2.merge([planes[colour] for colour in colours]), greys.clip(0, 255).astype(np.uint8))
    shown = cv2.copyTo(image, valid.view(np.uint8), cv2.convertScaleAbs(image, alpha=_DIMMED))
    return cv2.imencode(".jpg", shown, _JPEG)[1].tobytes()


def _fitted(channel: StoredChannel, valid: np.ndarray, box: tuple[slice, slice]) -> np.ndarray | None:
    """From the stored values, which hold faint contrasts that the composite's 256 levels lose."""
    levels = channel.levels[box][valid[box]]
    if not (levels := levels[levels > 0]).size:
        return None
    black, white = np.percentile(levels[:: levels.size // 50_000 + 1], _FITTED_PERCENTILES)
    greys = np.interp(np.arange(1 << 16), (black, max(white, black + 1)), (0, 255))
    return cv2.LUT(channel.levels, greys.astype(np.uint8))


def empty_plot() -> dict[str, Any]:
    """The page fills its sources. It has no border, so the page can turn the mouse's place into pixels."""

    def source(name: str, *columns: str) -> models.ColumnDataSource:
        return models.ColumnDataSource(data={column: [] for column in columns}, name=name)

    pan, zoom = models.PanTool(), models.WheelZoomTool(maintain_focus=False, zoom_on_axis=False)
    plot = models.Plot(
        x_range=models.Range1d(0, 1, name="columns"),
        y_range=models.Range1d(1, 0, name="rows"),
        toolbar=models.Toolbar(tools=[pan, zoom], active_drag=pan, active_scroll=zoom),
        toolbar_location=None,
        context_menu=None,
        sizing_mode="stretch_both",
        min_border=0,
        outline_line_color=None,
        background_fill_color=_DARK,
        border_fill_color=_DARK,
        lod_threshold=None,
    )
    plot.add_glyph(
        source("picture", "url", "w", "h"), models.ImageURL(url="url", x=-0.5, y=-0.5, w="w", h="h")
    )
    shapes = source("lines", "xs", "ys", "colour", "width", "halo", "dash")
    plot.add_glyph(
        shapes, models.MultiLine(xs="xs", ys="ys", line_color=_DARK, line_width="halo", line_alpha=0.6)
    )
    style: dict[str, Any] = {"line_color": "colour", "line_width": "width", "line_dash": {"field": "dash"}}
    plot.add_glyph(shapes, models.MultiLine(xs="xs", ys="ys", **style))
    heads = source("heads", "x", "y", "colour", "fill", "label")
    plot.add_glyph(heads, models.Scatter(size=9, line_color="colour", line_width=2, fill_color="fill"))
    label: dict[str, Any] = {"text_font_size": "12px", "text_font_style": "bold", "text_color": "colour"}
    label |= {"background_fill_color": _DARK, "background_fill_alpha": 0.7, "padding": 2}
    plot.add_glyph(heads, models.Text(text="label", x_offset=9, y_offset=-7, **label))
    draft = source("draft", "x", "y")
    plot.add_glyph(draft, models.Line(line_color=_DARK, line_width=3))
    plot.add_glyph(draft, models.Line(line_color="white", line_width=1))
    plot.add_glyph(draft, models.Scatter(marker="square", size=9, line_color=_DARK, fill_color="white"))
    return dict(json_item(plot))
