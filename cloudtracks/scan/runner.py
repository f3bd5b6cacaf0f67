"""Work through batches of granules, downloading some while the workers compute others."""

import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path

from cloudtracks.catalogue.records import Outcome, Record, geometry_columns, partition_of
from cloudtracks.catalogue.schemas import UNFINISHED
from cloudtracks.catalogue.writer import CatalogueWriter, supersedes
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.bundle import Bundle
from cloudtracks.earthdata.fetch import fetch
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.modis.names import GranuleName
from cloudtracks.progress import progress_bar
from cloudtracks.regions import Area
from cloudtracks.scan.plan import Batch, Job
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.scan.workers import Workers

WARM_UP = "cloudtracks.scan.granule:warm_up"

_PUBLISH_S = 20
_MAX_FAILED_DOWNLOADS = 50


@dataclass
class Runner:
    """Each lane holds one granule from download to result, so scratch never has more files than lanes."""

    catalogue: CatalogueWriter
    store: CompositeStore | None
    model: Bundle
    workers: Workers
    lanes: int
    scratch: Path
    token: str
    policy: RetryPolicy
    within: Area | None
    summary: ScanSummary = field(default_factory=ScanSummary)
    _stop: threading.Event = field(default_factory=threading.Event)
    _failed_downloads: int = 0

    def run(self, batch: Batch) -> None:
        try:
            for partition, granule_id in batch.healed:
                self.catalogue.forget(partition, granule_id)
            for problem in batch.problems:
                self._keep(Outcome(problem))
            if jobs := [todo for job in batch.jobs if (todo := self._triage(job))]:
                self._work(batch.title, jobs)
        finally:
            self.catalogue.publish()

    def _triage(self, job: Job) -> Job | None:
        """Settle what needs no worker, and return what does."""
        name = job.name
        entry = self.catalogue.entry(partition_of(name.platform, name.start), name.granule_id)
        if entry and entry["status"] not in UNFINISHED and not supersedes(name.filename, entry["source"]):
            self.summary.already_done += 1
        elif job.remote and job.remote.night:
            self._keep(Outcome(Record.of(name, "night", job.remote.footprint, reason="Listed as night.")))
        elif not name.is_l1b:
            reason = f"{name.filename} is {name.product}, not a 1 km Level 1B granule (MOD021KM or MYD021KM)."
            self._keep(Outcome(Record.of(name, "skipped", None, reason=reason)))
        else:
            # After a failure the stored scene is suspect, so the file is fetched again.
            held = job.remote and not entry and self.store and self.store.held(name.granule_id)
            return Job(held) if held and held.version >= name.version else replace(job, retry=bool(entry))
        return None

    def _work(self, title: str, jobs: list[Job]) -> None:
        self.workers.start(len(jobs), WARM_UP, self.model)
        waiting, published = jobs[::-1], time.monotonic()
        running: set[Future[tuple[Outcome | None, int]]] = set()
        with ThreadPoolExecutor(self.lanes) as lanes, progress_bar(title, len(jobs)) as advance:
            try:
                while waiting or running:
                    while waiting and len(running) < 2 * self.lanes:
                        running.add(lanes.submit(self._scan, waiting.pop()))
                    done, running = wait(running, _PUBLISH_S, FIRST_COMPLETED)
                    # Results first, so that an error that stops the scan loses none.
                    for future in sorted(done, key=lambda future: future.exception() is not None):
                        outcome, downloaded = future.result()
                        self.summary.downloaded_bytes += downloaded
                        if outcome:
                            self._keep(outcome)
                        advance(1)
                    if time.monotonic() - published > _PUBLISH_S:
                        self.catalogue.publish()
                        published = time.monotonic()
            except BaseException:
                self._stop.set()
                lanes.shutdown(wait=False, cancel_futures=True)
                self.workers.close()
                raise

    def _scan(self, job: Job) -> tuple[Outcome | None, int]:
        if not job.remote:
            return self._compute(job.name, job.path), 0
        try:
            path = fetch(job.remote, self.scratch, self.token, self.policy, self._stop)
        except GranuleError as error:
            # Old failures do not count, or enough of them would keep every rerun from the rest.
            self._failed_downloads += error.status == "failed" and not job.retry
            if self._failed_downloads > _MAX_FAILED_DOWNLOADS:
                raise CloudtracksError(
                    f"{_MAX_FAILED_DOWNLOADS} downloads in a row failed, so the scan stops. "
                    f"Check the network and the token, and run it again. {error}"
                ) from error
            return Outcome(Record.of_error(job.name, error, job.remote.footprint)), 0
        self._failed_downloads = 0
        try:
            outcome = self._compute(job.name, path)
            if outcome and "geometry" not in outcome.record.granule:
                outcome.record.granule.update(geometry_columns(job.remote.footprint))
            return outcome, path.stat().st_size
        finally:
            path.unlink()

    def _compute(self, name: GranuleName, path: Path | None) -> Outcome | None:
        function = "cloudtracks.scan.granule:scan_granule"
        try:
            return self.workers.call(function, name, path, self.model, self.store, self.within)
        except GranuleError as error:
            cause = str(error)
        except CloudtracksError:
            raise
        except Exception as error:  # One odd file in a million must not end the scan.
            cause = f"{type(error).__name__}: {error}"
        return Outcome(Record.of(name, "failed", None, reason=f"{name.filename} was not scanned: {cause}."))

    def _keep(self, outcome: Outcome) -> None:
        if outcome.channels:
            self.catalogue.note(channels=outcome.channels)
        if outcome.record.granule.get("simulated"):
            self.catalogue.note(holds_simulated_data=True)
        self.catalogue.put(outcome.record)
        self.summary.count(outcome.record.granule)
