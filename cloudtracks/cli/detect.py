import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def detect(
    images: Annotated[list[Path], Argument(help="Composite pictures, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where STEM.json and STEM.overlay.png go.")],
    model: Annotated[Path | None, Option(metavar="BUNDLE", help="Default: the starter model.")] = None,
) -> None:
    """Find tracks in composite pictures, and write labelme files and overlays."""
    from cloudtracks.detect.bundle import Bundle
    from cloudtracks.detect.pictures import detect_files

    failed = False
    for path, found in detect_files(images, out, Bundle.open(model)):
        if isinstance(found, Exception):
            print(f"Error: {found}", file=sys.stderr)
            failed = True
        else:
            print(f"{path}: {len(found)} track{'' if len(found) == 1 else 's'}")
    if failed:
        raise Exit(1)
