"""Carry out a run: train, choose the threshold on validation, score, and write the bundle."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from cloudtracks.detect.bundle import UNKNOWN_RECIPE, Bundle, Manifest
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.data.examples import Dataset, Example
from cloudtracks.training.data.tracks import Track
from cloudtracks.training.device import choose_device
from cloudtracks.training.families.learner import Learner, make_learner
from cloudtracks.training.loop import CHECKPOINT, Diverged, Job, annealed, fit, in_epochs, soap
from cloudtracks.training.metrics import Scores, compare, summarise
from cloudtracks.training.runs import Found, Result, Run

_WEIGHT_DECAY = 1e-4
_LEAST_STEPS = 200
_LEAST_VALIDATIONS, _MOST_VALIDATIONS = 8, 36
_LEAST_IOU_SHARE = 0.8


def execute(run: Run) -> None:
    """Does nothing if the run has finished, and resumes it if it was stopped."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(run.folder / ".lock"):
        if run.result():
            return
        dataset = Dataset.read(run.dataset)
        torch.manual_seed(run.seed)
        learner = make_learner(run.model, dataset.tile)
        try:
            job = make_job(learner, dataset, run)
            fit(job, run.folder)
            run.finish(_conclude(learner, dataset, run, job.steps))
        except Diverged as error:
            run.finish(Result(failure=str(error)))
        except torch.OutOfMemoryError as error:
            raise CloudtracksError(f"{run.title}: the GPU ran out of memory. Lower --size.") from error
        (run.folder / CHECKPOINT).unlink(missing_ok=True)


def make_job(learner: Learner, dataset: Dataset, run: Run) -> Job:
    """An epoch shows every training piece once, with or without tracks."""
    settings, examples, validation = run.model, dataset.split("train"), dataset.split("validation")
    if run.uncertain == "drop":
        examples = [example.model_copy(update={"uncertain": []}) for example in examples]
    steps = settings.steps or max(_LEAST_STEPS, ceil(settings.epochs * len(examples) / settings.batch_size))

    def batch(rng: np.random.Generator, step: int) -> Sequence[Any]:
        return learner.batch(rng, in_epochs(examples, settings.batch_size, step, run.seed))

    def validate() -> float:
        return _score_masks(learner, validation, [settings.threshold])[0]["paper_iou"] or 0.0

    rate_share = annealed if settings.anneal else learner.rate_share
    return Job(
        learner.model,
        _optimiser(learner),
        batch,
        learner.loss,
        lambda step: settings.learning_rate * rate_share(step, steps),
        steps,
        run.seed,
        {"run": run.folder.name},
        learner.clip_norm,
        learner.half_type,
        validate if any(example.tracks for example in validation) else None,
        max(ceil(min(100, steps / _LEAST_VALIDATIONS)), steps // _MOST_VALIDATIONS),
        run.title,
    )


def _optimiser(learner: Learner) -> torch.optim.Optimizer:
    # Fused optimisers need each weight, gradient and moment in one layout, so that is settled first.
    model = learner.model.to(choose_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    match learner.settings.optimiser:
        case "adam":
            return torch.optim.Adam(weights, weight_decay=_WEIGHT_DECAY, fused=True)
        case "sgd":
            return torch.optim.SGD(weights, momentum=0.9, weight_decay=_WEIGHT_DECAY)
        case "soap":
            return soap(weights)


def _conclude(learner: Learner, dataset: Dataset, run: Run, steps: int) -> Result:
    learner.model.to(choose_device())
    threshold = choose_threshold(learner, dataset.split("validation"))
    validation, _ = _score(learner, dataset.split("validation"), threshold)
    test, found = _score(learner, dataset.split("test"), threshold)
    run.bundle.mkdir(exist_ok=True)
    manifest = Manifest(
        name=run.model.name,
        kind=run.model.family,
        recipe=UNKNOWN_RECIPE,  # until the bundle is published with the result of the recipe check
        trained_on=dataset.description,
        parameters=learner.parameters(threshold),
        training=run.model_dump(exclude={"dataset", "parent"}) | {"steps": steps},
        scores={"simulated": dataset.simulated, "validation": validation, "test": test},
    )
    Bundle.seal(run.bundle, manifest, learner.export(run.bundle))
    return Result(threshold=threshold, validation=validation, test=test, found=found)


def choose_threshold(learner: Learner, validation: Sequence[Example]) -> float:
    """The least count error, as in the paper. Ties go to the better IoU, then to the set threshold."""
    default = learner.settings.threshold
    if not (learner.settings.tune and any(example.tracks for example in validation)):
        return default
    levels = sorted({default, *learner.thresholds}, key=lambda level: abs(level - default))
    scores = dict(zip(levels, _score_masks(learner, validation, levels), strict=True))
    iou = {level: scores[level]["paper_iou"] or 0 for level in levels}
    # A weak model counts best by finding almost nothing.
    sound = [level for level in levels if iou[level] >= _LEAST_IOU_SHARE * max(iou.values())]
    return min(sound, key=lambda level: (scores[level]["count_mae"], -iou[level]))


def _score_masks(learner: Learner, examples: Sequence[Example], levels: Sequence[float]) -> list[Scores]:
    """Scores at each threshold, without tracing lines."""
    rows = []
    for example in examples:
        mask, true = example.truth()
        rows.append(
            [compare(mask, p.mask, true, [], p.count) for p in learner.predict(example.pixels(), levels)]
        )
    return [summarise(column) for column in zip(*rows, strict=True)]


def _score(learner: Learner, examples: Sequence[Example], level: float) -> tuple[Scores, dict[str, Found]]:
    comparisons, found = [], {}
    for example in examples:
        (prediction,) = learner.predict(example.pixels(), [level])
        tracks = [
            track for track in map(Track.of, prediction.lines()) if len(track.inside(example.box.shape))
        ]
        mask, true = example.truth()
        predicted = [track.inside(mask.shape) for track in tracks]
        comparisons.append(compare(mask, prediction.mask, true, predicted, prediction.count))
        found[example.name] = Found(count=prediction.count, tracks=tracks)
    return summarise(comparisons), found
