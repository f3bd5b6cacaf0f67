"""Train a model that finds tracks on a user's labels."""

from collections.abc import Callable, Sequence

from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.training.data.recipe import RecipeCheck
from cloudtracks.training.runs import Publisher, bundle_files, execute
from cloudtracks.training.settings import TrainSettings
from cloudtracks.training.tracks.plan import TrackRun, prepare
from cloudtracks.training.verdict import count_tracks, too_few


def train_tracks(settings: TrainSettings, say: Callable[[str], object] = print) -> Bundle:
    """Train a model on labelled images, as `cloudtracks train` does. It needs the `train` extra.

    The folder work/ in `settings.out` keeps every run, so a rerun resumes one or adds one.

    Args:
        settings: The data, the model and the folder to write.
        say: What to call with each message, such as the description of the data.

    Returns:
        The bundle in `settings.out`. Its `manifest.scores` holds the validation and test scores.

    Raises:
        CloudtracksError: There are too few labels, or the model is withheld, because it finds nothing or is
            worse than the one that it started from.

    Example:
        ```python
        from cloudtracks.training.settings import ModelSettings, TrainSettings
        from cloudtracks.training.tracks.train import train_tracks

        model = ModelSettings.named("tracer", epochs=10)
        bundle = train_tracks(TrainSettings(data="labels", out="my-model", model=model))
        ```
    """
    publisher = Publisher(
        settings.out / "work", begun=("data/dataset-*.json",), finished="runs/*/result.json"
    )
    publisher.check(bundle_files(settings.out))
    publisher.begin()
    prepared = prepare(settings, settings.data, publisher.work)
    say(prepared.markdown())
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
    bundle = publisher.publish(bundle, settings.out, result.objection())
    if (contest := result.verdict.validation) and not contest.gained():
        say("On this validation set the new model is no better than the starter.")
    return bundle


def run_here(runs: Sequence[TrackRun], say: Callable[[str], object] = print, seeds: int = 1) -> None:
    """One after another, as each has the whole GPU. The cost counts the `seeds` that follow a sweep."""
    if not (waiting := [run for run in runs if not run.finished()]):
        return
    with needs_extra("train"):
        from cloudtracks.training.tracks.fit import fit_tracks, get_ready

        get_ready(waiting, say, seeds)
        execute(waiting, fit_tracks)


def with_recipe(run: TrackRun, check: RecipeCheck) -> Bundle:
    """Give a finished run's bundle the recipe of its images, which a scan follows."""
    trained = Bundle.open(run.bundle).manifest
    training = trained.training | {"recipe_check": check.model_dump()}
    manifest = trained.model_copy(update={"recipe": check.recipe, "training": training})
    return Bundle.seal(run.bundle, manifest, list(manifest.files))
