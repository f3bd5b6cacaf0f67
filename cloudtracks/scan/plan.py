"""Which granules a scan is about: those that a search lists, or those in a folder or a store."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import batched
from pathlib import Path

from cloudtracks.catalogue.records import Record, Row
from cloudtracks.composites.store import CompositeStore
from cloudtracks.earthdata.search import RemoteGranule, search
from cloudtracks.errors import CloudtracksError, GranuleError, SearchError
from cloudtracks.formats import METHOD
from cloudtracks.modis.names import PRODUCTS, GranuleName, Platform
from cloudtracks.regions import Region
from cloudtracks.scan.folders import Found
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.workers import Workers

PART_GRANULES = 5000

_SEARCH_THREADS = 4

type Month = tuple[date, date]


@dataclass(frozen=True)
class Job:
    """A granule to download, to read from `path`, or else to take from the store.

    `spares` are other copies of it, to try in turn if that file fails.
    """

    name: GranuleName
    remote: RemoteGranule | None = None
    path: Path | None = None
    retry: bool = False
    spares: tuple["Job", ...] = ()
    any_region: bool = False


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
    passed_over: list[str] = field(default_factory=list)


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


def local(settings: ScanSettings, found: Found, unnamed: Iterable[Row]) -> Batch:
    """`unnamed` are the ledger's rows for files that could not be identified. Each lasts as its file does."""
    gone = [row for row in unnamed if not Path(row["source"]).exists()]
    batch = Batch("Scanning", healed=gone, passed_over=list(found.passed_over))
    with Workers(1) as workers:
        for claimed, files in ((True, found.granules), (False, found.others)):
            for path in files:
                row = {"granule_id": path.name, "source": str(path)}
                try:
                    if not (name := GranuleName.parse(path.name)):
                        name = workers.call("cloudtracks.scan.granule:identify", path)
                        batch.healed.append(row)
                    batch.jobs.append(Job(name, path=path))
                except GranuleError as error:
                    if claimed:
                        batch.problems.append(Record(row | {"status": error.status, "reason": str(error)}))
                    else:
                        batch.passed_over.insert(0, str(error))
    batch.jobs = _newest([job for job in batch.jobs if _wanted(job.name, settings)])
    return batch


def outdated(entries: dict[str, Row], store: CompositeStore) -> Batch:
    """The granules among a month's `entries` that an older method measured, and whose scenes are stored."""
    names = (GranuleName.parse(row["source"]) for row in entries.values() if is_outdated(row))
    held = [name for name in names if name and store.held(name.granule_id) == name]
    return Batch("Updating", _newest([Job(name, any_region=True) for name in held]))


def is_outdated(entry: Row) -> bool:
    return entry["status"] == "ok" and (entry["method"] or METHOD) < METHOD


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
    return [replace(batch, title=parts[0].title, jobs=parts[0].jobs), *parts[1:]]


def _wanted(name: GranuleName, settings: ScanSettings) -> bool:
    in_range = (settings.start or date.min) <= name.start.date() <= (settings.end or date.max)
    return in_range and name.platform in settings.platforms


def _newest(jobs: list[Job]) -> list[Job]:
    """A job for each granule: its latest production and, of the copies of that, the largest."""
    copies: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        copies[job.name.granule_id].append(job)
    chosen = []
    for some in copies.values():
        if len(some) > 1:
            some.sort(key=lambda job: (job.name.version, _size(job.path)))
        chosen.append(replace(some[-1], spares=tuple(some[-2::-1])) if some[-1].path else some[-1])
    return sorted(chosen, key=lambda job: (job.name.start, job.name.product))


def _size(path: Path | None) -> int:
    return path.stat().st_size if path and path.exists() else 0
