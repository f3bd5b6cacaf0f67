"""Train the tracer on simulated tracks. This is how the starter weights are made."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import asdict, fields, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from cloudtracks.detect.bundle import Bundle, Manifest
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.detector import predict_maps
from cloudtracks.progress import progress_bar
from cloudtracks.training.device import announce
from cloudtracks.training.loop import CHECKPOINT, Training, annealed, fit, soap, step_seconds
from cloudtracks.training.runs import Publisher, Run, bundle_files, execute
from cloudtracks.training.settings import Device, starting_weights
from cloudtracks.training.starter.backgrounds import SIDE, UNSURE, Background, RealPicture, read_forms
from cloudtracks.training.starter.calibration import calibrate
from cloudtracks.training.starter.crops import Crops
from cloudtracks.training.starter.network import (
    GRID_KM,
    LINKING,
    TracerNetwork,
    judging_loss,
    read_tracer,
    tracer_loss,
    write_tracer,
)
from cloudtracks.training.starter.painting import DrawnPlume
from cloudtracks.training.verdict import Verdict, on_simulated_scenes

_BATCH = 8
_PEAK_RATE, _PEAK_RATE_FURTHER = 5e-3, 1.5e-3
# The first rounds teach it to find lines, and the rest also to judge them, for which more skies are searched.
_ROUNDS, _FINDING_ROUNDS, _SEARCHED_PER_SKY = 6, 2, 2
_CALIBRATION_SCENES = 45
_PLUMES_PER_SKY, _REAL_PER_SKY = 15, 2
_TILE_KM = 111

_AROUND_CELLS = 13
# Summed over those cells, a line of certainty 1 gives about 15, so this is a short or doubtful one.
_LEAST_RESPONSE = 0.8
_MOST_PER_SKY = 4
_PIECE = SIDE + 64


class StarterRun(Run, frozen=True):
    """Its rounds' checkpoints hold its settings, and refuse a rerun with others."""

    steps: int
    skies: int
    seed: int
    cloud_pictures: int
    backgrounds: list[str]
    started_from: str | None

    @property
    def title(self) -> str:
        return "tracer-starter"

    @property
    def folder(self) -> Path:
        return self.parent

    def finished(self) -> bool:
        """Never, because the weights are read back from the checkpoints of the finished rounds."""
        return False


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
    mosaics: Path | None = None,
) -> Bundle:
    """Train the tracer on simulated tracks, as `cloudtracks train-starter` does. It needs the `train` extra.

    Training runs in six rounds. Each has new skies, and dwells on what misled the network in them.

    Args:
        out: The bundle to write. Checkpoints go to its folder run/, and a rerun resumes from them.
        steps: Steps of 8 crops, in all the rounds together.
        skies: New skies in each round. Each takes 12 MB of memory.
        seed: The same seed and machine give the same weights.
        backgrounds: Real composites to paint tracks on, each a NAME_image.png beside the NAME_mask.png of
            its own tracks.
        textures: A folder of pictures of stratocumulus, each 1° square.
        start_from: A tracer's bundle to train further. By default the weights start at random.
        device: "auto", "cpu" or "cuda".
        say: What to call with each message.
        mosaics: A folder of larger pictures of stratocumulus, at 1 km. Black is a gap.

    Returns:
        The calibrated bundle in `out`.

    Example:
        ```python
        from pathlib import Path

        from cloudtracks.training.starter.train import train_starter

        bundle = train_starter(Path("my-starter"), steps=12000, skies=400)
        ```
    """
    publisher = Publisher(out / "run", begun=("round-1",), finished=f"round-{_ROUNDS}/{CHECKPOINT}")
    publisher.check(bundle_files(out))
    forms = [*(read_forms(textures, _TILE_KM) if textures else ()), *(read_forms(mosaics) if mosaics else ())]
    real = [RealPicture.read(path, GRID_KM) for path in backgrounds]
    torch.manual_seed(seed)
    earlier = Bundle.open(start_from)
    network = read_tracer(earlier) if start_from else TracerNetwork()
    run = StarterRun(
        steps=steps,
        skies=skies,
        seed=seed,
        cloud_pictures=len(forms),
        backgrounds=[path.name for path in backgrounds],
        started_from=earlier.model_id if start_from else None,
        parent=publisher.work,
        device=device,
    )
    identity = {name: value for name, value in run.decisive().items() if value is not None}

    length, peak_rate = -(-steps // _ROUNDS), _PEAK_RATE_FURTHER if start_from else _PEAK_RATE

    def round_job(network: TracerNetwork, number: int, skies: int) -> Training:
        before, lock = network.plain() if number or start_from else None, threading.Lock()
        judges = number >= _FINDING_ROUNDS or bool(start_from)
        searched = skies * (_SEARCHED_PER_SKY if judges else 1)
        crops = cache(lambda: new_crops([seed, number], skies, searched, forms, real, before))

        def loss(images: Tensor, target: Tensor, counted: Tensor, false_cost: Tensor) -> Tensor:
            logits = network(images)
            finding = tracer_loss(logits, target, counted)
            return finding + judging_loss(logits, target, counted, false_cost) if judges else finding

        def batch(rng: np.random.Generator, step: int) -> list[np.ndarray]:
            with lock:  # Made on first use, so that a rerun passes quickly over finished rounds.
                source = crops()
            return [np.stack(part) for part in zip(*(source.sample(rng) for _ in range(_BATCH)), strict=True)]

        def learning_rate(step: int) -> float:
            return peak_rate * annealed(number * length + step, _ROUNDS * length) * min(1, step / 50)

        return Training(
            network,
            soap(network.parameters()),
            batch,
            loss,
            learning_rate,
            length,
            seed * _ROUNDS + number,
            identity,
            title=f"Round {number + 1} of {_ROUNDS}",
            device=device,
            half_on_cpu=True,
        )

    def fit_rounds(run: StarterRun) -> None:
        for number in range(_ROUNDS):
            fit(round_job(network, number, skies), run.folder / f"round-{number + 1}")

    announce(device, [(lambda: step_seconds(round_job(deepcopy(network), 0, 1)), steps)], say)
    publisher.begin()
    execute([run], fit_rounds)

    trained_on = "Simulated tracks only, in simulated skies"
    trained_on += f" and painted on {len(real)} real composites whose own tracks were ignored" if real else ""
    trained_on += f"; cloud texture from {len(forms)} real pictures." if forms else "."
    training = {"started_from": starting_weights("", pretrained=False)} | identity
    folder = run.folder / "bundle"
    manifest = Manifest(
        name=run.title,
        kind="tracer",
        recipe="day-microphysics",
        trained_on=trained_on,
        parameters=asdict(LINKING),
        training=training,
    )
    bundle = Bundle.seal(folder, manifest, write_tracer(network, folder))
    bundle = calibrate(bundle, min(skies, _CALIBRATION_SCENES))
    verdict = Verdict(
        rival=earlier.model_id, descends=bool(start_from), simulated=on_simulated_scenes(earlier, bundle)
    )
    say(verdict.markdown())
    return publisher.publish(bundle, out, verdict.objection())


def new_crops(
    seed: list[int],
    skies: int,
    searched: int,
    forms: Sequence[np.ndarray],
    pictures: Sequence[RealPicture],
    network: TracerNetwork | None,
) -> Crops:
    """New skies and plumes, with the pieces of those and further skies that mislead `network`."""

    def make(number: int) -> Crops:
        rng, kept = np.random.default_rng([*seed, 7, number + 1]), number < skies
        sky = Background.simulated(rng, forms, GRID_KM)
        plumes = [DrawnPlume.random(rng, GRID_KM) for _ in range(_PLUMES_PER_SKY * kept)]
        real = [Background.cut_from(rng, pictures) for _ in range(_REAL_PER_SKY * kept if pictures else 0)]
        looks = [replace(each, true_colour=number % 4 == 3) for each in (sky, *real[:1])]
        misleading = [piece for look in looks if network for piece in misleading_pieces(network, look)]
        return Crops(plumes, [sky] * kept, real, misleading)

    made = []
    with progress_bar("Simulating skies", searched) as advance, ThreadPoolExecutor(os.cpu_count()) as pool:
        for crops in pool.map(make, range(searched)):
            made.append(crops)
            advance(1)
    return Crops(*([item for crops in made for item in getattr(crops, f.name)] for f in fields(Crops)))


@torch.no_grad()
def misleading_pieces(network: TracerNetwork, sky: Background) -> list[Background]:
    """Natural cloud that the network takes for tracks. The worse a mistake, the more often it is listed."""
    picture = cv2.convertScaleAbs(sky.brightness(), alpha=255)
    output = predict_maps(picture, lambda image: network(torch.from_numpy(image)).sigmoid().numpy())
    taught = sky.layers[:: maps.STRIDE, :: maps.STRIDE, UNSURE] == 0
    # Until it is taught, the chance of being genuine is a half everywhere.
    mistaken = (output[maps.TRACK] * taught) ** 2 * 2 * output[maps.GENUINE]
    response = cv2.boxFilter(mistaken, -1, (_AROUND_CELLS,) * 2, normalize=False)
    pieces = []
    for _ in range(_MOST_PER_SKY):
        _, worst, _, place = cv2.minMaxLoc(response)
        if worst < _LEAST_RESPONSE:
            break
        column, row = (cell * maps.STRIDE - _PIECE // 2 for cell in place)
        piece = deepcopy(sky.cut(row, column, _PIECE))  # A view would keep the whole sky in memory.
        # In a real sky, the mistake may be the labels'.
        pieces += [piece] * (1 if sky.real else min(5, int(np.ceil(worst / 1.5))))
        cv2.circle(response, place, 2 * _AROUND_CELLS, 0, -1)
    return pieces
