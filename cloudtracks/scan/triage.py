"""Sort a batch's granules by what they need, from the ledger and their listings alone."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from cloudtracks.catalogue.records import Record, Row, partition_of
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.catalogue.shapes import EARTH
from cloudtracks.catalogue.writer import supersedes
from cloudtracks.errors import GranuleError
from cloudtracks.scan.plan import Batch, Job, is_outdated
from cloudtracks.scan.screen import Screen
from cloudtracks.workers import Workers

_FULL_SCANS = 202
_SCAN_M2 = 23_200e6
_COUNT_SCANS = "cloudtracks.scan.granule:count_scans"


@dataclass
class Triage:
    """`settled` are results that need no worker, and `healed` are the ledger's rows to drop."""

    jobs: list[Job] = field(default_factory=list)
    settled: list[Record] = field(default_factory=list)
    healed: list[Row] = field(default_factory=list)
    already_done: int = 0
    elsewhere: int = 0


def triage(batch: Batch, entries: Callable[[str], dict[str, Row]], screen: Screen) -> Triage:
    """`entries` gives a partition's ledger by granule id."""
    with Workers(1) as workers:  # Its process starts only if a file has to be opened.
        return _triage(batch, cache(entries), screen, partial(workers.call, _COUNT_SCANS))


def _triage(
    batch: Batch, entries: Callable[[str], dict[str, Row]], screen: Screen, count_scans: Callable[[Path], int]
) -> Triage:
    found = Triage(settled=list(batch.problems))
    for row in batch.healed:
        if row["granule_id"] in entries(partition_of(row.get("platform"), row.get("time"))):
            found.healed.append(row)
    for job in batch.jobs:
        name, remote = job.name, job.remote
        entry = entries(partition_of(name.platform, name.start)).get(name.granule_id)
        retry = False
        if entry:
            retry = entry["status"] in UNFINISHED or supersedes(name.filename, entry["source"])
            retry = retry or _holds_more(job, entry, count_scans)
        if entry and not retry and not (is_outdated(entry) and name.filename == entry["source"]):
            found.already_done += 1
        elif not name.is_l1b:
            reason = f"{name.filename} is {name.product}, not a 1 km Level 1B granule (MOD021KM or MYD021KM)."
            found.settled.append(Record.of(name, "skipped", None, reason=reason))
        elif remote and (verdict := screen.verdict(remote)):
            if isinstance(verdict, GranuleError):
                found.settled.append(Record.of_error(name, verdict, remote.footprint))
            else:
                found.elsewhere += 1
        else:
            finished = entry["source"] if entry and entry["status"] not in UNFINISHED else ""
            # An older copy is no stand-in for a newer one that fails, where its result is held already.
            spares = (
                s
                for s in job.spares
                if not finished or s.name == name or supersedes(s.name.filename, finished)
            )
            found.jobs.append(replace(job, retry=retry, spares=tuple(spares)))
    return found


def _holds_more(job: Job, entry: Row, count_scans: Callable[[Path], int]) -> bool:
    """Whether a short granule in the ledger came from a subset, of which this is more."""
    scans = entry.get("n_scans")
    if not scans or scans >= _FULL_SCANS or job.name.filename != entry["source"]:
        return False
    if job.path:
        return count_scans(job.path) > scans
    if not job.remote or not job.remote.footprint:
        return False
    # A listed footprint has only four corners, so its area is rough.
    return abs(EARTH.geometry_area_perimeter(job.remote.footprint)[0]) > 1.3 * scans * _SCAN_M2
