"""Check that each kind of model learns, resumes and answers rightly on this device, and time it."""

import gc
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import Tensor

from cloudtracks.check.gpu.trials import NAMES, Trial, Trials
from cloudtracks.check.result import CheckResult, NotChecked, Step, judge
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.grids import SwathLayout
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.runtime import CUDA, NETWORK, open_session
from cloudtracks.detect.tracer.detector import grid_for, predict_maps
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.device import choose_device, describe, half_precision
from cloudtracks.training.loop import CHECKPOINT, Stepper, Training, fit, on_device
from cloudtracks.training.settings import Device

# The steps before a stop and after it, the steps that are timed, and those before them that are not.
_STEPS = {"cuda": (25, 16, 6), "cpu": (10, 2, 1)}
# A GPU's convolutions keep 10 bits, and a hundred layers of them add up.
_MOST_APART, _MOST_APART_IN_A_SCAN = 0.02, 0.001
_GRANULE, _PAPER_SIDE = (1354, 2030), 672


def check_gpu(
    device: Device = "auto", models: Sequence[str] = (), say: Callable[[Step], object] = print
) -> CheckResult:
    """Try training and inference, as `cloudtracks check-gpu` does. It needs the `train` extra.

    Args:
        device: "auto", "cpu" or "cuda". A CPU gets miniature models.
        models: The steps to take, by name. By default it takes them all.
        say: What to call with each step's verdict, as soon as there is one.

    Returns:
        The verdicts. Its `failed` names the steps that failed.

    Example:
        ```python
        from cloudtracks.check.gpu.run import check_gpu

        print(check_gpu(models=["inference"]).conclusion)
        ```
    """
    known = (*NAMES, "inference")
    if unknown := [name for name in models if name not in known]:
        raise CloudtracksError(f"The check has no model '{unknown[0]}'. Use {', '.join(known)}.")
    chosen = choose_device(device)
    steps = [Step("device", "ok", f"Training runs on {describe(chosen)}.")]
    say(steps[0])
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        trials = Trials(folder, device, chosen.type == "cpu", 2 * _STEPS[chosen.type][0])

        def take(name: str) -> str:
            try:
                if name == "inference":
                    return _inference(trials.example.pixels(), chosen)
                return _training(trials.named(name), folder / name, chosen)
            except torch.OutOfMemoryError as error:
                raise CloudtracksError("It ran out of memory, so train it with a lower --size.") from error
            except RuntimeError as error:
                raise CloudtracksError(str(error).strip().partition("\n")[0]) from error
            except CloudtracksError as error:
                if isinstance(error.__cause__, ModuleNotFoundError):
                    raise NotChecked(str(error)) from error
                raise

        for name in models or known:
            steps.append(judge(name, partial(take, name)))
            say(steps[-1])
            gc.collect()
            torch.cuda.empty_cache()
    return CheckResult(steps)


def _training(trial: Trial, folder: Path, device: torch.device) -> str:
    half, timed, untimed = _STEPS[device.type]
    first, job = trial.new_job(), trial.new_job()
    make = job.batch

    def batch(_: np.random.Generator, step: int) -> Sequence[Any]:
        """The same before the stop and after it, so that the losses compare."""
        return make(np.random.default_rng(step % half), 1 + step % half)

    fit(replace(first, batch=batch, steps=half), folder)
    fit(replace(job, steps=half), folder)  # It has only to read the checkpoint.
    if not all(map(torch.equal, first.model.state_dict().values(), job.model.state_dict().values())):
        raise CloudtracksError("It did not resume with the weights that it had stopped with.")
    fit(replace(job, batch=batch), folder)
    (folder / CHECKPOINT).unlink()
    before, after = (json.loads(line)["loss"] for line in (folder / "curve.jsonl").read_bytes().splitlines())
    if not after < before:
        raise CloudtracksError(f"It does not learn: its loss went from {before:.3g} to {after:.3g}.")
    apart = _disagreement(trial, job, device)

    numbers = range(1, untimed + timed + 1)
    ours = seconds_per_step(Stepper(job).run(numbers), untimed)
    precision = str(half_precision(device, job.half_type) or torch.float32).removeprefix("torch.")
    del first, job
    plain = seconds_per_step(plain_steps(trial.new_job(), numbers), untimed)
    return (
        f"It learns in {precision} (loss {before:.3g} to {after:.3g}), resumes, and answers within "
        f"{apart:.2%} of the CPU. "
        f"A step takes {ours:.3f} s, and in a plain loop {plain / ours:.1f} times that."
    )


@torch.no_grad()
def _disagreement(trial: Trial, job: Training, device: torch.device) -> float:
    planes = 255 * torch.rand(2, 3, 128, 192, generator=torch.Generator().manual_seed(0))
    expected = trial.answer(job.model, planes)
    found = trial.answer(job.model.to(device), planes.to(device)).cpu()
    apart = float((found - expected).norm() / expected.norm())
    if not apart <= _MOST_APART:
        raise CloudtracksError(f"Its answers differ from the CPU's by {apart:.1%}.")
    return apart


def plain_steps(job: Training, steps: range) -> Iterator[Tensor]:
    """What a first script would do: fp32, PyTorch's defaults, and one batch after another."""
    device, optimiser = choose_device(job.device), job.optimiser
    torch.backends.cudnn.deterministic = False
    model = job.model.to(device, memory_format=torch.contiguous_format).train()  # type: ignore[call-overload]
    for part in (model, *model.children()):
        part.register_forward_pre_hook(lambda _, given: tuple(_contiguous(value) for value in given))
    if isinstance(optimiser, torch.optim.Adam):
        optimiser = type(optimiser)(model.parameters())
    for step in steps:
        for group in optimiser.param_groups:
            group["lr"] = job.learning_rate(step)
        batch = job.batch(np.random.default_rng([job.seed, step]), step)
        if job.repeats and device.type != "cpu":
            batch = [np.concatenate([part] * (1 + job.repeats)) for part in batch]
        loss = job.loss(*on_device(batch, device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.detach()


def _contiguous(value: Any) -> Any:
    return value.contiguous() if isinstance(value, Tensor) else value


def seconds_per_step(steps: Iterator[Any], untimed: int) -> float:
    """The median. Each step's result is read, so that the GPU has finished it."""
    times = [(float(result), time.perf_counter())[1] for result in steps]
    return float(np.median(np.diff(times[untimed - 1 :])))


@torch.no_grad()
def _inference(picture: np.ndarray, device: torch.device) -> str:
    """Each network is timed from a granule's pixels to its answer, both in the CPU's memory."""
    bundle, granule, on_gpu = Bundle.open(), cv2.resize(picture, _GRANULE), device.type == "cuda"
    cells = grid_for(granule, SwathLayout(), Linking(**bundle.manifest.parameters)).resample(granule)
    session, on_cpu = (open_session(bundle.file(NETWORK), 0, gpu) for gpu in (on_gpu, False))
    if on_gpu and CUDA not in session.get_providers():
        raise NotChecked("Scans would use the CPU. Install onnxruntime-gpu in place of onnxruntime.")

    def trace(network: Any) -> np.ndarray:
        return predict_maps(cells, lambda pixels: network.run(None, {"image": pixels})[0])

    apart = float(abs(trace(session) - trace(on_cpu)).max())
    if not apart <= _MOST_APART_IN_A_SCAN:
        raise CloudtracksError(f"The starter model's probabilities differ from the CPU's by {apart:.2g}.")

    unet = smp.Unet("efficientnet-b7", encoder_weights=None).to(device).eval()
    small = cv2.resize(picture, (_PAPER_SIDE, _PAPER_SIDE))

    def segment() -> Tensor:
        return unet(torch.from_numpy(small).to(device).permute(2, 0, 1)[None] / 255).sigmoid().cpu()

    _, timed, untimed = _STEPS[device.type]
    ours = seconds_per_step((trace(session)[0, 0, 0] for _ in range(untimed + timed)), untimed)
    paper = 2 * seconds_per_step((segment()[0, 0, 0, 0] for _ in range(untimed + timed)), untimed)
    return (
        f"The starter model's probabilities are within {apart:.1g} of the CPU's. A granule takes "
        f"{1000 * ours:.1f} ms, and the paper's U-Net {paper / ours:.1f} times that."
    )
