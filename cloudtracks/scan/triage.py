"""Sort a batch's granules by what they need, from the ledger and their listings alone."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from cloudtracks.catalogue.records import Record, Row, partition_of
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.catalogue.writer import supersedes
from cloudtracks.errors import GranuleError
from cloudtracks.scan.plan import Batch, Job
from cloudtracks.scan.screen import Screen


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
    found, entries = Triage(settled=list(batch.problems)), cache(entries)
    for row in batch.healed:
        if row["granule_id"] in entries(partition_of(row.get("platform"), row.get("time"))):
            found.healed.append(row)
    for job in batch.jobs:
        name, remote = job.name, job.remote
        entry = entries(partition_of(name.platform, name.start)).get(name.granule_id)
        if entry and entry["status"] not in UNFINISHED and not supersedes(name.filename, entry["source"]):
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
            found.jobs.append(replace(job, retry=True) if entry else job)
    return found
