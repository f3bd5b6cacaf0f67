"""Train the tracer on simulated tracks. This is how the starter weights are made."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor

from cloudtracks.detect.bundle import Bundle
from cloudtracks.progress import progress_bar
from cloudtracks.training.loop import Job, fit
from cloudtracks.training.tracer.backgrounds import Background, read_tiles
from cloudtracks.training.tracer.calibration import calibrate
from cloudtracks.training.tracer.export import export_tracer
from cloudtracks.training.tracer.network import TracerNetwork
from cloudtracks.training.tracer.painting import Painter
from cloudtracks.training.tracer.targets import tracer_loss

_BATCH = 8
_PEAK_RATE = 4e-3
_SKY_ROWS = 500
_CALIBRATION_SCENES = 30


def train_starter(
    out: Path,
    steps: int,
    skies: int,
    seed: int = 0,
    backgrounds: Sequence[Path] = (),
    textures: Path | None = None,
) -> Bundle:
    """Write a bundle to `out`. Checkpoints go to `out`/run, and a rerun resumes from them.

    Faint tracks are the hard part, and get `steps`. A quarter as many again add the bold cases.
    """
    tiles = read_tiles(textures) if textures else []
    real = [Background.real(path) for path in backgrounds]

    @cache
    def simulated_skies() -> list[Background]:
        simulated = []
        with progress_bar("Simulating skies", skies) as advance:
            for sky in range(skies):
                simulated.append(
                    Background.simulated(np.random.default_rng([seed, 0, sky + 1]), _SKY_ROWS, tiles)
                )
                advance(1)
        return simulated

    torch.manual_seed(seed)
    network = TracerNetwork()

    def loss(images: Tensor, target: Tensor, counted: Tensor) -> Tensor:
        return tracer_loss(network(images.permute(0, 3, 1, 2).float()), target, counted)

    def run_stage(folder: str, length: int, peak_rate: float, bold: bool) -> None:
        def batch(rng: np.random.Generator, step: int) -> list[np.ndarray]:
            painter = Painter(simulated_skies(), real, bold=bold)
            return [
                np.stack(part) for part in zip(*(painter.sample(rng) for _ in range(_BATCH)), strict=True)
            ]

        def learning_rate(step: int) -> float:
            return peak_rate * min(step / 100, 1, (length + 1 - step) / (0.7 * length))

        optimiser = SOAP(network.parameters(), weight_decay=0.03, precondition_frequency=20)
        fit(Job(network, optimiser, batch, loss, learning_rate, length, seed + bold, identity), out / folder)

    settings = {"steps": steps, "skies": skies, "seed": seed, "texture_tiles": len(tiles)}
    identity = settings | {"backgrounds": [path.name for path in backgrounds]}
    run_stage("run", steps, _PEAK_RATE, bold=False)
    run_stage("run/bold", max(1, steps // 4), _PEAK_RATE / 2, bold=True)

    trained_on = f"Simulated tracks only, painted on {skies} simulated skies"
    trained_on += f" and {len(real)} real composites whose own tracks were ignored" if real else ""
    trained_on += f"; cloud texture from {len(tiles)} real tiles." if tiles else "."
    bundle = export_tracer(network, out, "tracer-starter", "day-microphysics", trained_on, identity)
    return calibrate(bundle, min(skies, _CALIBRATION_SCENES))
