from pathlib import Path
from typing import Annotated

from typer import Exit, Option


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the catalogue and pictures go.")] = Path("demo"),
    history: Annotated[
        bool, Option("--history", help="Make seven simulated years to try stats on, with no images.")
    ] = False,
) -> None:
    """Scan simulated granules from a local stand-in for NASA. Needs no account or network."""
    from cloudtracks.demo.run import run_demo, run_history

    if history:
        print("Simulating 2015 to 2021, with 25% fewer tracks and other coverage from 2020...", flush=True)
        run_history(out)
        print(f"All of this is SIMULATED. Try: cloudtracks stats {out / 'catalogue'} --compare 2020-01-01")
        return
    print("Simulating granules, then searching, downloading and scanning them...", flush=True)
    summary, planted = run_demo(out)
    print(summary)
    print(f"All of this is SIMULATED. The granules hold {planted} planted tracks.")
    print(f"Catalogue: {out / 'catalogue'}\nMap:       {out / 'map.png'}\nOverlays:  {out / '*.overlay.png'}")
    print(f"Next, try: cloudtracks report {out / 'catalogue'}")
    if summary.unfinished:
        raise Exit(1)
