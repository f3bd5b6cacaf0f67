"""The results of `cloudtracks ships` as people read them: sheets and charts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.framing import (
    EFFECT_CAPTION,
    curve,
    effect_curves,
    new_chart,
    range_from_zero,
)
from cloudtracks.analysis.charts.parts import COLOURS, Chart, Panel
from cloudtracks.analysis.effects import cloud_effects, has_clouds
from cloudtracks.analysis.ships.rows import has_ships, outdated
from cloudtracks.analysis.ships.statistics import FEWEST, chance_matches, link_changes, ship_shares
from cloudtracks.analysis.wording import (
    PROPERTIES,
    Sheet,
    cautions_for,
    effect_sheet,
    marked,
    number_text,
    span_text,
)

_MEASURES = {"width_km": "width (km)", "contrast": "contrast in the green channel"}
_SHARE = ("share_pct", "share_low_pct", "share_high_pct")
_BLUE = COLOURS["aqua"]


@dataclass(frozen=True)
class ShipResults:
    """Each by name, in the order in which to show them. None of them names a ship."""

    sheets: dict[str, Sheet] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)


def ship_results(selection: Basis) -> ShipResults:
    """Those that the selection has data for: none if `ships` has not been run. This needs no extra."""
    found = ShipResults()
    if not has_ships(selection):
        return found
    cautions = cautions_for(selection)
    if behind := outdated(selection):
        cautions.append(f"Left out: {behind:,} of the overpasses, which `cloudtracks ships` has yet to do.")

    def add(name: str, title: str, header: list[str], rows: list[list[str]], *notes: str) -> None:
        if rows:
            first = [] if found.sheets else cautions
            found.sheets[name] = Sheet(marked(title, selection), header, rows, list(notes), first)

    shares = {key: ship_shares(selection, key) for key in ("year", "region", "type")}
    add(
        "ship-shares",
        "Ships under low cloud that made a track",
        ["", "ships", "with a track", "doubtful", "share (%)", "95% interval"],
        [
            [str(row[0]), *map(number_text, row[1:4]), *_with_bounds(row[4:7], ".1f")]
            for frame in shares.values()
            for row in frame.itertuples(index=False)
        ],
        f"By year, region and type. Doubtful ships count as without a track. A share needs {FEWEST} ships.",
    )
    chance = chance_matches(selection)
    add(
        "ship-chance",
        "Tracks matched by their own day's ships, and by another day's",
        ["year", "tracks", "matched", "tested", "by chance", "chance (%)", "95% interval", "wrong (%)"],
        [
            [
                str(row[0]),
                *map(number_text, row[1:5]),
                *_with_bounds(row[5:8], ".1f"),
                number_text(row[8], ".1f"),
            ]
            for row in chance.itertuples(index=False)
        ],
        "Chance is how often a track would get a wrong ship if the AIS lacked its own.",
        "Wrong is the share of matches that this makes, if every unmatched track lacks its ship.",
        *["Testing a track needs AIS for the day before or after."]
        * bool((chance["tested"] < chance["tracks"]).any()),
    )
    changes = link_changes(selection)
    add(
        "ship-links",
        "The same stretch of track, from Terra to Aqua",
        ["", "links", "Terra", "Aqua", "change", "95% interval"],
        [
            [
                _MEASURES[row[0]],
                number_text(row[1]),
                *(number_text(mean, ".2f") for mean in row[2:4]),
                *_with_bounds(row[4:7], "+z.2f"),
            ]
            for row in changes.itertuples(index=False)
        ],
        f"A change needs {FEWEST} links. The sun and the view differ between the sightings too.",
    )
    if "ship-shares" in found.sheets:
        found.charts["ship-shares"] = _shares_chart(selection, shares)
    if "ship-links" in found.sheets:
        found.charts["ship-links"] = _links_chart(selection)
    if (
        chance["matched"].sum()
        and has_clouds(selection)
        and len(effects := cloud_effects(selection, by="age"))
    ):
        shown = effects[
            (effects["filter"] == "strict") & effects["property"].isin(["re_um", "nd_cm3", "lwp_gm2"])
        ]
        found.sheets["ship-ages"] = effect_sheet(shown, selection)
        found.charts["ship-ages"] = _ages_chart(selection, shown)
    return found


def _with_bounds(values: Sequence[float], form: str) -> list[str]:
    value, low, high = values
    return [number_text(value, form), span_text(low, high, form)]


def _shares_chart(selection: Basis, shares: dict[str, pandas.DataFrame]) -> Chart:
    instead = f"No group has {FEWEST} ships under low cloud."
    known = {key: frame.dropna(subset="share_pct") for key, frame in shares.items()}
    places = {
        key: rows["year"].to_numpy() if key == "year" else np.arange(len(rows)) for key, rows in known.items()
    }
    curves = {
        key: curve("", _BLUE, places[key], rows, _SHARE, style="points")
        for key, rows in known.items()
        if len(rows)
    }
    panels = []
    for key, rows in known.items():
        x, step = places[key].tolist(), 1 + len(rows) // 9 * (key == "year")
        axis: dict[str, Any] = {"ticks": dict(list(zip(x, map(str, rows.iloc[:, 0]), strict=True))[::step])}
        axis |= {
            "x_range": (x[0] - 0.6, x[-1] + 0.6) if x else None,
            "y_range": range_from_zero([*curves.values()]),
        }
        panels.append(
            Panel(f"By {key}", "with a track (%)", [curves[key]] if x else [], instead=instead, **axis)
        )
    numbers = pandas.concat(
        frame.rename(columns={frame.columns[0]: "group"}).astype({"group": str}).assign(by=key)
        for key, frame in shares.items()
    )
    caption = "Of the ships seen under way beneath low cloud, with 95% intervals."
    return new_chart(selection, "Ships that made a track", panels, numbers, caption=caption, instead=instead)


def _links_chart(selection: Basis) -> Chart:
    changes, panels = link_changes(selection, "hours"), []
    instead = f"No hour has {FEWEST} tracks that both satellites saw."
    for measure, label in _MEASURES.items():
        rows = changes[changes["measure"] == measure].dropna(subset="change")
        curves = [
            curve("", _BLUE, rows["hours"], rows, ("change", "change_low", "change_high"), style="points")
        ]
        axis: dict[str, Any] = {
            "x_label": "hours from Terra to Aqua",
            "x_range": (0.5, 7),
            "instead": instead,
        }
        panels.append(Panel("", f"change in {label}", curves if len(rows) else [], zero=True, **axis))
    caption = "Over the stretch that both saw, with 95% intervals."
    return new_chart(
        selection, "Tracks from Terra to Aqua", panels, changes, caption=caption, columns=2, instead=instead
    )


def _ages_chart(selection: Basis, effects: pandas.DataFrame) -> Chart:
    panels, instead = [], "No track with a ship passes the strict filter."
    for name, rows in effects.groupby("property", sort=False):
        curves = effect_curves(rows["age_h"], rows)
        panels.append(Panel(PROPERTIES[name], "change (%)", curves, "age (h)", zero=True, instead=instead))
    title = "Cloud in tracks against the age of the exhaust"
    return new_chart(selection, title, panels, effects, caption=EFFECT_CAPTION, columns=3, instead=instead)
