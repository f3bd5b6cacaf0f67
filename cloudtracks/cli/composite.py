from pathlib import Path
from typing import Annotated

from typer import Argument, Option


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
