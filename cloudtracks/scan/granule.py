"""The work on one granule, from a file or the store to its record. It runs in a worker process."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.records import Record
from cloudtracks.composites.groups import read_stored, store_scene
from cloudtracks.composites.scene import Flag, Scene, build_scene, updated
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.gaps import keep_valid
from cloudtracks.detect.grids import SwathLayout
from cloudtracks.detect.parameters import PARAMETERS, Scoring
from cloudtracks.errors import GranuleError
from cloudtracks.images import COLOURS
from cloudtracks.lines import Line
from cloudtracks.measure.exposure import find_stretches
from cloudtracks.measure.tracks import footprint, measure_scene
from cloudtracks.modis.l1b import open_l1b
from cloudtracks.modis.names import GranuleName
from cloudtracks.ocean import is_ocean
from cloudtracks.regions import Area

if TYPE_CHECKING:  # Workers need no HTTP library.
    from cloudtracks.earthdata.fetch import Transfers

# Records keep lines down to this share of the model's threshold.
CANDIDATE_SHARE = 0.5


@dataclass
class GranuleResult:
    """What came of one granule. One that lies outside the regions has no `record`."""

    record: Record | None = None
    channels: dict[str, str] | None = None  # What the record's red, green and blue columns measure.
    transfers: "Transfers | None" = None
    fetched: bool | None = None  # Whether the link to the archive works, if this granule showed it.

    @classmethod
    def failure(cls, name: GranuleName, cause: str) -> Self:
        return cls(Record.of(name, "failed", None, reason=f"{name.filename} was not scanned: {cause}."))

    @property
    def failed(self) -> bool:
        return bool(self.record and self.record.granule["status"] == "failed")


def scan_granule(
    name: GranuleName,
    path: Path | None,
    bundle: Bundle,
    store: CompositeStore | None,
    within: Area | None = None,
    patterns: Bundle | None = None,
    held: pa.Table | None = None,
) -> GranuleResult:
    """Scan the L1B file at `path` and store its scene or, with no path, scan the stored scene.

    `held` is the granule's record, if that lacks only `patterns`. Its tracks are then not traced again.
    """
    # First, even if nothing is traced, because it also keeps OpenCV to one thread.
    detector = load_model(bundle.folder, bundle.model_id, candidates=True)
    outline = None
    try:
        if path:
            with open_l1b(path) as granule:
                outline = footprint(granule.swath)
                if within and not within.intersects(outline):
                    return GranuleResult()
                scene = build_scene(granule, bundle.manifest.recipe)
        else:
            assert store
            scene = updated(read_stored(store, name.granule_id))
            outline = footprint(scene.swath)
            if within and not within.intersects(outline):
                return GranuleResult()
    except GranuleError as error:
        return GranuleResult(Record.of_error(name, error, outline))
    if (
        path
        and held is not None
        and max(held["n_scans"].drop_null().to_pylist(), default=0) > scene.swath.scans
    ):
        # A shorter file of the same name must not replace the scene that the tracks came from.
        return scan_granule(name, None, bundle, store, within, patterns, held) if store else GranuleResult()
    if path and store:
        store_scene(store, scene)
    described = [f"{channel.description} [{channel.units}]" for channel in scene.channels]
    stretches = find_stretches(scene)
    if held is not None and _is_record_of(held, scene):
        record = Record.from_table(held)
    else:
        tracks, candidates = by_threshold(trace_scene(scene, detector), bundle)
        record = measure_scene(scene, tracks, bundle.model_id, outline, candidates, stretches)
        record.granule["least_score"] = CANDIDATE_SHARE * min_score(bundle)
    if patterns:
        from cloudtracks.scan.patterns import with_patterns

        record = with_patterns(record, scene, stretches, patterns)
    return GranuleResult(record, dict(zip(COLOURS, described, strict=True)))


def _is_record_of(held: pa.Table, scene: Scene) -> bool:
    facts = {"source": scene.name.filename, "method": scene.method, "n_scans": scene.swath.scans}
    return held.select(list(facts)).to_pylist() == [facts]


def trace_scene(scene: Scene, detector: Detector) -> list[list[Line]]:
    """Each track as a list of its parts."""
    valid = scene.mask(Flag.VALID)
    found = detector.detect(scene.mended_image(), SwathLayout(), valid)

    def over_ocean(points: np.ndarray) -> np.ndarray:
        # In the bow-tie, the pixel under a line can lie 5 km from the line's place on the ground.
        return is_ocean(*scene.swath.lon_lat_at(*points.T))

    return [parts for line in found for parts in keep_valid(line, valid, over_ocean)]


def min_score(bundle: Bundle) -> float:
    parameters = PARAMETERS.get(bundle.manifest.kind, Scoring)
    return float(bundle.manifest.parameters.get("min_score", parameters.min_score))


def by_threshold(found: list[list[Line]], bundle: Bundle) -> tuple[list[list[Line]], list[list[Line]]]:
    """The tracks, and the candidates that fall short."""
    least = min_score(bundle)
    return [t for t in found if t[0].score >= least], [t for t in found if t[0].score < least]


def identify(path: Path) -> GranuleName:
    """Which granule a renamed file holds."""
    with open_l1b(path) as granule:
        return granule.name


def count_scans(path: Path) -> int:
    """0 if the file cannot be read."""
    try:
        with open_l1b(path) as granule:
            return granule.scans
    except GranuleError:
        return 0


@lru_cache(maxsize=1)
def load_model(folder: Path, model_id: str, candidates: bool = False) -> Detector:
    """Once per worker, on one thread: granules run side by side instead."""
    cv2.setNumThreads(1)
    bundle = Bundle.open(folder)
    bundle.check_still(model_id)
    if not candidates:
        return load_detector(bundle, threads=1)
    lowered = bundle.manifest.parameters | {"min_score": CANDIDATE_SHARE * min_score(bundle)}
    return load_detector(
        Bundle(folder, bundle.manifest.model_copy(update={"parameters": lowered})), threads=1
    )


def warm_up(bundle: Bundle) -> None:
    load_model(bundle.folder, bundle.model_id, candidates=True)
