"""Lay sections out as one HTML page, with Bokeh's JavaScript inside it."""

import base64
import gzip
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from shlex import quote
from typing import Any

import jinja2
from bokeh.resources import Resources
from markupsafe import Markup, escape

from cloudtracks.analysis.charts.parts import Chart
from cloudtracks.analysis.files import as_text
from cloudtracks.analysis.report import drawing
from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.wording import Sheet


@dataclass(frozen=True)
class Section:
    """`text` is paragraphs, with `code` in backticks. A chart's key names its file of numbers.

    A section with no sheet, chart or map is left out. Notes that its text has `said` are not repeated.
    """

    heading: str
    text: Sequence[str] = ()
    sheets: Sequence[Sheet] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)
    track_map: Mapping[str, Any] | None = None
    said: Sequence[str] = ()


def render(sections: Sequence[Section], selection: Selection, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cloudtracks.analysis", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    prose = partial(_prose, folder=quote(str(selection.folder)))
    pages.filters |= {"prose": prose, "packed": _packed, "thousands": "{:,}".format}
    pages.globals["drawing"] = drawing
    shown = [section for section in sections if section.sheets or section.charts or section.track_map]
    bokeh = Resources("inline", minified=True, components=["bokeh"], log_level="warn").js_raw if shown else []
    template = pages.get_template("report.html")
    return template.render(
        sections=shown, selection=selection, bokeh=bokeh, version=version("cloudtracks"), **values
    )


def _prose(text: str, folder: str) -> Markup:
    """A date or an option is kept from breaking at its hyphens. Pages are shared, so advice names no path."""
    text = re.sub(f"(--from|--out) {re.escape(folder)}", r"\1 CATALOGUE", text)
    marked = re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))
    return Markup(re.sub(r"\d{4}-\d\d-\d\d|--[a-z-]+", r'<span class="word">\g<0></span>', marked))


def _packed(chart: Chart) -> str:
    """Its numbers as CSV, to seven digits."""
    numbers = as_text(chart.numbers.drop(columns="geometry", errors="ignore"))
    text = numbers.to_csv(index=False, float_format="%.7g", lineterminator="\n")
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
