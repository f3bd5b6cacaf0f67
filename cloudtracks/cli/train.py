from pathlib import Path
from typing import Annotated

from typer import Option

from cloudtracks.cli import training_options as shared


def train(
    data: Annotated[Path, Option(metavar="DIR|ZIP", help="Labelme files and their images.")],
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write. A rerun resumes.")],
    model: Annotated[
        str,
        Option(metavar="NAME", help="Such as tracer-scratch, best-semantic, fpn-resnet34, solov2-resnet50."),
    ] = "tracer",
    epochs: shared.Epochs = None,
    steps: shared.Steps = None,
    optimiser: Annotated[str | None, Option(metavar="adam|sgd|soap")] = None,
    learning_rate: Annotated[float | None, Option(metavar="RATE")] = None,
    loss: Annotated[
        str | None, Option(metavar="jaccard|bce|jaccard+bce", help="For semantic models.")
    ] = None,
    batch_size: Annotated[int | None, Option(metavar="N")] = None,
    size: Annotated[
        int | None, Option(metavar="PIXELS", help="The network's input; a multiple of 32.")
    ] = None,
    zoom: Annotated[int | None, Option(metavar="1-4", help="For the tracer, when tracks lie close.")] = None,
    pretrained: shared.Pretrained = None,
    seed: int = 0,
    split: shared.Split = None,
    labels: shared.Labels = None,
    uncertain: shared.Uncertain = None,
    unlabelled_empty: shared.UnlabelledEmpty = None,
    recipe: shared.Recipe = None,
    device: shared.Device = None,
) -> None:
    """Train a model on labelled images, and write a bundle for detect and scan.

    Each model has its own defaults: see docs/training.md.
    """
    options = dict(locals())
    from cloudtracks.benchmark import single
    from cloudtracks.benchmark.settings import TrainSettings
    from cloudtracks.training.metrics import to_text
    from cloudtracks.training.settings import ModelSettings

    changes = {name: options.pop(name) for name in ModelSettings.model_fields if name in options}
    options["model"] = ModelSettings.named(model, **changes)
    bundle = single.train(TrainSettings(**options))
    print(f"\nOn the validation set:\n{to_text(bundle.manifest.scores['validation'])}")
    print(f"Wrote {bundle.model_id} to {out}")
