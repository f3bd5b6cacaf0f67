import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from cloudtracks.cli import training as shared
from cloudtracks.errors import some

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Segment sugar, gravel, fish and flower clouds."
)

MaskSize = Annotated[
    str | None,
    Option(metavar="WxH", help="The size that the labels' runs are counted on. Default: find out."),
]


@app.command()
def train(
    data: Annotated[
        Path, Option(metavar="DIR", help="Holds train.csv, train_images/ and perhaps splits.csv.")
    ],
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle and its report. A rerun resumes.")],
    preset: Annotated[
        str,
        Option(metavar="cpu|paper", help="Small networks for two cores, or the paper's recipe for a GPU."),
    ] = "cpu",
    picture: Annotated[
        str, Option(metavar="grey|true-colour", help="What the networks look at. A scan needs grey.")
    ] = "grey",
    encoders: Annotated[
        list[str] | None, Option("--encoder", metavar="NAME", help="One network for each; repeatable.")
    ] = None,
    decoder: Annotated[str | None, Option(metavar="fpn|unet|light")] = None,
    sizes: Annotated[
        list[str] | None,
        Option("--size", metavar="WxH", help="The input, in multiples of 32. Networks take several in turn."),
    ] = None,
    epochs: shared.Epochs = None,
    steps: shared.Steps = None,
    batch_size: Annotated[int | None, Option(metavar="N")] = None,
    learning_rate: Annotated[float | None, Option(metavar="RATE")] = None,
    pretrained: Annotated[bool, Option(help="Start the encoders from ImageNet.")] = True,
    pseudo_labels: Annotated[
        str | None,
        Option(
            metavar="none|train|train+test", help="Train again, after pre-training on the ensemble's labels."
        ),
    ] = None,
    keep: Annotated[
        int | None, Option(metavar="N", help="Keep only the N networks that do best together. Default: all.")
    ] = None,
    distil: Annotated[
        bool, Option("--distil", help="Also write one small model to BUNDLE/distilled.")
    ] = False,
    test: Annotated[bool, Option("--test", help="Score the test split too. Do it once, at the end.")] = False,
    mask_size: MaskSize = None,
    seed: int = 0,
    workers: Annotated[int | None, Option(metavar="N", help="Networks trained at once.")] = None,
    device: shared.Device = None,
) -> None:
    """Train on labelled images in Kaggle's layout. See docs/patterns.md."""
    options = dict(locals())
    from cloudtracks.patterns.training import train as api
    from cloudtracks.patterns.training.settings import PatternSettings

    trained = api.train(PatternSettings(**options))
    print(f"\n{trained.tables}\n")
    for bundle in filter(None, (trained.ensemble, trained.distilled)):
        print(f"Wrote {bundle.model_id} to {bundle.folder}")
    print(f"Wrote {out / 'report.md'}")


@app.command()
def predict(
    images: Annotated[list[Path], Argument(help="True-colour pictures or GeoTIFFs, or folders of them.")],
    model: Annotated[Path, Option(metavar="BUNDLE", help="From `patterns train`.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The submission. Other results go beside it.")],
    box: Annotated[
        str | None, Option(metavar="W,S,E,N", help="Where pictures lie that are not georeferenced.")
    ] = None,
    overlays: Annotated[bool, Option(help="Draw each picture's masks in FILE-overlays/.")] = True,
) -> None:
    """Write a Kaggle submission and overlays, and for georeferenced images polygons and area fractions."""
    from cloudtracks.patterns.predict import predict_files

    done = predict_files(images, model, out, box, overlays)
    for error in done.errors:
        print(f"Error: {error}", file=sys.stderr)
    if done.images:
        print(f"Segmented {done.images:,} of {done.images + len(done.errors):,} images.")
    for path in done.written:
        print(f"Wrote {path}")
    if done.errors:
        raise Exit(1)


@app.command()
def score(
    truth: Annotated[Path, Option(metavar="DIR|CSV", help="The labels: train.csv or its folder.")],
    predicted: Annotated[Path, Option(metavar="CSV", help="A submission, at 525 x 350.")],
    split: Annotated[
        str | None, Option(metavar="train|val|test", help="Default: the submission's images.")
    ] = None,
    mask_size: MaskSize = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Give a submission's mean Dice, with an interval."""
    from cloudtracks.patterns.score import score_files

    found = score_files(truth, predicted, split, mask_size)
    if found.left_out:
        print(f"Warning: not scored, as {predicted} lacks them: {some(found.left_out)}.", file=sys.stderr)
    if as_json:
        print(json.dumps(asdict(found) | {"left_out": len(found.left_out)}))
    else:
        print(found)
