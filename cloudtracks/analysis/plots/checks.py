"""What to look at before believing a trend: the coverage, the tracks' contrast, and the cloud's response."""

from typing import Any

import numpy as np
import pandas
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pyarrow import compute

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.effects import DISTANCE_EDGES_KM, cloud_effects
from cloudtracks.analysis.periods import rules_for
from cloudtracks.analysis.plots.canvas import COLOURS, GREY, legend, mark_rules, new_figure, say
from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.tracks import gather, read_ledger
from cloudtracks.analysis.trends import rates
from cloudtracks.analysis.wording import PROPERTIES
from cloudtracks.catalogue.schemas import STATUSES
from cloudtracks.regions import Region

_FEWEST_FOR_A_SPREAD = 10
_STATUS_COLOURS = dict(zip(STATUSES, ("#4c956c", "#3d4a5c", "#c9ced3", "#e9a820", "#c1292e"), strict=True))


def plot_coverage(catalogue: Catalogue, **options: Any) -> Figure:
    """How much was looked at in each month.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with the granules by status, above the million km² that each platform saw.

    Example:
        ```python
        plot_coverage("catalogue").savefig("coverage.png")
        ```
    """
    selection = Basis.of(catalogue, **options)
    figure, ((upper,), (lower,)) = new_figure(selection, "Coverage by month", (11, 5.5), 2, sharex=True)
    upper.set_ylabel("granules")
    lower.set_ylabel(f"million km² of\n{selection.per.replace('-', ' ')} seen")
    ledger = read_ledger(selection, ["time", "status"])
    if ledger.empty:
        say(upper, "No granule was looked for.")
        return figure
    months = ledger["time"].dt.tz_localize(None).to_numpy().astype("datetime64[M]")
    counts = ledger.groupby([months.astype("datetime64[s]"), "status"]).size().unstack()
    _stack(upper, counts, {status: _STATUS_COLOURS[status] for status in STATUSES if status in counts})
    upper.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    together = [Region("together", selection.area)] if len(selection.regions) > 1 else selection.regions
    areas = rates(selection.changed(regions=together), ["month", "platform"])
    if len(areas := areas.dropna(subset=selection.denominator)):
        seen = areas.pivot(index="month", columns="platform", values=selection.denominator) / 1e6
        _stack(
            lower, seen, {platform: COLOURS[platform] for platform in selection.platforms if platform in seen}
        )
    for one in (upper, lower):
        mark_rules(one, counts.index.to_series(), rules_for(selection))
    return figure


def plot_contrast(catalogue: Catalogue, **options: Any) -> Figure:
    """How plain the tracks are in each year.

    Tracks that grow fainter slip under a fixed threshold, and look fewer.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with the spread of the green channel above the cloud beside, in percent, and of the score.

    Example:
        ```python
        plot_contrast("catalogue").savefig("contrast.png")
        ```
    """
    selection = Basis.of(catalogue, **options)
    title = "How plain the tracks are: median, middle half and middle 80%"
    figure, axes = new_figure(selection, title, (11, 3.6), 1, 2)
    tracks = gather(selection, ["time", "granule_id", "score", "green_track", "green_beside"])
    tracks = tracks.filter(~compute.field("granule_id").isin(selection.other_method))
    years, inside, beside = compute.year(tracks["time"]).to_numpy(), *map(np.asarray, tracks.columns[3:])
    with np.errstate(divide="ignore", invalid="ignore"):
        measures = {"green channel above\nthe cloud beside (%)": 100 * inside / beside - 100}
    measures["score"] = tracks["score"].to_numpy()
    for one, (label, values) in zip(axes.flat, measures.items(), strict=True):
        one.set_ylabel(label)
        known = np.isfinite(values)
        if not len(held := np.flatnonzero(np.bincount(years[known]) >= _FEWEST_FOR_A_SPREAD)):
            say(one, "No year has enough tracks.")
            continue
        levels = np.array(
            [np.percentile(values[known & (years == year)], (10, 25, 50, 75, 90)) for year in held]
        ).T
        one.vlines(held, levels[0], levels[4], color=GREY, linewidth=1)
        one.vlines(held, levels[1], levels[3], color=COLOURS["aqua"], linewidth=6)
        one.plot(held, levels[2], "o", color="white", markeredgecolor=COLOURS["both"], markersize=5)
        one.set_xlim(held[0] - 0.9, held[-1] + 0.9)
        one.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        one.xaxis.set_major_formatter("{x:.0f}")
    return figure


def plot_clouds(catalogue: Catalogue, **options: Any) -> Figure:
    """The cloud's response from a track's head to its tail, beside the null control's.

    The catalogue needs cloud properties, which `sample_clouds` adds.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with the changes in droplet radius, droplet number and liquid water path under the strict
        filter, in percent, against km from the head.

    Example:
        ```python
        plot_clouds("catalogue").savefig("clouds.png")
        ```
    """
    selection = Selection.of(catalogue, **options)
    effects = cloud_effects(selection, along_track=True).query("filter == 'strict'")
    title = "Cloud in tracks against the cloud beside: strict filter, 95% intervals"
    figure, axes = new_figure(selection, title, (11, 3.8), 1, 3)
    for one, name in zip(axes.flat, ("re_um", "nd_cm3", "lwp_gm2"), strict=True):
        rows = effects[effects["property"] == name]
        one.set(title=PROPERTIES[name], xlabel="km from the head (segments)", ylabel="change (%)")
        if rows.empty:
            say(one, "No track with a known head passes.")
            continue
        x = np.searchsorted(DISTANCE_EDGES_KM, rows["from_head_km"])
        for column, colour, label in (("change", COLOURS["aqua"], "tracks"), ("null", GREY, "null")):
            one.vlines(x, rows[f"{column}_low_pct"], rows[f"{column}_high_pct"], color=colour)
            one.plot(x, rows[f"{column}_pct"], "o-", color=colour, label=label)
        counts = zip(rows["from_head_km"], rows["segments"].fillna(0), strict=True)
        one.set_xticks(x, [f"{edge}+\n({count:,.0f})" for edge, count in counts], fontsize=8)
        one.axhline(0, color=COLOURS["both"], linewidth=0.7)
        one.legend(frameon=False)
    return figure


def _stack(axes: Any, table: pandas.DataFrame, colours: dict[str, str]) -> None:
    edges = pandas.date_range(table.index.min(), table.index.max() + pandas.offsets.MonthBegin(), freq="MS")
    bottom = np.zeros(len(edges))
    for name, colour in colours.items():
        top = bottom + table[name].reindex(edges).fillna(0).to_numpy()
        axes.fill_between(edges, bottom, top, step="post", color=colour, linewidth=0, label=name)
        bottom = top
    axes.set_ylim(bottom=0)
    legend(axes)
