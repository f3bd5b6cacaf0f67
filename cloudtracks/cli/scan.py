from pathlib import Path
from typing import Annotated

from typer import Exit, Option


def scan(
    out: Annotated[Path, Option(metavar="CATALOGUE", help="The catalogue to make or add to.")],
    start: Annotated[str | None, Option(metavar="DAY", help="The first day (UTC), like 2016-06-26.")] = None,
    end: Annotated[str | None, Option(metavar="DAY", help="The last day, which is included.")] = None,
    region: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|W,S,E,N|FILE", help="Where to look; repeatable. Default: six stratocumulus regions."
        ),
    ] = None,
    platform: Annotated[list[str] | None, Option(metavar="terra|aqua", help="Default: both.")] = None,
    source: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="Scan local L1B files or a composite store.")
    ] = None,
    model: Annotated[Path | None, Option(metavar="BUNDLE", help="Default: the starter model.")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes. Default: one per core.")] = None,
    composites: Annotated[
        Path | None, Option(metavar="STORE", help="Where composites go. Default: CATALOGUE/composites.zarr.")
    ] = None,
    no_composites: Annotated[bool, Option("--no-composites", help="Keep no composites.")] = False,
    scratch: Annotated[
        Path | None, Option(metavar="FOLDER", help="For downloads. Default: in CATALOGUE.")
    ] = None,
    downloads: Annotated[
        int | None, Option(metavar="N", help="Files fetched ahead of the workers. Default: 4.")
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Silence that ends a request. Default: 20.")
    ] = None,
    attempts: Annotated[int | None, Option(metavar="N", help="Tries per request. Default: 4.")] = None,
) -> None:
    """Scan MODIS granules into a track catalogue.

    A rerun does only what is missing or failed. Downloads need EARTHDATA_TOKEN.
    Exits with 1 if granules are left unfinished, and 2 if the scan could not go on.
    """
    from cloudtracks import scan as api

    settings = api.ScanSettings(
        out=out,
        start=start,
        end=end,
        regions=region,
        platforms=platform,
        source=source,
        model=model,
        workers=workers,
        composites=composites,
        keep_composites=not no_composites,
        scratch=scratch,
        downloads=downloads,
        timeout_s=timeout,
        attempts=attempts,
    )
    summary = api.scan(settings)
    print(summary)
    if not model:
        print(
            "The starter model learnt from simulated tracks only: check its results before relying on them."
        )
    if summary.unfinished:
        raise Exit(1)
