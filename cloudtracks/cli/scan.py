from typing import Annotated

from typer import Exit, Option


def scan(
    out: Annotated[
        str, Option(metavar="CATALOGUE", help="The catalogue to make or add to: a folder or s3://.")
    ],
    start: Annotated[
        str | None, Option(metavar="DAY", help="The first day (UTC), month or year, like 2016-06-26.")
    ] = None,
    end: Annotated[
        str | None, Option(metavar="DAY", help="The last day, month or year, which is included.")
    ] = None,
    region: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|W,S,E,N|FILE", help="Where to look; repeatable. Default: six stratocumulus regions."
        ),
    ] = None,
    platform: Annotated[list[str] | None, Option(metavar="terra|aqua", help="Default: both.")] = None,
    source: Annotated[
        str | None, Option("--from", metavar="FOLDER", help="Scan local L1B files or a composite store.")
    ] = None,
    model: Annotated[str | None, Option(metavar="BUNDLE", help="Default: the starter model.")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes. Default: one per core.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the granules.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only print the granules, bytes, disk and time that it would take.")
    ] = False,
    link_mbit: Annotated[
        float, Option(metavar="N", min=0.01, help="The link's Mbit/s that --dry-run assumes.")
    ] = 200,
    catch_up: Annotated[
        bool,
        Option(
            "--catch-up", help="Only months that are new, recent or hold failures. --end may be left out."
        ),
    ] = False,
    hours: Annotated[float | None, Option(metavar="N", help="Start no new month after this long.")] = None,
    collection: Annotated[str | None, Option(metavar="6.1|7", help="MODIS collection. Default: 6.1.")] = None,
    access: Annotated[
        str | None, Option(metavar="https|s3", help="s3 works only inside AWS us-west-2. Default: https.")
    ] = None,
    whole_files: Annotated[
        bool, Option("--whole-files", help="Download whole files, not just the bands in use.")
    ] = False,
    inference_batch: Annotated[
        int | None, Option(metavar="N", help="Images per run of the network. Default: 4 on a GPU, else 1.")
    ] = None,
    composites: Annotated[
        str | None, Option(metavar="STORE", help="Where composites go. Default: CATALOGUE/composites.zarr.")
    ] = None,
    no_composites: Annotated[bool, Option("--no-composites", help="Keep no composites.")] = False,
    scratch: Annotated[
        str | None, Option(metavar="FOLDER", help="For downloads. Default: in CATALOGUE.")
    ] = None,
    downloads: Annotated[
        int | None, Option(metavar="N", help="Files fetched ahead of the workers. Default: 8.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="Silence that ends a request; a search gets ten times this. Default: 20."
        ),
    ] = None,
    attempts: Annotated[int | None, Option(metavar="N", help="Tries per request. Default: 4.")] = None,
) -> None:
    """Scan MODIS granules into a track catalogue.

    A rerun does only what is missing or failed. Downloads need EARTHDATA_TOKEN.
    Exits with 1 if granules are left unfinished, 2 if the scan could not go on, and 3 if --hours ran out.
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
        scheduler=scheduler,
        catch_up=catch_up,
        hours=hours,
        collection=collection,
        access=access,
        whole_files=whole_files,
        inference_batch=inference_batch,
        composites=composites,
        keep_composites=not no_composites,
        scratch=scratch,
        downloads=downloads,
        timeout_s=timeout,
        attempts=attempts,
    )
    if dry_run:
        from cloudtracks.scan.estimate import estimate

        print(planned := estimate(settings, link_mbit))
        raise Exit(1 if planned.problems else 0)
    summary = api.scan(settings)
    print(summary)
    if not settings.model:
        print(
            "The starter model learnt from simulated tracks only: check its results before relying on them."
        )
    if summary.unfinished:
        raise Exit(1)
    if summary.months_left:
        raise Exit(3)
