"""What a catalogue holds: totals, coverage by month, and failures by cause."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import strays
from cloudtracks.catalogue.reader import pending, read_files, to_retry
from cloudtracks.catalogue.schemas import STATUSES
from cloudtracks.formats import METHOD
from cloudtracks.storage.files import explained, locate

_TOTALS = ["n_tracks", "track_km", "ocean_km2"]
# What differs between two failures of one kind.
_PARTICULARS = (
    (r"(\S*/)?M[OY]D\w+\.A\d{7}\.\d{4}[\w.]*\w", "FILE"),
    (r" from \d{4}-\d\d-\d\d to \d{4}-\d\d-\d\d", ""),
    (r"\d[\d,]{3,}\d", "N"),
)


@dataclass(frozen=True)
class Month:
    """`days` counts those with a scanned granule. `n_tracks` is None if there is none."""

    days: int
    granules: Counter[str]
    n_tracks: int | None


@dataclass(frozen=True)
class Cause:
    status: str
    reason: str
    granule_ids: list[str]


@dataclass(frozen=True)
class Status:
    """Totals are None while no granule has been scanned. `months` has no gaps, so a hole shows.

    `outdated` counts the granules of an older method. `strays` are files that are not ours, and not counted.
    """

    description: Description
    granules: dict[str, int]
    first: datetime | None
    last: datetime | None
    n_tracks: int | None
    track_km: float | None
    ocean_km2: float | None
    months: dict[str, Month]
    causes: list[Cause]
    pending: list[str]
    outdated: int
    strays: list[str]


def read_status(folder: Path | str) -> Status:
    folder = locate(folder)
    with explained(folder):
        description, behind = Description.read(folder), pending(folder)
        columns = ["granule_id", "time", "status", "reason", "method", *_TOTALS]
        ledger = pa.concat_tables(read_files(folder, "granules", columns))
        foreign = strays(folder)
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
        outdated=len(ledger.filter(compute.field("method") < METHOD)),
        strays=foreign,
    )


def _months(ledger: pa.Table) -> dict[str, Month]:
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
        months[f"{month // 12}-{month % 12 + 1:02d}"] = Month(days, counts[month], tracks)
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
