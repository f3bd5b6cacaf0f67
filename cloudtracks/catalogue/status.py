"""What a catalogue holds: totals, coverage by month, and failures by cause."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import strays, update_command
from cloudtracks.catalogue.model_copy import copy_report, pattern_copy_report
from cloudtracks.catalogue.reader import pending, read_files, to_retry
from cloudtracks.catalogue.schemas import STATUSES
from cloudtracks.formats import METHOD
from cloudtracks.storage.files import explained, locate

# How many of a kind are printed.
LISTED = 20

_TOTALS = ["n_tracks", "track_km", "ocean_km2"]
# What differs between two failures of one kind.
_PARTICULARS = (
    (r"(\S*/)?M[OY]D\w+\.A\d{7}\.\d{4}[\w.]*\w", "FILE"),
    (r" from \d{4}-\d\d-\d\d to \d{4}-\d\d-\d\d", ""),
    (r"\d[\d,]{3,}\d", "N"),
)


@dataclass(frozen=True)
class Coverage:
    """One month. `days` counts those with a scanned granule. `n_tracks` is None if there is none."""

    days: int
    granules: Counter[str]
    n_tracks: int | None


@dataclass(frozen=True)
class Cause:
    status: str
    reason: str
    granule_ids: list[str]


@dataclass(frozen=True, repr=False)
class Status:
    """What a catalogue holds. It prints as `cloudtracks status` does.

    Attributes:
        description: The model, recipe, regions and settings, from catalogue.json.
        granules: How many have each status.
        first: The earliest granule's start in UTC, as `last` is the latest's.
        n_tracks: The total, like `track_km` and `ocean_km2`. Each is None until a granule is scanned.
        months: The coverage by month, with keys like `2016-06`. There are no gaps, so a hole shows.
        causes: The unfinished granules, grouped by what went wrong.
        pending: The partitions that a scan is at work on, or was stopped in.
        outdated: How many granules were scanned by an older method.
        strays: The files that are not the catalogue's, and are not counted.
        update: The command that would scan the outdated granules again, if there are any.
        model_copy: What is wrong with the catalogue's copies of its models, if anything, and the cure.
        unmapped: How many scanned granules lack patterns, and the cure, if it has a pattern model.
    """

    description: Description
    granules: dict[str, int]
    first: datetime | None
    last: datetime | None
    n_tracks: int | None
    track_km: float | None
    ocean_km2: float | None
    months: dict[str, Coverage]
    causes: list[Cause]
    pending: list[str]
    outdated: int
    strays: list[str]
    update: str | None
    model_copy: str | None
    unmapped: str | None

    def __repr__(self) -> str:
        return "\n".join([*self._facts(), *self._month_lines(), *self._cause_lines()])

    def _facts(self) -> Iterator[str]:
        about = self.description
        facts = {
            "Data": "SIMULATED, wholly or in part" if about.holds_simulated_data else None,
            "Model": about.model.id,
            "Model copy": self.model_copy,
            "Trained on": about.model.trained_on,
            "Patterns": about.patterns and f"{about.patterns.id}, trained on: {about.patterns.trained_on}",
            "Unmapped": self.unmapped,
            "Recipe": about.recipe,
            "Regions": "; ".join(about.regions),
            "Time": self.first and f"{self.first:%Y-%m-%d %H:%M} to {self.last:%Y-%m-%d %H:%M} UTC",
            "Granules": ", ".join(f"{count:,} {name}" for name, count in self.granules.items()),
            "Tracks": "no granule has been scanned"
            if self.n_tracks is None
            else f"{self.n_tracks:,}, with {self.track_km:,.0f} km over {self.ocean_km2:,.0f} km2 of ocean",
            "Pending": self.pending and f"{', '.join(self.pending)} (a scan is at work, or was interrupted)",
            "Outdated": self.outdated
            and f"{self.outdated:,} granules were scanned by an older method. "
            f"{self.update} updates them from the store.",
        }
        yield from (f"{name + ':':12}{fact}" for name, fact in facts.items() if fact)
        yield from (f"{'Stray:':12}{name} is not ours, and is not counted." for name in self.strays[:LISTED])
        if len(self.strays) > LISTED:
            yield f"{'':12}and {len(self.strays) - LISTED:,} more."

    def _month_lines(self) -> Iterator[str]:
        if self.months:
            yield "\nMonth  " + "".join(f"{title:>9}" for title in ("days ok", *self.granules, "tracks"))
        for name, month in self.months.items():
            cells = (month.days, *(month.granules[status] for status in self.granules), month.n_tracks)
            yield name + "".join(f"{'-' if cell is None else f'{cell:,}':>9}" for cell in cells)

    def _cause_lines(self) -> Iterator[str]:
        if self.causes:
            yield "\nUnfinished, by cause (run the scan again to retry):"
        for cause in self.causes[:LISTED]:
            first, *others = cause.granule_ids
            yield f"{len(cause.granule_ids):>7,} {cause.status}: {cause.reason}"
            yield f"        {first}" + (f" to {others[-1]}" if others else "")
        if len(self.causes) > LISTED:
            yield f"and {len(self.causes) - LISTED:,} more causes: see `reason` in the granules table."


def read_status(folder: Path | str) -> Status:
    """What a catalogue holds: its totals, its coverage by month, and its failures by cause.

    Args:
        folder: A catalogue's folder or s3:// address.

    Returns:
        The status, with lengths in km and areas in km². Printing it gives a table by month.

    Example:
        ```python
        status = read_status("catalogue")
        status.granules["failed"], status.months["2016-06"].n_tracks
        ```
    """
    given, folder = folder, locate(folder)
    with explained(folder):
        description, behind = Description.read(folder), pending(folder)
        columns = ["granule_id", "time", "status", "reason", "method", *_TOTALS]
        ledger = pa.concat_tables(read_files(folder, "granules", columns))
        foreign = strays(folder)
        outdated = len(ledger.filter(compute.field("method") < METHOD))
        update = update_command(given) if outdated else None
        reports = (report(folder, description) for report in (copy_report, pattern_copy_report))
        model_copy = " ".join(filter(None, reports)) or None
        unmapped = unmapped_report(given) if description.patterns else None
    counts = {row["values"]: row["counts"] for row in compute.value_counts(ledger["status"]).to_pylist()}
    span = compute.min_max(ledger["time"]).as_py()
    return Status(
        description,
        {status: counts.get(status, 0) for status in STATUSES},
        span["min"],
        span["max"],
        **{name: compute.sum(ledger[name]).as_py() for name in _TOTALS},
        months=_months(ledger.filter(compute.field("time").is_valid())),
        causes=_causes(to_retry(ledger).sort_by("time")),
        pending=behind,
        outdated=outdated,
        strays=foreign,
        update=update,
        model_copy=model_copy,
        unmapped=unmapped,
    )


def unmapped_report(catalogue: Path | str) -> str | None:
    """How many scanned granules have not been mapped for patterns, and how to map them."""
    ledger = pa.concat_tables(read_files(locate(catalogue), "granules", ["status", "mapped_km2"]))
    areas = ledger.filter(compute.field("status") == "ok")["mapped_km2"]
    if not areas.null_count:
        return None
    return (
        f"{areas.null_count:,} of {len(areas):,} scanned granules have no patterns. "
        f"{update_command(catalogue)} maps those in the store. "
        "For any others, scan their days again, which downloads them."
    )


def _months(ledger: pa.Table) -> dict[str, Coverage]:
    time = ledger["time"].cast(pa.timestamp("us"))
    number = compute.add(compute.multiply(compute.year(time), 12), compute.subtract(compute.month(time), 1))
    ledger = ledger.append_column("month", number).append_column("day", compute.day(time))
    sums = [("day", "count_distinct"), ("day", "count"), ("n_tracks", "sum")]
    rows = ledger.group_by(["month", "status"]).aggregate(sums).to_pylist()
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for row in rows:
        counts[row["month"]][row["status"]] = row["day_count"]
    seen = {
        row["month"]: (row["day_count_distinct"], row["n_tracks_sum"])
        for row in rows
        if row["status"] == "ok"
    }
    months = {}
    for month in range(min(counts, default=0), max(counts, default=-1) + 1):
        days, tracks = seen.get(month, (0, None))
        months[f"{month // 12}-{month % 12 + 1:02d}"] = Coverage(days, counts[month], tracks)
    return months


def _causes(rows: pa.Table) -> list[Cause]:
    groups = defaultdict(list)
    for row in rows.select(["granule_id", "status", "reason"]).to_pylist():
        reason = row["reason"] or ""
        for pattern, general in _PARTICULARS:
            reason = re.sub(pattern, general, reason)
        groups[row["status"], reason].append(row["granule_id"])
    causes = [Cause(status, reason, names) for (status, reason), names in groups.items()]
    return sorted(causes, key=lambda cause: -len(cause.granule_ids))
