"""The commands for single pictures and their labels: `composite`, `detect` and `evaluate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cloudtracks.cli import training as shared


def composite(
    granule: Annotated[Path, Argument(help="A MOD021KM or MYD021KM file.")],
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture to write.")],
    recipe: Annotated[
        str,
        Option(metavar="NAME", help="day-microphysics, day-microphysics-fixed, paper or a satpy composite."),
    ] = "day-microphysics",
) -> None:
    """Make a granule's composite picture."""
    from cloudtracks.composites.scene import read_composite
    from cloudtracks.images import write_image

    write_image(out, read_composite(granule, recipe))
    print(f"Wrote {out}")


def detect(
    images: Annotated[list[Path], Argument(help="Pictures or GeoTIFFs, or folders of them.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="Where STEM.json, STEM.overlay.png and STEM.geojson go.")
    ],
    model: Annotated[Path | None, Option(metavar="BUNDLE", help="Default: the starter model.")] = None,
    km_per_pixel: Annotated[
        float | None,
        Option(
            metavar="KM",
            help="The pictures are maps at this scale. Default: a GeoTIFF's own; otherwise a picture "
            "1354 pixels wide is a MODIS swath, and any other is a map at 1 km.",
        ),
    ] = None,
    box: Annotated[
        str | None, Option(metavar="W,S,E,N", help="Where pictures lie that are not georeferenced.")
    ] = None,
) -> None:
    """Find tracks in pictures. Write labelme files, overlays and, where the place is known, lon/lat lines."""
    from cloudtracks.detect.bundle import Bundle
    from cloudtracks.detect.pictures import detect_files

    failed = False
    for path, found in detect_files(images, out, Bundle.open(model), km_per_pixel, box):
        if isinstance(found, Exception):
            print(f"Error: {found}", file=sys.stderr)
            failed = True
        else:
            print(f"{path}: {len(found)} track{'' if len(found) == 1 else 's'} ({found.taken_as})")
    if failed:
        raise Exit(1)


def evaluate(
    truth: Annotated[Path, Option(metavar="DIR", help="Labelme files with the true tracks.")],
    predicted: Annotated[Path, Option(metavar="DIR", help="Labelme files of the same names.")],
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object. Undefined scores are null.")
    ] = False,
    labels: shared.Labels = None,
) -> None:
    """Score predicted tracks against true ones, with the CloudTracks paper's metrics and ours."""
    from cloudtracks.training import evaluate as api
    from cloudtracks.training.metrics import to_text

    evaluation = api.evaluate(truth, predicted, labels or ())
    for remark in evaluation.remarks:
        print(f"Warning: {remark}", file=sys.stderr)
    print(
        json.dumps(evaluation.scores)
        if as_json
        else f"Images: {evaluation.images}\n{to_text(evaluation.scores)}"
    )
