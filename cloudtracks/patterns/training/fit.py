"""Carry out pattern runs with the shared loop, and put images through their networks."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, cos, pi
from typing import Any

import cv2
import loky
import numpy as np
import torch
from safetensors.torch import load_model, save_file
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy_with_logits

from cloudtracks.detect.bundle import WEIGHTS
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.maps import Cutoffs, Maps, Network, view_maps
from cloudtracks.patterns.masks import dice_of
from cloudtracks.patterns.model import OnnxNetwork
from cloudtracks.patterns.scenes import resized
from cloudtracks.patterns.training.augment import AUGMENTATIONS
from cloudtracks.patterns.training.blanks import with_blanks
from cloudtracks.patterns.training.network import PatternNetwork, paper_loss, rangerlars
from cloudtracks.patterns.training.plan import FOLDS, Answers, Part, PatternData, PatternRun, ensemble_maps
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.progress import progress_bar
from cloudtracks.storage.files import replacing
from cloudtracks.training.device import announce, choose_device
from cloudtracks.training.loop import CHECKPOINT, Training, annealed, fit, in_epochs, step_seconds
from cloudtracks.training.runs import execute
from cloudtracks.training.weights import write_onnx

# The paper's five epochs of fifty.
_PSEUDO_SHARE = 0.1

_WEIGHT_DECAY = 0.03
_LEAST_VALIDATION_STEPS = 10


class Lessons:
    """What a run learns from at each step: the labels, an ensemble's pseudo-labels, or its probabilities."""

    def __init__(self, run: PatternRun, dataset: PatternData) -> None:
        self._run, self._dataset, member = run, dataset, run.member
        self.labelled, self.held_out = (
            _fold(dataset, run.fold) if member.patience else (dataset.part("train"), [])
        )
        self._taught: dict[int, Maps] = {}
        if teacher := run.teacher:
            for part in teacher.parts:
                maps = ensemble_maps([run.parent / name for name in teacher.runs], part)
                self._taught |= {
                    n: Maps(maps.cover[i], maps.presence[i]) for i, n in enumerate(dataset.part(part))
                }
        self._relabelled = sorted(set(self._taught) - set(self.held_out))
        self.steps = member.steps or ceil(member.epochs * len(self.labelled) / member.batch_size)
        share = {"pseudo-labels": _PSEUDO_SHARE, "distillation": 1}[teacher.use] if teacher else 0
        self.taught_steps = ceil(share * self.steps)
        # A random encoder has nothing to protect.
        self.frozen_steps = round(member.frozen_share * self.steps) if member.pretrained else 0
        # Dropout and a small batch's statistics are noise that keeps a student from matching its teacher.
        # One that starts from nothing needs them at first.
        self.noisy_steps = self.steps
        if teacher and teacher.use == "distillation":
            self.noisy_steps = 0 if run.start else self.steps // 2

    def batch(self, rng: np.random.Generator, step: int) -> Sequence[Any]:
        """Images, targets in 255ths, the patterns' presence; whether the encoder is frozen; whether noisy."""
        member, taught = self._run.member, step <= self.taught_steps
        change, rows = AUGMENTATIONS[member.augment], []
        for number in in_epochs(
            self._relabelled if taught else self.labelled, member.batch_size, step, self._run.seed
        ):
            target, presence = self._target(number, taught)
            whole = resized(target, member.size)
            image, target = change(rng, *with_blanks(rng, np.asarray(self._dataset.images[number]), whole))
            # A blank or a warp may have taken a pattern out of the image.
            if presence is None:
                presence = np.array(cv2.sumElems(target)) > 0
            else:
                presence = presence * _peaks(target) / np.maximum(_peaks(whole), 1)
            rows.append((image, target, presence.astype(np.float32)))
        return [*map(np.stack, zip(*rows, strict=True)), step <= self.frozen_steps, step <= self.noisy_steps]

    def _target(self, number: int, taught: bool) -> tuple[np.ndarray, np.ndarray | None]:
        teacher = self._run.teacher
        if not (teacher and taught):
            masks = self._dataset.truth(number)
        elif teacher.use == "pseudo-labels":
            masks = teacher.cutoffs.masks(self._taught[number], self._dataset.observed(number))
        else:
            return np.rint(255 * self._taught[number].cover).astype(np.uint8), self._taught[number].presence
        return cv2.merge(list(masks.view(np.uint8) * np.uint8(255))), None


def _peaks(target: np.ndarray) -> np.ndarray:
    return np.array([plane.max() for plane in cv2.split(target)])


def _fold(dataset: PatternData, fold: int) -> tuple[list[int], list[int]]:
    """Four fifths of the training set's groups to learn from, and one fifth to stop by."""
    numbers = np.array(dataset.part("train"))
    names, group = np.unique(dataset.groups(numbers.tolist()), return_inverse=True)
    if len(names) < FOLDS:
        raise CloudtracksError(f"Early stopping needs {FOLDS} or more groups of training images.")
    held = np.random.default_rng(0).permutation(len(names))[group] % FOLDS == fold
    return numbers[~held].tolist(), numbers[held].tolist()


def get_ready(settings: PatternSettings, runs: Sequence[PatternRun], say: Callable[[str], object]) -> None:
    """Stop now, not after hours, for a bad device, too much work, or weights that cannot be fetched."""
    again = settings.relabel != "none"
    passes = [(run, again + (not run.network.exists())) for run in runs]
    if settings.distil:
        passes.append((runs[0].model_copy(update={"member": settings.student()}), 1))

    def time_step(run: PatternRun) -> float:
        network = PatternNetwork(run.member, pretrained=False)
        return step_seconds(make_job(network, run, PatternData(run.parent / run.dataset)))

    work = [
        (partial(time_step, run), count * Lessons(run, PatternData(run.parent / run.dataset)).steps)
        for run, count in passes
        if count
    ]
    announce(settings.device, work, say)
    if not all(run.network.exists() for run in runs):
        for member in {run.member.encoder: run.member for run, _ in passes if run.member.pretrained}.values():
            PatternNetwork(member, pretrained=True)


def answer(runs: Sequence[PatternRun], *parts: Part, workers: int | None) -> None:
    """Train what is untrained, and write each run's answers for `parts`.

    A GPU takes one run at a time. On a CPU, runs side by side are quicker than threads within each.
    """
    asked = (run.model_copy(update={"parts": parts}) for run in runs)
    waiting, cores = [run for run in asked if not run.finished()], loky.cpu_count()
    workers = min(len(waiting), workers or (cores if choose_device(runs[0].device).type == "cpu" else 1))
    if waiting:
        execute(waiting, partial(fit_patterns, threads=max(1, cores // workers)), workers)


def fit_patterns(run: PatternRun, threads: int) -> None:
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    dataset = PatternData(run.parent / run.dataset)
    if not run.network.exists():
        _train(run, dataset)
    for part in run.parts:
        if not Answers(run.folder, part).path.exists():
            _write_answers(run, dataset, part, threads)


def _train(run: PatternRun, dataset: PatternData) -> None:
    torch.manual_seed(run.seed)
    network = PatternNetwork(run.member, run.member.pretrained and not run.start)
    if run.start:
        load_model(network, run.parent / run.start / WEIGHTS)
    fit(make_job(network, run, dataset), run.folder)
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    save_file(network.state_dict(), run.folder / WEIGHTS)
    with replacing(run.network) as draft:
        write_onnx(network, draft, torch.zeros(3, *run.member.size), {})
    (run.folder / CHECKPOINT).unlink()


def make_job(network: PatternNetwork, run: PatternRun, dataset: PatternData) -> Training:
    member, lessons = run.member, Lessons(run, dataset)
    mask_loss = paper_loss if member.loss == "paper" else binary_cross_entropy_with_logits

    def loss(images: Tensor, targets: Tensor, present: Tensor, frozen: bool, noisy: bool) -> Tensor:
        network.train(noisy).freeze_encoder(frozen)
        masks, presence = network.logits(images.permute(0, 3, 1, 2).float())
        target = adaptive_avg_pool2d(targets.permute(0, 3, 1, 2).float(), masks.shape[2:]) / 255  # type: ignore[arg-type]
        return mask_loss(masks.float(), target) + binary_cross_entropy_with_logits(presence.float(), present)

    def learning_rate(step: int) -> float:
        if member.optimiser == "adamw":  # It needs the warm-up that RAdam has built in.
            return member.learning_rate * annealed(step, lessons.steps)
        return member.learning_rate * (1 + cos(pi * (step - 1) / lessons.steps)) / 2

    def validate() -> float:
        """As in the paper, on the masks that are not empty: finding empty ones is the classifier's job."""
        scores, forward = [], _torch_network(network)
        for number in lessons.held_out:
            (maps,), truth = view_maps(forward, dataset.images[number], ["original"]), dataset.truth(number)
            found = Cutoffs().masks(maps.ungated(), dataset.observed(number))
            scores += dice_of(found, truth)[truth.any(axis=(1, 2))].tolist()
        return float(np.mean(scores or [0]))

    return Training(
        network,
        _optimiser(network, run),
        lessons.batch,
        loss,
        learning_rate,
        lessons.steps,
        run.seed,
        {"run": run.folder.name},
        clip_norm=None,  # One norm for all would let the classifier's gradient scale the decoder's.
        validate=validate if member.patience else None,
        validate_every=max(_LEAST_VALIDATION_STEPS, ceil(lessons.steps / member.epochs)),
        patience=member.patience,
        title=run.title,
        device=run.device,
        fixed_work=True,
    )


def _optimiser(network: PatternNetwork, run: PatternRun) -> torch.optim.Optimizer:
    network.to(choose_device(run.device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    rest = [weight for name, weight in network.named_parameters() if not name.startswith("encoder.")]
    groups: list[dict[str, Any]] = [
        {"params": list(network.encoder.parameters()), "rate_share": run.member.encoder_share},
        {"params": rest},
    ]
    if run.member.optimiser == "adamw":
        return torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    return rangerlars(groups, _WEIGHT_DECAY)


def _write_answers(run: PatternRun, dataset: PatternData, part: Part, threads: int) -> None:
    if choose_device(run.device).type == "cpu":  # where the exported network is three times as quick
        forward: Network = OnnxNetwork(run.network, threads)
    else:
        load_model(network := PatternNetwork(run.member, pretrained=False), run.folder / WEIGHTS)
        forward = _torch_network(network.to(choose_device(run.device)).eval())
    numbers, one, every = dataset.part(part), [], []
    # A teacher's labels come from one view of each member: five would take as long as training did.
    wanted = run.views if part in ("validation", "test") else run.views[:1]
    with progress_bar(f"{run.title} on {part}", len(numbers)) as advance:
        for number in numbers:
            views = view_maps(forward, dataset.images[number], wanted)
            one.append(views[0])
            every.append(Maps.mean(views))
            advance(1)
    Answers(run.folder, part).write(Maps.stack(one), Maps.stack(every))


def _torch_network(network: PatternNetwork) -> Network:
    @torch.no_grad()
    def forward(planes: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(planes).to(network.mean.device)).sigmoid().cpu().numpy()

    return forward
