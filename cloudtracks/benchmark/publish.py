"""Give a finished run's bundle the recipe of its images, ready to be put where scans can find it."""

from cloudtracks.benchmark.recipe_check import RecipeCheck
from cloudtracks.detect.bundle import Bundle
from cloudtracks.training.runs import Run


def with_recipe(run: Run, check: RecipeCheck) -> Bundle:
    trained = Bundle.open(run.bundle).manifest
    training = trained.training | {"recipe_check": check.model_dump()}
    manifest = trained.model_copy(update={"recipe": check.recipe, "training": training})
    return Bundle.seal(run.bundle, manifest, list(manifest.files))
