"""The paper's protocol: sweep with one seed, choose on validation, and repeat the choice with more seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cloudtracks.benchmark.prepare import Prepared
from cloudtracks.benchmark.settings import BenchmarkSettings
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.data.examples import SPLITS
from cloudtracks.training.runs import Result, Run
from cloudtracks.training.verdict import count_tracks, too_few

type RunAll = Callable[[Sequence[Run]], None]

# Within a model the paper's metric chooses. Between models ours does, because a scan keeps lines, not masks.
_CHOSEN_BY, PUBLISHED_BY = "paper_iou", "track_f1"


@dataclass(frozen=True)
class Trial:
    run: Run
    result: Result

    def merit(self, metric: str) -> float:
        """The only scores that any choice looks at."""
        return -1.0 if self.result.failure else self.result.validation[metric] or 0.0


@dataclass(frozen=True)
class Outcome:
    """One model's sweep, and the winning settings with each seed."""

    sweep: list[Trial]
    seeds: list[Trial]

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.seeds if not trial.result.failure]

    @property
    def best(self) -> Trial:
        return best_of(self.seeds)


def best_of(trials: Sequence[Trial], metric: str = _CHOSEN_BY) -> Trial:
    """One that may be published, if there is any."""
    return max(trials, key=lambda t: (not t.result.objection(), t.merit(metric), t.merit(_CHOSEN_BY)))


def follow_protocol(settings: BenchmarkSettings, prepared: Prepared, run_all: RunAll) -> dict[str, Outcome]:
    """`run_all` finishes the runs that it is given, in any order and anywhere."""
    for split in SPLITS:
        if not any(example.tracks for example in prepared.dataset.split(split)):
            raise CloudtracksError(
                f"No track fell in the {split} set. A benchmark needs more labelled images."
            )

    if reason := too_few(count_tracks(prepared.dataset.split("validation"))):
        raise CloudtracksError(f"A benchmark needs more labels: {reason}.")

    def trials(runs: dict[str, list[Run]]) -> dict[str, list[Trial]]:
        run_all([run for group in runs.values() for run in group if not run.result()])
        return {name: [Trial(run, _result(run)) for run in group] for name, group in runs.items()}

    sweeps = trials(
        {name: [prepared.run(m, 0) for m in models] for name, models in settings.candidates().items()}
    )
    winners = {name: best_of(sweep).run.model for name, sweep in sweeps.items()}
    seeds = trials(
        {name: [prepared.run(m, s) for s in range(settings.seed_count)] for name, m in winners.items()}
    )
    return {name: Outcome(sweeps[name], seeds[name]) for name in sweeps}


def _result(run: Run) -> Result:
    if not (result := run.result()):
        raise CloudtracksError(
            f"{run.folder} has no result. Check that the workers share this folder, and run again."
        )
    return result
