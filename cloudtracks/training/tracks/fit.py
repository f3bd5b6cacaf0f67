"""Carry out a run on labelled tracks: train, choose the threshold, calibrate, judge, and write the bundle."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import torch

from cloudtracks.detect.bundle import UNKNOWN_RECIPE, Bundle, Manifest
from cloudtracks.training.data.examples import Dataset, Example
from cloudtracks.training.device import announce, choose_device
from cloudtracks.training.loop import (
    CHECKPOINT,
    Diverged,
    Training,
    annealed,
    fit,
    in_epochs,
    soap,
    step_seconds,
)
from cloudtracks.training.metrics import Scores, compare, lies_on, summarise
from cloudtracks.training.settings import ModelSettings
from cloudtracks.training.tracks.learner import Learner
from cloudtracks.training.tracks.plan import Found, Result, TrackRun
from cloudtracks.training.verdict import (
    AMPLE_TRACKS,
    DECISIVE,
    Contest,
    Verdict,
    count_tracks,
    on_simulated_scenes,
    score_bundle,
    visible,
)

_WEIGHT_DECAY = 1e-4
_LEAST_STEPS = 200
_LEAST_VALIDATIONS, _MOST_VALIDATIONS = 8, 36
_LEAST_IOU_SHARE = 0.8


def get_ready(runs: Sequence[TrackRun], say: Callable[[str], object], seeds: int = 1) -> None:
    """Stop now, not after days, for a bad device, too much work, or missing libraries or weights."""
    dataset, alike = Dataset.read(runs[0].dataset), dict[str, list[TrackRun]]()
    for run in runs:
        alike.setdefault(run.model.name, []).append(run)

    def time_step(run: TrackRun) -> float:
        return step_seconds(make_job(make_learner(run.model, dataset.tile), dataset, run))

    work = [
        (partial(time_step, first), _steps(first, dataset) * (len(others) + (1 if first.seed else seeds)))
        for first, *others in alike.values()
    ]
    announce(runs[0].device, work, say)
    for first, *_ in list(alike.values())[1:]:
        make_learner(first.model, dataset.tile)


def fit_tracks(run: TrackRun) -> None:
    dataset = Dataset.read(run.dataset)
    torch.manual_seed(run.seed)
    learner = make_learner(run.model, dataset.tile)
    try:
        job = make_job(learner, dataset, run)
        fit(job, run.folder)
        run.finish(_conclude(learner, dataset, run, job.steps))
    except Diverged as error:
        run.finish(Result(failure=str(error)))
    (run.folder / CHECKPOINT).unlink(missing_ok=True)


def make_learner(settings: ModelSettings, tile: tuple[int, int]) -> Learner:
    """Imports only this family's libraries."""
    match settings.family:
        case "tracer":
            from cloudtracks.training.tracks.tracer import TracerLearner

            return TracerLearner(settings, tile)
        case "semantic":
            from cloudtracks.training.tracks.semantic import SemanticLearner

            return SemanticLearner(settings, tile)
        case "instance":
            from cloudtracks.training.tracks.instance import InstanceLearner

            return InstanceLearner(settings, tile)


def make_job(learner: Learner, dataset: Dataset, run: TrackRun) -> Training:
    """An epoch shows every training piece once, with or without tracks."""
    settings, examples, validation = run.model, dataset.split("train"), dataset.split("validation")
    if run.uncertain == "drop":
        examples = [example.model_copy(update={"uncertain": []}) for example in examples]
    steps = _steps(run, dataset)
    learner.get_ready(examples, steps)

    def batch(rng: np.random.Generator, step: int) -> Sequence[Any]:
        return learner.batch(rng, in_epochs(examples, settings.batch_size, step, run.seed))

    def validate() -> float:
        if settings.fine_tunes:  # It has to match the starter in both.
            scores = _score(learner, validation, learner.threshold)[0]
            return float(np.mean([scores[key] or 0 for key in DECISIVE]))
        return _score_masks(learner, validation, [learner.threshold])[0]["paper_iou"] or 0.0

    rate_share = annealed if settings.anneal else learner.rate_share
    return Training(
        learner.model,
        _optimiser(learner, choose_device(run.device)),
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
        device=run.device,
        fixed_work=learner.fixed_work,
    )


def _steps(run: TrackRun, dataset: Dataset) -> int:
    shown = run.model.epochs * len(dataset.split("train"))
    return run.model.steps or max(_LEAST_STEPS, ceil(shown / run.model.batch_size))


def _optimiser(learner: Learner, device: torch.device) -> torch.optim.Optimizer:
    # Fused optimisers need each weight, gradient and moment in one layout, so that is settled first.
    model = learner.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    match learner.settings.optimiser:
        case "adam":
            return torch.optim.Adam(weights, weight_decay=_WEIGHT_DECAY, fused=True)
        case "sgd":
            return torch.optim.SGD(weights, momentum=0.9, weight_decay=_WEIGHT_DECAY)
        case "soap":
            return soap(weights)


def _conclude(learner: Learner, dataset: Dataset, run: TrackRun, steps: int) -> Result:
    learner.model.to(choose_device(run.device))
    held_out = dataset.split("validation")
    threshold = choose_threshold(learner, held_out)
    validation, _ = _score(learner, held_out, threshold)
    test, found = _score(learner, dataset.split("test"), threshold)
    judged = _judge_lines(learner, held_out, threshold)
    run.bundle.mkdir(exist_ok=True)
    manifest = Manifest(
        name=run.model.name,
        kind=run.model.family,
        recipe=UNKNOWN_RECIPE,  # until the bundle is published with the result of the recipe check
        trained_on=dataset.description,
        parameters=learner.parameters(threshold, judged),
        training=run.decisive()
        | {"steps": steps, "started_from": learner.started_from(), "calibration_lines": len(judged)},
        scores={"simulated": dataset.simulated, "validation": validation, "test": test},
    )
    bundle = Bundle.seal(run.bundle, manifest, learner.export(run.bundle))
    verdict = _verdict(bundle, run, held_out, validation)
    manifest = manifest.model_copy(update={"scores": manifest.scores | {"verdict": verdict.model_dump()}})
    Bundle.seal(run.bundle, manifest, list(bundle.manifest.files))
    return Result(threshold=threshold, validation=validation, test=test, found=found, verdict=verdict)


def _verdict(bundle: Bundle, run: TrackRun, held_out: Sequence[Example], scores: Scores) -> Verdict:
    starter, tracks = Bundle.open(), count_tracks(held_out)
    before = score_bundle(starter, ((example.pixels(), example.tracks) for example in held_out))
    simulated = None
    if run.model.fine_tunes and tracks < AMPLE_TRACKS:
        # The simulated scenes are at the starter's scale, whatever that of the user's images.
        at_scale = bundle.manifest.model_copy(update={"parameters": bundle.manifest.parameters | {"zoom": 1}})
        simulated = on_simulated_scenes(starter, Bundle(bundle.folder, at_scale))
    return Verdict(
        rival=starter.model_id,
        descends=run.model.fine_tunes,
        tracks=tracks,
        validation=Contest(before=before, after=scores),
        simulated=simulated,
    )


def _judge_lines(learner: Learner, examples: Sequence[Example], level: float) -> list[tuple[float, bool]]:
    """The evidence for each line that the bundle would keep, and whether it lies on a labelled track."""
    judged = []
    for example in examples:
        true, unsure = example.truth()[1], [track.inside(example.box.shape) for track in example.uncertain]
        for line in learner.predict(example.pixels(), [level])[0].lines():
            if (right := lies_on(line.points, true)) or not lies_on(line.points, unsure):
                judged.append((line.score, right))
    return judged


def choose_threshold(learner: Learner, validation: Sequence[Example]) -> float:
    """The least count error, as in the paper. Ties go to the better IoU, then to the set threshold."""
    default, least_tracks = learner.threshold, AMPLE_TRACKS if learner.settings.fine_tunes else 1
    if not learner.settings.tune or count_tracks(validation) < least_tracks:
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
        tracks = visible(prediction.lines(), example.box.shape)
        mask, true = example.truth()
        predicted = [track.inside(mask.shape) for track in tracks]
        comparisons.append(compare(mask, prediction.mask, true, predicted, prediction.count))
        found[example.name] = Found(count=prediction.count, tracks=tracks)
    return summarise(comparisons), found
