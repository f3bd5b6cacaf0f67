"""Train one model on a user's labels."""

from collections.abc import Callable

from cloudtracks.benchmark.local import run_here
from cloudtracks.benchmark.prepare import prepare
from cloudtracks.benchmark.publish import publish
from cloudtracks.benchmark.settings import TrainSettings
from cloudtracks.detect.bundle import MANIFEST, Bundle
from cloudtracks.errors import CloudtracksError


def train(settings: TrainSettings, say: Callable[[str], object] = print) -> Bundle:
    """Write a bundle to `settings.out`. Its work folder keeps every run, so a rerun resumes or adds one."""
    work = settings.out / "work"
    if (settings.out / MANIFEST).exists() and not work.exists():
        raise CloudtracksError(
            f"{settings.out} holds a bundle that was made elsewhere. Choose another --out."
        )
    prepared = prepare(settings, settings.data, work)
    say(prepared.markdown(beside_paper=False))
    if not any(example.tracks for example in prepared.dataset.split("train")):
        raise CloudtracksError(f"{settings.data}: no track fell in the training set. Label more images.")
    run = prepared.run(settings.model, settings.seed)
    run_here([run])
    if (result := run.result()) and result.failure:
        raise CloudtracksError(result.failure)
    return publish(run, prepared.check, settings.out)
