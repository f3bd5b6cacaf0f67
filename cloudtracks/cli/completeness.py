"""The commands about what the detector misses: `completeness` and `threshold`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from cloudtracks.cli.options import Catalogue, Composites, End, Start


def completeness(
    catalogue: Catalogue,
    composites: Composites = None,
    source: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="The scanned L1B files, if there is no store.")
    ] = None,
    effort: Annotated[
        float, Option(metavar="N", help="Take up to 10 times the usual sample, for narrower intervals.")
    ] = 1,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes. Default: one per core.")
    ] = None,
    compare: Annotated[
        str | None, Option(metavar="DAY", help="Give the recall before and after this date apart.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the recall as .csv or .parquet.")] = None,
    start: Start = None,
    end: End = None,
) -> None:
    """Plant tracks in a sample of the catalogue's scenes, and measure how many the detector finds.

    Afterwards, stats --compare corrects the change for what was missed. Scenes that are not stored are
    fetched, which needs EARTHDATA_TOKEN. A rerun does only what is left. Exits with 1 if some failed.
    """
    from cloudtracks.analysis import Selection, files
    from cloudtracks.analysis.basis import Basis
    from cloudtracks.analysis.completeness.recall import recall_frame, recall_sheet
    from cloudtracks.analysis.completeness.run import measure_completeness
    from cloudtracks.dates import period

    if out:
        files.result_format(out)
    day = period(compare)[0] if compare else None
    done = measure_completeness(
        catalogue, start=start, end=end, effort=effort, composites=composites, source=source, workers=workers
    )
    print(done)
    basis = Basis(Selection(catalogue, start=start, end=end))
    frame, notes = recall_frame(basis, day=day)
    if not len(frame):
        print(*notes, sep="\n")
    elif out:
        files.write_result(frame, out)
        print(f"Wrote {len(frame):,} rows to {out}", *notes, sep="\n")
    else:
        print(f"\n{recall_sheet(frame, basis, notes)}")
    if done.failed:
        raise Exit(1)


def threshold(
    catalogue: Catalogue,
    min_score: Annotated[
        float, Option(metavar="SCORE", help="The new least score. It can go down to half the scan's.")
    ],
    out: Annotated[str, Option(metavar="CATALOGUE", help="The new catalogue.")],
) -> None:
    """Copy a catalogue with a higher or lower least score for its tracks, without a new scan."""
    from cloudtracks.scan.threshold import change_threshold

    count = change_threshold(catalogue, min_score, out)
    print(f"Copied {count:,} granules to {out}, with the tracks that score {min_score:g} or more.")
    print("It has no composites of its own. To use the old ones, give their store as --composites.")
