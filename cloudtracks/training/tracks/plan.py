"""Plan runs on labelled tracks: the prepared images, what each run is to do, and what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel

from cloudtracks.detect.tiles import HALF
from cloudtracks.splits import SPLITS
from cloudtracks.storage.files import replacing
from cloudtracks.training.data.examples import Dataset, Track
from cloudtracks.training.data.load import Loaded, load
from cloudtracks.training.data.recipe import RecipeCheck, check_images
from cloudtracks.training.markdown import plain, table
from cloudtracks.training.metrics import Scores
from cloudtracks.training.runs import Run
from cloudtracks.training.settings import DataSettings, Device, ModelSettings, Uncertain
from cloudtracks.training.verdict import Verdict

_MOST_REMARKS = 40


class Found(BaseModel, frozen=True):
    """What a model found in one test piece."""

    count: int
    tracks: list[Track]


class Result(BaseModel, frozen=True):
    """A run that diverged has only `failure`."""

    failure: str = ""
    threshold: float | None = None
    validation: Scores = {}
    test: Scores = {}
    found: dict[str, Found] = {}
    verdict: Verdict | None = None

    def objection(self) -> str:
        """Why the run's model must not be published, if there is a reason."""
        return self.failure or (self.verdict.objection() if self.verdict else "")


class TrackRun(Run, frozen=True):
    """`dataset` is a prepared data set's file, and `fingerprint` is its fingerprint."""

    model: ModelSettings
    seed: int
    uncertain: Uncertain
    dataset: Path
    fingerprint: str
    # Raised with any change to how runs are trained or judged, so that older results are not reused.
    method: int = 3

    incidental: ClassVar[set[str]] = Run.incidental | {"dataset"}
    if_out_of_memory: ClassVar[str] = "Lower --size."

    @property
    def title(self) -> str:
        return f"{self.model.name}-{self.model.optimiser}-{self.model.learning_rate:g}-seed{self.seed}"

    @property
    def bundle(self) -> Path:
        return self.folder / "bundle"

    def finished(self) -> bool:
        return (self.folder / "result.json").exists()

    def result(self) -> Result | None:
        """None until the run has finished."""
        path = self.folder / "result.json"
        return Result.model_validate_json(path.read_bytes()) if path.exists() else None

    def finish(self, result: Result) -> None:
        with replacing(self.folder / "result.json") as partial:
            partial.write_text(result.model_dump_json(), encoding="utf-8")


@dataclass(frozen=True)
class Prepared:
    """`dataset` is what the runs use: all that was loaded, or for a quick run a sample of it."""

    loaded: Loaded
    dataset: Dataset
    check: RecipeCheck
    uncertain: Uncertain
    work: Path
    device: Device

    def run(self, model: ModelSettings, seed: int) -> TrackRun:
        fingerprint = self.dataset.fingerprint
        return TrackRun(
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

    def markdown(self, paper_counts: Mapping[str, Sequence[int]] | None = None) -> str:
        rows = []
        for name, counts in self.counts().items():
            title = f"Images {name}" if name.startswith("with") else name.capitalize()
            rows.append([title, *(f"{count:,}" for count in (*counts, sum(counts)))])
            if paper_counts and (theirs := paper_counts.get(name)):
                rows.append(["(the paper's Table 2)", *(f"{count:,}" for count in (*theirs, sum(theirs)))])
        height, width = self.dataset.tile
        about = f"{self.dataset.description} Counted in pieces of {width} x {height} pixels"
        parts = [
            plain(f"{about}, split {self.loaded.splitting}."),
            table(["", "Training", "Validation", "Test", "Total"], rows),
            self.stretch(),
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

    def stretch(self) -> str:
        found = self.loaded.stretches()
        (a, of_a), (b, of_b) = ((found[t, True], found[t, True] + found[t, False]) for t in (True, False))
        text = f"Equalised: {a} of {of_a} images with tracks, and {b} of {of_b} without."
        if of_b and abs(a / of_a - b / of_b) > 0.25:
            text += " The stretch gives the label away, so scores on empty images will be too good."
        return text


def prepare(
    settings: DataSettings,
    source: Path,
    work: Path,
    tile: tuple[int, int] = HALF,
    complete: bool = False,
    sample: Callable[[Dataset], Dataset] | None = None,
) -> Prepared:
    """In a `complete` data set every image has been looked at, so one without a label file is empty."""
    empty = complete if settings.unlabelled_empty is None else settings.unlabelled_empty
    loaded = load(source, work / "data", settings.split, settings.labels, empty, tile, [settings.out])
    dataset = sample(loaded.dataset) if sample else loaded.dataset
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


def _index(work: Path, fingerprint: str) -> Path:
    return work / "data" / f"dataset-{fingerprint}.json"
