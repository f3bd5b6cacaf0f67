"""Kaggle's folder, decoded once at the networks' size, so that training never waits for a JPEG."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import loky
import numpy as np
from pydantic import BaseModel

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.masks import PATTERNS, Shape, decode, encode
from cloudtracks.patterns.scenes import network_input, observed, read_scene
from cloudtracks.progress import progress_bar
from cloudtracks.storage.files import replacing
from cloudtracks.training.data.examples import Split

type Part = Split | Literal["unlabelled"]

_INDEX = "index.json"
_MASKS_EACH = len(PATTERNS) + 1


class Index(BaseModel, frozen=True):
    names: list[str]
    parts: list[Part]
    groups: list[str]


class Dataset:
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


def prepare(source: KaggleFolder, size: Shape, with_unlabelled: bool, parent: Path) -> Dataset:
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
    return Dataset(folder)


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
