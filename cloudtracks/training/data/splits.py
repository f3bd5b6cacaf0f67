"""Divide examples 70/20/10 into training, validation and test sets."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import stem_of
from cloudtracks.training.data.examples import SPLITS, Example, Split
from cloudtracks.training.data.files import File
from cloudtracks.training.data.names import day_of, whole_of
from cloudtracks.training.data.tables import opened_table, unpacked_name

type Splitting = Literal["auto", "paper", "day"]

_SHARES = np.array([0.7, 0.2, 0.1])
SPELLINGS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def assign_splits(
    examples: Sequence[Example],
    files: Sequence[File],
    splitting: Splitting,
    unchecked: Collection[str],
    remarks: list[str],
) -> tuple[list[Example], str]:
    """The examples with their splits, and how those were made, in words.

    Those named in `unchecked` are never held out, and are dropped if their group is.
    """
    stems = [Path(example.name).name for example in examples]
    true = [example.name not in unchecked for example in examples]
    given = _given(examples, files, remarks) if splitting != "day" else [None] * len(examples)
    if all(given) and "train" in given and len(set(given)) > 1:
        splits, how = [split or "train" for split in given], "as given with the data"
    else:
        if any(given) and not all(given):
            remarks.append(
                f"The data's own splits leave out {given.count(None)} images, so they are not used."
            )
        days, wholes = [day_of(s) or whole_of(s) for s in stems], [whole_of(e.name) for e in examples]
        if splitting == "paper":
            groups, how = [example.name for example in examples], "at random by half image, as in the paper"
        elif any(map(day_of, stems)) and (
            splitting == "day" or len(set(compress(days, true))) >= len(SPLITS)
        ):
            groups, how = days, "grouped by day"
        else:
            groups, how = wholes, "grouped by image"
        true_groups = list(compress(groups, true))
        dealt = dict(zip(true_groups, deal(true_groups), strict=True))
        splits = [dealt.get(group, "train") for group in groups]
    placed = [e.model_copy(update={"split": split}) for e, split in zip(examples, splits, strict=True)]
    return [e for e in placed if e.split == "train" or e.name not in unchecked], how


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


def _given(examples: Sequence[Example], files: Sequence[File], remarks: list[str]) -> list[Split | None]:
    """From a folder such as val/, or a list such as val.txt or val.csv that names images anywhere in it."""
    listed: dict[str, Split] = {}
    for file in files:
        title = Path(unpacked_name(file.path))
        words = set(re.split(r"[\W_]+", title.stem)) & set(SPELLINGS)
        if len(words) == 1 and title.suffix in (".txt", ".csv"):
            try:
                with opened_table(file.path) as table:
                    names = re.split(r"""[\r\n\t,;"'/\\]+""", table.read())
            except CloudtracksError as error:
                remarks.append(f"{error} Its split is not used.")
                continue
            for name in names:
                stem = re.sub(r"\.(json|npy)$", "", stem_of(name.strip()))
                listed[stem] = SPELLINGS[min(words)]

    def split_of(name: Path) -> Split | None:
        folders = (SPELLINGS[part.lower()] for part in name.parts[-2::-1] if part.lower() in SPELLINGS)
        stem = name.name.casefold()
        return next(folders, None) or listed.get(stem) or listed.get(whole_of(stem))

    return [split_of(Path(example.name)) for example in examples]
