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
    """The two parts of report.md, and the bundle that did best on validation."""

    data: str
    tables: str
    best: Path


def run_benchmark(
    settings: BenchmarkSettings, run_all: RunAll | None = None, say: Callable[[str], object] = print
) -> Report:
    """Write report.md, report.json, figures/, bundles/MODEL and best/ in `settings.out`.

    If no model may be published, it writes the report and raises.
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
