"""Hand a batch's granules to the crew, and keep what comes back."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from cloudtracks.catalogue.records import Outcome, Record
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.scan.crew import Crew
from cloudtracks.scan.plan import Job
from cloudtracks.scan.station import Result
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.scan.triage import Triage

MAX_FAILED_DOWNLOADS = 50

_SAVE_S, _PUBLISH_S = 1, 20
_MAX_UNSAVED = 1000


class _Paced:
    """A chore that is done every `seconds`, or up to 30 times less often, to take a twentieth of the time."""

    def __init__(self, chore: Callable[[], None], seconds: float) -> None:
        self._chore, self._seconds = chore, seconds
        self._due = time.monotonic() + seconds

    def __call__(self) -> None:
        if (started := time.monotonic()) >= self._due:
            self._chore()
            self._due = (now := time.monotonic()) + min(
                max(self._seconds, 20 * (now - started)), 30 * self._seconds
            )


class Runner:
    def __init__(self, catalogue: CatalogueWriter) -> None:
        self._catalogue = catalogue
        self._unsaved: list[Record] = []
        self._failed_downloads = 0

    def run(self, title: str, work: Triage, crew: Crew, summary: ScanSummary, kept: set[str]) -> None:
        """Adds to `summary`, and to the ids in `kept`, as results come, so both hold good after an error."""

        def keep(outcome: Outcome) -> None:
            granule = outcome.record.granule
            if outcome.channels:
                self._catalogue.note(channels=outcome.channels)
            if granule.get("simulated"):
                self._catalogue.note(holds_simulated_data=True)
            self._unsaved.append(outcome.record)
            summary.count(granule)
            kept.add(granule["granule_id"])

        def take(job: Job, result: Result) -> None:
            summary.transfers.add(result.transfers)
            if result.outcome:
                keep(result.outcome)
            self._watch_downloads(job, result)

        try:
            for row in work.healed:
                self._catalogue.forget(row.get("platform"), row.get("time"), row["granule_id"])
            for record in work.settled:
                keep(Outcome(record))
            if work.jobs:
                self._work(title, work.jobs, crew, take)
        finally:
            self._save()
            self._catalogue.publish()

    def _work(self, title: str, jobs: list[Job], crew: Crew, take: Callable[[Job, Result], None]) -> None:
        crew.prepare(len(jobs))
        waiting = jobs[::-1]
        running: dict[Future[Result], Job] = {}
        save, publish = _Paced(self._save, _SAVE_S), _Paced(self._catalogue.publish_tables, _PUBLISH_S)
        with progress_bar(title, len(jobs)) as advance:
            while waiting or running:
                # Twice the lanes, so that none waits while this thread writes.
                for _ in range(min(len(waiting), 2 * crew.lanes() - len(running))):
                    job = waiting.pop()
                    running[crew.submit(job)] = job
                done, _ = wait(running, _SAVE_S, FIRST_COMPLETED)
                # Results first, so that an error that stops the scan loses none.
                for future in sorted(done, key=lambda f: f.cancelled() or f.exception() is not None):
                    job = running.pop(future)
                    take(job, crew.result(job, future))
                advance(len(done))
                self._save() if len(self._unsaved) >= _MAX_UNSAVED else save()
                publish()

    def _save(self) -> None:
        if self._unsaved:
            self._catalogue.put(*self._unsaved)
            self._unsaved.clear()

    def _watch_downloads(self, job: Job, result: Result) -> None:
        if result.fetched:
            self._failed_downloads = 0
        # Old failures do not count, or enough of them would keep every rerun from the rest.
        elif result.fetched is False and result.outcome and not job.retry:
            self._failed_downloads += 1
            if self._failed_downloads >= MAX_FAILED_DOWNLOADS:
                reason = result.outcome.record.granule["reason"]
                raise CloudtracksError(
                    f"{MAX_FAILED_DOWNLOADS} downloads in a row failed, so the scan stops. "
                    f"Check the network and the token, and run it again. {reason}"
                )
