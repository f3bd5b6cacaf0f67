"""Plant tracks in one granule's scene, and trace it as the scan did. It runs in a worker process."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from cloudtracks.catalogue.records import Record, Row
from cloudtracks.catalogue.schemas import PLANTED
from cloudtracks.catalogue.shapes import parts_of
from cloudtracks.composites.groups import read_stored, store_scene
from cloudtracks.composites.scene import Scene, build_scene, updated
from cloudtracks.composites.store import CompositeStore
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import GranuleError
from cloudtracks.measure.planting import Ground
from cloudtracks.measure.planting_plan import PLANTING
from cloudtracks.measure.recovery import recovery_rows
from cloudtracks.modis.l1b import open_l1b
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan.granule import GranuleResult, load_model, trace_scene

# What `plant_granule` needs of a record.
COLUMNS = ("n_scans", "tracks")


@dataclass(frozen=True)
class Planting:
    """How many `rounds` to plant, and where the scene is: in a store, or an L1B file."""

    bundle: Bundle
    rounds: int
    source: CompositeStore | Path


def plant_granule(planting: Planting, granule: Row) -> pa.Table:
    """The granule's rows of PLANTED. Its name and the round seed them, so a rerun plants the same."""
    bundle, scene = planting.bundle, _read_scene(planting, granule)
    detector = load_model(bundle.folder, bundle.model_id, candidates=True)
    own = [part for track in granule["tracks"] for part in parts_of(shapely.from_wkt(track["pixels_wkt"]))]
    ground, rows = Ground(scene, own), []
    about = {f"l1b_{name}": granule[name] for name in ("source", "method", "n_scans")}
    about |= {"granule_id": granule["granule_id"], "model_id": bundle.model_id, "planting": PLANTING}
    for number in range(planting.rounds):
        found: list[Row] = [{}]
        if planted := ground.scatter(np.random.default_rng([number, *granule["granule_id"].encode()])):
            changed = ground.showing(planted)
            found = recovery_rows(ground, planted, changed, trace_scene(changed, detector))
        rows += [about | {"round": number} | row for row in found]
    return pa.Table.from_pylist(rows, PLANTED)


def store_granule(name: GranuleName, store: CompositeStore, path: Path) -> GranuleResult:
    """Keep the scene of a downloaded file. The result has a record only if that failed."""
    try:
        with open_l1b(path) as file:
            store_scene(store, build_scene(file, store.recipe))
    except GranuleError as error:
        return GranuleResult(Record.of_error(name, error, None))
    return GranuleResult()


def _read_scene(planting: Planting, granule: Row) -> Scene:
    if isinstance(planting.source, CompositeStore):
        scene = updated(read_stored(planting.source, granule["granule_id"]))
    else:
        with open_l1b(planting.source) as file:
            scene = build_scene(file, planting.bundle.manifest.recipe)
    if (scene.method, scene.swath.scans) != (granule["method"], granule["n_scans"]):
        raise GranuleError("Its scene is no longer the one that was scanned. Scan its day again.")
    return scene
