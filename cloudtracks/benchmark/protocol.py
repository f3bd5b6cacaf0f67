"""The paper's protocol: sweep with one seed, choose on validation, and repeat the choice with more seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cloudtracks.detect.tiles import HALF
from cloudtracks.errors import CloudtracksError
from cloudtracks.splits import SPLITS
from cloudtracks.training.data.examples import Dataset
from cloudtracks.training.data.zenodo import CLOUDTRACKS_RECORD, fetch_record
from cloudtracks.training.runs import Publisher
from cloudtracks.training.settings import SWEEP, DataSettings, ModelSettings, Splitting
from cloudtracks.training.tracks.plan import Prepared, Result, TrackRun, prepare
from cloudtracks.training.verdict import count_tracks, too_few

QUICK_SCENES, QUICK_TILE = 100, (192, 256)

_QUICK_MOST = {"train": 400, "validation": 60, "test": 40}
_PAPER_MODELS = ("watson-parris", "best-semantic", "best-instance", "tracer")
_QUICK_MODELS = ("unet-resnet18", "solov2-resnet18", "tracer-scratch")
# Each family sees tracks at about the scale at which it sees them in a half granule.
_QUICK: dict[str, dict[str, Any]] = {
    "semantic": {"size": 128, "steps": 120, "learning_rate": 1e-3},
    "instance": {"size": 192, "steps": 200, "learning_rate": 5e-4, "optimiser": "adam"},
    "tracer": {"size": 96, "steps": 150},
}

type RunAll = Callable[[Sequence[TrackRun]], None]

# Within a model the paper's metric chooses. Between models ours does, because a scan keeps lines, not masks.
_CHOSEN_BY, PUBLISHED_BY = "paper_iou", "track_f1"


class BenchmarkSettings(DataSettings):
    """The options of `cloudtracks benchmark`: those of `DataSettings`, and these.

    Attributes:
        split: As in `DataSettings`, but "paper" by default.
        profile: "paper" trains the paper's models on CloudTracks. "quick" trains small ones on simulations.
        record: A Zenodo record to fetch, in place of `data`.
        models: The models' names. By default they are the profile's.
        seeds: How many times each model is trained: by default 3, or 1 if quick.
        sweep: Whether to try the paper's optimisers and learning rates: by default, unless quick.
        epochs: Passes over the training set, in place of each model's own number.
        steps: Train this many steps instead.
        pretrained: Whether to start from ImageNet's weights or the starter's.
    """

    split: Splitting = "paper"
    profile: Literal["paper", "quick"] = "paper"
    record: str | None = Field(default=None, pattern=r"^\d+$", coerce_numbers_to_str=True)
    models: tuple[str, ...] = ()
    seeds: int | None = Field(default=None, ge=1, le=100)
    sweep: bool | None = None
    epochs: int | None = None
    steps: int | None = None
    pretrained: bool | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.data and self.record:
            raise CloudtracksError("Give either --data or --record, not both.")
        self.candidates()
        return self

    @property
    def quick(self) -> bool:
        return self.profile == "quick"

    @property
    def tile(self) -> tuple[int, int]:
        return QUICK_TILE if self.quick else HALF

    @property
    def seed_count(self) -> int:
        return self.seeds or (1 if self.quick else 3)

    def candidates(self) -> dict[str, list[ModelSettings]]:
        """For each model, its own settings and then the others that the sweep tries."""
        found = {}
        for name in self.models or (_QUICK_MODELS if self.quick else _PAPER_MODELS):
            small = _QUICK[ModelSettings.named(name).family] if self.quick else {}
            given = self.model_dump(include={"epochs", "steps", "pretrained"}, exclude_none=True)
            own = ModelSettings.named(name, **small | ({"steps": None} if self.epochs else {}) | given)
            swept = own.tune and (not self.quick if self.sweep is None else self.sweep)
            pairs = dict.fromkeys([(own.optimiser, own.learning_rate), *(SWEEP if swept else ())])
            found[name] = [own.model_copy(update={"optimiser": o, "learning_rate": r}) for o, r in pairs]
        return found


@dataclass(frozen=True)
class Trial:
    run: TrackRun
    result: Result

    def merit(self, metric: str) -> float:
        """The only scores that any choice looks at."""
        return -1.0 if self.result.failure else self.result.validation[metric] or 0.0


@dataclass(frozen=True)
class ModelTrials:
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


def follow_protocol(
    settings: BenchmarkSettings, prepared: Prepared, run_all: RunAll
) -> dict[str, ModelTrials]:
    """`run_all` finishes the runs that it is given, in any order and anywhere."""
    for split in SPLITS:
        if not any(example.tracks for example in prepared.dataset.split(split)):
            raise CloudtracksError(
                f"No track fell in the {split} set. A benchmark needs more labelled images."
            )

    if reason := too_few(count_tracks(prepared.dataset.split("validation"))):
        raise CloudtracksError(f"A benchmark needs more labels: {reason}.")

    def trials(runs: dict[str, list[TrackRun]]) -> dict[str, list[Trial]]:
        run_all([run for group in runs.values() for run in group if not run.finished()])
        return {name: [Trial(run, _result(run)) for run in group] for name, group in runs.items()}

    sweeps = trials(
        {name: [prepared.run(m, 0) for m in models] for name, models in settings.candidates().items()}
    )
    winners = {name: best_of(sweep).run.model for name, sweep in sweeps.items()}
    seeds = trials(
        {name: [prepared.run(m, s) for s in range(settings.seed_count)] for name, m in winners.items()}
    )
    return {name: ModelTrials(sweeps[name], seeds[name]) for name in sweeps}


def _result(run: TrackRun) -> Result:
    if not (result := run.result()):
        raise CloudtracksError(
            f"{run.folder} has no result. Check that the workers share this folder, and run again."
        )
    return result


def benchmark_publisher(out: Path) -> Publisher:
    return Publisher(out / "data", begun=("dataset-*.json", "zenodo-*"), finished="../runs/*/result.json")


def prepare_benchmark(settings: BenchmarkSettings, targets: Iterable[Path] = ()) -> Prepared:
    """`targets` are the files that will be written afterwards."""
    publisher, folder = benchmark_publisher(settings.out), settings.out / "data"
    publisher.check(targets)
    publisher.begin()
    if settings.data:
        source = settings.data
    elif settings.quick and not settings.record:
        from cloudtracks.simulate.release import simulate_release

        source = simulate_release(folder / "simulated", QUICK_SCENES, (2 * QUICK_TILE[0], QUICK_TILE[1]))
    else:
        record = settings.record or CLOUDTRACKS_RECORD
        source = fetch_record(record, folder / f"zenodo-{record}")
    sample = _sample if settings.quick else None
    return prepare(settings, source, settings.out, settings.tile, not settings.data, sample)


def _sample(dataset: Dataset) -> Dataset:
    """Small pieces of real granules are mostly empty, so at most half of the sample is."""
    kept = []
    for name in SPLITS:
        pieces, most = dataset.split(name), _QUICK_MOST[name]
        pieces = [pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))]
        empty = [piece for piece in pieces if not piece.tracks][: most // 2]
        kept += [piece for piece in pieces if piece.tracks][: most - len(empty)] + empty
    return dataset.model_copy(update={"examples": sorted(kept, key=lambda example: example.name)})
