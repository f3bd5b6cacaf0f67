"""The commands that train track models: `train`, `train-starter`, `check-gpu` and `benchmark`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from cloudtracks.errors import CloudtracksError, needs_extra

Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="NAME", help="A label that means a track; repeatable. Default: shiptrack."),
]
Split = Annotated[
    str | None,
    Option(metavar="auto|paper|day", help="The data's own splits, else by day (auto) or by half (paper)."),
]
Uncertain = Annotated[
    str | None, Option(metavar="drop|ignore", help="Uncertain tracks are background (default), or ignored.")
]
UnlabelledEmpty = Annotated[
    bool | None, Option(help="Whether an image with no label file has no tracks. Default: only from Zenodo.")
]
Recipe = Annotated[str | None, Option(metavar="NAME", help="The images' recipe. Default: find out.")]
Device = Annotated[
    str | None,
    Option(metavar="auto|cpu|cuda", help="auto takes a GPU if there is one, and refuses days on a CPU."),
]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the training set.")]
Steps = Annotated[int | None, Option(metavar="N", help="Train this many steps instead.")]
Pretrained = Annotated[
    bool | None, Option(help="Start from ImageNet or the starter model (default), or not.")
]


def train(
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write. A rerun resumes.")],
    data: Annotated[Path | None, Option(metavar="DIR|ZIP", help="Labelme files and their images.")] = None,
    catalogue: Annotated[
        str | None, Option(metavar="DIR", help="Adapt its model to its stored scenes. It needs no labels.")
    ] = None,
    composites: Annotated[
        str | None, Option(metavar="STORE", help="The catalogue's store, if that is kept elsewhere.")
    ] = None,
    scenes: Annotated[
        int | None, Option(metavar="N", help="The most of the catalogue's scenes to use. Default: 90.")
    ] = None,
    model: Annotated[
        str,
        Option(metavar="NAME", help="Such as tracer-scratch, best-semantic, fpn-resnet34, solov2-resnet50."),
    ] = "tracer",
    epochs: Epochs = None,
    steps: Steps = None,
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
    pretrained: Pretrained = None,
    seed: int = 0,
    split: Split = None,
    labels: Labels = None,
    uncertain: Uncertain = None,
    unlabelled_empty: UnlabelledEmpty = None,
    recipe: Recipe = None,
    device: Device = None,
) -> None:
    """Train a model on labelled images, or adapt a catalogue's, and write a bundle for detect and scan.

    Each model has its own defaults: see docs/training.md.
    """
    options = {name: value for name, value in locals().items() if value is not None}
    if (data is None) == (catalogue is None):
        raise CloudtracksError("Give either --data, with labelled images, or --catalogue.")
    if catalogue is not None:
        _adapt(options)
        return
    if composites or scenes is not None:
        raise CloudtracksError("--composites and --scenes go with --catalogue, and not with --data.")
    from cloudtracks.training.metrics import to_text
    from cloudtracks.training.settings import ModelSettings, TrainSettings
    from cloudtracks.training.tracks.train import train_tracks

    changes = {name: options.pop(name) for name in ModelSettings.model_fields if name in options}
    options["model"] = ModelSettings.named(model, **changes)
    bundle = train_tracks(TrainSettings(**options))
    print(f"\nOn the validation set:\n{to_text(bundle.manifest.scores['validation'])}")
    print(f"Wrote {bundle.model_id} to {out}")


def _adapt(options: dict[str, Any]) -> None:
    from cloudtracks.adapting import adapt
    from cloudtracks.training.settings import AdaptSettings

    if options["model"] == "tracer":
        del options["model"]
    if unused := [name for name in options if name not in AdaptSettings.model_fields]:
        raise CloudtracksError(
            f"--{unused[0].replace('_', '-').replace('labels', 'label')} goes with --data. "
            "With --catalogue, the options are --composites, --scenes, --steps, --seed and --device."
        )
    adapt(AdaptSettings(**options), partial(print, flush=True))


def train_starter(
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write. A rerun resumes.")],
    steps: Annotated[int, Option(min=1, help="Steps in all six rounds together.")] = 12000,
    skies: Annotated[int, Option(min=1, help="New skies in each round, 12 MB each in memory.")] = 400,
    seed: Annotated[int, Option(min=0)] = 0,
    background: Annotated[
        list[Path] | None,
        Option(
            metavar="NAME_image.png", help="A real composite, beside NAME_mask.png of its tracks; repeatable."
        ),
    ] = None,
    textures: Annotated[
        Path | None, Option(metavar="DIR", help="Pictures of stratocumulus, 1° square.")
    ] = None,
    mosaics: Annotated[
        Path | None, Option(metavar="DIR", help="Larger pictures of stratocumulus, at 1 km.")
    ] = None,
    start_from: Annotated[Path | None, Option(metavar="BUNDLE", help="A tracer to train further.")] = None,
    device: Device = None,
) -> None:
    """Train the tracer on simulated tracks, as the starter model was."""
    with needs_extra("train"):
        from cloudtracks.training.settings import DeviceSettings
        from cloudtracks.training.starter import train as starter

    chosen = DeviceSettings(device=device).device  # type: ignore[arg-type]
    bundle = starter.train_starter(
        out, steps, skies, seed, background or (), textures, start_from, chosen, mosaics=mosaics
    )
    print(f"Wrote {bundle.model_id} to {out}")


def check_gpu(
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="Check only this one; repeatable.")
    ] = None,
    device: Device = None,
) -> None:
    """Check that every kind of model learns, resumes and answers rightly on this GPU, and time it.

    It takes a few minutes, downloads nothing, and exits with 1 if a step fails. A CPU gets miniature models.
    """
    with needs_extra("train"):
        from cloudtracks.check.gpu import run
        from cloudtracks.training.settings import DeviceSettings

    chosen = DeviceSettings(device=device).device  # type: ignore[arg-type]
    result = run.check_gpu(chosen, models or (), partial(print, flush=True))
    print(f"\n{result.conclusion}")
    if result.failed:
        raise Exit(1)


def benchmark(
    out: Annotated[Path, Option(metavar="DIR", help="For the data, runs, report and bundles.")],
    profile: Annotated[
        str, Option(metavar="paper|quick", help="quick: small models on simulated data, for a CPU.")
    ] = "paper",
    data: Annotated[
        Path | None, Option(metavar="DIR|ZIP", help="Labelme files. Default: CloudTracks, from Zenodo.")
    ] = None,
    record: Annotated[str | None, Option(metavar="NUMBER", help="A Zenodo record to fetch.")] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="Repeatable. Default: the paper's three, and the tracer."),
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Default: 3, or 1 if quick.")] = None,
    sweep: Annotated[
        bool | None, Option(help="Try the paper's optimisers and rates. Default: unless quick.")
    ] = None,
    epochs: Epochs = None,
    steps: Steps = None,
    pretrained: Pretrained = None,
    split: Split = None,
    labels: Labels = None,
    uncertain: Uncertain = None,
    unlabelled_empty: UnlabelledEmpty = None,
    recipe: Recipe = None,
    device: Device = None,
    data_only: Annotated[bool, Option("--data-only", help="Fetch and describe the data, and stop.")] = False,
) -> None:
    """Rebuild the CloudTracks benchmark: its tables, figures and models.

    A rerun does only the runs that are unfinished. The best model on validation is left in DIR/best.
    """
    options = {name: value for name, value in locals().items() if name != "data_only"}
    from cloudtracks.benchmark.protocol import BenchmarkSettings, prepare_benchmark
    from cloudtracks.benchmark.report import PAPER_COUNTS
    from cloudtracks.benchmark.run import run_benchmark

    settings = BenchmarkSettings(**options)
    if data_only:
        print(prepare_benchmark(settings).markdown(PAPER_COUNTS))
        return
    report = run_benchmark(settings)
    print(f"\n{report.tables}\n\nWrote {out / 'report.md'}. To scan, give --model {out / 'best'}")
