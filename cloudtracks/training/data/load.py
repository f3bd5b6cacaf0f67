"""Read a folder or a zip of labelme files as a data set, and say what was found in it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.detect.tiles import HALF, cut
from cloudtracks.errors import CloudtracksError, some
from cloudtracks.images import read_image
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.progress import progress_bar
from cloudtracks.training.data.examples import HOW_TO_CHECK, Dataset, Example, crop, sort_shapes, track_labels
from cloudtracks.training.data.files import gather
from cloudtracks.training.data.foreign import foreign_labels
from cloudtracks.training.data.pairs import Pair, pair_up
from cloudtracks.training.data.splits import assign_splits, whole_of
from cloudtracks.training.settings import Splitting

# How far an equalised channel's distribution may lie from flat: in a granule, and in a part of one.
# Real granules measure up to 0.04, and their halves up to 0.19.
_FLATNESS, _FLATNESS_OF_PART = 0.08, 0.25


@dataclass(frozen=True)
class Loaded:
    """`equalised` says for each image, or pair of ready halves, whether its histograms are flat."""

    dataset: Dataset
    splitting: str
    equalised: dict[str, bool]
    remarks: list[str]

    def stretches(self) -> Counter[tuple[bool, bool]]:
        """How many images there are of each (holds tracks, is equalised)."""
        positive = {whole_of(example.name) for example in self.dataset.examples if example.tracks}
        return Counter((name in positive, flat) for name, flat in self.equalised.items())


@dataclass(frozen=True, eq=False)
class _Pixels:
    size: tuple[int, int]
    digest: str
    histograms: np.ndarray


def load(
    source: Path,
    work: Path,
    splitting: Splitting = "auto",
    labels: Sequence[str] = (),
    unlabelled_empty: bool = False,
    tile: tuple[int, int] = HALF,
    skip: Sequence[Path] = (),
) -> Loaded:
    """Archives and embedded images are unpacked into `work`. The folders in `skip` are not searched."""
    remarks: list[str] = []
    files = gather(source, work, [work, *skip])
    pairs = _readable(pair_up(files, work, unlabelled_empty, remarks), remarks)
    wanted = track_labels((shape for pair in pairs for shape in pair.labels.shapes), source, labels)
    examples, histograms = [], defaultdict[str, np.ndarray](lambda: np.zeros((3, 256)))
    unchecked = set()
    for pair, pixels in list(pairs.items()):
        shapes = sort_shapes(pair.labels, wanted, pixels.size, bool(labels))
        if shapes.doubt:
            remarks.append(f"{pair.name} is left out, as its tracks are not all known: {shapes.doubt}.")
            del pairs[pair]
            continue
        remarks += [f"{pair.name}: {remark}." for remark in shapes.remarks]
        name, boxes = pair.name.with_suffix("").as_posix(), cut(pixels.size, tile)
        if pixels.size[1] != COLUMNS:  # A piece of a map must not be taken for a swath.
            boxes = [box._replace(right=box.right - (box.shape[1] == COLUMNS)) for box in boxes]
        histograms[whole_of(name)] += pixels.histograms
        examples += [
            Example(
                name=f"{name}_crop_{index}" if len(boxes) > 1 else name,
                image=pair.image,
                digest=pixels.digest,
                box=box,
                tracks=crop(shapes.tracks, box),
                uncertain=crop(shapes.uncertain, box),
            )
            for index, box in enumerate(boxes)
        ]
        if pair.labels.unchecked:
            unchecked |= {example.name for example in examples[-len(boxes) :]}
    if not any(example.tracks for example in examples):
        cause = "".join(f" {text}" for text in (foreign_labels(files) + remarks)[:1])
        raise CloudtracksError(f"{source} holds no labelme file with a track and an image.{cause}")

    if names := [str(pair.name) for pair in pairs if pair.labels.unchecked]:
        cause = (
            f"Uncorrected model output is not truth, so it is kept out of validation and test: {some(names)}."
        )
        remarks.insert(0, f"{cause} {HOW_TO_CHECK}")
    examples, how = assign_splits(examples, files, splitting, unchecked, remarks)
    largest = np.minimum(tile, np.max([example.box.shape for example in examples], axis=0))
    simulated = any(pair.labels.simulated for pair in pairs)
    dataset = Dataset(
        examples=examples,
        tile=largest.tolist(),
        description=_describe(source, list(pairs)),
        simulated=simulated,
    )
    return Loaded(dataset, how, {name: _is_flat(counts) for name, counts in histograms.items()}, remarks)


def _readable(pairs: list[Pair], remarks: list[str]) -> dict[Pair, _Pixels]:
    """Decode every image now, so that a bad one cannot stop a run hours in."""
    kept: dict[Pair, _Pixels] = {}
    with (
        progress_bar("Reading images", len(pairs)) as advance,
        ThreadPoolExecutor(min(8, cpu_count() or 1)) as pool,
    ):
        for pair, pixels in zip(pairs, pool.map(_examine, pairs), strict=True):
            advance(1)
            if isinstance(pixels, str):
                remarks.append(f"{pair.name} is left out: {pixels}")
            else:
                kept[pair] = pixels
    # Of one image's label files, a person's comes before a model's, and one with shapes before none.
    first_with: dict[str, Pair] = {}
    for pair in sorted(kept, key=lambda p: (p.labels.unchecked, not (p.labels.shapes or p.labels.oddities))):
        if (first := first_with.setdefault(kept[pair].digest, pair)) is not pair:
            remarks.append(f"{pair.name} is left out: its image is the same as that of {first.name}.")
            del kept[pair]
    return kept


def _examine(pair: Pair) -> _Pixels | str:
    try:
        image = read_image(pair.image)
    except CloudtracksError as error:
        return str(error)
    rows, columns = image.shape[:2]
    if (listed := pair.labels.size) and listed != (rows, columns):
        return f"it labels {listed[1]} x {listed[0]} pixels, but {pair.image.name} has {columns} x {rows}."
    valid = cv2.bitwise_not(cv2.inRange(image, (0, 0, 0), (0, 0, 0)))
    histograms = np.array([cv2.calcHist([image], [c], valid, [256], [0, 256]).ravel() for c in range(3)])
    return _Pixels((rows, columns), hashlib.sha256(image.tobytes()).hexdigest()[:16], histograms)


def _is_flat(histograms: np.ndarray) -> bool:
    shares = histograms.cumsum(axis=1) / max(1, histograms[0].sum())
    limit = _FLATNESS if histograms[0].sum() > 1.5 * HALF[0] * HALF[1] else _FLATNESS_OF_PART
    return bool(np.all(abs(shares - np.arange(1, 257) / 256) < limit))


def _describe(source: Path, pairs: list[Pair]) -> str:
    simulated = sum(pair.labels.simulated for pair in pairs)
    shapes = [shape for pair in pairs for shape in pair.labels.shapes]
    if simulated == len(pairs):
        return f"Simulated data only: {simulated} simulated scenes."
    words = f"{len(pairs)} labelled images from {source.resolve().name}"
    words += f", {simulated} of them simulated" if simulated else ""
    if by_model := sum(shape.by_model for shape in shapes):
        words += f"; {by_model} of their {len(shapes)} shapes began as model-labelled"
    if unchecked := sum(pair.labels.unchecked for pair in pairs):
        words += f"; {unchecked} of the label files are uncorrected model output"
    return words + "."
