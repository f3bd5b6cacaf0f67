"""The training loop that every model shares."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.storage.files import replacing
from cloudtracks.training.device import choose_device, half_precision, has_bfloat16, keep_freed_memory
from cloudtracks.training.gpu import Batch, Replayed, from_processes, read_ahead, with_repeats
from cloudtracks.training.settings import Device

CHECKPOINT = "checkpoint.pt"

_CHECKPOINT_SECONDS = 60
_LOG_STEPS = 50
_TIMED_STEPS = 3
# Beside a step this long, warming up is nothing.
_LONG_STEP_S = 10


class Diverged(CloudtracksError):
    """The loss is no longer a number. The same settings would do it again."""


@dataclass(frozen=True)
class Training:
    """`batch` makes a step's data from a generator seeded for that step, so a resumed run repeats.

    `loss` gets the batch, with its arrays as tensors. `validate` gives a score, higher being better, every
    `validate_every` steps, and the best weights are the ones kept. With `patience`, training stops after that
    many scores with no gain. A group of weights may have a `rate_share` of the learning rate. With
    `half_on_cpu`, a CPU that has bfloat16 arithmetic uses mixed precision too.

    The rest apply on a GPU. With `fixed_work`, `loss` launches the same kernels for every batch of one shape,
    so they can be replayed. `processes` make the batches in place of threads, and each step also sees
    `repeats` earlier batches.
    """

    model: nn.Module
    optimiser: torch.optim.Optimizer
    batch: Callable[[np.random.Generator, int], Sequence[Any]]
    loss: Callable[..., Tensor]
    learning_rate: Callable[[int], float]
    steps: int
    seed: int
    identity: dict[str, Any]
    clip_norm: float | None = 5.0
    half_type: torch.dtype = torch.bfloat16
    validate: Callable[[], float] | None = None
    validate_every: int = 1
    title: str = "Training"
    patience: int = 0
    device: Device = "auto"
    half_on_cpu: bool = False
    fixed_work: bool = False
    processes: int = 0
    repeats: int = 0


@dataclass
class _Progress:
    step: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] | None = None

    def last_step(self, job: Training) -> int:
        """The step at which the job ends, as far as is known."""
        scores = [point["validation"] for point in self.curve if "validation" in point]
        stalled = job.patience and scores and len(scores) - 1 - np.argmax(scores) >= job.patience
        return self.step if stalled else job.steps


def in_epochs[T](examples: Sequence[T], batch_size: int, step: int, seed: int) -> list[T]:
    """A step's examples. An epoch shows each once, in an order of its own."""
    places = [
        divmod(position, len(examples)) for position in range((step - 1) * batch_size, step * batch_size)
    ]
    orders = {
        epoch: np.random.default_rng([seed, epoch, 2]).permutation(len(examples)) for epoch in dict(places)
    }
    return [examples[int(orders[epoch][index])] for epoch, index in places]


def soap(weights: Iterable[Tensor]) -> torch.optim.Optimizer:
    return SOAP(weights, weight_decay=0.03, precondition_frequency=20)


def annealed(step: int, steps: int) -> float:
    """A share of the peak learning rate: a short warm-up, a plateau, and a straight fall to nothing."""
    return min(step / min(100, steps / 10), 1, (steps + 1 - step) / (0.7 * steps))


class Stepper:
    """Takes a job's steps on its device, in mixed precision where that is quicker."""

    def __init__(self, job: Training) -> None:
        self._job, self.device = job, choose_device(job.device)
        if self.device.type == "cpu":
            keep_freed_memory()
        torch.backends.cudnn.deterministic = True
        self._half = half_precision(self.device, job.half_type)
        if job.half_on_cpu and self.device.type == "cpu" and has_bfloat16():
            self._half = torch.bfloat16
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self._half == torch.float16)
        job.model.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]

    def run(self, steps: range) -> Iterator[Tensor]:
        """Yield the loss of each step."""
        job, replays = self._job, self._job.fixed_work and self.device.type == "cuda"
        backward = Replayed(job.model, self._backward) if replays else self._backward
        for step, batch in zip(steps, self._batches(steps), strict=True):
            torch.manual_seed(int(np.random.default_rng([job.seed, step, 1]).integers(1 << 62)))
            for group in job.optimiser.param_groups:
                group["lr"] = job.learning_rate(step) * group.get("rate_share", 1)
            loss = backward(*batch)
            if job.clip_norm:
                self.scaler.unscale_(job.optimiser)
                nn.utils.clip_grad_norm_(job.model.parameters(), job.clip_norm)
            self.scaler.step(job.optimiser)
            self.scaler.update()
            yield loss

    def _backward(self, *batch: Any) -> Tensor:
        self._job.optimiser.zero_grad()
        with torch.autocast(self.device.type, self._half, self._half is not None, cache_enabled=False):
            loss = self._job.loss(*batch)
        self.scaler.scale(loss).backward()
        return loss.detach().float()

    def _batches(self, steps: range) -> Iterator[Batch]:
        job = self._job

        def make(step: int) -> Batch:
            return job.batch(np.random.default_rng([job.seed, step]), step)

        if self.device.type == "cpu":
            return (on_device(make(step), self.device) for step in steps)
        made = from_processes(make, steps, job.processes) if job.processes else read_ahead(make, steps)
        batches = (on_device(batch, self.device) for batch in made)
        rng = np.random.default_rng([job.seed, steps.start, 3])
        return with_repeats(batches, job.repeats, rng) if job.repeats else batches


def on_device(batch: Batch, device: torch.device) -> Batch:
    arrays = np.ndarray, Tensor
    return [torch.as_tensor(a).to(device, non_blocking=True) if isinstance(a, arrays) else a for a in batch]


def fit(job: Training, folder: Path) -> None:
    """Train, resuming from the checkpoint in `folder`, and log to curve.jsonl. The model ends on the CPU."""
    stepper = Stepper(job)
    parts: dict[str, Any] = {"model": job.model, "optimiser": job.optimiser, "scaler": stepper.scaler}
    done = _resume(folder / CHECKPOINT, job.identity, parts, stepper.device)
    next_save = _next_save(0)
    with progress_bar(job.title, job.steps, done.step) as advance:
        for loss in stepper.run(range(done.step + 1, done.last_step(job) + 1)):
            done.step += 1
            done.losses.append(loss)
            advance(1)
            _log(job, done, folder)
            last = done.step == done.last_step(job)
            if last or time.monotonic() > next_save:
                started = time.monotonic()
                state = {name: part.state_dict() for name, part in parts.items()}
                with replacing(folder / CHECKPOINT) as partial:
                    torch.save(state | vars(done) | {"identity": job.identity}, partial)
                next_save = _next_save(time.monotonic() - started)
            if last:
                break
    if done.best_weights:
        job.model.load_state_dict(done.best_weights)
    job.model.cpu().eval()


def _next_save(last_took_s: float) -> float:
    """A large model on a slow disk saves less often."""
    return time.monotonic() + max(_CHECKPOINT_SECONDS, 30 * last_took_s)


def _resume(path: Path, identity: dict[str, Any], parts: dict[str, Any], device: torch.device) -> _Progress:
    for partial in path.parent.glob(f".{path.name}.*.partial"):  # left by a kill, and large
        partial.unlink()
    if not path.exists():
        return _Progress()
    try:
        state = torch.load(path, map_location=device, weights_only=True)
    except Exception as error:
        raise CloudtracksError(f"{path} is damaged. Delete it to start that run again.") from error
    if state.pop("identity") != identity:
        raise CloudtracksError(f"{path} is from a run with other settings. Use another folder.")
    for name, part in parts.items():
        if saved := state.pop(name, None):
            part.load_state_dict(saved)
    return _Progress(**state)


def _log(job: Training, done: _Progress, folder: Path) -> None:
    last = done.step == job.steps
    validate = job.validate if last or done.step % job.validate_every == 0 else None
    if not (validate or last or done.step % _LOG_STEPS == 0):
        return
    losses, done.losses = torch.stack(done.losses), []
    # In half precision a single loss may overflow, and the scaler then skips that step.
    if not losses[-5:].isfinite().any():
        raise Diverged(f"{job.title}: the loss diverged by step {done.step}. Lower the learning rate.")
    point = {"step": done.step, "loss": float(losses[losses.isfinite()].mean())}
    if validate:
        job.model.eval()
        point["validation"] = validate()
        job.model.train()
        if point["validation"] >= done.best_score:
            weights = {name: value.to("cpu", copy=True) for name, value in job.model.state_dict().items()}
            done.best_score, done.best_weights = point["validation"], weights
    done.curve.append(point)
    with replacing(folder / "curve.jsonl") as partial:
        partial.write_text("".join(json.dumps(point) + "\n" for point in done.curve))


def step_seconds(job: Training) -> float:
    """The quickest of a few real steps, which change the job's model."""
    times = [time.perf_counter()]
    for _ in Stepper(job).run(range(1, 1 + min(job.steps, _TIMED_STEPS))):
        times.append(time.perf_counter())
        if times[-1] - times[-2] > _LONG_STEP_S and len(times) > 2:
            break
    return min(after - before for before, after in pairwise(times))
