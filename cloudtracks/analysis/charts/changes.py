"""Where tracks changed at a date: on a map, and across the edge of the control area."""

from typing import Any

import numpy as np

from cloudtracks import eca
from cloudtracks.analysis.cells import map_periods
from cloudtracks.analysis.charts.framing import curve, new_chart, range_from_zero
from cloudtracks.analysis.charts.maps import cut, extent_of, on_grid
from cloudtracks.analysis.charts.parts import COLOURS, GREY, Chart, MapPanel, Panel
from cloudtracks.analysis.place_sheets import correction_note
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.zones import BAND, CONTRAST, compare_zones

_CHANGE = ("change_pct", "change_low_pct", "change_high_pct")
_FEWEST_BANDS = 3


def change_chart(question: Question) -> Chart:
    periods, degrees = question.periods, question.degrees
    cells, title = map_periods(periods, degrees), "The change in the rate of tracks"
    if cells["change_pct"].isna().all():
        instead = "No cell has enough tracks in both periods."
        instead = correction_note(cells, periods) if cells["raw_change_pct"].count() else instead
        return new_chart(periods, title, [], cells, instead=instead)
    change, seen = on_grid(cells, "change_pct")
    extent = extent_of(seen)

    def placed(points: np.ndarray) -> np.ndarray:
        return np.column_stack([(points[:, 0] - extent[0]) % 360 + extent[0], points[:, 1]])

    edge = placed(eca.edge())
    shown = (edge[:, 0] < extent[1]) & (edge[:, 1] > extent[2]) & (edge[:, 1] < extent[3])
    reach = float(np.clip(10 * np.ceil(cells["change_pct"].abs().quantile(0.95) / 10), 20, 100))
    panel = MapPanel(
        f"Like for like, in {degrees}° cells",
        f"change in {periods.both.units} (%)",
        extent,
        cut(change, extent),
        (-reach, reach),
        "RdBu_r",
        thin=cut(seen & np.isnan(change), extent),
        dots=placed(cells.loc[cells["significant"].fillna(False), ["lon", "lat"]].to_numpy()),
        outlines=[edge[shown]] * int(shown.any()),
    )
    caption = (
        "A dot marks a significant change, allowing for the number of cells. Grey cells have too few tracks."
    )
    caption += " The line is the edge of the emission control area." * int(shown.any())
    return new_chart(periods, title, [panel], cells, caption=f"{caption} {correction_note(cells, periods)}")


def eca_chart(question: Question) -> Chart:
    zones = compare_zones(periods := question.control_periods)
    bands = zones[zones["zone"] == BAND]
    # The innermost has no limit, and is drawn as wide as its neighbour.
    middles = (bands["from_km"].fillna(2 * eca.ZONE_EDGES_KM[1] - eca.ZONE_EDGES_KM[2]) + bands["to_km"]) / 2
    rates = [
        curve(
            f"{days[0]} to {days[1]}",
            colour,
            middles,
            bands,
            [f"{name}{end}" for end in ("", "_low", "_high")],
        )
        for name, colour, days in zip(
            ("rate_before", "rate_after"), (GREY, COLOURS["aqua"]), periods.observed, strict=True
        )
        if days and bands[f"{name}_low"].count() >= _FEWEST_BANDS
    ]
    axis: dict[str, Any] = {"x_label": "km from the edge (inside is negative)", "x_range": (-410, 750)}
    panels = [
        Panel("", periods.both.units, rates, y_range=range_from_zero(rates), marks=[(0, "edge")], **axis)
    ]
    if bands["change_low_pct"].count() >= _FEWEST_BANDS:
        change = curve("", COLOURS["both"], middles, bands, _CHANGE, style="points")
        top = 1.1 * max(20, bands["change_pct"].max(), min(bands["change_high_pct"].max(), 150))
        label = "change, like for like (%)"
        panels.append(Panel("", label, [change], y_range=(-100, top), marks=[(0, "")], zero=True, **axis))
    caption = "With 95% intervals."
    value, low, high = zones.loc[zones["zone"] == CONTRAST, list(_CHANGE)].to_numpy()[0]
    if np.isfinite(low):
        caption += f" Inside against outside, the rate changed by {value:+.0f}% ({low:+.0f} to {high:+.0f})."
    if zones["raw_change_pct"].count():
        caption += f" {correction_note(zones, periods)}"
    title = "Tracks across the edge of the Pacific emission control area"
    instead = "Too little was observed around the control area."
    return new_chart(periods, title, panels, zones, caption=caption, instead=instead)
