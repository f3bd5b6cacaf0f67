"""The commands that inspect a catalogue: `status` and `verify`."""

from shlex import quote
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

if TYPE_CHECKING:
    from cloudtracks.catalogue.status import Status

_LISTED = 20


def status(catalogue: Annotated[str, Argument(help="A catalogue's folder or s3:// address.")]) -> None:
    """Say what a catalogue holds, its coverage by month, and its failures by cause."""
    from cloudtracks.catalogue.status import read_status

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
        "Pending": found.pending and f"{', '.join(found.pending)} (a scan is at work, or was interrupted)",
        "Outdated": found.outdated
        and f"{found.outdated:,} granules were scanned by an older method. "
        f"`cloudtracks scan --from {quote(catalogue)} --out {quote(catalogue)}` updates them from the store.",
    }
    for name, fact in facts.items():
        if fact:
            print(f"{name + ':':12}{fact}")
    for name in found.strays[:_LISTED]:
        print(f"{'Stray:':12}{name} is not ours, and is not counted.")
    if len(found.strays) > _LISTED:
        print(f"{'':12}and {len(found.strays) - _LISTED:,} more.")
    if found.months:
        _print_months(found)
    if found.causes:
        _print_causes(found)


def _print_months(found: "Status") -> None:
    print("\nMonth  " + "".join(f"{title:>9}" for title in ("days ok", *found.granules, "tracks")))
    for name, month in found.months.items():
        cells = (month.days, *(month.granules[status] for status in found.granules), month.n_tracks)
        print(name + "".join(f"{'-' if cell is None else f'{cell:,}':>9}" for cell in cells))


def _print_causes(found: "Status") -> None:
    print("\nUnfinished, by cause (run the scan again to retry):")
    for cause in found.causes[:_LISTED]:
        first, *others = cause.granule_ids
        print(f"{len(cause.granule_ids):>7,} {cause.status}: {cause.reason}")
        print(f"        {first}" + (f" to {others[-1]}" if others else ""))
    if len(found.causes) > _LISTED:
        print(f"and {len(found.causes) - _LISTED:,} more causes: see `reason` in the granules table.")


def verify(
    catalogue: Annotated[str, Argument(help="A catalogue's folder or s3:// address.")],
    composites: Annotated[
        str | None, Option(metavar="STORE", help="Its store. Default: CATALOGUE/composites.zarr.")
    ] = None,
    deep: Annotated[bool, Option("--deep", help="Read the composites' pixels too.")] = False,
    repair: Annotated[bool, Option("--repair", help="Rebuild wrong tables from the records.")] = False,
) -> None:
    """Check a catalogue's ledger, tracks, records and composites against each other.

    Exits with 1 if they disagree.
    """
    from cloudtracks.catalogue import verify as api

    found = api.verify(catalogue, composites, deep, repair)
    for kind, texts in (("Problem", found.problems), ("Note", found.notes)):
        for text in texts[:_LISTED]:
            print(f"{kind}: {text}")
        if len(texts) > _LISTED:
            print(f"and {len(texts) - _LISTED:,} more.")
    checked = f"{found.granules:,} granules, {found.tracks:,} tracks and {found.composites:,} composites"
    print(f"Checked {checked}: {f'{len(found.problems):,} problem(s)' if found.problems else 'they agree'}.")
    if found.problems:
        raise Exit(1)
