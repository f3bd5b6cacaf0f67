"""A scan's settings, resolved and checked before anything is written."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import shapely

from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.records import Row
from cloudtracks.composites.store import STORE, CompositeStore, is_store
from cloudtracks.detect.bundle import MANIFEST, UNKNOWN_RECIPE, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import METHOD
from cloudtracks.modis.recipes import RECIPES, check_recipe
from cloudtracks.regions import DEFAULT_REGIONS, Area, Region, parse_region
from cloudtracks.scan import plan
from cloudtracks.scan.folders import Found, find_files
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.storage.files import is_remote, local_copy


@contextmanager
def open_bundle(model: Path | None) -> Iterator[Bundle]:
    """A bundle in a bucket is copied to this machine for as long as the block runs."""
    if not model or not is_remote(model):
        yield Bundle.open(model)
        return
    model = model.parent if model.name == MANIFEST else model
    if not (model / MANIFEST).exists():
        raise CloudtracksError(f"{model} is not a model bundle: give the folder that holds {MANIFEST}.")
    with local_copy(model) as folder:
        try:
            bundle = Bundle.open(folder)
        except CloudtracksError as error:
            raise CloudtracksError(str(error).replace(str(folder.resolve()), str(model))) from error
        yield bundle


@dataclass(frozen=True)
class Request:
    """The granules are `files`, or those of `source_store`, or else those that a search lists."""

    settings: ScanSettings
    bundle: Bundle
    regions: list[Region]
    files: Found
    source_store: CompositeStore | None

    @classmethod
    def of(cls, settings: ScanSettings, bundle: Bundle) -> "Request":
        source, recipe = settings.source, bundle.manifest.recipe
        regions = [parse_region(text) for text in settings.regions or (() if source else DEFAULT_REGIONS)]
        if recipe == UNKNOWN_RECIPE:
            raise CloudtracksError(
                f"{settings.model} learnt from images that match no recipe, so a scan cannot make its input. "
                "If you know their recipe, run its training command again with --recipe."
            )
        files = find_files(source) if source and not (is_remote(source) or is_store(source)) else Found()
        # A catalogue stands for its store.
        folder = next(filter(is_store, (source, source / STORE)), None) if source else None
        if folder and not files.granules:
            return cls(settings, bundle, regions, Found(), CompositeStore.for_recipe(folder, recipe))
        if source and not files:
            others = "L1B files must be in a folder" if is_remote(source) else "it holds no L1B granule"
            raise CloudtracksError(
                " ".join([f"{source} is not a composite store, and {others}.", *files.passed_over[:3]])
            )
        check_recipe(recipe)
        return cls(settings, bundle, regions, files, None)

    @property
    def area(self) -> Area:
        return shapely.union_all([region.geometry for region in self.regions])

    @property
    def store_folder(self) -> Path | None:
        if self.source_store:
            return self.source_store.folder
        settings = self.settings
        return settings.composites or settings.out / STORE if settings.keep_composites else None

    @property
    def description(self) -> Description:
        manifest = self.bundle.manifest
        about = manifest.model_dump(include={"kind", "trained_on", "parameters", "files"})
        shown = {"start", "end", "platforms"} | (set() if self.settings.source else {"collection"})
        return Description(
            model=Model(id=self.bundle.model_id, **about),
            recipe=manifest.recipe,
            oldest_method=METHOD if manifest.recipe in RECIPES else 1,
            settings=self.settings.model_dump(mode="json", include=shown)
            | {"regions": [region.name for region in self.regions]},
        )

    def source_batches(self, unnamed: Iterable[Row]) -> list[plan.Batch]:
        if self.source_store:
            return plan.in_parts(plan.stored(self.settings, self.source_store))
        return plan.in_parts(plan.local(self.settings, self.files, unnamed))
