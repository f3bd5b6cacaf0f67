"""Train the tracer on simulated tracks. This is how the starter weights are made."""

import threading
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cache
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from cloudtracks import lines
from cloudtracks.detect.bundle import WEIGHTS, Bundle, Manifest
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.detector import Tracer, predict_maps
from cloudtracks.detect.tracer.linker import link
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.simulate.scenes import VALIDATION_SEED, granules_without_tracks, scenes_with_tracks
from cloudtracks.training.calibration import calibrated
from cloudtracks.training.device import announce
from cloudtracks.training.loop import CHECKPOINT, Training, annealed, fit, soap, step_seconds
from cloudtracks.training.metrics import lies_on
from cloudtracks.training.runs import Publisher, Run, bundle_files, execute
from cloudtracks.training.settings import Device, starting_weights
from cloudtracks.training.starter.backgrounds import Background, read_tiles
from cloudtracks.training.starter.crops import SIDE, Crops
from cloudtracks.training.starter.network import TracerNetwork, tracer_loss, write_tracer
from cloudtracks.training.verdict import Verdict, on_simulated_scenes

_BATCH = 8
_PEAK_RATE, _PEAK_RATE_FURTHER = 4e-3, 1.5e-3
_ROUNDS = 4
_CALIBRATION_SCENES = 40

_AROUND_CELLS = 17
# Summed over those cells, a line of certainty 1 gives about 24, so this is a short or doubtful one.
_LEAST_RESPONSE = 2.0
_MOST_PER_SKY = 4
_PIECE = SIDE + 96

# Under the 0.1 that is aimed for, because so few events give a rough estimate.
_FALSE_PER_GRANULE = 0.07
_EMPTY_PER_SCENE = 3
_WEAKEST, _STRONGEST = 0.25, 0.99


class StarterRun(Run, frozen=True):
    """Its rounds' checkpoints hold its settings, and refuse a rerun with others."""

    steps: int
    skies: int
    seed: int
    texture_tiles: int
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
) -> Bundle:
    """Train the tracer on simulated tracks, as `cloudtracks train-starter` does. It needs the `train` extra.

    Training runs in four rounds. Each has new skies, and dwells on what misled the network in them.

    Args:
        out: The bundle to write. Checkpoints go to its folder run/, and a rerun resumes from them.
        steps: Steps of 8 crops, in all the rounds together.
        skies: New skies in each round. Each takes 6 MB of memory.
        seed: The same seed and machine give the same weights.
        backgrounds: Real composites to paint tracks on, each a NAME_image.png beside the NAME_mask.png of
            its own tracks.
        textures: A folder of pictures of stratocumulus, each 1° square.
        start_from: A tracer's bundle to train further. By default the weights start at random.
        device: "auto", "cpu" or "cuda".
        say: What to call with each message.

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
    tiles = read_tiles(textures) if textures else []
    real = [Background.real(path) for path in backgrounds]
    torch.manual_seed(seed)
    network = TracerNetwork()
    earlier = Bundle.open(start_from)
    if start_from:
        if earlier.manifest.kind != "tracer":
            raise CloudtracksError(f"{start_from} holds a {earlier.manifest.kind} model, not a tracer.")
        network.load_state_dict(load_file(earlier.file(WEIGHTS)))
    run = StarterRun(
        steps=steps,
        skies=skies,
        seed=seed,
        texture_tiles=len(tiles),
        backgrounds=[path.name for path in backgrounds],
        started_from=earlier.model_id if start_from else None,
        parent=publisher.work,
        device=device,
    )
    identity = {name: value for name, value in run.decisive().items() if value is not None}

    length, peak_rate = -(-steps // _ROUNDS), _PEAK_RATE_FURTHER if start_from else _PEAK_RATE

    def round_job(network: TracerNetwork, number: int, skies: int) -> Training:
        before, lock = deepcopy(network).eval(), threading.Lock()
        crops = cache(lambda: _new_crops([seed, number], skies, tiles, real, before))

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
            lambda images, *truth: tracer_loss(network(images), *truth),
            learning_rate,
            length,
            seed * _ROUNDS + number,
            identity,
            title=f"Round {number + 1} of {_ROUNDS}",
            device=device,
        )

    def fit_rounds(run: StarterRun) -> None:
        for number in range(_ROUNDS):
            fit(round_job(network, number, skies), run.folder / f"round-{number + 1}")

    announce(device, [(lambda: step_seconds(round_job(deepcopy(network), 0, 1)), steps)], say)
    publisher.begin()
    execute([run], fit_rounds)

    trained_on = "Simulated tracks only, in simulated skies"
    trained_on += f" and painted on {len(real)} real composites whose own tracks were ignored" if real else ""
    trained_on += f"; cloud texture from {len(tiles)} real tiles." if tiles else "."
    training = {"started_from": starting_weights("", pretrained=False)} | identity
    folder = run.folder / "bundle"
    manifest = Manifest(
        name=run.title,
        kind="tracer",
        recipe="day-microphysics",
        trained_on=trained_on,
        parameters=asdict(Linking()),
        training=training,
    )
    bundle = Bundle.seal(folder, manifest, write_tracer(network, folder))
    bundle = calibrate(bundle, min(skies, _CALIBRATION_SCENES))
    verdict = Verdict(
        rival=earlier.model_id, descends=bool(start_from), simulated=on_simulated_scenes(earlier, bundle)
    )
    say(verdict.markdown())
    return publisher.publish(bundle, out, verdict.objection())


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


@torch.no_grad()
def misleading_pieces(network: TracerNetwork, sky: Background) -> list[Background]:
    """Natural cloud that the network takes for tracks. The worse a mistake, the more often it is listed."""
    output = predict_maps(
        sky.layers[..., :3], lambda image: network(torch.from_numpy(image)).sigmoid().numpy()
    )
    response = cv2.boxFilter(output[maps.TRACK] ** 2, -1, (_AROUND_CELLS,) * 2, normalize=False)
    pieces = []
    for _ in range(_MOST_PER_SKY):
        _, worst, _, place = cv2.minMaxLoc(response)
        if worst < _LEAST_RESPONSE:
            break
        column, row = (cell * maps.STRIDE - _PIECE // 2 for cell in place)
        pieces += [sky.cut(row, column, _PIECE)] * min(4, int(np.ceil(worst / 4)))
        cv2.circle(response, place, 2 * _AROUND_CELLS, 0, -1)
    return pieces


def calibrate(bundle: Bundle, count: int) -> Bundle:
    """Reseal the bundle with scores fitted to `count` scenes with tracks, and three times as many without."""
    tracer, linking = Tracer(bundle), Linking(min_score=_WEAKEST)
    seed, empty, judged, false = VALIDATION_SEED, _EMPTY_PER_SCENE * count, [], []
    scenes = chain(scenes_with_tracks(seed, count), granules_without_tracks(seed, empty))
    with progress_bar("Calibrating", count + empty) as advance:
        for number, scene in enumerate(scenes):
            found = link(tracer.predict(scene.image()), linking)
            true = [lines.resample(track.points, 1) for track in scene.tracks]
            if number < 2 * count:  # The probability is for an even mix of the two kinds of scene.
                judged += [(line.score, lies_on(line.points, true)) for line in found]
            false += [] if true else [line.score for line in found]
            advance(1)
    allowed = int(_FALSE_PER_GRANULE * empty)
    least = sorted(false + [_WEAKEST] * (allowed + 1), reverse=True)[allowed]
    linking = calibrated(linking, judged, min(least, _STRONGEST))
    if linking.min_score < 0.5 < linking.score(1):
        linking = replace(linking, min_score=0.5)
    training = bundle.manifest.training | {"calibration_lines": len(judged)}
    manifest = bundle.manifest.model_copy(update={"parameters": asdict(linking), "training": training})
    return Bundle.seal(bundle.folder, manifest, list(manifest.files))
