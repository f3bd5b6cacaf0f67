"""Run a pass that adds a table to a catalogue, with rows for each of some granules that were scanned."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import loky
import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.parquet_files import write_parquet
from cloudtracks.catalogue.reader import read_file
from cloudtracks.catalogue.records import Row, read_records
from cloudtracks.errors import GranuleError
from cloudtracks.progress import progress_bar
from cloudtracks.storage.locks import locked
from cloudtracks.workers import Workers

_SAVE_S = 120
_FETCHING_THREADS = 4
_LISTED = 20

# Holds what a granule needs beside its record, such as a downloaded file, while it is computed.
type Fetch[T] = Callable[[Row], AbstractContextManager[T]]


@dataclass(repr=False)
class PassSummary:
    """What a pass such as `sample_clouds` did.

    Attributes:
        sampled: How many granules were given rows in this run.
        already_done: How many had them before.
        failed: The reason for each granule that still has none, by its id.
    """

    sampled: int = 0
    already_done: int = 0
    failed: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        done = f"{self.sampled:,} sampled, {self.already_done:,} already done"
        reasons = [f"  {granule_id}: {reason}" for granule_id, reason in list(self.failed.items())[:_LISTED]]
        return "\n".join([f"Granules: {done}, {len(self.failed):,} failed", *reasons])


@dataclass(frozen=True)
class Pass[T]:
    """`rows_for` runs in a worker process, on what was fetched for a granule and its record's `columns`.

    Its rows carry `granule_id`, and the record's `source` and `method` as `l1b_source` and `l1b_method`.
    A granule is done while it has rows and those two match the ledger, so a rescan has it done again.
    A GranuleError fails that granule alone.
    """

    table: str
    columns: Sequence[str]
    rows_for: Callable[[T, Row], pa.Table]
    sort_by: Sequence[str]

    def run(
        self,
        chosen: Iterable[tuple[Month, set[str]]],
        fetcher: Callable[[Month, list[Row], threading.Event], Fetch[T]],
        workers: int | None = None,
    ) -> PassSummary:
        """`chosen` has the ids of each month's granules.

        `fetcher` gets the records that a month has left to do, and an event that says to stop fetching.
        """
        summary = PassSummary()
        with Workers(workers or loky.cpu_count()) as processes:
            for month, ids in chosen:
                refuse_release(month.path.parent.parent)
                month, stop = month.of_table(self.table), threading.Event()
                if granules := self._left_to_do(month, ids, summary):
                    self._run_month(month, granules, fetcher(month, granules, stop), stop, processes, summary)
        return summary

    def _left_to_do(self, month: Month, ids: set[str], summary: PassSummary) -> list[Row]:
        ledger = read_file(month.of_table("granules"), ["granule_id", "source", "method"]).to_pylist()
        wanted = {(row["source"], row["method"]) for row in ledger if row["granule_id"] in ids}
        if month.path.exists():
            keys = ["l1b_source", "l1b_method"]
            held = read_file(month, keys).drop_null().group_by(keys).aggregate([])
            done = wanted.intersection(zip(*held.to_pydict().values(), strict=True))
            summary.already_done += len(done)
            wanted -= done
        if not wanted:
            return []
        columns = list(dict.fromkeys(["granule_id", "time", "source", "method", *self.columns]))
        records = read_records(month.path.parent.parent, month.path.stem, columns)
        return records.filter(compute.field("source").isin([source for source, _ in wanted])).to_pylist()

    def _run_month(
        self,
        month: Month,
        granules: list[Row],
        fetch: Fetch[T],
        stop: threading.Event,
        workers: Workers,
        summary: PassSummary,
    ) -> None:
        def attempt(granule: Row) -> pa.Table | GranuleError:
            try:
                with fetch(granule) as fetched:
                    return workers.call(self.rows_for, fetched, granule)
            except GranuleError as error:
                return error

        fresh: list[pa.Table] = []
        saved = time.monotonic()
        pool = ThreadPoolExecutor(workers.count + _FETCHING_THREADS)
        try:
            with progress_bar(month.path.stem, len(granules)) as advance:
                for granule, result in zip(granules, pool.map(attempt, granules), strict=True):
                    if isinstance(result, GranuleError):
                        summary.failed[granule["granule_id"]] = str(result)
                    else:
                        fresh.append(result)
                        summary.sampled += 1
                    advance(1)
                    if time.monotonic() - saved > _SAVE_S:
                        self._save(month, fresh)
                        fresh, saved = [], time.monotonic()
        finally:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            self._save(month, fresh)

    def _save(self, month: Month, fresh: list[pa.Table]) -> None:
        """Replace these granules' rows, and keep the rest. Each table has its own lock, so no scan waits."""
        if not fresh:
            return
        table = pa.concat_tables(fresh)
        with locked(month.path.parent.with_name(f".{self.table}.lock")):
            if month.path.exists():
                others = ~compute.field("granule_id").isin(table["granule_id"].unique())
                table = pa.concat_tables([read_file(month, table.column_names).filter(others), table])
            write_parquet(table.sort_by([(key, "ascending") for key in self.sort_by]), month.path)
