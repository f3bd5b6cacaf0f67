"""Matplotlib figures. Each takes a catalogue and the options of `Selection`, and needs no download."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from cloudtracks.analysis.files import output
from cloudtracks.analysis.plots.checks import plot_clouds, plot_contrast, plot_coverage
from cloudtracks.analysis.plots.curves import plot_season, plot_series, plot_view
from cloudtracks.analysis.plots.density import plot_density
from cloudtracks.analysis.plots.track import plot_track
from cloudtracks.errors import CloudtracksError

__all__ = [
    "PLOTS",
    "plot_clouds",
    "plot_contrast",
    "plot_coverage",
    "plot_density",
    "plot_season",
    "plot_series",
    "plot_track",
    "plot_view",
    "save",
]

PLOTS: dict[str, Callable[..., Figure]] = {
    "density": plot_density,
    "series": plot_series,
    "season": plot_season,
    "view": plot_view,
    "contrast": plot_contrast,
    "coverage": plot_coverage,
    "clouds": plot_clouds,
}
SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def save(figure: Figure, path: str | Path) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise CloudtracksError(f"{path}: end the picture's name in one of {', '.join(SUFFIXES)}.")
    with output(path) as file:
        figure.savefig(file)
