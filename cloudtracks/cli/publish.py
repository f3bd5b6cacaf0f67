"""The command that writes a data release: `publish`."""

from typing import Annotated

from typer import Option

from cloudtracks.cli.options import Catalogue


def publish(
    catalogue: Catalogue,
    out: Annotated[str, Option(metavar="DIR", help="A new or empty folder.")],
    title: Annotated[str, Option(metavar="TEXT", help="The data set's title.")],
    author: Annotated[list[str], Option(metavar="NAME", help="Repeatable, in order.")],
    license: Annotated[
        str, Option("--license", "--licence", metavar="SPDX", help="An SPDX identifier, like CC-BY-4.0.")
    ],
    ship_identities: Annotated[
        bool, Option("--ship-identities", help="Include ships' numbers and courses, if AIS's terms allow.")
    ] = False,
) -> None:
    """Write a data release for Zenodo or CEDA, in tens of files.

    It has yearly GeoParquet and CF netCDF, a STAC collection, the model and its card, a README, a citation
    file and checksums. stats, plot, report and export read it as they do the catalogue.
    """
    from cloudtracks.release import run

    print(run.publish(catalogue, out, title, author, license, ship_identities))
