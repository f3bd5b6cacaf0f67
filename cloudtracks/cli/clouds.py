from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from cloudtracks.cli import analysis_options as shared

_LISTED = 20


def clouds(
    catalogue: shared.Catalogue,
    source: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="Read local MOD06 and MYD06 files.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the effects as .csv or .parquet.")] = None,
    along_track: Annotated[
        bool, Option("--along-track", help="Give them by distance from the head.")
    ] = False,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes. Default: one per core.")
    ] = None,
    region: shared.Regions = None,
    platform: shared.Platforms = None,
    start: shared.Start = None,
    end: shared.End = None,
    max_view: shared.MaxView = None,
    score: shared.Score = "low",
) -> None:
    """Sample MOD06 cloud properties in and beside tracks, and give the effects with a null control.

    Only granules that hold tracks are fetched, once. Downloads need EARTHDATA_TOKEN.
    Exits with 1 if some could not be sampled.
    """
    from cloudtracks.analysis import Selection, effects, files, wording
    from cloudtracks.analysis.clouds import sample_clouds

    if out:
        files.result_format(out)
    selection = Selection(
        catalogue, regions=region, platforms=platform, start=start, end=end, max_view=max_view, score=score
    )
    done = sample_clouds(selection, source, workers)
    print(
        f"Granules: {done.sampled:,} sampled, {done.already_done:,} already done, {len(done.failed):,} failed"
    )
    for granule_id, reason in list(done.failed.items())[:_LISTED]:
        print(f"  {granule_id}: {reason}")
    if effects.has_clouds(selection):
        result = effects.cloud_effects(selection, along_track)
        if out:
            files.write_result(result, out)
        print(
            f"Wrote {len(result):,} rows to {out}" if out else f"\n{wording.effect_sheet(result, selection)}"
        )
    if done.failed:
        raise Exit(1)
