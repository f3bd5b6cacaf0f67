"""Skip the granules that need no scan: those that are done, and those listed with no daylight or ocean."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import inf

import shapely

from cloudtracks.catalogue.layout import partition_of
from cloudtracks.catalogue.records import Record, Row
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.catalogue.shapes import EARTH
from cloudtracks.catalogue.writer import supersedes
from cloudtracks.earthdata.search import MARGIN_DEGREES, RemoteGranule
from cloudtracks.errors import GranuleError, GranuleSkipped, NightGranule
from cloudtracks.modis.l1b import WANTED
from cloudtracks.ocean import coarse_ocean
from cloudtracks.scan.granule import count_scans
from cloudtracks.scan.plan import Batch, Job, Plan, is_outdated
from cloudtracks.workers import Workers

# Its only ocean is outside the regions. It gets no ledger row, so a region added later still finds it.
ELSEWHERE = "elsewhere"

_FULL_SCANS = 202
_SCAN_M2, _LEAST_SCAN_BYTES = 23_200e6, 200_000


def left_to_do(batch: Batch, entries: Callable[[str], dict[str, Row]], plan: Plan) -> Batch:
    """The batch with only the jobs that need a worker. `entries` gives a partition's ledger by granule id."""
    entries = cache(entries)
    healed = [
        row
        for row in batch.healed
        if row["granule_id"] in entries(partition_of(row.get("platform"), row.get("time")))
    ]
    left = replace(batch, jobs=[], settled=list(batch.settled), healed=healed)
    with Workers(1) as workers:  # Its process starts only if a file has to be opened.
        for job in batch.jobs:
            name, remote = job.name, job.remote
            entry = entries(partition_of(name.platform, name.start)).get(name.granule_id)
            retry = bool(entry and _needs_retry(job, entry, workers))
            update = unmapped = False
            if entry and not retry and name.filename == entry["source"]:
                update = is_outdated(entry)
                unmapped = bool(plan.description.patterns) and not update and _lacks_patterns(entry)
            if entry and not (retry or update or unmapped):
                left.already_done += 1
            elif not name.is_l1b:
                reason = f"{name.filename} is {name.product}, not {WANTED}."
                left.settled.append(Record.of(name, "skipped", None, reason=reason))
            elif remote and (reason_not_to := reason_to_skip(remote, plan.ocean)):
                if isinstance(reason_not_to, GranuleError):
                    left.settled.append(Record.of_error(name, reason_not_to, remote.footprint))
                else:
                    left.elsewhere += 1
            else:
                spares = _useful_spares(job, entry)
                left.jobs.append(replace(job, retry=retry, update=update, unmapped=unmapped, spares=spares))
    return left


def reason_to_skip(remote: RemoteGranule, ocean: shapely.Geometry) -> GranuleError | str | None:
    """The error to put in the ledger, or ELSEWHERE. In doubt there is none, and the granule is fetched."""
    if remote.night:
        return NightGranule("Listed as night.")
    if remote.footprint is None or ocean.dwithin(remote.footprint, MARGIN_DEGREES):
        return None
    if coarse_ocean().dwithin(remote.footprint, MARGIN_DEGREES):
        return ELSEWHERE
    return GranuleSkipped("Its listed footprint holds no ocean.")


def _lacks_patterns(entry: Row) -> bool:
    return entry["status"] == "ok" and entry["mapped_km2"] is None


def _needs_retry(job: Job, entry: Row, workers: Workers) -> bool:
    """Whether the ledger's result is unfinished, of an older production, or from a subset of this file."""
    if entry["status"] in UNFINISHED or supersedes(job.name.filename, entry["source"]):
        return True
    scans = entry.get("n_scans")
    if not scans or scans >= _FULL_SCANS or job.name.filename != entry["source"]:
        return False
    if job.path:
        return workers.call(count_scans, job.path) > scans
    if not job.remote or not job.remote.footprint or (job.remote.size or inf) < scans * _LEAST_SCAN_BYTES:
        return False
    # A listed footprint has only four corners, so its area is rough.
    return abs(EARTH.geometry_area_perimeter(job.remote.footprint)[0]) > 1.3 * scans * _SCAN_M2


def _useful_spares(job: Job, entry: Row | None) -> tuple[Job, ...]:
    """An older copy is no stand-in for a newer one that fails, where its result is held already."""
    if not entry or entry["status"] in UNFINISHED:
        return job.spares
    return tuple(s for s in job.spares if s.name == job.name or supersedes(s.name.filename, entry["source"]))
