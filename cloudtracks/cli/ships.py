"""The command `ships`."""

from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from cloudtracks.cli.options import Catalogue, End, Start
from cloudtracks.errors import CloudtracksError

_LISTS = ("--winds", "--ais")


class TakesLists(TyperCommand):
    """A shell turns `--winds *.nc` into several words, and Click would give the option only the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = name if (name := word.partition("=")[0]) in _LISTS else None
            elif option and words[-1] != option:
                words.append(option)
            words.append(word)
        return super().parse_args(ctx, words)


def ships(
    catalogue: Catalogue,
    winds: Annotated[
        list[str] | None, Option(metavar="FILE...", help="ERA5 or MERRA-2 winds, in netCDF or Zarr.")
    ] = None,
    ais: Annotated[
        list[str] | None,
        Option(metavar="FILE...", help="Ships' positions, in CSV or Parquet, packed or not."),
    ] = None,
    start: Start = None,
    end: End = None,
    level: Annotated[
        float | None, Option(metavar="HPA", help="Of winds on levels. Default: the nearest to 950.")
    ] = None,
    ais_column: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=NAME", help="The files' name for mmsi, time, lon, lat, type or length; repeatable."
        ),
    ] = None,
    ais_time_format: Annotated[
        str | None, Option(metavar="LAYOUT", help="For times that are not year first, like '%m/%d/%Y %H:%M'.")
    ] = None,
    scratch: Annotated[
        str | None, Option(metavar="FOLDER", help="For the thinned AIS. Default: the system's temporary one.")
    ] = None,
    era5_request: Annotated[
        bool, Option("--era5-request", help="Only print a script that downloads the winds that are needed.")
    ] = False,
) -> None:
    """Give tracks their ships and ages, and link Terra's tracks to Aqua's.

    Name the catalogue first. A rerun does only what is new or has changed. Links need no --ais.
    """
    if era5_request:
        from cloudtracks.ships import request

        print(request.era5_request(catalogue, start, end, level))
        return
    from cloudtracks.analysis.basis import Basis
    from cloudtracks.analysis.selection import Selection
    from cloudtracks.analysis.ships.results import ship_results
    from cloudtracks.ships.run import match_ships

    pairs = [text.partition("=") for text in ais_column or ()]
    if not all(name for _, _, name in pairs):
        raise CloudtracksError("Give --ais-column as KEY=NAME, like mmsi=vessel_id.")
    summary = match_ships(
        catalogue,
        winds or (),
        ais,
        start=start,
        end=end,
        level=level,
        ais_columns={key.strip().lower(): name for key, _, name in pairs},
        ais_time_format=ais_time_format,
        scratch=scratch,
    )
    print(
        summary, *ship_results(Basis(Selection(catalogue, start=start, end=end))).sheets.values(), sep="\n\n"
    )
