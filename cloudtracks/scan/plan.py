"""Which granules a scan is about: those that a search lists, or those in a folder or a store."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import batched
from pathlib import Path

from cloudtracks.catalogue.records import Record, Row
from cloudtracks.composites.store import CompositeStore
from cloudtracks.earthdata.search import RemoteGranule, search
from cloudtracks.errors import CloudtracksError, GranuleError, SearchError
from cloudtracks.modis.names import PRODUCTS, GranuleName, Platform
from cloudtracks.regions import Region
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.workers import Workers

PART_GRANULES = 5000

_SUFFIXES = {".hdf", ".hdf4", ".h4", ".he4"}
_SEARCH_THREADS = 4

type Month = tuple[date, date]


@dataclass(frozen=True)
class Job:
    """A granule to download, to read from `path`, or else to take from the store."""

    name: GranuleName
    remote: RemoteGranule | None = None
    path: Path | None = None
    retry: bool = False


@dataclass
class Batch:
    """`problems` are ledger rows with no granule behind them; `healed` are ones that no longer stand.

    `fatal` ends the scan once this batch is in the ledger.
    """

    title: str
    jobs: list[Job] = field(default_factory=list)
    problems: list[Record] = field(default_factory=list)
    healed: list[Row] = field(default_factory=list)
    fatal: CloudtracksError | None = None


class Searches:
    """A batch for each month. A search that fails leaves a failed row for each of its days."""

    def __init__(self, settings: ScanSettings, regions: Sequence[Region], token: str) -> None:
        self._settings, self._token = settings, token
        self._queries = [(platform, region) for platform in settings.platforms for region in regions]
        self._pool, self._stop = ThreadPoolExecutor(_SEARCH_THREADS), threading.Event()
        self._asked: dict[Month, list[Future[list[RemoteGranule]]]] = {}
        self._unreachable = 0

    def close(self) -> None:
        """Ctrl-C must not wait for a stalled search."""
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)

    def batch(self, month: Month, following: Month | None = None) -> Batch:
        """The `following` month is searched meanwhile, so that no worker waits for it."""
        first, last = month
        batch, failures = Batch(f"{first:%Y-%m}"), []
        answers = self._asked.pop(month, None) or self._ask(month)
        for (platform, region), answer in zip(self._queries, answers, strict=True):
            rows = [
                _search_row(platform, first + timedelta(n), region) for n in range((last - first).days + 1)
            ]
            try:
                batch.jobs += [Job(granule.name, remote=granule) for granule in answer.result()]
                batch.healed += rows
            except SearchError as error:
                failures.append(error)
                batch.problems += [Record(row | {"reason": str(error)}) for row in rows]
        batch.jobs = _newest(batch.jobs)
        self._unreachable = self._unreachable + 1 if len(failures) == len(answers) else 0
        if self._unreachable >= 2:
            batch.fatal = CloudtracksError(
                f"Every search of two months failed, so the scan stops. {failures[0]}"
            )
        elif following:
            self._asked[following] = self._ask(following)
        return batch

    def _ask(self, month: Month) -> list[Future[list[RemoteGranule]]]:
        settings = self._settings
        ask = partial(
            search, token=self._token, policy=settings.policy, stop=self._stop, collection=settings.collection
        )
        return [self._pool.submit(ask, platform, *month, region) for platform, region in self._queries]


def _search_row(platform: Platform, day: date, region: Region) -> Row:
    granule_id = f"{PRODUCTS[platform]}.A{day:%Y%j}.search.{region.name}"
    start = datetime.combine(day, time(), UTC)
    return {"granule_id": granule_id, "platform": platform, "time": start, "status": "failed"}


def find_files(source: Path) -> list[Path]:
    """L1B files of either collection, at any depth."""
    if not source.exists():
        raise CloudtracksError(f"{source} does not exist: give a folder of L1B files or a composite store.")
    found = [source] if source.is_file() else []
    for folder, inner, names in source.walk(follow_symlinks=True):
        inner[:] = [name for name in inner if not name.startswith(".") and not name.endswith(".zarr")]
        for path in (folder / name for name in names if not name.startswith(".")):
            if (suffix := path.suffix.lower()) in _SUFFIXES or (
                suffix == ".nc" and GranuleName.parse(path.name)
            ):
                found.append(path)
    return sorted(found)


def local(settings: ScanSettings, files: Sequence[Path], unnamed: Iterable[Row]) -> Batch:
    """`unnamed` are the ledger's rows for files that could not be identified. Each lasts as its file does."""
    batch = Batch("Scanning", healed=[row for row in unnamed if not Path(row["source"]).exists()])
    with Workers(1) as workers:
        for path in files:
            row = {"granule_id": path.name, "source": str(path)}
            try:
                if not (name := GranuleName.parse(path.name)):
                    name = workers.call("cloudtracks.scan.granule:identify", path)
                    batch.healed.append(row)
                batch.jobs.append(Job(name, path=path))
            except GranuleError as error:
                batch.problems.append(Record(row | {"status": error.status, "reason": str(error)}))
    batch.jobs = _newest([job for job in batch.jobs if _wanted(job.name, settings)])
    return batch


def stored(settings: ScanSettings, store: CompositeStore) -> Batch:
    return Batch(
        "Scanning", _newest([Job(name) for name in store.names(lambda name: _wanted(name, settings))])
    )


def in_parts(batch: Batch) -> list[Batch]:
    """Twenty years from a source are then published as they go, and their ledger is never all in memory."""
    if len(batch.jobs) <= PART_GRANULES:
        return [batch]
    parts = [
        Batch(f"{jobs[0].name.start:%Y-%m-%d}", list(jobs)) for jobs in batched(batch.jobs, PART_GRANULES)
    ]
    parts[0].problems, parts[0].healed = batch.problems, batch.healed
    return parts


def _wanted(name: GranuleName, settings: ScanSettings) -> bool:
    in_range = (settings.start or date.min) <= name.start.date() <= (settings.end or date.max)
    return in_range and name.platform in settings.platforms


def _newest(jobs: list[Job]) -> list[Job]:
    latest = {job.name.granule_id: job for job in sorted(jobs, key=lambda job: job.name.version)}
    return sorted(latest.values(), key=lambda job: (job.name.start, job.name.product))
