from pathlib import Path
from typing import Annotated

from typer import Argument

_LISTED = 20


def status(catalogue: Annotated[Path, Argument(help="A catalogue's folder.")]) -> None:
    """Say what a catalogue holds, and which granules are unfinished."""
    from cloudtracks.catalogue.reader import read_status

    found = read_status(catalogue)
    about = found.description
    facts = {
        "Data": "SIMULATED, wholly or in part" if about.holds_simulated_data else None,
        "Model": about.model.id,
        "Trained on": about.model.trained_on,
        "Recipe": about.recipe,
        "Regions": "; ".join(about.regions),
        "Time": found.first and f"{found.first:%Y-%m-%d %H:%M} to {found.last:%Y-%m-%d %H:%M} UTC",
        "Granules": ", ".join(f"{count:,} {name}" for name, count in found.granules.items()),
        "Tracks": "no granule has been scanned"
        if found.n_tracks is None
        else f"{found.n_tracks:,}, with {found.track_km:,.0f} km over {found.ocean_km2:,.0f} km2 of ocean",
    }
    for name, fact in facts.items():
        if fact:
            print(f"{name + ':':12}{fact}")
    if found.unfinished:
        print("Unfinished (run the scan again to retry):")
    for row in found.unfinished[:_LISTED]:
        print(f"  {row['granule_id']}  {row['status']}: {row['reason']}")
    if len(found.unfinished) > _LISTED:
        print(f"  and {len(found.unfinished) - _LISTED:,} more, in {catalogue / 'granules'}")
