"""Add cloud properties to a catalogue: fetch MOD06 for the granules that hold tracks, and sample it."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import loky
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.effects import still_valid
from cloudtracks.analysis.rows import read_file, tracks_of
from cloudtracks.analysis.selection import Catalogue, Month, Selection
from cloudtracks.catalogue.records import Row, read_records
from cloudtracks.catalogue.schemas import CLOUDS
from cloudtracks.catalogue.tables import write_parquet
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.earthdata.fetch import fetch
from cloudtracks.earthdata.search import search
from cloudtracks.errors import CloudtracksError, GranuleError, GranuleMissing
from cloudtracks.measure.cloud_bands import sample_granule
from cloudtracks.modis import mod06
from cloudtracks.modis.names import GranuleName
from cloudtracks.progress import progress_bar
from cloudtracks.regions import Region
from cloudtracks.storage.files import explained
from cloudtracks.storage.locks import locked
from cloudtracks.workers import Workers

_SAVE_S = 120
_DOWNLOADS = 4

# Lends the cloud product of the granule that starts at a time.
type Lender = Callable[[datetime], Any]


@dataclass
class CloudSummary:
    """`failed` gives the reason for each granule that has tracks but no cloud properties."""

    sampled: int = 0
    already_done: int = 0
    failed: dict[str, str] = field(default_factory=dict)


def sample_clouds(
    catalogue: Catalogue, source: str | Path | None = None, workers: int | None = None, **options: Any
) -> CloudSummary:
    """Sample the granules of the selected tracks that clouds/ lacks. Files come from `source`, or NASA."""
    selection, summary = Selection.of(catalogue, **options), CloudSummary()
    local = _local_files(Path(source).expanduser()) if source else None
    with (
        explained(selection.folder),
        Workers(workers or loky.cpu_count()) as processes,
        tempfile.TemporaryDirectory(prefix="cloudtracks-", ignore_cleanup_errors=True) as scratch,
    ):
        for month in selection.months("granules", margin_days=1):
            if granules := _to_sample(selection, month, summary):
                stop = threading.Event()
                lend = (
                    _lend_local(local, month)
                    if local
                    else _lend_fetched(month, granules, Path(scratch), stop)
                )
                _sample_month(month.of_table("clouds"), granules, lend, processes, stop, summary)
    return summary


def _to_sample(selection: Selection, month: Month, summary: CloudSummary) -> list[Row]:
    """A granule is sampled again if it has been scanned again since, or was sampled at format version 1."""
    wanted: set[str] = set()
    for filed in (month.before.of_table("tracks"), month.of_table("tracks")):
        if filed.path.exists():
            pieces = compute.split_pattern(tracks_of(selection, filed, ["piece_ids"])["piece_ids"], " ")
            wanted |= {piece.rpartition(".")[0] for piece in compute.list_flatten(pieces).to_pylist()}
    ledger = read_file(month, ["granule_id", "source"]).to_pydict()
    sources = {source for name, source in zip(*ledger.values(), strict=True) if name in wanted}
    done = set()
    if (clouds := month.of_table("clouds")).path.exists():
        rows = still_valid(read_file(clouds, ["l1b_source", "l1b_method"]), month)
        done = set(rows.drop_null()["l1b_source"].unique().to_pylist())
    summary.already_done += len(sources & done)
    if not sources - done:
        return []
    records = read_records(
        selection.folder, month.path.stem, ["granule_id", "time", "source", "method", "n_scans", "tracks"]
    )
    return records.filter(compute.field("source").isin(sources - done)).to_pylist()


def _sample_month(
    month: Month,
    granules: list[Row],
    lend: Lender,
    workers: Workers,
    stop: threading.Event,
    summary: CloudSummary,
) -> None:
    def sample(granule: Row) -> pa.Table | str:
        try:
            with lend(granule["time"]) as path:
                return workers.call(sample_granule, path, granule)
        except GranuleError as error:
            return str(error)

    fresh: list[pa.Table] = []
    saved = time.monotonic()
    pool = ThreadPoolExecutor(workers.count + _DOWNLOADS)
    try:
        with progress_bar(month.path.stem, len(granules)) as advance:
            for granule, result in zip(granules, pool.map(sample, granules), strict=True):
                if isinstance(result, str):
                    summary.failed[granule["granule_id"]] = result
                else:
                    fresh.append(result)
                    summary.sampled += 1
                advance(1)
                if time.monotonic() - saved > _SAVE_S:
                    _save(month, fresh)
                    fresh, saved = [], time.monotonic()
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
        _save(month, fresh)


def _save(month: Month, fresh: list[pa.Table]) -> None:
    """Replace these granules' rows, and keep the rest."""
    if fresh:
        table = pa.concat_tables(fresh)
        with locked(month.path.parent.with_name(".clouds.lock")):
            if month.path.exists():
                others = ~compute.field("granule_id").isin(table["granule_id"].unique())
                table = pa.concat_tables([read_file(month, CLOUDS.names).filter(others), table])
            write_parquet(
                table.sort_by([(key, "ascending") for key in ("filter", "line", "segment_id")]), month.path
            )


def _local_files(folder: Path) -> dict[tuple[str, datetime], Path]:
    named = [(name, path) for path in folder.rglob("*") if (name := GranuleName.parse(path.name))]
    named = [(name, path) for name, path in named if name.product[3:] == mod06.PRODUCT]
    if not (named := [(name, path) for name, path in named if path.suffix.lower() == ".hdf"]):
        raise CloudtracksError(f"{folder} holds no files named like MOD06_L2.A2016178.2130.*.hdf.")
    return {
        (name.platform, name.start): path for name, path in sorted(named, key=lambda pair: pair[0].version)
    }


def _lend_local(files: dict[tuple[str, datetime], Path], month: Month) -> Lender:
    @contextmanager
    def lend(start: datetime) -> Iterator[Path]:
        if not (path := files.get((month.platform, start))):
            raise GranuleMissing("The folder has no cloud product for it.")
        yield path

    return lend


def _lend_fetched(month: Month, granules: list[Row], scratch: Path, stop: threading.Event) -> Lender:
    token, platform = find_token(), month.platform
    middles = [
        (piece["middle_lon"], piece["middle_lat"]) for granule in granules for piece in granule["tracks"]
    ]
    around = shapely.clip_by_rect(
        shapely.multipoints(middles).envelope.buffer(1).envelope, -180, -90, 180, 90
    )
    days = granules[0]["time"].date(), granules[-1]["time"].date()
    found = search(platform, *days, Region("the tracks", around), token, stop=stop, product=mod06.PRODUCT)
    listed = {remote.name.start: remote for remote in found}

    @contextmanager
    def lend(start: datetime) -> Iterator[Path]:
        if start not in listed:
            raise GranuleMissing("The archive lists no cloud product for it.")
        path = fetch(listed[start], scratch, token, stop=stop)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    return lend
