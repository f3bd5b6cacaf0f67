"""Kaggle's score, the mean Dice over pairs of image and pattern, with an interval."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudtracks.errors import CloudtracksError, some
from cloudtracks.patterns.folder import KaggleFolder, doubled, matched, parse_size
from cloudtracks.patterns.masks import PATTERNS, SHAPE, dice_of
from cloudtracks.patterns.tables import check_not_predicted, read_masks
from cloudtracks.splits import SPELLINGS
from cloudtracks.storage.tables import unpacked_name

_DRAWS = 2000
_LEAST_GROUPS = 10


@dataclass(frozen=True)
class Score:
    """A submission's Dice scores, from 0 to 1.

    Attributes:
        images: How many images were scored.
        dice: The mean over pairs of image and pattern. Two empty masks score 1.
        interval: Its 95% interval, or None with fewer than ten groups of images.
        by_pattern: The mean for each pattern.
        predicting_nothing: What empty masks would score.
        left_out: The labelled images that had no prediction.
    """

    images: int
    dice: float
    interval: tuple[float, float] | None
    by_pattern: dict[str, float]
    predicting_nothing: float
    left_out: list[str]

    def __repr__(self) -> str:
        ends = " (95% interval {:.4f} to {:.4f})".format(*self.interval) if self.interval else ""
        parts = self.by_pattern | {"Predicting nothing": self.predicting_nothing}
        rows = (f"{name}: {value:.4f}" for name, value in parts.items())
        return "\n".join([f"Images: {self.images:,}", f"Dice: {self.dice:.4f}{ends}", *rows])


def score_files(
    truth: Path | str, predicted: Path | str, split: str | None = None, mask_size: str | None = None
) -> Score:
    """Give a submission Kaggle's score, as `cloudtracks patterns score` does.

    Args:
        truth: A table of labels such as train.csv, or the folder that holds it.
        predicted: A submission, whose masks are 525 x 350 pixels.
        split: "train", "val" or "test", to score all of that split's images and no others. By default the
            submission's images are scored.
        mask_size: The width and height in pixels that the labels' runs are counted on, such as "2100x1400".
            By default it is worked out.

    Returns:
        The mean Dice, with its interval.

    Example:
        ```python
        from cloudtracks.patterns.score import score_files

        print(score_files("kaggle", "found.csv", split="val"))
        ```
    """
    truth, size = Path(truth), parse_size(mask_size) if mask_size else None
    found = read_masks(Path(predicted))
    folder = KaggleFolder(truth if truth.is_dir() else truth.parent, size)
    if truth.is_dir() or (
        unpacked_name(truth) == "train.csv" and truth.exists() and truth.samefile(folder.table_file)
    ):
        table, grid, splits = folder.table, folder.grid, folder.splits
    else:
        table = read_masks(truth)
        grid, splits = (lambda _: size) if size else table.grid(), {}
    check_not_predicted(table.path, Path(predicted))
    matches = matched(found.runs, table.runs)
    if unknown := [name for name in found.runs if name not in matches]:
        raise CloudtracksError(f"{table.path} has no labels for {some(unknown)}, which {predicted} has.")
    if twice := list(doubled(matches)):
        raise CloudtracksError(f"{predicted} has {some(twice)} under two names.")
    names = {label: name for name, label in matches.items()}
    if height := found.other_height(lambda _: SHAPE):
        logging.warning(f"{predicted}: the runs seem to go down columns of {height} pixels, not {SHAPE[0]}.")
    wanted = list(table.runs)
    if split:
        wanted = [
            name for name, (where, _) in splits.items() if where == SPELLINGS.get(split.strip().lower())
        ]
        if not wanted:
            raise CloudtracksError(
                f"{truth} has no split {split!r}. Give the data's folder, and train, val or test."
            )
    left_out, scored = [n for n in wanted if n not in names], [n for n in wanted if n in names]
    if split and left_out:
        raise CloudtracksError(f"{predicted} lacks {some(left_out)} of the split {split}.")
    scores = np.array([dice_of(found.masks(names[n]), table.masks(n, grid(n))) for n in scored])
    return Score(
        len(scored),
        float(scores.mean()),
        interval(scores.mean(axis=1), [splits[name][1] if splits else name for name in scored]),
        dict(zip(PATTERNS, scores.mean(axis=0).tolist(), strict=True)),
        float(np.mean([not len(edges) for name in scored for edges in table.runs[name]])),
        left_out,
    )


def interval(values: np.ndarray, groups: Sequence[str]) -> tuple[float, float] | None:
    """95% for the mean, by a bootstrap of whole groups, as two passes over one place see the same clouds."""
    group = np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(group, values), np.bincount(group)
    if len(sums) < _LEAST_GROUPS:
        return None
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_DRAWS))
    low, high = np.percentile([sums[draw].sum() / sizes[draw].sum() for draw in draws], [2.5, 97.5])
    return float(low), float(high)
