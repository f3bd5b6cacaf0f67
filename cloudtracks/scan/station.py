"""One machine's share of a scan: it fetches granules and has its worker processes compute them.

A local scan has one station, and a scan on a Dask cluster has one in each Dask worker.
"""

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cloudtracks.catalogue.parquet_files import geometry_columns
from cloudtracks.catalogue.records import Outcome, Record
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.bundle import Bundle
from cloudtracks.earthdata.link import Transfers
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.formats import METHOD
from cloudtracks.modis.names import GranuleName
from cloudtracks.regions import Area
from cloudtracks.scan.download import Downloader, Fetching
from cloudtracks.scan.plan import Job
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.storage.scratch import scratch_folder
from cloudtracks.workers import WorkerLost, Workers

WARM_UP = "cloudtracks.scan.granule:warm_up"


@dataclass(frozen=True)
class Orders:
    """What a station must know. It crosses the network, so it holds no secret."""

    settings: ScanSettings
    model_id: str
    store: Path | None
    within: Area | None


@dataclass(frozen=True)
class Result:
    """A granule outside the regions has no `outcome`. `fetched` tells whether the link works, if known."""

    outcome: Outcome | None
    transfers: Transfers = field(default_factory=Transfers)
    fetched: bool | None = None


def fetching_for(settings: ScanSettings, recipe: str, token: str) -> Fetching:
    return Fetching(token, settings.policy, recipe, settings.access, settings.whole_files)


class Station:
    """Each thread that calls `work` holds one granule from download to result, which bounds scratch."""

    def __init__(self, orders: Orders, bundle: Bundle, workers: Workers, token: str, scratch: Path) -> None:
        self._within, self._bundle, self._workers = orders.within, bundle, workers
        self._store = CompositeStore(orders.store) if orders.store else None
        self._stop = threading.Event()
        fetching = fetching_for(orders.settings, bundle.manifest.recipe, token)
        stack = ExitStack()
        folder, self.close = stack.enter_context(scratch_folder(scratch)), stack.close
        self._downloader = Downloader(fetching, folder, workers.call, self._stop)

    def stop(self) -> None:
        """Abandon the granules in hand."""
        self._stop.set()
        self._workers.close()

    def work(self, job: Job) -> Result:
        if not (remote := job.remote):
            return Result(self._from_files(job))
        if outcome := self._from_store(job):
            return Result(outcome)
        try:
            outcome, transfers = self._downloader.scan(remote, partial(self._compute, job.name))
        except GranuleError as error:
            record = Record.of_error(job.name, error, remote.footprint)
            return Result(Outcome(record), fetched=False if error.status == "failed" else None)
        if outcome and "geometry" not in outcome.record.granule:
            outcome.record.granule.update(geometry_columns(remote.footprint))
        return Result(outcome, transfers, fetched=True)

    def _from_files(self, job: Job) -> Outcome | None:
        """The first copy that can be read, or else the first one's failure."""
        failures = []
        for copy in (job, *job.spares):
            outcome = self._compute(copy.name, copy.path, job.any_region)
            if not outcome or outcome.record.granule["status"] != "failed":
                return outcome
            failures.append(outcome)
        return failures[0]

    def _from_store(self, job: Job) -> Outcome | None:
        # After a failure the stored scene is suspect, so the file is fetched again.
        held = not job.retry and self._store and self._store.held(job.name.granule_id)
        outcome = self._compute(held, None) if held and held.version >= job.name.version else None
        return outcome if outcome and outcome.record.granule.get("method") == METHOD else None

    def _compute(self, name: GranuleName, path: Path | None, any_region: bool = False) -> Outcome | None:
        arguments = name, path, self._bundle, self._store, None if any_region else self._within
        scan = partial(self._workers.call, "cloudtracks.scan.granule:scan_granule", *arguments)
        try:
            try:
                return scan()
            except WorkerLost:  # Only a second death is the granule's fault.
                return scan()
        except GranuleError as error:
            cause = str(error)
        except CloudtracksError:
            raise
        except Exception as error:  # One odd file in a million must not end the scan.
            cause = f"{type(error).__name__}: {error}"
        return failure(name, cause)


def failure(name: GranuleName, cause: str) -> Outcome:
    return Outcome(Record.of(name, "failed", None, reason=f"{name.filename} was not scanned: {cause}."))
