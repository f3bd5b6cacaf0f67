"""Divide examples 70/20/10 into training, validation and test sets."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from cloudtracks.training.data.examples import SPLITS, Example, Split
from cloudtracks.training.data.files import File
from cloudtracks.training.data.names import day_of, whole_of

type Splitting = Literal["auto", "paper", "day"]

_SHARES = np.array([0.7, 0.2, 0.1])
SPELLINGS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def assign_splits(
    examples: Sequence[Example], files: Sequence[File], splitting: Splitting, remarks: list[str]
) -> tuple[list[Example], str]:
    """The examples with their splits, and how those were made, in words."""
    stems = [Path(example.name).name for example in examples]
    given = _given(examples, files)
    if splitting != "day" and all(given) and "train" in given and len(set(given)) > 1:
        splits, how = [split or "train" for split in given], "as given with the data"
    else:
        if splitting != "day" and any(given) and not all(given):
            remarks.append(
                f"The data's own splits leave out {given.count(None)} images, so they are not used."
            )
        days, wholes = [day_of(s) or whole_of(s) for s in stems], [whole_of(e.name) for e in examples]
        if splitting == "paper":
            groups, how = [example.name for example in examples], "at random by half image, as in the paper"
        elif any(map(day_of, stems)) and (splitting == "day" or len(set(days)) >= len(SPLITS)):
            groups, how = days, "grouped by day"
        else:
            groups, how = wholes, "grouped by image"
        splits = deal(groups)
    return [e.model_copy(update={"split": split}) for e, split in zip(examples, splits, strict=True)], how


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


def _given(examples: Sequence[Example], files: Sequence[File]) -> list[Split | None]:
    """From a folder such as val/, or a list such as val.txt or val.csv that names images anywhere in it."""
    listed: dict[str, Split] = {}
    for file in files:
        words = set(re.split(r"[\W_]+", file.path.stem.lower())) & set(SPELLINGS)
        if len(words) == 1 and file.path.suffix.lower() in (".txt", ".csv"):
            text = file.path.read_text(encoding="utf-8-sig", errors="replace")
            for name in re.split(r"""[\r\n\t,;"'/\\]+""", text):
                stem = re.sub(r"\.(png|jpe?g|tiff?|json|npy)$", "", name.strip().casefold())
                listed[stem] = SPELLINGS[min(words)]

    def split_of(name: Path) -> Split | None:
        folders = (SPELLINGS[part.lower()] for part in name.parts[-2::-1] if part.lower() in SPELLINGS)
        stem = name.name.casefold()
        return next(folders, None) or listed.get(stem) or listed.get(whole_of(stem))

    return [split_of(Path(example.name)) for example in examples]
