"""Get the labelled images, read them, find their recipe, and say what was found."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cloudtracks.benchmark import paper
from cloudtracks.benchmark.recipe_check import RecipeCheck, check_images
from cloudtracks.benchmark.settings import QUICK_SCENES, QUICK_TILE, BenchmarkSettings, DataSettings
from cloudtracks.detect.tiles import HALF
from cloudtracks.training.data.examples import SPLITS, Dataset
from cloudtracks.training.data.load import Loaded, load
from cloudtracks.training.data.zenodo import CLOUDTRACKS_RECORD, fetch_record
from cloudtracks.training.markdown import plain, table
from cloudtracks.training.outputs import Outputs
from cloudtracks.training.runs import Run, Uncertain
from cloudtracks.training.settings import Device, ModelSettings

_MOST_REMARKS = 40
_QUICK_MOST = {"train": 400, "validation": 60, "test": 40}


@dataclass(frozen=True)
class Prepared:
    """`dataset` is what the runs use: all that was loaded, or for a quick run a sample of it."""

    loaded: Loaded
    dataset: Dataset
    check: RecipeCheck
    uncertain: Uncertain
    work: Path
    device: Device

    def run(self, model: ModelSettings, seed: int) -> Run:
        fingerprint = self.dataset.fingerprint
        return Run(
            model=model,
            seed=seed,
            uncertain=self.uncertain,
            dataset=_index(self.work, fingerprint),
            fingerprint=fingerprint,
            parent=self.work / "runs",
            device=self.device,
        )

    def counts(self) -> dict[str, list[int]]:
        splits = [self.loaded.dataset.split(name) for name in SPLITS]
        return {
            "with tracks": [sum(bool(example.tracks) for example in split) for split in splits],
            "without tracks": [sum(not example.tracks for example in split) for split in splits],
            "tracks": [sum(len(example.tracks) for example in split) for split in splits],
            "uncertain tracks": [sum(len(example.uncertain) for example in split) for split in splits],
        }

    def facts(self) -> dict[str, Any]:
        return {
            "description": self.dataset.description,
            "simulated": self.dataset.simulated,
            "fingerprint": self.dataset.fingerprint,
            "split": self.loaded.splitting,
            "uncertain": self.uncertain,
            "counts": _by_split(self.counts()),
            "paper_counts": _by_split(paper.COUNTS),
            "stretch": self._stretch(),
            "recipe_check": self.check.model_dump(),
            "remarks": self.loaded.remarks,
        }

    def markdown(self, beside_paper: bool = True) -> str:
        rows = []
        for name, counts in self.counts().items():
            title = f"Images {name}" if name.startswith("with") else name.capitalize()
            rows.append([title, *(f"{count:,}" for count in (*counts, sum(counts)))])
            if beside_paper and (theirs := paper.COUNTS.get(name)):
                rows.append(["(the paper's Table 2)", *(f"{count:,}" for count in (*theirs, sum(theirs)))])
        height, width = self.dataset.tile
        about = f"{self.dataset.description} Counted in pieces of {width} x {height} pixels"
        parts = [
            plain(f"{about}, split {self.loaded.splitting}."),
            table(["", "Training", "Validation", "Test", "Total"], rows),
            self._stretch(),
            plain(str(self.check)),
        ]
        if len(self.dataset.examples) < len(self.loaded.dataset.examples):
            parts.append(f"The quick profile uses {len(self.dataset.examples)} of these pieces.")
        if remarks := self.loaded.remarks:
            listed = [f"- {plain(remark)}" for remark in remarks[:_MOST_REMARKS]]
            if len(remarks) > _MOST_REMARKS:
                listed.append(
                    f"- All {len(remarks)} remarks are in {plain(str(self.work / 'data/remarks.txt'))}."
                )
            parts.append("\n".join(listed))
        return "\n\n".join(parts)

    def _stretch(self) -> str:
        found = self.loaded.stretches()
        (a, of_a), (b, of_b) = ((found[t, True], found[t, True] + found[t, False]) for t in (True, False))
        text = f"Equalised: {a} of {of_a} images with tracks, and {b} of {of_b} without."
        if of_b and abs(a / of_a - b / of_b) > 0.25:
            text += " The stretch gives the label away, so scores on empty images will be too good."
        return text


def prepare(
    settings: DataSettings, source: Path, work: Path, tile: tuple[int, int] = HALF, complete: bool = False
) -> Prepared:
    """In a `complete` data set every image has been looked at, so one without a label file is empty."""
    empty = complete if settings.unlabelled_empty is None else settings.unlabelled_empty
    loaded = load(source, work / "data", settings.split, settings.labels, empty, tile, [settings.out])
    dataset = _sample(loaded.dataset) if tile == QUICK_TILE else loaded.dataset
    dataset.write(_index(work, dataset.fingerprint))
    (work / "data/remarks.txt").write_text("".join(f"{r}\n" for r in loaded.remarks), "utf-8", "replace")
    return Prepared(
        loaded,
        dataset,
        check_images(loaded, work / "data", settings.recipe),
        settings.uncertain,
        work,
        settings.device,
    )


def benchmark_outputs(out: Path) -> Outputs:
    return Outputs(out / "data", begun=("dataset-*.json", "zenodo-*"), finished="../runs/*/result.json")


def prepare_benchmark(settings: BenchmarkSettings, targets: Iterable[Path] = ()) -> Prepared:
    """`targets` are the files that will be written afterwards."""
    outputs, folder = benchmark_outputs(settings.out), settings.out / "data"
    outputs.check(targets)
    outputs.begin()
    if settings.data:
        return prepare(settings, settings.data, settings.out, settings.tile)
    if settings.quick and not settings.record:
        from cloudtracks.simulate.release import simulate_release

        source = simulate_release(folder / "simulated", QUICK_SCENES, (2 * QUICK_TILE[0], QUICK_TILE[1]))
    else:
        record = settings.record or CLOUDTRACKS_RECORD
        source = fetch_record(record, folder / f"zenodo-{record}")
    return prepare(settings, source, settings.out, settings.tile, complete=True)


def _index(work: Path, fingerprint: str) -> Path:
    return work / "data" / f"dataset-{fingerprint}.json"


def _by_split(counts: dict[str, Any]) -> dict[str, dict[str, int]]:
    return {name: dict(zip(SPLITS, row, strict=True)) for name, row in counts.items()}


def _sample(dataset: Dataset) -> Dataset:
    """Small pieces of real granules are mostly empty, so at most half of the sample is."""
    kept = []
    for name in SPLITS:
        pieces, most = dataset.split(name), _QUICK_MOST[name]
        pieces = [pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))]
        empty = [piece for piece in pieces if not piece.tracks][: most // 2]
        kept += [piece for piece in pieces if piece.tracks][: most - len(empty)] + empty
    return dataset.model_copy(update={"examples": sorted(kept, key=lambda example: example.name)})
