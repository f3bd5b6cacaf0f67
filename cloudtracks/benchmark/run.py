"""The whole benchmark, as the command and the flow run it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cloudtracks.atomic import replacing
from cloudtracks.benchmark.figures import draw_figures
from cloudtracks.benchmark.local import run_here
from cloudtracks.benchmark.prepare import prepare_benchmark
from cloudtracks.benchmark.protocol import PUBLISHED_BY, RunAll, best_of, follow_protocol
from cloudtracks.benchmark.publish import publish
from cloudtracks.benchmark.report import gather_results, to_markdown
from cloudtracks.benchmark.settings import BenchmarkSettings
from cloudtracks.errors import CloudtracksError


@dataclass(frozen=True)
class Report:
    """The two parts of report.md, and the bundle that did best on validation."""

    data: str
    tables: str
    best: Path


def run_benchmark(
    settings: BenchmarkSettings, run_all: RunAll = run_here, say: Callable[[str], object] = print
) -> Report:
    """Write report.md, report.json, figures/, bundles/MODEL and best/ in `settings.out`."""
    out, prepared = settings.out, prepare_benchmark(settings)
    say(data := prepared.markdown())
    outcomes = follow_protocol(settings, prepared, run_all)
    if not (usable := {name: outcome for name, outcome in outcomes.items() if outcome.finished}):
        raise CloudtracksError(next(iter(outcomes.values())).best.result.failure)
    for name, outcome in usable.items():
        publish(outcome.best.run, prepared.check, out / "bundles" / name)
    best = best_of([outcome.best for outcome in usable.values()], PUBLISHED_BY)
    publish(best.run, prepared.check, out / "best")

    results = gather_results(settings, prepared, outcomes, best)
    tables, figures = to_markdown(results), draw_figures(prepared.dataset, usable, out / "figures")
    pictures = "\n\n".join(f"![{path.stem}](figures/{path.name})" for path in figures)
    page = f"# CloudTracks benchmark\n\n## Data\n\n{data}\n\n{tables}\n\n## Figures\n\n{pictures}"
    for name, text in (("report.json", json.dumps(results, indent=2)), ("report.md", page)):
        with replacing(out / name) as partial:
            partial.write_text(text + "\n", "utf-8", "replace")
    return Report(data, tables, out / "best")
