"""The commands that run a scan: `scan`, `check` and `demo`."""

from functools import partial
from pathlib import Path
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
    model: Annotated[
        str | None,
        Option(metavar="BUNDLE", help="Default: the catalogue's own, or for a new one the starter."),
    ] = None,
    patterns: Annotated[
        str | None,
        Option(metavar="BUNDLE", help="Map cloud patterns too. Default: the catalogue's own model, if any."),
    ] = None,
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
        str | None, Option(metavar="STORE", help="Where composites are. Default: CATALOGUE/composites.zarr.")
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
    from cloudtracks.catalogue.model_copy import is_starter

    settings = api.ScanSettings(
        out=out,
        start=start,
        end=end,
        regions=region,
        platforms=platform,
        source=source,
        model=model,
        patterns=patterns,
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
    if is_starter(summary.model_id):
        print(
            "The starter model learnt from simulated tracks only: check its results before relying on them."
        )
    if summary.unfinished:
        raise Exit(1)
    if summary.months_left:
        raise Exit(3)


def check() -> None:
    """Prove this install on one real granule, whose composite is known. Needs EARTHDATA_TOKEN.

    It takes a few minutes, keeps no files, and exits with 1 if a step fails.
    """
    from cloudtracks.check.run import run_check

    print("Checking with Terra's granule 2002121.1920. This downloads a few hundred MB.", flush=True)
    result = run_check(partial(print, flush=True))
    print(f"\n{result.conclusion}")
    if result.failed:
        raise Exit(1)


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the catalogue and pictures go.")] = Path("demo"),
    history: Annotated[
        bool, Option("--history", help="Make nine simulated years to try stats on, with no images.")
    ] = False,
) -> None:
    """Scan simulated granules from a local stand-in for NASA. Needs no account or network."""
    from cloudtracks.demo.run import run_demo, run_history

    if history:
        print(
            "Simulating 2013 to 2021, with 60% fewer tracks in the control area from 2015, "
            "and 25% fewer everywhere and other coverage from 2020...",
            flush=True,
        )
        run_history(out)
        print(f"All of this is SIMULATED. Try: cloudtracks stats {out / 'catalogue'} --compare 2020-01-01")
        return
    print("Simulating granules, then searching, downloading and scanning them...", flush=True)
    summary, planted = run_demo(out)
    print(summary)
    print(f"All of this is SIMULATED. The granules hold {planted} planted tracks.")
    print(f"Catalogue: {out / 'catalogue'}\nMap:       {out / 'map.png'}\nOverlays:  {out / '*.overlay.png'}")
    print(f"Next, try: cloudtracks report {out / 'catalogue'}")
    if summary.unfinished:
        raise Exit(1)
