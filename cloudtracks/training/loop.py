"""The training loop that every model shares."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar

_CHECKPOINT_SECONDS = 60
_LOG_STEPS = 50


@dataclass(frozen=True)
class Job:
    """`batch` makes a step's arrays from a generator seeded for that step, so a resumed run repeats."""

    model: nn.Module
    optimiser: torch.optim.Optimizer
    batch: Callable[[np.random.Generator], Sequence[np.ndarray]]
    loss: Callable[..., Tensor]
    learning_rate: Callable[[int], float]
    steps: int
    seed: int
    identity: dict[str, Any]


def fit(job: Job, folder: Path) -> None:
    """Train on the GPU if there is one, resuming from the checkpoint in `folder`. Logs to curve.jsonl."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    job.model.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    checkpoint, first, curve = folder / "checkpoint.pt", 0, []
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        if state["identity"] != job.identity:
            raise CloudtracksError(f"{checkpoint} is from a run with other settings. Use another folder.")
        job.model.load_state_dict(state["model"])
        job.optimiser.load_state_dict(state["optimiser"])
        first, curve = state["step"], state["curve"]

    saved, losses = time.monotonic(), []
    with progress_bar("Training", job.steps, first) as advance:
        for step in range(first + 1, job.steps + 1):
            arrays = job.batch(np.random.default_rng([job.seed, step]))
            for group in job.optimiser.param_groups:
                group["lr"] = job.learning_rate(step)
            with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
                loss = job.loss(*(torch.from_numpy(array).to(device) for array in arrays))
            job.optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(job.model.parameters(), 5.0)
            job.optimiser.step()
            losses.append(loss.detach())
            advance(1)
            if step % _LOG_STEPS and step < job.steps:
                continue
            curve.append({"step": step, "loss": float(torch.stack(losses).mean())})
            losses = []
            if step == job.steps or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                state = {"model": job.model.state_dict(), "optimiser": job.optimiser.state_dict()}
                with replacing(checkpoint) as partial:
                    torch.save(state | {"identity": job.identity, "step": step, "curve": curve}, partial)
                (folder / "curve.jsonl").write_text("".join(json.dumps(point) + "\n" for point in curve))
                saved = time.monotonic()
    job.model.cpu().eval()
