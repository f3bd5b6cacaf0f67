"""One HTML page about a catalogue, with everything that it shows inside it."""

import base64
import io
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas
import shapely
from matplotlib.figure import Figure
from PIL import Image

from cloudtracks.analysis import wording
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.change import compare_periods
from cloudtracks.analysis.effects import cloud_effects, has_clouds
from cloudtracks.analysis.files import output
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.plots import PLOTS
from cloudtracks.analysis.plots.density import land_mask
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.tracks import gather, read_ledger, track_months
from cloudtracks.analysis.trends import rates
from cloudtracks.dates import Day, period

MAP_TRACKS = 30_000

_MOST_READ = 400_000
_MAP_TOLERANCE_DEGREES = 0.03
_LAND_COLUMNS = 3600
_SHOWN = ["track_id", "time", "length_km", "width_km", "score", "head_stop", "tail_stop"]


def write_report(
    catalogue: Catalogue,
    out: str | Path,
    day: Day = GLOBAL_SULPHUR_RULE,
    baseline_years: int | None = None,
    **options: Any,
) -> None:
    """Write one self-contained HTML page: changes, plots, coverage, provenance and a map of the tracks.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        out: The page's file or s3:// address. One that has been edited is never replaced.
        day: The date to give the change at, if there are looks on both sides of it.
        baseline_years: How many years before `day` to compare with, as in `compare`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Example:
        ```python
        write_report("catalogue", "report.html", regions="ne-pacific")
        ```
    """
    selection, day = Basis.of(catalogue, **options), period(day)[0]
    with output(out) as file:
        ledger = read_ledger(selection, ["time", "status", "n_tracks"])
        scanned = ledger["time"][ledger["status"] == "ok"]
        sheets = {"years": wording.rate_sheet(rates(selection, "year"), selection)}
        names = [name for name in PLOTS if name != "clouds" or has_clouds(selection)]
        figures = {name: _picture(PLOTS[name](selection)) for name in names}
        if "clouds" in figures:
            sheets["clouds"] = wording.effect_sheet(cloud_effects(selection), selection)
        if len(scanned) and scanned.min().date() < day <= scanned.max().date():
            periods = Periods.around(selection, day, baseline_years)
            changes = [compare_periods(periods)]
            if selection.by_default and len(selection.scanned) > 1:
                changes.append(compare_periods(periods, "region"))
            sheets["change"] = wording.change_sheet(pandas.concat(changes), periods)
        count = len(gather(selection, ["score"]))
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("cloudtracks.analysis", "page"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        page = pages.get_template("report.html").render(
            selection=selection,
            about=selection.description,
            version=version("cloudtracks"),
            day=day,
            span=(scanned.min(), scanned.max()) if len(scanned) else None,
            statuses=ledger["status"].value_counts().to_dict(),
            count=count,
            sheets=sheets,
            figures=figures,
            tracks=_map_tracks(selection, count),
            land=_land(),
        )
        file.write_text(page, encoding="utf-8")


def _map_tracks(selection: Selection, count: int) -> list[list[Any]]:
    """A random sample, from a random sample of the files if there are many tracks."""
    rng, months = np.random.default_rng(0), track_months(selection)
    if count > _MOST_READ:
        months = [
            months[index] for index in rng.permutation(len(months))[: -(-len(months) * _MOST_READ // count)]
        ]
    tracks = gather(selection, [*_SHOWN, "geometry"], months)
    tracks = tracks.take(rng.permutation(len(tracks))[:MAP_TRACKS]).sort_by("time")
    shapes = shapely.simplify(
        shapely.from_wkb(tracks["geometry"]), _MAP_TOLERANCE_DEGREES, preserve_topology=False
    )
    parts, owners = shapely.get_parts(shapes, return_index=True)
    points, part = shapely.get_coordinates(parts, return_index=True)
    rows: list[list[Any]] = [
        [
            name,
            f"{time:%Y-%m-%d %H:%M}",
            round(length),
            width and round(width, 1),
            round(score, 2),
            head,
            tail,
            [],
        ]
        for name, time, length, width, score, head, tail in zip(
            *tracks.select(_SHOWN).to_pydict().values(), strict=True
        )
    ]
    hundredths = np.split(np.rint(100 * points).astype(int), np.flatnonzero(np.diff(part)) + 1)
    for owner, line in zip(owners, hundredths, strict=False):
        rows[owner][-1].append(line.ravel().tolist())
    return rows


def _picture(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png")
    return _data_address(content)


def _land() -> str:
    image = Image.fromarray(land_mask((-180, 180, -90, 90), _LAND_COLUMNS)[::-1].view(np.uint8)).convert("P")
    image.putpalette([234, 242, 248, 216, 210, 196])
    image.save(content := io.BytesIO(), "PNG", bits=1)
    return _data_address(content)


def _data_address(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
