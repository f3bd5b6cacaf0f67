"""Make a bundle of finished runs, without losing anything that its folder holds."""

from pathlib import Path

from cloudtracks.detect.bundle import MANIFEST, Bundle, Manifest, read_manifest
from cloudtracks.patterns.model import KIND, RECIPE, Parameters
from cloudtracks.patterns.training.ablation import Variant
from cloudtracks.patterns.training.dataset import Part
from cloudtracks.patterns.training.runs import Run
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.storage.receipts import checksum
from cloudtracks.training.outputs import Outputs
from cloudtracks.training.settings import starting_weights


def publish(
    variant: Variant,
    parts: list[Part],
    settings: PatternSettings,
    outputs: Outputs,
    folder: Path,
    teacher: Bundle | None = None,
) -> Bundle:
    """`teacher` is the ensemble, if this is its distilled model."""
    files = {f"{number}-{run.member.name}.onnx": run for number, run in enumerate(variant.runs, 1)}
    labelled, unlabelled = (len(variant.dataset.part(part)) for part in ("train", "unlabelled"))
    parameters = Parameters(views=variant.runs[0].views, cutoffs=variant.cutoffs, presence=variant.presence)
    origins = dict.fromkeys(_origin(run, teacher) for run in variant.runs)
    manifest = Manifest(
        name=f"patterns-{settings.preset}" + "-distilled" * bool(teacher),
        kind=KIND,
        recipe=RECIPE,
        trained_on=f"{labelled:,} images in {settings.data.resolve().name}"
        + f", and {unlabelled:,} model-labelled ones" * bool(unlabelled),
        parameters=parameters.model_dump(mode="json"),
        training={name: run.model_dump(exclude={"work", "device"}) for name, run in files.items()}
        | {"started_from": "; ".join(origins)},
        scores={part: variant.summary(part) for part in parts},
        files={name: checksum(run.network) for name, run in files.items()},
    )
    (draft := outputs.work / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    earlier = (
        [folder / name for name in read_manifest(folder / MANIFEST).files]
        if (folder / MANIFEST).exists()
        else []
    )
    # The manifest goes last, so a mixture fails its checksums.
    outputs.copy({folder / name: run.network for name, run in files.items()} | {folder / MANIFEST: draft})
    outputs.remove(path for path in earlier if path.name not in files)
    return Bundle(folder, manifest)


def _origin(run: Run, teacher: Bundle | None) -> str:
    if run.start and teacher:
        return f"the network {run.start}, trained for {teacher.model_id}"
    return starting_weights(run.member.encoder, run.member.pretrained)
