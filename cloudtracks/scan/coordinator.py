"""Open a scan's catalogue, store and crew, and work through its batches."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

import loky

from cloudtracks.catalogue import description
from cloudtracks.catalogue.records import UNNAMED
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.catalogue.tables import all_partitions, read_entries
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.store import CompositeStore
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.errors import CredentialsError
from cloudtracks.formats import METHOD
from cloudtracks.modis.recipes import RECIPES
from cloudtracks.scan import plan
from cloudtracks.scan.crew import Crew, LocalCrew, start_workers
from cloudtracks.scan.plan import Month
from cloudtracks.scan.request import Request, open_bundle
from cloudtracks.scan.runner import Runner
from cloudtracks.scan.screen import Screen
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.station import WARM_UP, Orders
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.scan.triage import triage
from cloudtracks.scan.visits import Visits
from cloudtracks.storage.files import explained, is_remote
from cloudtracks.storage.scratch import remove_abandoned

if TYPE_CHECKING:
    from distributed import Client

type RunBatch = Callable[[str, Callable[[], ScanSummary]], ScanSummary]


def run_scan(
    settings: ScanSettings,
    client: "Client | None" = None,
    token: Callable[[], str] = find_token,
    run_batch: RunBatch = lambda title, work: work(),
) -> ScanSummary:
    """A flow brings its own Dask `client` and source of the `token`, and makes a task of each batch."""
    started, total = time.monotonic(), ScanSummary()
    with explained(settings.out), ExitStack() as stack:
        request = Request.of(settings, stack.enter_context(open_bundle(settings.model)))
        if settings.scheduler and not client:
            from cloudtracks.scan.cluster import connect

            client = stack.enter_context(connect(settings.scheduler))
        scan = stack.enter_context(closing(_Scan(request, client, token)))
        steps = scan.steps() + scan.updates()
        for index, (title, work) in enumerate(steps):
            if index and settings.hours and time.monotonic() - started > 3600 * settings.hours:
                total.months_left = len(steps) - index
                break
            total.add(run_batch(title, work))
    total.seconds = time.monotonic() - started
    return total


class _Scan:
    def __init__(self, request: Request, client: "Client | None", find: Callable[[], str]) -> None:
        self._request, self._client, self._find_token = request, client, find
        self._stack, self._screen = ExitStack(), Screen(request.area)
        self.close = self._stack.close
        self._visits = Visits(request)
        self._token = "" if request.settings.source else find()
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        request, stack = self._request, self._stack
        settings, bundle = request.settings, request.bundle
        count = 1 if self._client else settings.workers or loky.cpu_count()
        workers = stack.enter_context(start_workers(count, settings, bundle))
        if settings.model and not (settings.out / description.FILE).exists():
            # A catalogue is tied to its model for good, so that model had better run.
            workers.call(WARM_UP, bundle)
        self._catalogue = CatalogueWriter(settings.out, request.description, request.regions)
        self._runner = Runner(self._catalogue)
        if (folder := request.store_folder) and not request.source_store:
            store = CompositeStore.for_recipe(folder, bundle.manifest.recipe)
            remove_abandoned(() if is_remote(folder) else store.staging.glob("*/"))

        within = request.area if settings.source and request.regions else None
        orders = Orders(settings, bundle.model_id, folder, within)
        self._crew: Crew
        if self._client:
            from cloudtracks.scan.cluster import DaskCrew

            stack.close()
            self._crew = DaskCrew(self._client, orders)
        else:
            self._crew = LocalCrew(orders, bundle, workers, self._token)
        stack.callback(self._crew.close)
        self._searches = stack.enter_context(closing(plan.Searches(settings, request.regions, self._token)))

    def steps(self) -> list[tuple[str, Callable[[], ScanSummary]]]:
        """The title and the work of each batch: a month of a search, or a part of the source."""
        if self._request.settings.source:
            parts = self._request.source_batches(self._catalogue.entries(UNNAMED).values())
            return [(part.title, partial(self._run_part, part)) for part in parts]
        months = self._visits.months()
        pairs = zip_longest(months, months[1:])
        return [
            (f"{month[0]:%Y-%m}", partial(self._run_month, month, following)) for month, following in pairs
        ]

    def updates(self) -> list[tuple[str, Callable[[], ScanSummary]]]:
        """A step for each month that an older method measured, which analyses would leave out."""
        out, folder, held = (
            self._request.settings.out,
            self._request.store_folder,
            self._catalogue.description,
        )
        if held.oldest_method == METHOD or not folder or held.recipe not in RECIPES:
            return []
        names = all_partitions(out)
        old = [name for name in names if any(map(plan.is_outdated, read_entries(out, name)[0].values()))]
        if not old:
            self._catalogue.note(oldest_method=METHOD)
        return [(f"Update {name}", partial(self._update, name, CompositeStore(folder))) for name in old]

    def _update(self, partition: str, store: CompositeStore) -> ScanSummary:
        done = self._run_part(plan.outdated(self._catalogue.entries(partition), store))
        left = Counter({status: done.granules[status] for status in UNFINISHED})
        return ScanSummary(+left, problems=done.problems, updated=done.granules["ok"], seconds=done.seconds)

    def _run_part(self, batch: plan.Batch) -> ScanSummary:
        self._work(batch, summary := ScanSummary(batches=1, passed_over=batch.passed_over), set())
        return summary

    def _run_month(self, month: Month, following: Month | None) -> ScanSummary:
        summary = ScanSummary(batches=1)
        kept: set[str] = set()
        try:
            self._work(self._searches.batch(month, following), summary, kept)
        except CredentialsError:
            # A backfill can outlast a token. A login, or a Prefect block, may have another.
            if (token := self._find_token()) == self._token:
                raise
            self.close()
            self._token = token
            self._start()
            self._work(self._searches.batch(month, following), summary, kept)
        self._visits.add(month)
        return summary

    def _work(self, batch: plan.Batch, summary: ScanSummary, kept: set[str]) -> None:
        started = time.monotonic()
        batch.jobs = [job for job in batch.jobs if job.name.granule_id not in kept] if kept else batch.jobs
        work = triage(batch, self._catalogue.entries, self._screen)
        summary.already_done, summary.elsewhere = work.already_done, work.elsewhere
        self._runner.run(batch.title, work, self._crew, summary, kept)
        summary.seconds += time.monotonic() - started
        if batch.fatal:
            raise batch.fatal
