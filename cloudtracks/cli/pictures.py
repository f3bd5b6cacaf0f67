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
    truth: Annotated[
        str, Option(metavar="PATH", help="Labelme files, mask pictures, a catalogue or a polygon file.")
    ],
    predicted: Annotated[str, Option(metavar="PATH", help="Any of the same. Pictures pair up by name.")],
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object. Undefined scores are null.")
    ] = False,
    labels: shared.Labels = None,
    region: Annotated[
        str | None, Option(metavar="NAME|W,S,E,N|FILE", help="Compare a catalogue only here.")
    ] = None,
    whole_days: Annotated[
        bool, Option("--whole-days", help="The polygon file's makers searched every granule of its days.")
    ] = False,
    out: Annotated[
        str | None, Option(metavar="FILE.csv|.parquet", help="List every track that only one side has.")
    ] = None,
) -> None:
    """Score predicted tracks against true ones, and list those that only one side has.

    Pictures also get the CloudTracks paper's metrics.
    """
    from cloudtracks import evaluation as api

    if out:
        from cloudtracks.evaluation.unmatched import check_output, write_unmatched

        check_output(out)
    evaluation = api.evaluate(truth, predicted, labels or (), region, whole_days)
    for remark in evaluation.remarks:
        print(f"Warning: {remark}", file=sys.stderr)
    print(json.dumps(evaluation.scores | evaluation.tracks.figures()) if as_json else evaluation.text())
    if out:
        write_unmatched(evaluation, out)
        print(f"Wrote {out}", file=sys.stderr if as_json else sys.stdout)
