"""Options that the analysis commands share."""

from typing import Annotated

from typer import Argument, Option

Catalogue = Annotated[str, Argument(help="A catalogue's folder or s3:// address.")]
Regions = Annotated[
    list[str] | None,
    Option(
        metavar="NAME|W,S,E,N|FILE",
        help="Repeatable; all is everywhere. Default: the scanned regions for rates, everywhere for tracks.",
    ),
]
Platforms = Annotated[list[str] | None, Option(metavar="terra|aqua", help="Default: both.")]
Start = Annotated[str | None, Option(metavar="WHEN", help="The first year, month or day, like 2016-06.")]
End = Annotated[str | None, Option(metavar="WHEN", help="The last, which is included.")]
MaxView = Annotated[int | None, Option(metavar="30|45|55", help="Leave out larger view angles.")]
Score = Annotated[str, Option(metavar="low|medium|high", help="Which of the three score thresholds.")]
Measure = Annotated[str, Option(metavar="km|tracks", help="What a rate counts.")]
Per = Annotated[str, Option(metavar="low-cloud|ocean", help="The area that it is divided by.")]
BaselineYears = Annotated[
    int | None,
    Option(
        metavar="N", help="The years before the date to compare with. Default: 5, or back to the rule before."
    ),
]
Composites = Annotated[str | None, Option(metavar="STORE", help="Default: CATALOGUE/composites.zarr.")]
