"""Add cloud properties to a catalogue: fetch MOD06 for the granules that hold tracks, and sample it."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import shapely
from pyarrow import compute

from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.analysis.tracks import tracks_of
from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.records import Row
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.earthdata.fetch import fetch
from cloudtracks.earthdata.search import search
from cloudtracks.errors import CloudtracksError, GranuleMissing
from cloudtracks.measure.cloud_bands import sample_granule
from cloudtracks.modis import mod06
from cloudtracks.modis.names import GranuleName
from cloudtracks.regions import Region
from cloudtracks.scan.passes import Fetch, Pass, PassSummary
from cloudtracks.storage.files import explained

_PASS = Pass("clouds", ["n_scans", "tracks"], sample_granule, sort_by=["filter", "line", "segment_id"])


def sample_clouds(
    catalogue: Catalogue, source: str | Path | None = None, workers: int | None = None, **options: Any
) -> PassSummary:
    """Sample NASA's cloud product (MOD06) along the selected tracks, into the table `clouds`.

    A rerun does only the granules that failed, are new, or have been scanned again since.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        source: A folder of MOD06_L2 and MYD06_L2 files. Without one they are downloaded, which needs
            Earthdata credentials.
        workers: How many processes sample granules. The default is one for each core.
        **options: Those of `Selection`.

    Returns:
        How many granules were `sampled` or `already_done`, and the reason for each that `failed`.

    Example:
        ```python
        from cloudtracks import cloud_effects, sample_clouds

        sample_clouds("catalogue", regions="ne-pacific", start=2016, end=2016)
        effects = cloud_effects("catalogue")
        ```
    """
    selection = Selection.of(catalogue, **options)
    refuse_release(selection.folder)
    files = _local_files(Path(source).expanduser()) if source else None
    with (
        explained(selection.folder),
        tempfile.TemporaryDirectory(prefix="cloudtracks-", ignore_cleanup_errors=True) as scratch,
    ):
        months = selection.months("granules", margin_days=1)
        fetcher = partial(_from_folder, files) if files else partial(_from_archive, Path(scratch))
        return _PASS.run(((month, _with_tracks(selection, month)) for month in months), fetcher, workers)


def _with_tracks(selection: Selection, month: Month) -> set[str]:
    """The granules of the selected tracks. One that is joined over midnight is filed in the month before."""
    ids: set[str] = set()
    for filed in (month.before.of_table("tracks"), month.of_table("tracks")):
        if filed.path.exists():
            pieces = compute.split_pattern(tracks_of(selection, filed, ["piece_ids"])["piece_ids"], " ")
            ids |= {piece.rpartition(".")[0] for piece in compute.list_flatten(pieces).to_pylist()}
    return ids


def _local_files(folder: Path) -> dict[tuple[str, datetime], Path]:
    named = [(name, path) for path in folder.rglob("*") if (name := GranuleName.parse(path.name))]
    named = [(name, path) for name, path in named if name.product[3:] == mod06.PRODUCT]
    if not (named := [(name, path) for name, path in named if path.suffix.lower() == ".hdf"]):
        raise CloudtracksError(f"{folder} holds no files named like MOD06_L2.A2016178.2130.*.hdf.")
    return {
        (name.platform, name.start): path for name, path in sorted(named, key=lambda pair: pair[0].version)
    }


def _from_folder(
    files: dict[tuple[str, datetime], Path], month: Month, granules: list[Row], stop: threading.Event
) -> Fetch[Path]:
    @contextmanager
    def find(granule: Row) -> Iterator[Path]:
        if not (path := files.get((month.platform, granule["time"]))):
            raise GranuleMissing("The folder has no cloud product for it.")
        yield path

    return find


def _from_archive(scratch: Path, month: Month, granules: list[Row], stop: threading.Event) -> Fetch[Path]:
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
    def download(granule: Row) -> Iterator[Path]:
        if granule["time"] not in listed:
            raise GranuleMissing("The archive lists no cloud product for it.")
        path = fetch(listed[granule["time"]], scratch, token, stop=stop)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    return download
