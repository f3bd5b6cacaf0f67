"""The arguments and options that the commands on a finished catalogue share."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Argument, Option

Catalogue = Annotated[str, Argument(help="A catalogue's folder or s3:// address.")]
Composites = Annotated[str | None, Option(metavar="STORE", help="Default: CATALOGUE/composites.zarr.")]
Start = Annotated[str | None, Option(metavar="WHEN", help="The first year, month or day, like 2016-06.")]
End = Annotated[str | None, Option(metavar="WHEN", help="The last, which is included.")]


def _selection(
    regions: Annotated[
        list[str] | None,
        Option(
            "--region",
            metavar="NAME|W,S,E,N|FILE",
            help="Repeatable; all is everywhere. "
            "Default: the scanned regions for rates, everywhere for tracks.",
        ),
    ] = None,
    platforms: Annotated[
        list[str] | None, Option("--platform", metavar="terra|aqua", help="Default: both.")
    ] = None,
    start: Start = None,
    end: End = None,
    max_view: Annotated[int | None, Option(metavar="30|45|55", help="Leave out larger view angles.")] = None,
    score: Annotated[
        str, Option(metavar="low|medium|high", help="Which of the three score thresholds.")
    ] = "low",
    measure: Annotated[str, Option(metavar="km|tracks|area", help="What a rate counts.")] = "km",
    per: Annotated[
        str, Option(metavar="low-cloud|ocean", help="The area that it is divided by.")
    ] = "low-cloud",
) -> None:
    """Only its signature is used. The names are those of `Selection`."""


def selects[C: Callable[..., None]](without: tuple[str, ...] = ()) -> Callable[[C], C]:
    """Give a command the options of `Selection`, which it takes as `**options`."""

    def decorate(command: C) -> C:
        own = signature(command)
        named = [one for one in own.parameters.values() if one.kind != Parameter.VAR_KEYWORD]
        added = [one for one in signature(_selection).parameters.values() if one.name not in without]
        function: Any = command
        function.__signature__ = own.replace(parameters=[*named, *added])  # What Typer reads.
        return command

    return decorate
