"""What `train --catalogue` gains on simulated skies of a kind that the starter never saw.

Each seed's L1B files are scanned into a catalogue, and the starter is adapted to it. The old and the new
model are then scored on the next seed's granules, by rescanning their store. A rerun resumes.

uv run python -m benchmarks.adapting_gain FOLDER --kind billows [--seeds 1 2] [--data DATA]
"""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from benchmarks.unseen_skies import KINDS, granules, read_forms
from cloudtracks import lines
from cloudtracks.catalogue.reader import read_table
from cloudtracks.catalogue.shapes import parts_of
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.training.metrics import MATCH_SHARE, covered_shares
from cloudtracks.training.settings import AdaptSettings

DAYS = 42


def make_catalogue(folder: Path, kind: str, seed: int, data: Path) -> None:
    if (folder / "truth.json").exists():
        return
    truth = {}
    for granule, tracks in granules(kind, seed, DAYS, read_forms(data) if kind == "trade-wind" else ()):
        granule.write(folder / "l1b", compress=False)
        truth[granule.name.granule_id] = [track.round(1).tolist() for track in tracks]
    scan(ScanSettings(source=folder / "l1b", out=folder / "catalogue", workers=1))
    shutil.rmtree(folder / "l1b")
    (folder / "truth.json").write_text(json.dumps(truth))


def score(catalogue: Path, truth: Path) -> Counter[str]:
    """A track is found if 70% of it is traced, and a line is false if under half of it lies on tracks."""
    rows, counts = read_table(catalogue, "tracks", ["granule_id", "pixels_wkt"]).to_pylist(), Counter[str]()
    for granule_id, tracks in json.loads(truth.read_text()).items():
        true = [np.array(track) for track in tracks]
        shapes = [shapely.from_wkt(row["pixels_wkt"]) for row in rows if row["granule_id"] == granule_id]
        found = [np.concatenate([lines.resample(part, 1) for part in parts_of(shape)]) for shape in shapes]
        traced = covered_shares(true, found) >= MATCH_SHARE
        counts.update(tracks=len(true), found=int(traced.sum()))
        counts.update({"puff trails": len(true[1::2]), "of them found": int(traced[1::2].sum())})
        counts.update(false=int((covered_shares(found, true) < 0.5).sum()))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", choices=KINDS, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--data", type=Path, default=Path("data"), help="The real test data, for trade-wind.")
    parser.add_argument("--data-only", action="store_true", help="Make the catalogues, and stop.")
    arguments = parser.parse_args()
    folders = [arguments.folder / f"{arguments.kind}-{seed}" for seed in arguments.seeds]
    for folder, seed in zip(folders, arguments.seeds, strict=True):
        make_catalogue(folder, arguments.kind, seed, arguments.data)
    if arguments.data_only:
        return
    from cloudtracks.adapting import adapt

    for seed, folder, other in zip(arguments.seeds, folders, np.roll(folders, -1), strict=True):
        bundle = adapt(AdaptSettings(catalogue=folder / "catalogue", out=folder / "model", seed=seed))
        rescanned = other / bundle.model_id
        scan(ScanSettings(source=other / "catalogue", out=rescanned, model=bundle.folder, workers=1))
        for name, catalogue in (("old", other / "catalogue"), ("new", rescanned)):
            print(f"{arguments.kind}, seed {seed}, {name}:", dict(score(catalogue, other / "truth.json")))


if __name__ == "__main__":
    main()
