"""Plan pattern runs: Kaggle's folder decoded once at the networks' size, each run, and its answers."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, Literal

import loky
import numpy as np
from pydantic import BaseModel

from cloudtracks.detect.runtime import NETWORK
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.maps import VIEWS, Cutoffs, Maps, View
from cloudtracks.patterns.masks import PATTERNS, Shape, decode, encode
from cloudtracks.patterns.scenes import network_input, observed, read_scene
from cloudtracks.patterns.training.settings import MemberSettings
from cloudtracks.progress import progress_bar
from cloudtracks.splits import Split
from cloudtracks.storage.files import replacing
from cloudtracks.training.runs import Run

type Part = Split | Literal["unlabelled"]

_INDEX = "index.json"
_MASKS_EACH = len(PATTERNS) + 1

FOLDS = 5


class Index(BaseModel, frozen=True):
    names: list[str]
    parts: list[Part]
    groups: list[str]


class PatternData:
    """Images are numbered. Each has five masks: where it was observed, and its four labels."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.index = folder, Index.model_validate_json((folder / _INDEX).read_bytes())
        self.images, self._edges, self._ends = (
            np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("images", "edges", "ends")
        )

    def part(self, *parts: Part) -> list[int]:
        return [number for number, part in enumerate(self.index.parts) if part in parts]

    def groups(self, numbers: list[int]) -> list[str]:
        return [self.index.groups[number] for number in numbers]

    def observed(self, number: int) -> np.ndarray:
        return self._mask(_MASKS_EACH * number)

    def truth(self, number: int) -> np.ndarray:
        return np.stack([self._mask(_MASKS_EACH * number + offset) for offset in range(1, _MASKS_EACH)])

    def _mask(self, position: int) -> np.ndarray:
        return decode(self._edges[self._ends[position] : self._ends[position + 1]])


def decode_folder(source: KaggleFolder, size: Shape, with_unlabelled: bool, parent: Path) -> PatternData:
    """The folder is named after the data's content, so changed labels or images never reuse a run."""
    labelled = source.images
    files = [*labelled.values(), *(source.unlabelled() if with_unlabelled else [])]
    extra = [path.name for path in files[len(labelled) :]]
    parts, groups = zip(*source.splits.values(), *(("unlabelled", name) for name in extra), strict=True)
    index = Index(names=[*labelled, *extra], parts=list(parts), groups=list(groups))
    for needed in ("train", "validation"):
        if needed not in parts:
            raise CloudtracksError(
                f"{source.splits_file or source.path}: no image is left for the {needed} set."
            )
    digest = hashlib.sha256(f"{index.model_dump_json()}{size}{source.mask_size}".encode())
    for path in (source.table_file, *files):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    folder = parent / f"data-{digest.hexdigest()[:12]}"
    if not (folder / _INDEX).exists():
        grid, blank = source.grid, [np.zeros(0, np.int32)] * len(PATTERNS)

        def labels(number: int) -> list[np.ndarray]:
            if number >= len(labelled):
                return blank
            name = index.names[number]
            return list(map(encode, source.table.masks(name, grid(name))))

        _write(folder, files, size, labels)
        with replacing(folder / _INDEX) as partial:
            partial.write_text(index.model_dump_json(), encoding="utf-8")
    return PatternData(folder)


def _write(folder: Path, files: list[Path], size: Shape, labels: Callable[[int], list[np.ndarray]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(files), *size, 3)}

    def read(number: int) -> tuple[np.ndarray, list[np.ndarray]]:
        pixels = read_scene(files[number], size)
        return network_input(pixels, size), [encode(observed(pixels)), *labels(number)]

    masks, threads = [], loky.cpu_count()
    with (
        (folder / "images.npy").open("wb") as file,
        ThreadPoolExecutor(threads) as pool,
        progress_bar("Reading images", len(files)) as advance,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for first in range(0, len(files), 16 * threads):  # in rounds, so that an error stops it soon
            for image, runs in pool.map(read, range(len(files))[first : first + 16 * threads]):
                file.write(image.tobytes())
                masks += runs
                advance(1)
    np.save(folder / "edges.npy", np.concatenate(masks))
    np.save(folder / "ends.npy", np.cumsum([0, *map(len, masks)]))


class Teacher(BaseModel, frozen=True):
    """An ensemble that labels images: with masks for the first epochs, or with probabilities for them all."""

    use: Literal["pseudo-labels", "distillation"]
    runs: list[str]
    parts: list[Part]
    cutoffs: Cutoffs


class PatternRun(Run, frozen=True):
    """`dataset`, `start` and the teacher's runs are folders in `parent`.

    A run that stops early does so by its own `fold` of the training set, which it does not learn from.
    It leaves its answers for the images in `parts`.
    """

    member: MemberSettings
    seed: int
    fold: int
    dataset: str
    teacher: Teacher | None = None
    start: str | None = None
    parts: tuple[Part, ...] = ()

    incidental: ClassVar[set[str]] = Run.incidental | {"parts"}
    if_out_of_memory: ClassVar[str] = (
        "Free some and resume, or lower --batch-size, which trains every network again."
    )

    @property
    def title(self) -> str:
        return "-".join([self.member.name, *([self.teacher.use] if self.teacher else []), f"seed{self.seed}"])

    @property
    def views(self) -> list[View]:
        """A student is for speed, so it gets one."""
        return list(VIEWS)[: 1 if self.teacher and self.teacher.use == "distillation" else None]

    @property
    def network(self) -> Path:
        """It exists once the network is trained."""
        return self.folder / NETWORK

    def finished(self) -> bool:
        return all(Answers(self.folder, part).path.exists() for part in self.parts)


class Answers:
    """A run's maps for one part of the data: of the original view alone, and the mean of all its views."""

    def __init__(self, folder: Path, part: Part) -> None:
        self.path = folder / f"maps-{part}.npz"

    def read(self, views: Literal["one", "all"]) -> Maps:
        with np.load(self.path) as saved:
            return Maps(saved[f"{views}_cover"], saved[f"{views}_presence"])

    def write(self, one: Maps, every: Maps) -> None:
        with replacing(self.path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                one_cover=one.cover,
                one_presence=one.presence,
                all_cover=every.cover,
                all_presence=every.presence,
            )


def ensemble_maps(folders: Sequence[Path], part: Part, views: Literal["one", "all"] = "all") -> Maps:
    return Maps.mean([Answers(folder, part).read(views) for folder in folders])
