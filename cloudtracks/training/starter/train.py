"""Train the tracer on simulated tracks. This is how the starter weights are made."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import torch

from cloudtracks.detect.bundle import Bundle, Manifest
from cloudtracks.training.device import announce
from cloudtracks.training.loop import CHECKPOINT, fit, step_seconds
from cloudtracks.training.runs import Publisher, Run, bundle_files, execute
from cloudtracks.training.settings import Device, starting_weights
from cloudtracks.training.starter.backgrounds import RealPicture, read_forms
from cloudtracks.training.starter.calibration import calibrate
from cloudtracks.training.starter.network import GRID_KM, LINKING, TracerNetwork, read_tracer, write_tracer
from cloudtracks.training.starter.rounds import ROUNDS, Rounds
from cloudtracks.training.verdict import Verdict, on_simulated_scenes

_CALIBRATION_SCENES = 45
_TILE_KM = 111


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
        steps: Steps in all the rounds together. Each has 8 crops, or on a GPU 20 new and 100 recent ones.
        skies: New skies in each round. Each takes 12 MB of memory.
        seed: On one CPU, the same seed gives the same weights.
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
    publisher = Publisher(out / "run", begun=("round-1",), finished=f"round-{ROUNDS}/{CHECKPOINT}")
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

    rounds = Rounds(steps, skies, seed, device, forms, real, bool(start_from), identity)

    def fit_rounds(run: StarterRun) -> None:
        for number in range(ROUNDS):
            fit(rounds.job(network, number), run.folder / f"round-{number + 1}")

    announce(device, [(lambda: step_seconds(replace(rounds, skies=1).job(deepcopy(network), 0)), steps)], say)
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
