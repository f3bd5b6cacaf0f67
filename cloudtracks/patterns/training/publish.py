"""Make a bundle of finished runs, without losing anything that its folder holds."""

import shutil
from pathlib import Path

from cloudtracks.atomic import replacing
from cloudtracks.detect.bundle import MANIFEST, Bundle, Manifest, checksum, read_manifest
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.model import KIND, RECIPE, Parameters
from cloudtracks.patterns.training.ablation import Variant
from cloudtracks.patterns.training.dataset import Part
from cloudtracks.patterns.training.settings import PatternSettings


def check_replaceable(folder: Path, work: Path) -> None:
    """A bundle may be replaced while the work folder still has its networks."""
    listed = set(_listed(folder).values())
    if listed and listed - set(map(checksum, work.glob(f"*/{NETWORK}"))):
        raise CloudtracksError(
            f"{folder} holds a bundle that would be lost, as {work} lacks its networks. "
            "Move it, or choose another --out."
        )


def publish(variant: Variant, parts: list[Part], settings: PatternSettings, folder: Path) -> Bundle:
    first, earlier = variant.runs[0], _listed(folder)
    check_replaceable(folder, first.work)
    files = {f"{number}-{run.member.name}.onnx": run for number, run in enumerate(variant.runs, 1)}
    for name, run in files.items():
        with replacing(folder / name) as partial:
            shutil.copyfile(run.network, partial)
    labelled, unlabelled = (len(variant.dataset.part(part)) for part in ("train", "unlabelled"))
    manifest = Manifest(
        name=f"patterns-{settings.preset}" + "-distilled" * (folder != settings.out),
        kind=KIND,
        recipe=RECIPE,
        trained_on=f"{labelled:,} images in {settings.data.resolve().name}"
        + f", and {unlabelled:,} model-labelled ones" * bool(unlabelled),
        parameters=Parameters(views=first.views, cutoffs=variant.cutoffs).model_dump(mode="json"),
        training={name: run.model_dump(exclude={"work"}) for name, run in files.items()},
        scores={part: variant.summary(part) for part in parts},
    )
    bundle = Bundle.seal(folder, manifest, list(files))
    for path in folder.glob("*.onnx"):
        if path.name not in files and checksum(path) == earlier.get(path.name):
            path.unlink()
    return bundle


def _listed(folder: Path) -> dict[str, str]:
    return read_manifest(folder / MANIFEST).files if (folder / MANIFEST).exists() else {}
