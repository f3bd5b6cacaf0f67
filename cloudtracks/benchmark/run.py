"""The whole benchmark, as the command and the flow run it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cloudtracks.benchmark.figures import FIGURES, draw_figures
from cloudtracks.benchmark.protocol import (
    PUBLISHED_BY,
    BenchmarkSettings,
    RunAll,
    benchmark_publisher,
    best_of,
    follow_protocol,
    prepare_benchmark,
)
from cloudtracks.benchmark.report import PAPER_COUNTS, gather_results, to_markdown
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.runs import bundle_files
from cloudtracks.training.tracks.train import run_here, with_recipe


@dataclass(frozen=True)
class Report:
    """What the benchmark found.

    Attributes:
        data: The description of the data, in Markdown.
        tables: The scores beside the paper's, in Markdown.
        best: The folder of the bundle that did best on validation.
    """

    data: str
    tables: str
    best: Path

    def _repr_markdown_(self) -> str:
        return f"## Data\n\n{self.data}\n\n{self.tables}"


def run_benchmark(
    settings: BenchmarkSettings, run_all: RunAll | None = None, say: Callable[[str], object] = print
) -> Report:
    """Rebuild the CloudTracks benchmark, as `cloudtracks benchmark` does. Training needs the `train` extra.

    It writes report.md, report.json, figures/, bundles/MODEL and best/ in `settings.out`. A rerun does only
    the runs that are unfinished.

    Args:
        settings: The profile, the data and the folder to write.
        run_all: A function that finishes the runs that it is given, anywhere. By default they run here.
        say: What to call with each message.

    Returns:
        The report, which a notebook shows as tables.

    Raises:
        CloudtracksError: No model may be published. The report is written first, unless every run diverged.

    Example:
        ```python
        from cloudtracks.benchmark.protocol import BenchmarkSettings
        from cloudtracks.benchmark.run import run_benchmark

        report = run_benchmark(BenchmarkSettings(out="benchmark", profile="quick"))
        ```
    """
    out, publisher = settings.out, benchmark_publisher(settings.out)
    reports = [*(f"figures/{name}" for name in FIGURES), "report.json", "report.md"]
    folders = [out / "best", *(out / "bundles" / name for name in settings.candidates())]
    targets = [*(out / name for name in reports), *(path for f in folders for path in bundle_files(f))]
    prepared = prepare_benchmark(settings, targets)
    say(data := prepared.markdown(PAPER_COUNTS))
    outcomes = follow_protocol(
        settings, prepared, run_all or partial(run_here, say=say, seeds=settings.seed_count)
    )
    if not (usable := {name: outcome for name, outcome in outcomes.items() if outcome.finished}):
        raise CloudtracksError(next(iter(outcomes.values())).best.result.failure)
    for name, outcome in usable.items():
        if not outcome.best.result.objection():
            publisher.publish(with_recipe(outcome.best.run, prepared.check), out / "bundles" / name)
    best = best_of([outcome.best for outcome in usable.values()], PUBLISHED_BY)

    results, drafts = gather_results(settings, prepared, outcomes, best), publisher.work / "report"
    tables = to_markdown(results)
    draw_figures(prepared.dataset, usable, drafts / "figures")
    pictures = "\n\n".join(f"![{Path(name).stem}](figures/{name})" for name in FIGURES)
    page = f"# CloudTracks benchmark\n\n## Data\n\n{data}\n\n{tables}\n\n## Figures\n\n{pictures}"
    for name, text in (("report.json", json.dumps(results, indent=2)), ("report.md", page)):
        (drafts / name).write_text(text + "\n", "utf-8", "replace")
    publisher.copy({out / name: drafts / name for name in reports})

    bundle = with_recipe(best.run, prepared.check)
    if objection := best.result.objection():
        say(tables)
    return Report(data, tables, publisher.publish(bundle, out / "best", objection).folder)
