"""Plant tracks in the sample's scenes, which come from the store, a folder or NASA's archive."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import loky
import shapely

from cloudtracks.analysis.completeness.sample import TABLE, Sample
from cloudtracks.analysis.selection import Selection
from cloudtracks.catalogue.layout import Month, update_command
from cloudtracks.catalogue.records import Row
from cloudtracks.composites.store import STORE, CompositeStore, is_store
from cloudtracks.dates import Day
from cloudtracks.detect.bundle import Bundle
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.earthdata.search import search
from cloudtracks.errors import CloudtracksError, CredentialsError, GranuleError, GranuleMissing
from cloudtracks.modis.names import GranuleName, parse_collection
from cloudtracks.modis.recipes import RECIPES
from cloudtracks.regions import Region
from cloudtracks.scan.download import Downloader
from cloudtracks.scan.passes import Fetch, Pass, PassSummary
from cloudtracks.scan.planted import COLUMNS, Planting, plant_granule, store_granule
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.threshold import own_model
from cloudtracks.storage.files import explained, locate, remove
from cloudtracks.storage.scratch import scratch_folder, temporary_folder
from cloudtracks.workers import Workers

MOST_EFFORT = 10

_PASS = Pass(TABLE, [*COLUMNS, "geometry"], plant_granule, sort_by=["granule_id", "round"], redo=True)


def measure_completeness(
    catalogue: str | Path,
    *,
    start: Day | None = None,
    end: Day | None = None,
    effort: float = 1,
    composites: str | Path | None = None,
    source: str | Path | None = None,
    workers: int | None = None,
    token: Callable[[], str] = find_token,
) -> PassSummary:
    """Plant tracks in a sample of a catalogue's scenes, and keep what the detector finds in `planted`.

    `recall` then says what is missed, and `compare` corrects for it. A rerun does only the granules that
    failed, have joined the sample, or have been scanned again since.

    Args:
        catalogue: A catalogue's folder or s3:// address.
        start: The first year, month or day to do. Months are done whole.
        end: The last, which is included.
        effort: How many times the usual sample to take, from 1 to 10. It narrows the intervals.
        composites: The catalogue's composite store, if that is not inside it.
        source: A folder of the scanned L1B files, for scenes that are not in a store. Any others are
            downloaded, which needs Earthdata credentials.
        workers: How many processes plant and trace. The default is one for each core.
        token: A function that gives the Earthdata token. By default it comes from the environment.

    Returns:
        How many granules were `sampled` or `already_done`, and the reason for each that `failed`.

    Example:
        ```python
        from cloudtracks import measure_completeness, recall

        measure_completeness("catalogue")
        by_contrast = recall("catalogue", by="contrast")
        ```
    """
    if not 1 <= effort <= MOST_EFFORT:
        raise CloudtracksError(f"An effort of {effort:g} is impossible: give 1 to {MOST_EFFORT}.")
    if workers is not None and workers < 1:
        raise CloudtracksError(f"{workers} workers can do nothing: give 1 or more.")
    selection = Selection(catalogue, start=start, end=end)
    folder, about = selection.folder, selection.description
    if about.recipe not in RECIPES:
        raise CloudtracksError(f"satpy made {folder}'s {about.recipe} pictures, so nothing can be planted.")
    with explained(folder), ExitStack() as stack:
        bundle = stack.enter_context(own_model(folder, about))
        months = {month.path.stem: month for month in selection.months("granules")}
        granules = Sample.of(selection, effort).granules
        if not len(granules := granules[granules["partition"].isin(months)]):
            older = f" If an older method measured it, run {update_command(folder)} first."
            raise CloudtracksError(f"{folder} has no scanned low cloud to plant in.{older * bool(months)}")
        due = granules[granules["due"] > 0]
        left = due[due["done"] < due["due"]]
        scenes = _Scenes(folder, bundle, composites, source, stack, token, workers or loky.cpu_count())
        rounds = dict(zip(left["granule_id"], left["due"].tolist(), strict=True))
        chosen = ((months[name], set(ids)) for name, ids in left.groupby("partition")["granule_id"])
        summary = _PASS.run(chosen, partial(scenes.fetcher, rounds), workers)
    summary.already_done = len(due) - len(left)
    return summary


class _Scenes:
    """Where each granule's scene comes from. It must be of the very file that was scanned."""

    def __init__(
        self,
        folder: Path,
        bundle: Bundle,
        composites: str | Path | None,
        source: str | Path | None,
        stack: ExitStack,
        token: Callable[[], str],
        workers: int,
    ) -> None:
        self._folder, self._bundle, self._stack, self._workers = folder, bundle, stack, workers
        self._find_token, self._token, self._stop = token, "", threading.Event()
        place = locate(composites) if composites else folder / STORE
        self._store = CompositeStore(place) if composites or is_store(place) else None
        if self._store and self._store.recipe != bundle.manifest.recipe:
            raise CloudtracksError(
                f"{place} holds {self._store.recipe} composites, which are not {folder}'s."
            )
        paths = Path(source).expanduser().rglob("*") if source else ()
        named = ((GranuleName.parse(path.name), path) for path in paths if path.suffix in (".hdf", ".nc"))
        self._files = {name.filename: path for name, path in named if name and name.is_l1b}
        if source and not self._files:
            raise CloudtracksError(f"{source} holds no files named like MOD021KM.A2016178.2130.*.hdf.")

    def fetcher(
        self, rounds: dict[str, int], month: Month, granules: list[Row], stop: threading.Event
    ) -> Fetch[Planting]:
        at_hand = {granule["granule_id"]: self._at_hand(granule) for granule in granules}
        if not self._token and (absent := [name for name, source in at_hand.items() if not source]):
            self._open_archive(absent[0])

        @contextmanager
        def fetch(granule: Row) -> Iterator[Planting]:
            source = at_hand[granule_id := granule["granule_id"]]
            try:
                yield Planting(self._bundle, rounds[granule_id], source or self._download(granule))
            finally:
                if not source:
                    remove(self._downloaded.folder / granule_id)

        return fetch

    def _at_hand(self, granule: Row) -> CompositeStore | Path | None:
        held = self._store and self._store.held(granule["granule_id"])
        return (
            self._store if held and held.filename == granule["source"] else self._files.get(granule["source"])
        )

    def _open_archive(self, wanted: str) -> None:
        try:
            self._token = self._find_token()
        except CredentialsError as error:
            raise CredentialsError(
                f"{wanted} is in no store (--composites) or folder (--from), so it must be fetched. {error}"
            ) from None
        scratch, recipe = (
            self._stack.enter_context(scratch_folder(temporary_folder())),
            self._bundle.manifest.recipe,
        )
        self._readers = self._stack.enter_context(Workers(self._workers))
        self._stack.callback(self._stop.set)
        self._downloaded = CompositeStore.for_recipe(scratch / STORE, recipe)
        settings = ScanSettings(out=self._folder, source=scratch)
        self._downloader = Downloader(settings, recipe, self._token, scratch, self._readers, self._stop)

    def _download(self, granule: Row) -> CompositeStore:
        """As a scan does, by byte range."""
        name = GranuleName.parse(granule["source"])
        assert name
        day, area = name.start.date(), Region("the sample", shapely.from_wkb(granule["geometry"]))
        collection = parse_collection(name.collection or "6.1")
        listed = search(name.platform, day, day, area, self._token, stop=self._stop, collection=collection)
        if not (remote := next((remote for remote in listed if remote.name == name), None)):
            raise GranuleMissing(f"The archive no longer lists {name.filename}. Scan its day again.")
        result = self._downloader.scan(
            remote, lambda path: self._readers.call(store_granule, name, self._downloaded, path)
        )
        if result.record:
            raise GranuleError(result.record.granule["reason"])
        return self._downloaded
