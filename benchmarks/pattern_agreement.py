"""Compare the patterns that a scan finds in a granule with what `predict` finds in the picture that it shows.

    python -m benchmarks.pattern_agreement BUNDLE DATA/cloud-patterns [--around missing|clear|mirrored]

The pictures are real, and their granules are simulated by pattern_scenes.py. Each lies in the region that its
group in splits.csv names. Masks come from the catalogue's polygons, and are compared where both observed.
"""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
from rasterio import features, transform

from benchmarks.pattern_scenes import SURROUNDINGS, granule_of
from cloudtracks.images import read_image
from cloudtracks.patterns.masks import PATTERNS, SHAPE, dice_of
from cloudtracks.patterns.model import PatternModel
from cloudtracks.patterns.scenes import read_scene
from cloudtracks.regions import LABELLED_REGIONS, Box
from cloudtracks.scan import ScanSettings, scan

BOXES = dict(zip("123", (region.box for region in LABELLED_REGIONS.values()), strict=True))


def pictures(data: Path) -> dict[Path, Box]:
    with (data / "splits.csv").open(encoding="utf-8") as file:
        groups = {row["image"]: row["group"] for row in csv.DictReader(file)}
    paths = sorted((data / "full-size/train_images").iterdir())
    return {path: BOXES.get(groups[path.name].partition("_")[0], BOXES["2"]) for path in paths}


def drawn(shapes: list, box: Box) -> np.ndarray:
    place = transform.from_bounds(*box, *SHAPE[::-1])
    return np.array(
        [features.rasterize([s] if s else [], SHAPE, transform=place, dtype="uint8") > 0 for s in shapes]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--around", choices=SURROUNDINGS, default=SURROUNDINGS[0])
    given = parser.parse_args()
    model, boxes, names = PatternModel(given.bundle), pictures(given.data), []
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number, (path, box) in enumerate(boxes.items()):
            granule = granule_of(read_image(path), box, number, given.around)
            granule.write(folder / "l1b", compress=False)
            names.append(granule.name.granule_id)
        scan(ScanSettings(source=folder / "l1b", out=folder / "catalogue", patterns=given.bundle))
        rows = geopandas.read_parquet(folder / "catalogue/patterns").set_index(["granule_id", "pattern"])
        footprints = geopandas.read_parquet(folder / "catalogue/granules").set_index("granule_id").geometry
    scores, present, fractions = [], [], []
    for name, (path, box) in zip(names, boxes.items(), strict=True):
        expected, found = model.predict(read_scene(path, model.size)), rows.loc[name].loc[list(PATTERNS)]
        both = expected.observed & drawn([footprints[name]], box)
        masks = drawn(list(found.geometry), box) & both, expected.masks & both
        scores.append(dice_of(*masks))
        present.append(sum(each.any(axis=(1, 2)).astype(int) for each in masks))
        fractions.append((found.area_fraction.to_numpy(), expected.chances.mean(axis=(1, 2), where=both)))
        print(path.name, np.where(present[-1], scores[-1], np.nan).round(2))
    for least, title in ((2, "both"), (1, "either")):
        chosen = np.array(scores)[np.array(present) >= least]
        print(f"Dice of the {len(chosen)} masks drawn by {title}: {chosen.mean():.3f}")
    if given.around == "missing":
        print("Mean fractions, of the scan and of predict:", *np.mean(fractions, axis=0).round(3))


if __name__ == "__main__":
    main()
