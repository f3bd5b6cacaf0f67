"""What a scan would do and cost, found without writing anything."""

import shutil
from contextlib import closing
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import loky

from cloudtracks.catalogue import description, tables
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.composites.store import CompositeStore, is_store
from cloudtracks.progress import progress_bar
from cloudtracks.scan.catch_up import months_due
from cloudtracks.scan.download import goes_by_range
from cloudtracks.scan.model import open_model, open_patterns, passes
from cloudtracks.scan.plan import Batch, Plan, Searches
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.skip import left_to_do
from cloudtracks.storage.files import explained, is_remote

# For a full granule and the starter model. docs/performance.md says how they were measured.
CPU_SECONDS = 0.93
COMPOSITE_BYTES = 14e6
CATALOGUE_BYTES = 0.09e6
# The time of patterns in one pass, their bytes, and the time to read a finished granule's scene for them.
PATTERN_SECONDS, PATTERN_BYTES, READING_SECONDS = 0.18, 0.05e6, 0.2
# By collection: a file's usual size, and the share that byte ranges fetch. A chunk of 7 holds unused bands.
_FILES = {"6.1": (154e6, 0.2), "7": (170e6, 0.47)}


@dataclass(repr=False)
class Estimate:
    """What a scan would do and cost. It prints as the command's dry run does.

    Attributes:
        workers: The number of processes assumed.
        link_mbit: The speed of the link assumed, in Mbit/s.
        to_scan: How many granules would be scanned.
        to_map: How many finished granules would only be given their patterns.
        patterns: How many passes its pattern model takes over a picture, or 0 if it has none.
        to_fetch: How many granules would be downloaded.
        to_store: How many composites would be added to the store.
        already_done: How many granules the catalogue holds already.
        not_needed: How many are listed at night, or with no ocean in the regions.
        fetch_bytes: The size of the downloads.
        free_bytes: The space left on the disk, or None in a bucket.
        problems: The causes of failed searches and unreadable files, which the counts leave out.
    """

    workers: int
    link_mbit: float
    to_scan: int = 0
    to_map: int = 0
    patterns: int = 0
    to_fetch: int = 0
    to_store: int = 0
    already_done: int = 0
    not_needed: int = 0
    fetch_bytes: int = 0
    free_bytes: int | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def disk_bytes(self) -> float:
        tables = self.to_scan * CATALOGUE_BYTES + self._mapped * PATTERN_BYTES
        return self.to_store * COMPOSITE_BYTES + tables

    @property
    def link_seconds(self) -> float:
        return self.fetch_bytes * 8 / (self.link_mbit * 1e6)

    @property
    def compute_seconds(self) -> float:
        seconds = self.to_scan * CPU_SECONDS + self.to_map * READING_SECONDS
        seconds += self._mapped * self.patterns * PATTERN_SECONDS
        return seconds / min(self.workers, self.to_scan + self.to_map or 1)

    @property
    def _mapped(self) -> int:
        return (self.to_scan + self.to_map) * bool(self.patterns)

    def __repr__(self) -> str:
        disk = f"{_size(self.disk_bytes)}, of which composites {_size(self.to_store * COMPOSITE_BYTES)}"
        if self.free_bytes is not None:
            disk += f"; {_size(self.free_bytes)} free" + (
                ": NOT ENOUGH" if self.disk_bytes > self.free_bytes else ""
            )
        text = [
            f"Granules: {self.to_scan:,} to scan, {self.already_done:,} already done, "
            f"{self.not_needed:,} at night or with no ocean",
            f"To fetch: {_size(self.fetch_bytes)}, for {self.to_fetch:,} granules",
            f"Disk:     {disk}",
            f"Time:     about {_duration(max(self.link_seconds, self.compute_seconds))}, the longer of",
            f"          fetching: {_duration(self.link_seconds)} with --link-mbit {self.link_mbit:g}",
            f"          computing: {_duration(self.compute_seconds)} with --workers {self.workers}, "
            f"at the starter model's {CPU_SECONDS} s a granule",
        ]
        if self.patterns:
            text.insert(1, f"Patterns: in those to scan, and in {self.to_map:,} finished granules")
            text[-1] += f", and {self.patterns * PATTERN_SECONDS:.2f} s for patterns"
        if self.problems:
            text += [
                "These figures are too low, because:",
                *(f"  {problem}" for problem in self.problems[:10]),
            ]
        return "\n".join(text)


def estimate(settings: ScanSettings, link_mbit: float = 200) -> Estimate:
    """Find what a scan would do and cost. This searches, but needs no login and writes nothing.

    Args:
        settings: The scan.
        link_mbit: The speed of the link to NASA, in Mbit/s.

    Returns:
        Counts of granules, with `fetch_bytes`, `disk_bytes`, `link_seconds` and `compute_seconds`.

    Example:
        ```python
        from cloudtracks import ScanSettings, estimate

        year = estimate(ScanSettings(start=2016, end=2016, out="catalogue"), link_mbit=1000)
        print(year.to_scan, year.disk_bytes / 1e9)
        ```
    """
    out = settings.out
    with (
        explained(out),
        open_model(settings) as bundle,
        open_patterns(out, settings.patterns, bundle.manifest.recipe) as patterns,
    ):
        plan = Plan(settings, bundle, patterns)
        if (out / description.FILE).exists():
            Description.read(out).extended(out, plan.description, plan.regions)
        folder = plan.store
        stored = set(CompositeStore(folder).ids()) if folder and is_store(folder) else set()
        found = Estimate(settings.workers or loky.cpu_count(), link_mbit, free_bytes=_free(folder or out))
        found.patterns = passes(patterns) if patterns else 0

        def entries(partition: str) -> dict[str, Row]:
            return tables.read_entries(out, partition)[0]

        def count(batch: Batch) -> None:
            if batch.fatal:
                raise batch.fatal
            work = left_to_do(batch, entries, plan)
            reasons = [r.granule["reason"] for r in work.settled if r.granule["status"] in UNFINISHED]
            found.problems += dict.fromkeys(reasons)
            found.already_done += work.already_done
            found.not_needed += work.elsewhere + len(work.settled) - len(reasons)
            for job in work.jobs:
                found.to_scan += not job.unmapped
                found.to_map += job.unmapped
                new = job.name.granule_id not in stored
                found.to_store += bool(folder and new)
                if job.remote and (new or job.retry):
                    found.to_fetch += 1
                    size, share = _FILES[settings.collection]
                    share = share if goes_by_range(job.remote, settings, plan.recipe) else 1
                    found.fetch_bytes += round((job.remote.size or size) * share)

        if settings.source:
            for batch in plan.source_batches():
                count(batch)
            return found
        months = months_due(plan)
        searches = Searches(plan, "")
        with closing(searches), progress_bar("Searching", len(months)) as advance:
            for month, following in zip_longest(months, months[1:]):
                count(searches.batch(month, following))
                advance(1)
    return found


def _free(folder: Path) -> int | None:
    if is_remote(folder):
        return None
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def _size(count: float) -> str:
    unit, scale = next((u, s) for u, s in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)) if count >= s or u == "MB")
    return f"{count / scale:,.1f} {unit}"


def _duration(seconds: float) -> str:
    for unit, scale in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{seconds:.0f} s"
