"""The training, validation and test sets: their names, and how groups of images are dealt to them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

type Split = Literal["train", "validation", "test"]

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
SPELLINGS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SHARES = np.array([0.7, 0.2, 0.1])


def deal(groups: Sequence[str]) -> list[Split]:
    """Give each group, in a fixed random order, to the split that has the least of its share so far."""
    sizes = Counter(groups)
    if len(sizes) < len(SPLITS):
        return ["train"] * len(groups)
    filled, chosen = np.zeros(len(SPLITS)), {}
    for group in np.random.default_rng(0).permutation(sorted(sizes)).tolist():
        index = int(np.argmin(filled / _SHARES))
        filled[index] += sizes[group]
        chosen[group] = SPLITS[index]
    return [chosen[group] for group in groups]
