"""Which granules a scan is about: those that a search lists, or those in a folder or a store."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from cloudtracks.catalogue.records import Record, Row, partition_of
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.earthdata.search import RemoteGranule, search
from cloudtracks.errors import CloudtracksError, GranuleError, SearchError
from cloudtracks.modis.names import PRODUCTS, GranuleName, Platform
from cloudtracks.regions import Region
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.workers import Workers

_SUFFIXES = {".hdf", ".hdf4", ".h4", ".he4"}
_SEARCH_THREADS = 4


@dataclass(frozen=True)
class Job:
    """A granule to download, to read from `path`, or else to take from the store."""

    name: GranuleName
    remote: RemoteGranule | None = None
    path: Path | None = None
    retry: bool = False


@dataclass
class Batch:
    """`problems` are ledger rows with no granule behind them; `healed` are ones that no longer stand."""

    title: str
    jobs: list[Job] = field(default_factory=list)
    problems: list[Record] = field(default_factory=list)
    healed: list[tuple[str, str]] = field(default_factory=list)


def searched(
    settings: ScanSettings, regions: Sequence[Region], token: str, policy: RetryPolicy
) -> Iterator[Batch]:
    """A batch per month. A search that fails leaves a failed row for each of its days."""
    queries = [(platform, region) for platform in settings.platforms for region in regions]
    unreachable = 0
    for first, last in settings.months():
        batch, failures = Batch(f"{first:%Y-%m}"), []
        stop = threading.Event()
        with ThreadPoolExecutor(_SEARCH_THREADS) as pool:
            answers = [pool.submit(search, p, first, last, r, token, policy, stop) for p, r in queries]
            try:
                wait(answers)
            finally:  # Ctrl-C must not wait for a stalled search.
                stop.set()
                pool.shutdown(cancel_futures=True)
        for (platform, region), answer in zip(queries, answers, strict=True):
            rows = [
                _search_row(platform, first + timedelta(n), region) for n in range((last - first).days + 1)
            ]
            try:
                batch.jobs += [Job(granule.name, remote=granule) for granule in answer.result()]
                batch.healed += [(row.partition, row.granule["granule_id"]) for row in rows]
            except SearchError as error:
                failures.append(error)
                batch.problems += [Record(row.granule | {"reason": str(error)}) for row in rows]
        batch.jobs = _newest(batch.jobs)
        yield batch
        unreachable = unreachable + 1 if len(failures) == len(queries) else 0
        if unreachable == 2:
            raise CloudtracksError(f"Every search of two months failed, so the scan stops. {failures[0]}")


def _search_row(platform: Platform, day: date, region: Region) -> Record:
    granule_id = f"{PRODUCTS[platform]}.A{day:%Y%j}.search.{region.name}"
    start = datetime.combine(day, time(), UTC)
    return Record({"granule_id": granule_id, "platform": platform, "time": start, "status": "failed"})


def find_files(source: Path) -> list[Path]:
    """HDF files at any depth. Collection 7 files count too, so that they are reported and not passed over."""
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


def local(settings: ScanSettings, files: Sequence[Path], workers: Workers, unnamed: Sequence[Row]) -> Batch:
    """`unnamed` are the ledger's rows for files that could not be identified. Each lasts as its file does."""
    gone = [row["granule_id"] for row in unnamed if not Path(row["source"]).exists()]
    batch = Batch("Scanning", healed=[(partition_of(None, None), granule_id) for granule_id in gone])
    for path in files:
        try:
            if not (name := GranuleName.parse(path.name)):
                name = workers.call("cloudtracks.scan.granule:identify", path)
                batch.healed.append((partition_of(None, None), path.name))
            batch.jobs.append(Job(name, path=path))
        except GranuleError as error:
            row = {"granule_id": path.name, "source": str(path), "status": error.status, "reason": str(error)}
            batch.problems.append(Record(row))
    batch.jobs = _newest([job for job in batch.jobs if _wanted(job.name, settings)])
    return batch


def stored(settings: ScanSettings, names: Sequence[GranuleName]) -> Batch:
    return Batch("Scanning", _newest([Job(name) for name in names if _wanted(name, settings)]))


def _wanted(name: GranuleName, settings: ScanSettings) -> bool:
    in_range = (settings.start or date.min) <= name.start.date() <= (settings.end or date.max)
    return in_range and name.platform in settings.platforms


def _newest(jobs: list[Job]) -> list[Job]:
    def preference(job: Job) -> tuple[bool, tuple[str, str]]:
        return not job.path or job.path.suffix.lower() in _SUFFIXES, job.name.version

    latest = {job.name.granule_id: job for job in sorted(jobs, key=preference)}
    return sorted(latest.values(), key=lambda job: (job.name.start, job.name.product))
