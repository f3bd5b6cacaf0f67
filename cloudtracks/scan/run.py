"""The scan's loop: for each batch, hand its granules to a scanner and keep the results in the catalogue."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from itertools import zip_longest
from typing import TYPE_CHECKING

import loky

from cloudtracks.catalogue import description
from cloudtracks.catalogue.layout import UNNAMED
from cloudtracks.catalogue.model_copy import copy_folder
from cloudtracks.catalogue.records import Record
from cloudtracks.catalogue.tables import all_partitions, read_entries
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.bundle import Bundle
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.errors import CloudtracksError, CredentialsError
from cloudtracks.formats import METHOD
from cloudtracks.modis.recipes import RECIPES
from cloudtracks.progress import progress_bar
from cloudtracks.scan.catch_up import months_due, note_searched
from cloudtracks.scan.granule import GranuleResult, warm_up
from cloudtracks.scan.held import HeldRecords
from cloudtracks.scan.local import LocalScanner, start_workers
from cloudtracks.scan.model import open_model, open_patterns
from cloudtracks.scan.plan import Batch, Job, Plan, Searches, is_outdated, update_batch
from cloudtracks.scan.settings import Days, ScanSettings
from cloudtracks.scan.skip import left_to_do
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.storage.files import explained, is_remote
from cloudtracks.storage.scratch import remove_abandoned, temporary_folder

if TYPE_CHECKING:
    from distributed import Client

    from cloudtracks.scan.dask import DaskScanner

MAX_FAILED_DOWNLOADS = 50

_SAVE_S, _PUBLISH_S = 1, 20
_MAX_UNSAVED = 1000

type Work = Callable[[], ScanSummary]


def run_scan(
    settings: ScanSettings,
    client: "Client | None" = None,
    token: Callable[[], str] = find_token,
    run_batch: Callable[[str, Work], ScanSummary] = lambda title, work: work(),
) -> ScanSummary:
    """A flow brings its own Dask `client` and source of the `token`, and makes a task of each batch."""
    started, total = time.monotonic(), ScanSummary()
    with explained(settings.out), ExitStack() as stack:
        bundle = stack.enter_context(open_model(settings))
        total.model_id = bundle.model_id
        patterns = stack.enter_context(open_patterns(settings.out, settings.patterns, bundle.manifest.recipe))
        plan = Plan(settings, bundle, patterns)
        if settings.scheduler and not client:
            from cloudtracks.scan.dask import connect

            client = stack.enter_context(connect(settings.scheduler))
        scan = stack.enter_context(closing(_Scan(plan, bundle, patterns, client, token)))
        scan.open()
        batches = scan.batches() + scan.updates()
        for index, (title, work) in enumerate(batches):
            if index and settings.hours and time.monotonic() - started > 3600 * settings.hours:
                total.months_left = len(batches) - index
                break
            total.add(run_batch(title, work))
        if settings.patterns:
            from cloudtracks.catalogue.status import unmapped_report

            total.unmapped = unmapped_report(settings.out)
    total.seconds = time.monotonic() - started
    return total


class _Scan:
    _scanner: "LocalScanner | DaskScanner"

    def __init__(
        self,
        plan: Plan,
        bundle: Bundle,
        patterns: Bundle | None,
        client: "Client | None",
        token: Callable[[], str],
    ) -> None:
        self._patterns = patterns
        self._plan, self._bundle, self._client, self._find_token = plan, bundle, client, token
        self._token = "" if plan.settings.source else token()
        self._stack = ExitStack()
        self.close = self._stack.close
        self._unsaved: list[Record] = []
        self._failed_downloads = 0
        # Granules that failed though the store was tried, which an update would only repeat.
        self._failed: set[str] = set()

    def open(self) -> None:
        """Start the workers, and open the catalogue and the store."""
        plan, settings, bundle, stack = self._plan, self._plan.settings, self._bundle, self._stack
        count = 1 if self._client else settings.workers or loky.cpu_count()
        workers = stack.enter_context(start_workers(count, settings, bundle))
        if settings.bundle and not (settings.out / description.FILE).exists():
            # A catalogue is tied to its model for good, so that model had better run.
            workers.call(warm_up, bundle)
        self._catalogue = CatalogueWriter(
            settings.out, plan.description, plan.regions, bundle, self._patterns
        )
        if not is_remote(settings.out):
            # The original may be retrained, moved or upgraded while a long scan runs.
            bundle = self._bundle = Bundle(copy_folder(settings.out, bundle.model_id), bundle.manifest)
            if patterns := self._patterns:
                self._patterns = Bundle(copy_folder(settings.out, patterns.model_id), patterns.manifest)
        if plan.store and not plan.found.store:
            store = CompositeStore.for_recipe(plan.store, plan.recipe)
            remove_abandoned(() if is_remote(plan.store) else store.staging.glob("*/"))
        if self._client:
            from cloudtracks.scan.dask import DaskScanner

            stack.close()
            self._scanner = DaskScanner(self._client, plan)
        else:
            scratch = temporary_folder() if is_remote(settings.out) else settings.out / ".scratch"
            self._scanner = LocalScanner(
                settings, bundle, plan.store, workers, self._token, scratch, self._patterns
            )
        stack.callback(self._scanner.close)
        self._searches = stack.enter_context(closing(Searches(plan, self._token)))

    def batches(self) -> list[tuple[str, Work]]:
        """The title and the work of each month of the search, or of each part of the source."""
        if self._plan.settings.source:
            parts = self._plan.source_batches(self._catalogue.entries(UNNAMED).values())
            return [(part.title, partial(self._run, part, ScanSummary(batches=1), set())) for part in parts]
        months = months_due(self._plan)
        pairs = zip_longest(months, months[1:])
        return [(f"{month[0]:%Y-%m}", partial(self._run_month, month, after)) for month, after in pairs]

    def updates(self) -> list[tuple[str, Work]]:
        """A batch for each month that an older method measured, which analyses would leave out."""
        out, store, held = self._plan.settings.out, self._plan.store, self._catalogue.description
        if held.oldest_method == METHOD or not store or held.recipe not in RECIPES:
            return []
        old = [p for p in all_partitions(out) if any(map(is_outdated, read_entries(out, p)[0].values()))]
        if not old:
            self._catalogue.note(oldest_method=METHOD)
        return [(f"Update {name}", partial(self._run_update, name, CompositeStore(store))) for name in old]

    def _run_update(self, partition: str, store: CompositeStore) -> ScanSummary:
        batch = update_batch(self._catalogue.entries(partition).values(), store)
        return self._run(batch, ScanSummary(), set(self._failed))

    def _run_month(self, month: Days, following: Days | None) -> ScanSummary:
        summary = ScanSummary(batches=1)
        counted: set[str] = set()
        try:
            self._run(self._searches.batch(month, following), summary, counted)
        except CredentialsError:
            # A backfill can outlast a token. A login, or a Prefect block, may have another.
            if (token := self._find_token()) == self._token:
                raise
            self.close()
            self._token = token
            self.open()
            self._run(self._searches.batch(month, following), summary, counted)
        note_searched(self._plan, month)
        return summary

    def _run(self, batch: Batch, summary: ScanSummary, counted: set[str]) -> ScanSummary:
        """Do the granules that are not `counted`. That and `summary` grow as results come."""
        started, catalogue = time.monotonic(), self._catalogue
        batch.jobs = [job for job in batch.jobs if job.name.granule_id not in counted]
        batch = left_to_do(batch, catalogue.entries, self._plan)
        summary.already_done, summary.elsewhere = batch.already_done, batch.elsewhere
        summary.passed_over = batch.passed_over

        def keep(record: Record, update: bool = False, unmapped: bool = False) -> None:
            if record.granule.get("simulated"):
                catalogue.note(holds_simulated_data=True)
            self._unsaved.append(record)
            summary.count(record.granule, update, unmapped)
            counted.add(record.granule["granule_id"])

        try:
            for row in batch.healed:
                catalogue.forget(row.get("platform"), row.get("time"), row["granule_id"])
            for record in batch.settled:
                keep(record)
            with closing(self._results(batch)) as results:
                for job, result in results:
                    if result.transfers:
                        summary.transfers.add(result.transfers)
                    if result.channels:
                        catalogue.note(channels=result.channels)
                    if result.record:
                        keep(result.record, job.update, job.unmapped)
                    self._note_failure(job, result)
        finally:
            self._save()
            catalogue.publish()
        summary.seconds += time.monotonic() - started
        if batch.fatal:
            raise batch.fatal
        return summary

    def _results(self, batch: Batch) -> Generator[tuple[Job, GranuleResult], None, None]:
        """Keep the scanner busy, and save and publish now and then."""
        if not batch.jobs:
            return
        scanner, waiting, held = self._scanner, batch.jobs[::-1], HeldRecords(self._plan.settings.out)
        scanner.prepare(len(waiting))
        running: dict[Future[GranuleResult], Job] = {}
        save, publish = _paced(self._save, _SAVE_S), _paced(self._catalogue.publish_tables, _PUBLISH_S)
        with progress_bar(batch.title, len(waiting)) as advance:
            while waiting or running:
                # Twice its capacity, so that no worker waits while this thread writes.
                for _ in range(min(len(waiting), 2 * scanner.capacity() - len(running))):
                    job = waiting.pop()
                    running[scanner.submit(held.given_to(job))] = job
                import_module("zarr")  # Publishing needs it, and this thread has nothing else to do yet.
                done, _ = wait(running, _SAVE_S, FIRST_COMPLETED)
                # Results first, so that an error that stops the scan loses none.
                for future in sorted(done, key=lambda f: f.cancelled() or f.exception() is not None):
                    job = running.pop(future)
                    yield job, scanner.result(job, future)
                advance(len(done))
                self._save() if len(self._unsaved) >= _MAX_UNSAVED else save()
                publish()

    def _save(self) -> None:
        if self._unsaved:
            self._catalogue.put(*self._unsaved)
            self._unsaved.clear()

    def _note_failure(self, job: Job, result: GranuleResult) -> None:
        if result.failed and job.update and not job.path:
            self._failed.add(job.name.granule_id)
        if result.fetched:
            self._failed_downloads = 0
        # Old failures do not count, or enough of them would keep every rerun from the rest.
        elif result.fetched is False and result.record and not job.retry:
            self._failed_downloads += 1
            if self._failed_downloads >= MAX_FAILED_DOWNLOADS:
                raise CloudtracksError(
                    f"{MAX_FAILED_DOWNLOADS} downloads in a row failed, so the scan stops. "
                    f"Check the network and the token, and run it again. {result.record.granule['reason']}"
                )


def _paced(chore: Callable[[], None], seconds: float) -> Callable[[], None]:
    """Do a chore every `seconds`, or up to 30 times less often, so that it takes a twentieth of the time."""
    due = time.monotonic() + seconds

    def if_due() -> None:
        nonlocal due
        if (started := time.monotonic()) >= due:
            chore()
            due = (now := time.monotonic()) + min(max(seconds, 20 * (now - started)), 30 * seconds)

    return if_due
