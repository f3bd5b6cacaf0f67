"""Put a finished run's bundle where scans can find it, with the recipe of its images."""

import shutil
from pathlib import Path

from cloudtracks.atomic import replacing
from cloudtracks.benchmark.recipe_check import RecipeCheck
from cloudtracks.detect.bundle import Bundle
from cloudtracks.training.runs import Run


def publish(run: Run, check: RecipeCheck, folder: Path) -> Bundle:
    """The run's own bundle gets the recipe too. The manifest goes last, so a mixture fails its checksums."""
    trained = Bundle.open(run.bundle).manifest
    training = trained.training | {"recipe_check": check.model_dump()}
    manifest = trained.model_copy(update={"recipe": check.recipe, "training": training})
    Bundle.seal(run.bundle, manifest, list(manifest.files))
    for name in manifest.files:
        with replacing(folder / name) as partial:
            shutil.copyfile(run.bundle / name, partial)
    return Bundle.seal(folder, manifest, list(manifest.files))
