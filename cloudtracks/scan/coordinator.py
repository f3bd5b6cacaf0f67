"""Check a scan's settings, open its catalogue and store, and run it."""

import time
from collections.abc import Iterable

import loky
import shapely

from cloudtracks.catalogue import description
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.store import CompositeStore, is_store
from cloudtracks.detect.bundle import UNKNOWN_RECIPE, Bundle
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.satpy_recipes import check_recipe
from cloudtracks.regions import DEFAULT_REGIONS, parse_region
from cloudtracks.scan import plan
from cloudtracks.scan.runner import WARM_UP, Runner
from cloudtracks.scan.scratch import remove_abandoned, scratch_folder
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.scan.workers import Workers

STORE = "composites.zarr"


def run_scan(settings: ScanSettings) -> ScanSummary:
    started = time.monotonic()
    try:
        with Workers(settings.workers or loky.cpu_count()) as workers:
            summary = _scan(settings, workers)
    except OSError as error:
        raise CloudtracksError(
            f"Cannot use {error.filename or settings.out} ({error.strerror or error}). "
            "Put that right, and run the scan again."
        ) from error
    summary.seconds = time.monotonic() - started
    return summary


def _scan(settings: ScanSettings, workers: Workers) -> ScanSummary:
    # All that can be wrong with the request is checked before anything is written.
    source, out = settings.source, settings.out
    regions = [parse_region(text) for text in settings.regions or (() if source else DEFAULT_REGIONS)]
    bundle = Bundle.open(settings.model)
    recipe = bundle.manifest.recipe
    if recipe == UNKNOWN_RECIPE:
        raise CloudtracksError(
            f"{bundle.folder} learnt from images that match no recipe, so a scan cannot make its input. "
            "If you know their recipe, run its training command again with --recipe."
        )
    token = "" if source else find_token()
    files = plan.find_files(source) if source and not is_store(source) else []
    store = None
    if source and not files:
        # A catalogue stands for its store.
        if not (folder := next(filter(is_store, (source, source / STORE)), None)):
            raise CloudtracksError(f"{source} holds no .hdf files and is not a composite store.")
        store = CompositeStore.for_recipe(folder, recipe)
    else:
        check_recipe(recipe)
    if settings.model and not (out / description.FILE).exists():
        # A catalogue is tied to its model for good, so that model had better run.
        workers.call(WARM_UP, bundle)

    about = bundle.manifest.model_dump(include={"kind", "trained_on", "parameters", "files"})
    wanted = Description(
        model=Model(id=bundle.model_id, **about),
        recipe=recipe,
        settings=settings.model_dump(mode="json", include={"start", "end", "platforms"})
        | {"regions": [region.name for region in regions]},
    )
    catalogue = CatalogueWriter(out, wanted, regions)
    remove_abandoned(path for table in ("tracks", "granules") for path in (out / table).glob(".*.partial"))
    if not store and settings.keep_composites:
        store = CompositeStore.for_recipe(settings.composites or out / STORE, recipe)
        remove_abandoned(store.staging.glob("*/"))

    policy = RetryPolicy(settings.attempts, settings.timeout_s)
    within = shapely.union_all([region.geometry for region in regions]) if source and regions else None
    with scratch_folder(settings.scratch or out / ".scratch") as scratch:
        batches: Iterable[plan.Batch]
        if files:
            batches = [plan.local(settings, files, workers, catalogue.unnamed())]
        elif source and store:
            batches = [plan.stored(settings, store.names())]
        else:
            batches = plan.searched(settings, regions, token, policy)
        lanes = workers.count + settings.downloads
        runner = Runner(catalogue, store, bundle, workers, lanes, scratch, token, policy, within)
        for batch in batches:
            runner.run(batch)
    return runner.summary
