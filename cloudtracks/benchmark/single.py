"""Train one model on a user's labels."""

from collections.abc import Callable

from cloudtracks.benchmark.local import run_here
from cloudtracks.benchmark.prepare import prepare
from cloudtracks.benchmark.publish import with_recipe
from cloudtracks.benchmark.settings import TrainSettings
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.outputs import Outputs, bundle_files
from cloudtracks.training.verdict import count_tracks, too_few, withheld


def train(settings: TrainSettings, say: Callable[[str], object] = print) -> Bundle:
    """Write a bundle to `settings.out`, or raise if the model is not shown to be sound.

    Its work folder keeps every run, so a rerun resumes or adds one.
    """
    outputs = Outputs(settings.out / "work", begun=("data/dataset-*.json",), finished="runs/*/result.json")
    outputs.check(bundle_files(settings.out))
    outputs.begin()
    prepared = prepare(settings, settings.data, outputs.work)
    say(prepared.markdown(beside_paper=False))
    if not any(example.tracks for example in prepared.dataset.split("train")):
        raise CloudtracksError(f"{settings.data}: no track fell in the training set. Label more images.")
    # A fine-tuned tracer can keep the starter's calibration, so it is still trained, to be inspected.
    if (
        reason := too_few(count_tracks(prepared.dataset.split("validation")))
    ) and not settings.model.fine_tunes:
        raise CloudtracksError(f"{settings.data}: {reason}.")
    run = prepared.run(settings.model, settings.seed)
    run_here([run], say)
    result = run.result()
    assert result
    if not result.verdict:
        raise CloudtracksError(result.failure)
    bundle = with_recipe(run, prepared.check)
    say(f"\nStarted from {bundle.manifest.training['started_from']}.\n\n{result.verdict.markdown()}")
    if objection := result.objection():
        raise withheld(settings.out, objection, bundle)
    if (contest := result.verdict.validation) and not contest.gained():
        say("On this validation set the new model is no better than the starter.")
    return outputs.copy_bundle(bundle, settings.out)
