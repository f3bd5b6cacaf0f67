"""The commands that inspect a catalogue: `status` and `verify`."""

from typing import Annotated

from typer import Argument, Exit, Option


def status(catalogue: Annotated[str, Argument(help="A catalogue's folder or s3:// address.")]) -> None:
    """Say what a catalogue holds, its coverage by month, and its failures by cause."""
    from cloudtracks.catalogue.status import read_status

    print(read_status(catalogue))


def verify(
    catalogue: Annotated[str, Argument(help="A catalogue's folder or s3:// address.")],
    composites: Annotated[
        str | None, Option(metavar="STORE", help="Its store. Default: CATALOGUE/composites.zarr.")
    ] = None,
    deep: Annotated[bool, Option("--deep", help="Read the composites' pixels too.")] = False,
    repair: Annotated[bool, Option("--repair", help="Rebuild wrong tables from the records.")] = False,
) -> None:
    """Check a catalogue's ledger, tracks, records, composites and model against each other.

    Exits with 1 if they disagree.
    """
    from cloudtracks.catalogue import verify as api

    found = api.verify(catalogue, composites, deep, repair)
    print(found)
    if found.problems:
        raise Exit(1)
