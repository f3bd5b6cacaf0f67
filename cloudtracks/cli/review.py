"""The `review` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cloudtracks.cli.options import Catalogue, Composites, selects
from cloudtracks.errors import CloudtracksError, needs_extra

if TYPE_CHECKING:
    from cloudtracks.analysis.basis import Basis


@selects(without=("per",))
def review(
    catalogue: Catalogue,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="The name that the verdicts bear. Default: your login name.")
    ] = None,
    track: Annotated[
        str | None, Option(metavar="ID", help="Open this track or granule before any scene is dealt.")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=1, max=65535, help="Default: any that is free.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    scores: Annotated[
        bool, Option("--scores", help="Print precision and recall from the reviews so far, and open no page.")
    ] = False,
    compare: Annotated[
        str, Option(metavar="DAY", help="With --scores, also give them before and after this date.")
    ] = "2020-01-01",
    out: Annotated[
        str | None, Option(metavar="FILE", help="With --scores, write a .csv or a .parquet.")
    ] = None,
    composites: Composites = None,
    **options: Any,
) -> None:
    """Check a random sample of scenes on a page, to measure the detector's precision and recall.

    The page is served to this computer only. Each verdict is saved at once, in CATALOGUE/reviews.
    """
    from cloudtracks.analysis.basis import Basis
    from cloudtracks.analysis.selection import Selection

    if out and not scores:
        raise CloudtracksError("--out goes with --scores. Verdicts are always saved in the catalogue.")
    selection = Selection(catalogue, **options)
    if scores:
        _give_scores(Basis(selection), compare, out)
        return

    import threading
    import webbrowser
    from contextlib import suppress

    from cloudtracks.review import Reviewer
    from cloudtracks.review.actions import Sitting

    with needs_extra("review"):
        from cloudtracks.review.server import PageServer

    sitting = Sitting(Reviewer(selection, reviewer, composites), track)
    server = PageServer(sitting, port or 0)
    print(f"Reviewing as {sitting.reviewer.name} at {server.address}")
    print("Whoever has that address can add verdicts. Press Ctrl+C to stop.", flush=True)
    if browser:  # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[server.one_use_address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
    print("Stopped. Add --scores to this command for the precision and recall.")


def _give_scores(basis: "Basis", compare: str, out: str | None) -> None:
    from cloudtracks.analysis import files
    from cloudtracks.analysis.periods import Periods
    from cloudtracks.analysis.reviews.summary import review_sheet, review_summary
    from cloudtracks.dates import period

    day = period(compare)[0]
    summary = review_summary(basis, Periods.around(basis, day, None) if basis.divided_by(day) else None)
    if out:
        files.write_result(summary, out)
    print(f"Wrote {len(summary):,} rows to {out}" if out else review_sheet(summary, basis))
