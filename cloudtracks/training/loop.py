"""The training loop that every model shares."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from cloudtracks.training.settings import Device

CHECKPOINT = "checkpoint.pt"

_CHECKPOINT_SECONDS = 60
_LOG_STEPS = 50
_LOADERS = 6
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
        job = self._job
        for step, batch in zip(steps, self._batches(steps), strict=True):
            torch.manual_seed(int(np.random.default_rng([job.seed, step, 1]).integers(1 << 62)))
            for group in job.optimiser.param_groups:
                group["lr"] = job.learning_rate(step) * group.get("rate_share", 1)
            data = (torch.from_numpy(a).to(self.device) if isinstance(a, np.ndarray) else a for a in batch)
            job.optimiser.zero_grad()
            with torch.autocast(self.device.type, self._half, enabled=self._half is not None):
                loss = job.loss(*data)
            self.scaler.scale(loss).backward()
            if job.clip_norm:
                self.scaler.unscale_(job.optimiser)
                nn.utils.clip_grad_norm_(job.model.parameters(), job.clip_norm)
            self.scaler.step(job.optimiser)
            self.scaler.update()
            yield loss.detach().float()

    def _batches(self, steps: range) -> Iterator[Sequence[Any]]:
        """Made ahead on threads for a GPU, which would otherwise wait for them."""

        def make(step: int) -> Sequence[Any]:
            return self._job.batch(np.random.default_rng([self._job.seed, step]), step)

        if self.device.type == "cpu":
            yield from map(make, steps)
        else:
            yield from read_ahead(make, steps)


def read_ahead[T](make: Callable[[int], T], steps: range) -> Iterator[T]:
    with ThreadPoolExecutor(_LOADERS) as pool:
        waiting = deque(pool.submit(make, step) for step in steps[:_LOADERS])
        for step in steps:
            if step + _LOADERS in steps:
                waiting.append(pool.submit(make, step + _LOADERS))
            yield waiting.popleft().result()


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
