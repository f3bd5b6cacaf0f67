"""The paper's Figures 2 to 4 for our models, and their learning curves."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cloudtracks import lines
from cloudtracks.benchmark.protocol import ModelTrials, Trial, best_of
from cloudtracks.storage.files import replacing
from cloudtracks.training.data.examples import Dataset, Example, Track
from cloudtracks.training.metrics import count_matches

_COLOURS = ("black", "blue", "red", "darkviolet", "darkgreen", "saddlebrown")

FIGURES = ("figure-2-examples.png", "figure-3-counts.png", "figure-4-cases.png", "curves.png")


def draw_figures(dataset: Dataset, outcomes: dict[str, ModelTrials], folder: Path) -> None:
    """Each model appears with the seed that did best on validation."""
    test, best = dataset.split("test"), {name: outcome.best for name, outcome in outcomes.items()}
    instance = [trial for trial in best.values() if trial.run.model.family == "instance"]
    figures = [
        ("Test images, labels and model-labelled tracks", _examples(test, best)),
        ("Tracks per test image", _counts(test, best)),
        ("Labels (red) and predictions (black)", _cases(test, best_of(instance or [*best.values()]))),
        ("Training loss and validation IoU", _curves(outcomes)),
    ]
    for name, (title, figure) in zip(FIGURES, figures, strict=True):
        figure.suptitle(title + " (SIMULATED DATA)" * dataset.simulated)
        with replacing(folder / name) as partial:
            figure.savefig(partial, format="png", dpi=110)


def _grid(rows: int, columns: int, height: float = 2.8) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(6, 3.4 * columns), height * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _show(
    axes: Axes, example: Example, tracks: Sequence[Track], title: str, colours: Sequence[str] = _COLOURS
) -> None:
    axes.imshow(example.pixels())
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.autoscale(False)
    axes.set_axis_off()
    for index, track in enumerate(tracks):
        axes.plot(*np.transpose(track.points), color="white", linewidth=2.4)
        axes.plot(*np.transpose(track.points), color=colours[index % len(colours)], linewidth=1.2)


def _examples(test: list[Example], best: dict[str, Trial]) -> Figure:
    """Chosen by their labels alone: the fullest image, a middling one and an empty one."""
    ranked = sorted(test, key=lambda example: -len(example.tracks))
    chosen = [ranked[index] for index in sorted({0, sum(bool(e.tracks) for e in test) // 2, len(test) - 1})]
    figure, grid = _grid(len(chosen), 2 + len(best))
    for row, example in zip(grid, chosen, strict=True):
        _show(row[0], example, [], Path(example.name).name)
        _show(row[1], example, example.tracks, f"labels: {len(example.tracks)}")
        for axes, (name, trial) in zip(row[2:], best.items(), strict=True):
            found = trial.result.found[example.name]
            _show(axes, example, found.tracks, f"{name}: {found.count}")
    return figure


def _counts(test: list[Example], best: dict[str, Trial]) -> Figure:
    true = np.array([len(example.tracks) for example in test])
    counts = {name: np.array([t.result.found[e.name].count for e in test]) for name, t in best.items()}
    reach = np.array([-0.5, np.max([true, *counts.values()]) + 0.5])
    figure, grid = _grid(1, len(best), 3.4)
    for axes, (name, found) in zip(grid[0], counts.items(), strict=True):
        pairs, images = np.unique([true, found], axis=1, return_counts=True)
        axes.scatter(*pairs, s=18 * np.sqrt(images), color="0.25", label="images (larger: more)", zorder=3)
        axes.plot(reach, reach, color="teal", label="perfect")
        if np.ptp(true):
            axes.plot(
                reach, np.polyval(np.polyfit(true, found, 1), reach), color="deeppink", label="best fit"
            )
        axes.set(xlim=reach, ylim=reach, xlabel="Labelled tracks", ylabel="Predicted tracks")
        axes.set_title(f"{name}: MAE {abs(true - found).mean():.2f}", fontsize=10)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _cases(test: list[Example], trial: Trial) -> Figure:
    found, matches = trial.result.found, {}
    for example in test:
        predicted = [track.inside(example.box.shape) for track in found[example.name].tracks]
        matches[example.name] = count_matches(example.truth()[1], predicted)
    cases = {
        "longest track": lambda e: max((lines.length(t.inside(e.box.shape)) for t in e.tracks), default=0),
        "many tracks": lambda e: len(e.tracks),
        "missed tracks": lambda e: len(e.tracks) - matches[e.name],
        "unmatched predictions": lambda e: len(found[e.name].tracks) - matches[e.name],
    }
    figure, grid = _grid(2, 2)
    shown: set[str] = set()
    for axes, (title, measure) in zip(grid.ravel(), cases.items(), strict=True):
        example = max(test, key=lambda e: (e.name not in shown, measure(e)))
        shown.add(example.name)
        predicted_tracks = found[example.name].tracks
        colours = ["red"] * len(example.tracks) + ["black"] * len(predicted_tracks)
        _show(axes, example, example.tracks + predicted_tracks, f"{trial.run.model.name}: {title}", colours)
    return figure


def _curves(outcomes: dict[str, ModelTrials]) -> Figure:
    figure, grid = _grid(2, len(outcomes), 2.4)
    for column, (name, outcome) in zip(grid.T, outcomes.items(), strict=True):
        for trial in outcome.finished:
            curve = [json.loads(line) for line in (trial.run.folder / "curve.jsonl").read_text().splitlines()]
            for axes, key in zip(column, ("loss", "validation"), strict=True):
                points = [(point["step"], point[key]) for point in curve if key in point]
                axes.plot(*np.transpose(points), marker=".", label=f"seed {trial.run.seed}")
                axes.set(xlabel="Step", ylabel=key.capitalize())
        column[0].set_title(name, fontsize=10)
        column[0].legend()
    return figure
