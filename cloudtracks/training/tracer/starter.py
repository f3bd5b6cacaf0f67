"""Train the tracer on simulated tracks. This is how the starter weights are made."""

import threading
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from cloudtracks.detect.bundle import WEIGHTS, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.training.cost import announce
from cloudtracks.training.loop import CHECKPOINT, Job, annealed, fit, soap
from cloudtracks.training.outputs import Outputs, bundle_files
from cloudtracks.training.settings import Device, starting_weights
from cloudtracks.training.tracer.backgrounds import Background, read_tiles
from cloudtracks.training.tracer.calibration import calibrate
from cloudtracks.training.tracer.crops import Crops
from cloudtracks.training.tracer.export import export_tracer
from cloudtracks.training.tracer.mining import misleading_pieces
from cloudtracks.training.tracer.network import TracerNetwork
from cloudtracks.training.tracer.targets import tracer_loss
from cloudtracks.training.verdict import Verdict, on_simulated_scenes, withheld

_BATCH = 8
_PEAK_RATE, _PEAK_RATE_FURTHER = 4e-3, 1.5e-3
_ROUNDS = 4
_CALIBRATION_SCENES = 40


def train_starter(
    out: Path,
    steps: int,
    skies: int,
    seed: int = 0,
    backgrounds: Sequence[Path] = (),
    textures: Path | None = None,
    start_from: Path | None = None,
    device: Device = "auto",
    say: Callable[[str], object] = print,
) -> Bundle:
    """Write a bundle to `out`. Checkpoints go to `out`/run, and a rerun resumes from them.

    Training runs in rounds. Each has new skies, and dwells on what misled the network in them.
    """
    outputs = Outputs(out / "run", begun=("round-1",), finished=f"round-{_ROUNDS}/{CHECKPOINT}")
    outputs.check(bundle_files(out))
    tiles = read_tiles(textures) if textures else []
    real = [Background.real(path) for path in backgrounds]
    identity: dict[str, Any] = {"steps": steps, "skies": skies, "seed": seed, "texture_tiles": len(tiles)}
    identity["backgrounds"] = [path.name for path in backgrounds]
    torch.manual_seed(seed)
    network = TracerNetwork()
    earlier = Bundle.open(start_from)
    if start_from:
        if earlier.manifest.kind != "tracer":
            raise CloudtracksError(f"{start_from} holds a {earlier.manifest.kind} model, not a tracer.")
        network.load_state_dict(load_file(earlier.file(WEIGHTS)))
        identity["started_from"] = earlier.model_id

    length, peak_rate = -(-steps // _ROUNDS), _PEAK_RATE_FURTHER if start_from else _PEAK_RATE

    def round_job(network: TracerNetwork, number: int, skies: int) -> Job:
        before, lock = deepcopy(network).eval(), threading.Lock()
        crops = cache(lambda: _new_crops([seed, number], skies, tiles, real, before))

        def batch(rng: np.random.Generator, step: int) -> list[np.ndarray]:
            with lock:  # Made on first use, so that a rerun passes quickly over finished rounds.
                source = crops()
            return [np.stack(part) for part in zip(*(source.sample(rng) for _ in range(_BATCH)), strict=True)]

        def learning_rate(step: int) -> float:
            return peak_rate * annealed(number * length + step, _ROUNDS * length) * min(1, step / 50)

        return Job(
            network,
            soap(network.parameters()),
            batch,
            lambda images, *truth: tracer_loss(network(images), *truth),
            learning_rate,
            length,
            seed * _ROUNDS + number,
            identity,
            title=f"Round {number + 1} of {_ROUNDS}",
            device=device,
        )

    announce(device, [(lambda: round_job(deepcopy(network), 0, 1), steps)], say)
    outputs.begin()
    for number in range(_ROUNDS):
        fit(round_job(network, number, skies), outputs.work / f"round-{number + 1}")

    trained_on = "Simulated tracks only, in simulated skies"
    trained_on += f" and painted on {len(real)} real composites whose own tracks were ignored" if real else ""
    trained_on += f"; cloud texture from {len(tiles)} real tiles." if tiles else "."
    training = {"started_from": starting_weights("", pretrained=False)} | identity
    folder = outputs.work / "bundle"
    bundle = export_tracer(network, folder, "tracer-starter", "day-microphysics", trained_on, training)
    bundle = calibrate(bundle, min(skies, _CALIBRATION_SCENES))
    verdict = Verdict(
        rival=earlier.model_id, descends=bool(start_from), simulated=on_simulated_scenes(earlier, bundle)
    )
    say(verdict.markdown())
    if objection := verdict.objection():
        raise withheld(out, objection, bundle)
    return outputs.copy_bundle(bundle, out)


def _new_crops(
    seed: list[int], skies: int, tiles: list[np.ndarray], real: list[Background], network: TracerNetwork
) -> Crops:
    clean, polluted, misleading = [], [], []
    with progress_bar("Simulating skies", skies) as advance:
        for number in range(skies):
            rng = np.random.default_rng([*seed, 7, number + 1])
            if number % 3:
                sky = Background.clean(rng, tiles)
            else:
                sky, twin = Background.twins(rng, tiles)
                polluted.append(twin)
            clean.append(sky)
            misleading += misleading_pieces(network, sky)
            advance(1)
    return Crops(clean, polluted, real, misleading)
