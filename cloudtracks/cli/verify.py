from typing import Annotated

from typer import Argument, Exit, Option

_LISTED = 20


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
