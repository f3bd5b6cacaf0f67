"""Kaggle's CSV files: train.csv and submissions, and our splits.csv beside them."""

import csv
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.masks import KAGGLE_SHAPE, PATTERNS, SHAPE, Shape, decode, format_runs, parse_runs
from cloudtracks.splits import SPELLINGS, Split
from cloudtracks.storage.files import replacing
from cloudtracks.storage.receipts import Receipt
from cloudtracks.storage.tables import opened_table

# The size of each image's masks.
type Grid = Callable[[str], Shape]

HEADER = ("Image_Label", "EncodedPixels")

_MAX_FIELD = 32 << 20
_MAX_TITLE_LINES = 50
_SAMPLED_MASKS = 300
_LEAST_HEIGHT, _LEAST_EDGES = 32, 60
# A spreadsheet would run a name like =cmd, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class MaskTable:
    """For each image, the runs of its four patterns, and the lines that they were on."""

    path: Path
    runs: dict[str, list[np.ndarray]]
    lines: dict[str, list[int]]

    def masks(self, image: str, shape: Shape = SHAPE) -> np.ndarray:
        """(4, 350, 525), from runs over an image of `shape`."""
        for pattern, edges, line in zip(PATTERNS, self.runs[image], self.lines[image], strict=True):
            if len(edges) and edges[-1] > shape[0] * shape[1]:
                raise CloudtracksError(
                    f"{self.path}, line {line} ({image}_{pattern}): a run ends at pixel {edges[-1]:,}, "
                    f"outside a mask {shape[1]} wide and {shape[0]} high."
                )
        return np.stack([decode(edges, shape) for edges in self.runs[image]])

    def grid(self, own: Grid | None = None) -> Grid:
        """The size that the runs were counted on: a submission's, each image's `own`, or Kaggle's.

        The file does not say, and images are often resized without their labels. On the right grid, runs
        begin on the same row as one in the next column.
        """

        def evidence(shape_of: Grid) -> tuple[int, int]:
            fitting = sum(int(edges[-1]) <= math.prod(shape_of(name)) for name, edges in self._sample)
            return self._lined_up(shape_of), fitting

        best = max([*filter(None, [own]), lambda _: SHAPE, lambda _: KAGGLE_SHAPE], key=evidence)
        if height := self.other_height(best):
            raise CloudtracksError(
                f"{self.path}: the runs seem to go down columns of {height} pixels. "
                "Give the masks' width and height with --mask-size."
            )
        return best

    def other_height(self, grid: Grid) -> int | None:
        """The usual step from one run to the next, if it explains them clearly better than `grid` does."""
        between: list[np.ndarray] = [np.diff(edges[::2]) for _, edges in self._sample]
        steps = np.concatenate([np.zeros(1, int), *between])
        values, counts = np.unique(steps, return_counts=True)
        height = int(values[counts.argmax()])
        # A slanting edge steps by a little more or less than a column.
        if height < _LEAST_HEIGHT or any(abs(height / grid(name)[0] - 1) < 0.03 for name, _ in self._sample):
            return None
        needed = max(_LEAST_EDGES, len(steps) / 2, self._lined_up(grid))
        return height if self._lined_up(lambda _: (height, 0)) > needed else None

    @cached_property
    def _sample(self) -> list[tuple[str, np.ndarray]]:
        drawn = ((name, edges) for name, masks in self.runs.items() for edges in masks if len(edges))
        return list(islice(drawn, _SAMPLED_MASKS))

    def _lined_up(self, grid: Grid) -> int:
        return sum(int(np.isin(edges + grid(name)[0], edges).sum()) for name, edges in self._sample)


def read_masks(path: Path) -> MaskTable:
    """Every image needs all four rows: one that is absent may be lost, so it is not taken as empty."""
    found: dict[str, dict[str, tuple[np.ndarray, int]]] = {}
    for line, (key, text) in _rows(path, HEADER):
        image, _, pattern = key.rpartition("_")
        image = image.removeprefix("'") if _FORMULA.match(image) else image
        where, pattern = f"{path}, line {line} ({key[:80]})", pattern.capitalize()
        if not image or pattern not in PATTERNS:
            raise CloudtracksError(
                f"{where}: give the image's name, then _ and one of {', '.join(PATTERNS)}."
            )
        if pattern in (rows := found.setdefault(image, {})):
            raise CloudtracksError(f"{where}: line {rows[pattern][1]} has this image and pattern already.")
        try:
            rows[pattern] = parse_runs(text), line
        except ValueError as error:
            raise CloudtracksError(f"{where}: {error}.") from None
    for image, rows in found.items():
        if lacking := [pattern for pattern in PATTERNS if pattern not in rows]:
            raise CloudtracksError(
                f"{path} has no row {image}_{lacking[0]}. An empty mask needs a blank one."
            )
    return MaskTable(
        path,
        {image: [rows[pattern][0] for pattern in PATTERNS] for image, rows in found.items()},
        {image: [rows[pattern][1] for pattern in PATTERNS] for image, rows in found.items()},
    )


def write_submission(path: Path, runs: Mapping[str, Sequence[np.ndarray]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(HEADER)
        for image, masks in runs.items():
            name = f"'{image}" if _FORMULA.match(image) else image
            writer.writerows((f"{name}_{p}", format_runs(e)) for p, e in zip(PATTERNS, masks, strict=True))


def read_splits(path: Path) -> dict[str, tuple[Split, str]]:
    """Each image's split and group. An image with no group is its own."""
    splits: dict[str, tuple[Split, str]] = {}
    groups: dict[str, Split] = {}
    for line, (image, word, group) in _rows(path, ("image", "split"), "group"):
        if not (split := SPELLINGS.get(word.lower())):
            raise CloudtracksError(f"{path}, line {line}: the split {word[:20]!r} is not train, val or test.")
        if splits.setdefault(image, (split, group or image))[0] != split:
            raise CloudtracksError(f"{path}, line {line}: {image} is in two splits.")
        if group and groups.setdefault(group, split) != split:
            raise CloudtracksError(
                f"{path}, line {line}: the group {group} is in two splits, which would leak."
            )
    return splits


def _rows(path: Path, columns: Sequence[str], *optional: str) -> Iterator[tuple[int, list[str]]]:
    """The named columns of each row that is not blank, with its line number."""
    csv.field_size_limit(_MAX_FIELD)
    try:
        with opened_table(path) as file:
            top, separator, names = _header(path, file, columns)
            wanted = [
                names.index(name) if name in names else -1 for name in map(_plain, (*columns, *optional))
            ]
            reader, count = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True), 0
            for row in reader:
                line, cells = top + reader.line_num, [cell.strip() for cell in row]
                if any(cells[len(names) :]):
                    raise CloudtracksError(f"{path}, line {line} has more columns than the header.")
                if any(cells):
                    count += 1
                    yield line, [cells[index] if 0 <= index < len(cells) else "" for index in wanted]
    except csv.Error as error:
        raise CloudtracksError(f"{path}, line {top + reader.line_num}: {error}.") from error
    if not count:
        raise CloudtracksError(f"{path} has no rows under its header.")


def _header(path: Path, lines: Iterator[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        for separator in ",;\t|":
            names = [_plain(cell) for cell in line[:1000].split(separator)]
            if all(_plain(column) in names for column in columns):
                return number, separator, names
    raise CloudtracksError(f"{path} has no header with the columns {' and '.join(columns)}.")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def check_not_predicted(labels: Path, *submissions: Path) -> None:
    """Refuse labels that are just what `predict` wrote, at their own path or at one of `submissions`."""
    for receipt in map(Receipt, (labels, *submissions)):
        if receipt.vouches_for(labels):
            raise CloudtracksError(
                f"{labels} is uncorrected model output, which is not truth. "
                f"Correct it, or if you have checked it and it is right, delete {receipt.path}."
            )
