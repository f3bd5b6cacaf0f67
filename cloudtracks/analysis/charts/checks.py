"""What to look at before believing a trend: the coverage, the tracks' contrast, and the cloud's response."""

from typing import Any

import numpy as np
import pandas
from pyarrow import compute

from cloudtracks.analysis.charts.framing import EFFECT_CAPTION, curve, effect_curves, new_chart, time_axis
from cloudtracks.analysis.charts.parts import COLOURS, GREY, Chart, Curve, Panel
from cloudtracks.analysis.effects import DISTANCE_EDGES_KM, cloud_effects
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.tracks import gather
from cloudtracks.analysis.trends import rates
from cloudtracks.analysis.wording import PROPERTIES
from cloudtracks.catalogue.schemas import STATUSES
from cloudtracks.regions import Region

_FEWEST_FOR_A_SPREAD = 10
_PERCENTILES = (10, 25, 50, 75, 90)
_STATUS_COLOURS = dict(zip(STATUSES, ("#4c956c", "#3d4a5c", "#c9ced3", "#e9a820", "#c1292e"), strict=True))


def coverage_chart(question: Question) -> Chart:
    title, selection, ledger = "Coverage by month", question.basis, question.ledger
    if ledger.empty:
        return new_chart(selection, title, [], ledger)
    months = ledger["time"].dt.tz_localize(None).to_numpy().astype("datetime64[M]")
    counts = ledger.groupby([months.astype("datetime64[s]"), "status"]).size().unstack(fill_value=0)
    together = [Region("together", selection.area)] if len(selection.regions) > 1 else selection.regions
    areas = rates(selection.changed(regions=together), ["month", "platform"]).dropna(
        subset=selection.denominator
    )
    seen = areas.pivot(index="month", columns="platform", values=selection.denominator)
    exposure = f"million km² of {selection.per.replace('-', ' ')} seen"
    axis = time_axis(selection, counts.index.to_series(), labelled=False)
    panels = [
        Panel("", "granules", _stack(counts, _STATUS_COLOURS), **axis),
        Panel("", exposure, _stack(seen / 1e6, COLOURS), **axis),
    ]
    numbers = counts.add_suffix("_granules").join(seen.add_suffix(f"_{selection.denominator}"))
    caption = "Granules by status, and the area that each satellite saw."
    return new_chart(selection, title, panels, numbers.rename_axis("month").reset_index(), caption=caption)


def _stack(table: pandas.DataFrame, colours: dict[str, str]) -> list[Curve]:
    if table.empty:
        return []
    edges = pandas.date_range(table.index.min(), table.index.max() + pandas.offsets.MonthBegin(), freq="MS")
    bottom, curves = np.zeros(len(edges)), []
    for name in (name for name in colours if name in table):
        top = bottom + table[name].reindex(edges).fillna(0).to_numpy()
        curves.append(
            Curve(
                name.title() if name in COLOURS else name,
                colours[name],
                edges.to_numpy(),
                top,
                bottom,
                top,
                "steps",
            )
        )
        bottom = top
    return curves


def contrast_chart(question: Question) -> Chart:
    selection = question.basis
    tracks = gather(selection, ["time", "granule_id", "score", "green_track", "green_beside"])
    tracks = tracks.filter(~compute.field("granule_id").isin(selection.other_method))
    years, inside, beside = compute.year(tracks["time"]).to_numpy(), *map(np.asarray, tracks.columns[3:])
    with np.errstate(divide="ignore", invalid="ignore"):
        measures = {"green channel above the cloud beside (%)": 100 * inside / beside - 100}
    measures["score"] = tracks["score"].to_numpy()
    panels, tables, instead = [], [], "No year has enough tracks to show how plain they are."
    for label, values in measures.items():
        known = np.isfinite(values)
        held = np.flatnonzero(np.bincount(years[known]) >= _FEWEST_FOR_A_SPREAD)
        levels = [np.percentile(values[known & (years == year)], _PERCENTILES) for year in held]
        rows = pandas.DataFrame(levels, columns=[f"p{level}" for level in _PERCENTILES])
        tables.append(rows.assign(year=held, measure=label))
        curves = [
            curve("middle 80%", GREY, held, rows, ("p50", "p10", "p90"), style="points", bar_width=1),
            curve(
                "middle half", COLOURS["aqua"], held, rows, ("p50", "p25", "p75"), style="points", bar_width=4
            ),
        ]
        axis: dict[str, Any] = {"ticks": {year: str(year) for year in held[:: 1 + len(held) // 7].tolist()}}
        axis["x_range"] = (held[0] - 0.9, held[-1] + 0.9) if len(held) else None
        panels.append(Panel("", label, curves if len(held) else [], instead=instead, **axis))
    caption = "Dots are medians. Tracks that grow fainter slip under a fixed threshold, and look fewer."
    title, numbers = "How plain the tracks are", pandas.concat(tables)
    return new_chart(selection, title, panels, numbers, caption=caption, columns=2, instead=instead)


def clouds_chart(question: Question) -> Chart:
    selection = question.basis
    effects = cloud_effects(selection, along_track=True).query("filter == 'strict'")
    panels, instead = [], "No track with a known head passes the strict filter."
    for name in ("re_um", "nd_cm3", "lwp_gm2"):
        rows = effects[effects["property"] == name]
        x = np.searchsorted(DISTANCE_EDGES_KM, rows["from_head_km"])
        ticks = {at: f"{edge}+" for at, edge in zip(x.tolist(), rows["from_head_km"], strict=True)}
        axis: dict[str, Any] = {"x_label": "km from the head", "ticks": ticks, "instead": instead}
        panels.append(Panel(PROPERTIES[name], "change (%)", effect_curves(x, rows), zero=True, **axis))
    title = "Cloud in tracks against the cloud beside"
    return new_chart(selection, title, panels, effects, caption=EFFECT_CAPTION, columns=3, instead=instead)
