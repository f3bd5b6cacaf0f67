"""Which granules a scan is about: those that a search lists, or those in a folder or a store."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

import pyarrow as pa
import shapely

from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.records import Record, Row
from cloudtracks.composites.store import STORE, CompositeStore
from cloudtracks.detect.bundle import UNKNOWN_RECIPE, Bundle
from cloudtracks.earthdata.search import RemoteGranule, search
from cloudtracks.errors import CloudtracksError, GranuleError, SearchError
from cloudtracks.formats import METHOD
from cloudtracks.modis.names import PRODUCTS, GranuleName, Platform
from cloudtracks.modis.recipes import RECIPES, check_recipe
from cloudtracks.ocean import coarse_ocean
from cloudtracks.regions import DEFAULT_REGIONS, Area, Region, parse_region
from cloudtracks.scan.folders import Found, find_source
from cloudtracks.scan.granule import identify
from cloudtracks.scan.settings import Days, ScanSettings
from cloudtracks.workers import Workers

PART_GRANULES = 5000

_SEARCH_THREADS = 4


@dataclass(frozen=True)
class Job:
    """A granule to download, to read from `path`, or else to take from the store."""

    name: GranuleName
    remote: RemoteGranule | None = None
    path: Path | None = None
    spares: tuple["Job", ...] = ()  # Other copies, to try in turn if that file fails.
    within: Area | None = None  # It is left out if it proves to lie outside this.
    retry: bool = False  # The ledger has it as unfinished, or from a worse file.
    update: bool = False  # The ledger has it, as an older method measured it.
    unmapped: bool = False  # The ledger has it, and it lacks only patterns.
    held: pa.Table | None = None  # Then its record, from when it is handed to a worker.


@dataclass
class Batch:
    """A month of a search, or a part of a folder or a store."""

    title: str
    jobs: list[Job] = field(default_factory=list)
    settled: list[Record] = field(default_factory=list)  # Results that need no worker.
    healed: list[Row] = field(default_factory=list)  # The ledger's failures that no longer stand.
    passed_over: list[str] = field(default_factory=list)
    already_done: int = 0
    elsewhere: int = 0
    fatal: CloudtracksError | None = None  # It ends the scan once this batch is in the ledger.


class Plan:
    """Where a scan looks, and the `store` for its composites. Making one writes nothing."""

    def __init__(self, settings: ScanSettings, bundle: Bundle, patterns: Bundle | None = None) -> None:
        self.settings, self.recipe = settings, bundle.manifest.recipe
        texts = settings.regions or (() if settings.source else DEFAULT_REGIONS)
        self.regions = [parse_region(text) for text in texts]
        self.area = shapely.union_all([region.geometry for region in self.regions])
        if self.recipe == UNKNOWN_RECIPE:
            raise CloudtracksError(
                f"{settings.model} learnt from images that match no recipe, so a scan cannot make its input. "
                "If you know their recipe, run its training command again with --recipe."
            )
        self.found = find_source(settings) if settings.source else Found()
        self.store = settings.composites or settings.out / STORE if settings.keep_composites else None
        if self.found.store:
            self.store = CompositeStore.for_recipe(self.found.store, self.recipe).folder
        else:
            check_recipe(self.recipe)
        shown = {"start", "end", "platforms"} | (set() if settings.source else {"collection"})
        self.description = Description(
            model=described(bundle),
            patterns=described(patterns) if patterns else None,
            recipe=self.recipe,
            oldest_method=METHOD if self.recipe in RECIPES else 1,
            settings=settings.model_dump(mode="json", include=shown)
            | {"regions": [region.name for region in self.regions]},
            regions={} if settings.regions else self._regions_of_source(),
        )

    def _regions_of_source(self) -> dict[str, str]:
        """A catalogue made from another's store takes its regions, which name tracks and bound the rates."""
        source = self.settings.source
        if not source or not self.found.store:
            return {}
        catalogue = source.parent if source.name == STORE else source
        with suppress(CloudtracksError):  # A store needs no catalogue, and may outlive a damaged one.
            return Description.read(catalogue).regions
        return {}

    @cached_property
    def ocean(self) -> shapely.Geometry:
        """The ocean in the regions, drawn generously."""
        _, south, _, north = self.area.bounds
        ocean = coarse_ocean(south, north).intersection(self.area)
        shapely.prepare(ocean)
        return ocean

    def source_batches(self, unnamed: Iterable[Row] = ()) -> list[Batch]:
        """`unnamed` are the ledger's rows for files that could not be identified."""
        batch = Batch("Scanning", healed=[row for row in unnamed if not self.found.store and _is_gone(row)])
        if self.found.store:
            jobs = [Job(name) for name in CompositeStore(self.found.store).names(self._wanted)]
        else:
            jobs = [job for job in self._identify_files(batch) if self._wanted(job.name)]
        batch.jobs = [replace(job, within=self.area if self.regions else None) for job in _newest(jobs)]
        if len(batch.jobs) <= PART_GRANULES:
            return [batch]
        # Twenty years are then published as they go, and their ledger is never all in memory.
        parts = [Batch(f"{j[0].name.start:%Y-%m-%d}", list(j)) for j in batched(batch.jobs, PART_GRANULES)]
        return [replace(batch, title=parts[0].title, jobs=parts[0].jobs), *parts[1:]]

    def _identify_files(self, batch: Batch) -> Iterator[Job]:
        """Files that hold no granule are noted in `batch`."""
        batch.passed_over = list(self.found.passed_over)
        with Workers(1) as workers:
            for claimed, files in ((True, self.found.granules), (False, self.found.others)):
                for path in files:
                    row = {"granule_id": path.name, "source": str(path)}
                    try:
                        if not (name := GranuleName.parse(path.name)):
                            name = workers.call(identify, path)
                            batch.healed.append(row)
                        yield Job(name, path=path)
                    except GranuleError as error:
                        if claimed:
                            batch.settled.append(Record(row | {"status": error.status, "reason": str(error)}))
                        else:
                            batch.passed_over.insert(0, str(error))

    def _wanted(self, name: GranuleName) -> bool:
        in_range = (self.settings.start or date.min) <= name.start.date() <= (self.settings.end or date.max)
        return in_range and name.platform in self.settings.platforms


class Searches:
    """A batch for each month. A search that fails leaves a failed row for each of its days."""

    def __init__(self, plan: Plan, token: str) -> None:
        settings = plan.settings
        self._queries = [(platform, region) for platform in settings.platforms for region in plan.regions]
        self._pool, self._stop = ThreadPoolExecutor(_SEARCH_THREADS), threading.Event()
        self._search = partial(
            search, token=token, policy=settings.policy, stop=self._stop, collection=settings.collection
        )
        self._asked: dict[Days, list[Future[list[RemoteGranule]]]] = {}
        self._unreachable = 0

    def close(self) -> None:
        """Ctrl-C must not wait for a stalled search."""
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)

    def batch(self, month: Days, following: Days | None = None) -> Batch:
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
                batch.settled += [Record(row | {"reason": str(error)}) for row in rows]
        batch.jobs = _newest(batch.jobs)
        self._unreachable = self._unreachable + 1 if len(failures) == len(answers) else 0
        if self._unreachable >= 2:
            batch.fatal = CloudtracksError(
                f"Every search of two months failed, so the scan stops. {failures[0]}"
            )
        elif following:
            self._asked[following] = self._ask(following)
        return batch

    def _ask(self, month: Days) -> list[Future[list[RemoteGranule]]]:
        return [self._pool.submit(self._search, p, *month, region) for p, region in self._queries]


def update_batch(entries: Iterable[Row], store: CompositeStore) -> Batch:
    """The granules among a month's `entries` that an older method measured, and whose scenes are stored."""
    names = (GranuleName.parse(row["source"]) for row in entries if is_outdated(row))
    held = [name for name in names if name and store.held(name.granule_id) == name]
    return Batch("Updating", _newest([Job(name) for name in held]))


def is_outdated(entry: Row) -> bool:
    return entry["status"] == "ok" and (entry["method"] or METHOD) < METHOD


def described(bundle: Bundle) -> Model:
    about = bundle.manifest.model_dump(include={"kind", "trained_on", "parameters", "files"})
    return Model(id=bundle.model_id, **about)


def _is_gone(entry: Row) -> bool:
    return not Path(entry["source"]).exists()


def _search_row(platform: Platform, day: date, region: Region) -> Row:
    granule_id = f"{PRODUCTS[platform]}.A{day:%Y%j}.search.{region.name}"
    start = datetime.combine(day, time(), UTC)
    return {"granule_id": granule_id, "platform": platform, "time": start, "status": "failed"}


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
