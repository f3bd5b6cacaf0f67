"""Make sure that a catalogue is whole, and stands still while it is published."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cloudtracks.analysis.reading import summed_months
from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.tracks import track_months
from cloudtracks.catalogue.contents import FILE, stamp
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import pending, read_file
from cloudtracks.errors import CloudtracksError, some
from cloudtracks.storage.files import explained, listing


@contextmanager
def unchanging(catalogue: Path, tables: Sequence[str]) -> Iterator[None]:
    """Its lock is not taken: that would hold up a scan for minutes, and the catalogue may be read-only."""

    @explained(catalogue)
    def state() -> object:
        if behind := pending(catalogue):
            raise CloudtracksError(
                f"A scan is at work on {catalogue}, or was stopped, in {some(behind)}. "
                "Let it finish or run it again, and then publish."
            )
        listed = [
            (table, name, entry) for table in tables for name, entry in listing(catalogue / table).items()
        ]
        stamps = [
            (table, name, entry.etag or stamp(catalogue / table / name)) for table, name, entry in listed
        ]
        return stamps, (catalogue / FILE).read_bytes()

    def check() -> None:
        if state() != before:
            raise CloudtracksError(f"{catalogue} changed while it was being published. Let that work finish.")

    before = state()
    try:
        yield
    except CloudtracksError:
        check()  # A file that is being replaced can look damaged.
        raise
    check()


def observed_months(whole: Selection) -> list[Month]:
    """Those with sums. A file that has been lost must not be published as a month with nothing in it."""
    ledgers, segments = (
        {month.path.name for month in whole.months(name)} for name in ("granules", "segments")
    )
    months, tracks = summed_months(whole), track_months(whole)
    lost = [month.of_table("granules") for month in months if month.path.name not in ledgers]
    lost += [
        month.of_table("segments")
        for month in tracks
        if month.path.name not in segments and len(read_file(month, ["time"]))
    ]
    if whole.description.patterns:
        outlines = (month.of_table("patterns") for month in summed_months(whole.changed(mapped=True)))
        lost += [month for month in outlines if not month.exists()]
    if lost:
        raise CloudtracksError(f"{lost[0].path} is missing. Run `cloudtracks verify --repair`.")
    if not months:
        raise CloudtracksError(f"{whole.folder} has no scanned granule, so there is nothing to publish.")
    return months
