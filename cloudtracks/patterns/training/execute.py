"""Carry out a run with the shared training loop, and put images through its network."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from safetensors.torch import load_model, save_file
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy_with_logits

from cloudtracks.detect.bundle import WEIGHTS
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.cutoffs import Cutoffs
from cloudtracks.patterns.maps import Maps, Network, view_maps
from cloudtracks.patterns.masks import dice_of
from cloudtracks.patterns.model import OnnxNetwork
from cloudtracks.patterns.training.dataset import Dataset, Part
from cloudtracks.patterns.training.lessons import Lessons
from cloudtracks.patterns.training.losses import paper_loss
from cloudtracks.patterns.training.network import PatternNetwork
from cloudtracks.patterns.training.rangerlars import rangerlars
from cloudtracks.patterns.training.runs import Answers, Run
from cloudtracks.progress import progress_bar
from cloudtracks.storage.files import replacing
from cloudtracks.training.device import choose_device
from cloudtracks.training.loop import CHECKPOINT, Job, annealed, fit
from cloudtracks.training.onnx_export import write_onnx

_WEIGHT_DECAY = 0.03
_LEAST_VALIDATION_STEPS = 10


def execute(run: Run, parts: Sequence[Part], threads: int) -> None:
    """Train or resume the run, and write its answers for `parts`. What is done already is not done again."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    dataset = Dataset(run.work / run.dataset)
    try:
        if not run.network.exists():
            _train(run, dataset)
        for part in parts:
            if not Answers(run.folder, part).path.exists():
                _answer(run, dataset, part, threads)
    except torch.OutOfMemoryError as error:
        raise CloudtracksError(
            f"{run.title}: the GPU ran out of memory. Free some and resume, "
            "or lower --batch-size, which trains every network again."
        ) from error


def _train(run: Run, dataset: Dataset) -> None:
    run.folder.mkdir(exist_ok=True)
    torch.manual_seed(run.seed)
    network = PatternNetwork(run.member, run.member.pretrained and not run.start)
    if run.start:
        load_model(network, run.work / run.start / WEIGHTS)
    fit(make_job(network, run, dataset), run.folder)
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    save_file(network.state_dict(), run.folder / WEIGHTS)
    with replacing(run.network) as partial:
        write_onnx(network, partial, torch.zeros(3, *run.member.size), {})
    (run.folder / CHECKPOINT).unlink()


def make_job(network: PatternNetwork, run: Run, dataset: Dataset) -> Job:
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
        return member.learning_rate * (1 + math.cos(math.pi * (step - 1) / lessons.steps)) / 2

    def validate() -> float:
        """As in the paper, on the masks that are not empty: finding empty ones is the classifier's job."""
        scores, forward = [], _torch_network(network)
        for number in lessons.held_out:
            (maps,), truth = view_maps(forward, dataset.images[number], ["original"]), dataset.truth(number)
            found = Cutoffs().masks(maps.ungated(), dataset.observed(number))
            scores += dice_of(found, truth)[truth.any(axis=(1, 2))].tolist()
        return float(np.mean(scores or [0]))

    return Job(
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
        validate_every=max(_LEAST_VALIDATION_STEPS, math.ceil(lessons.steps / member.epochs)),
        patience=member.patience,
        title=run.title,
        device=run.device,
    )


def _optimiser(network: PatternNetwork, run: Run) -> torch.optim.Optimizer:
    network.to(choose_device(run.device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    rest = [weight for name, weight in network.named_parameters() if not name.startswith("encoder.")]
    groups: list[dict[str, Any]] = [
        {"params": list(network.encoder.parameters()), "rate_share": run.member.encoder_share},
        {"params": rest},
    ]
    if run.member.optimiser == "adamw":
        return torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    return rangerlars(groups, _WEIGHT_DECAY)


def _answer(run: Run, dataset: Dataset, part: Part, threads: int) -> None:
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
