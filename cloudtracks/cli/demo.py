from pathlib import Path
from typing import Annotated

from typer import Exit, Option


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the catalogue and pictures go.")] = Path("demo"),
) -> None:
    """Scan simulated granules from a local stand-in for NASA. Needs no account or network."""
    from cloudtracks.demo.run import run_demo

    print("Simulating granules, then searching, downloading and scanning them...", flush=True)
    summary, planted = run_demo(out)
    print(summary)
    print(f"All of this is SIMULATED. The granules hold {planted} planted tracks.")
    print(f"Catalogue: {out / 'catalogue'}\nMap:       {out / 'map.png'}\nOverlays:  {out / '*.overlay.png'}")
    if summary.unfinished:
        raise Exit(1)
