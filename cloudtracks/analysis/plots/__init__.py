"""Matplotlib figures. Each takes a catalogue and the options of `Selection`, and needs no download.

A figure states its period, and its `numbers` are a DataFrame of what it shows. With too little data, it
holds one sentence.
"""

from pathlib import Path
from typing import Any

import matplotlib

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.kinds import KINDS
from cloudtracks.analysis.files import output, write_result
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE
from cloudtracks.analysis.plots.drawing import Plot, draw
from cloudtracks.analysis.plots.track import plot_track
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.selection import Catalogue, choice
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError

__all__ = [
    "Plot",
    "plot_change",
    "plot_clouds",
    "plot_contrast",
    "plot_coverage",
    "plot_density",
    "plot_eca",
    "plot_patterns",
    "plot_season",
    "plot_series",
    "plot_track",
    "plot_view",
    "save",
]

FORMATS = ("png", "pdf", "svg", "jpg")
# Journals want text that can be edited.
_AS_TEXT: Any = {"pdf.fonttype": 42, "svg.fonttype": "none"}


def save(figure: Plot, path: str | Path) -> None:
    """Write a figure, and its numbers beside it: `a.pdf` gets `a.numbers.csv`.

    Args:
        figure: What one of the `plot_` functions gave.
        path: A `.png`, `.pdf`, `.svg` or `.jpg` file. One that has been edited is never replaced.

    Example:
        ```python
        plots.save(plots.plot_series("catalogue"), "series.pdf")
        ```
    """
    stem, _, suffix = str(path).rpartition(".")
    if suffix.lower() not in FORMATS:
        raise CloudtracksError(f"{path}: end the picture's name in one of .{', .'.join(FORMATS)}.")
    with output(path) as file, matplotlib.rc_context(_AS_TEXT):
        figure.savefig(file)
        write_result(figure.numbers, f"{stem}.numbers.csv")


def plot_density(catalogue: Catalogue, **options: Any) -> Plot:
    """A map of the rate of tracks in 1° cells, with a map of how much was seen.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure, centred on the data. The rate is in km of track per million km² of low cloud, unless
        `measure` or `per` says otherwise.

    Example:
        ```python
        plot_density("catalogue", start=2016, end=2016).savefig("density.png")
        ```
    """
    return _plot("density", catalogue, options)


def plot_series(catalogue: Catalogue, **options: Any) -> Plot:
    """Monthly rates against time, with 95% intervals and the limits on sulphur in fuel.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with two panels for each region: each platform's rate, by default in km of track per million
        km² of low cloud, and the anomaly at like coverage, in percent.

    Example:
        ```python
        plot_series("catalogue", regions="ne-pacific").savefig("series.png")
        ```
    """
    return _plot("series", catalogue, options)


def plot_season(catalogue: Catalogue, **options: Any) -> Plot:
    """The seasonal cycle of each platform's rate, with 95% intervals.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with two panels for each region: per million km² of ocean, and of low cloud. Together they
        tell more cloud from more responsive cloud.

    Example:
        ```python
        plot_season("catalogue").savefig("season.png")
        ```
    """
    return _plot("season", catalogue, options)


def plot_view(catalogue: Catalogue, **options: Any) -> Plot:
    """The rate against the view zenith angle, in degrees.

    Ships do not know where the satellite is, so any slope here is the instrument's or the detector's.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure with two panels for each region: the plain rate, and its anomaly in percent against all
        angles at the same place and month.

    Example:
        ```python
        plot_view("catalogue").savefig("view.png")
        ```
    """
    return _plot("view", catalogue, options)


def plot_coverage(catalogue: Catalogue, **options: Any) -> Plot:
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
    return _plot("coverage", catalogue, options)


def plot_contrast(catalogue: Catalogue, **options: Any) -> Plot:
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
    return _plot("contrast", catalogue, options)


def plot_clouds(catalogue: Catalogue, **options: Any) -> Plot:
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
    return _plot("clouds", catalogue, options)


def plot_change(
    catalogue: Catalogue,
    day: Day = GLOBAL_SULPHUR_RULE,
    degrees: int = 5,
    baseline_years: int | None = None,
    **options: Any,
) -> Plot:
    """A map of the change at a date, like for like. Its arguments are those of `change_map`.

    Returns:
        A figure with each cell's change in percent, and a dot where that is significant.

    Example:
        ```python
        plot_change("catalogue", "2020-01-01").savefig("change.pdf")
        ```
    """
    return _plot(
        "change", catalogue, options, day=period(day)[0], baseline_years=baseline_years, degrees=degrees
    )


def plot_eca(
    catalogue: Catalogue, day: Day | None = None, baseline_years: int | None = None, **options: Any
) -> Plot:
    """Tracks across the edge of the Pacific control area. Its arguments are those of `control_area`.

    Returns:
        A figure with each period's rate against km from the edge, above the change in percent.

    Example:
        ```python
        plot_eca("catalogue").savefig("eca.pdf")
        ```
    """
    first = period(day)[0] if day else None
    return _plot("eca", catalogue, options, control_day=first, baseline_years=baseline_years)


def plot_patterns(catalogue: Catalogue, show: str = "map", degrees: int = 5, **options: Any) -> Plot:
    """The cloud patterns of a catalogue that was scanned with a pattern model.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        show: Their frequency as a `"map"`, by `"season"` or over the `"years"`; or the `"rates"` of tracks
            under each.
        degrees: The side of a cell in the map: 1, 2 or 5.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A figure that marks what lies outside the regions and months in which the patterns were labelled.

    Example:
        ```python
        plots.plot_patterns("mapped", "season", regions="trades-atlantic").savefig("season.png")
        ```
    """
    show = choice("plot of patterns", show, ("map", "season", "years", "rates"))
    return _plot("patterns" if show == "map" else f"pattern-{show}", catalogue, options, degrees=degrees)


def _plot(kind: str, catalogue: Catalogue, options: dict[str, Any], **asked: Any) -> Plot:
    return draw(KINDS[kind].build(Question(Basis.of(catalogue, **options), **asked)))
