"""Put each example in a split: as the data says, or by the day and the granule in its name."""

import re
from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import stem_of
from cloudtracks.modis.names import GranuleName
from cloudtracks.splits import SPELLINGS, SPLITS, Split, deal
from cloudtracks.storage.tables import opened_table, unpacked_name
from cloudtracks.training.data.examples import Example
from cloudtracks.training.data.files import File
from cloudtracks.training.settings import Splitting

_RELEASE = re.compile(r"(m[oy]d)(\d{7}\.\d{4})", re.IGNORECASE)
_HALF = re.compile(r"_crop_\d+$")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_]?([01]\d)[-_]?([0-3]\d)(?!\d)")


def granule_of(stem: str) -> GranuleName | None:
    """Read the release's names, such as mod2002121.1920D, and NASA's."""
    match = _RELEASE.match(stem)
    return GranuleName.parse(f"{match[1]}021KM.A{match[2]}" if match else stem)


def whole_of(stem: str) -> str:
    """The stem of the image that a ready half was cut from, or else the stem itself."""
    return _HALF.sub("", stem)


def day_of(stem: str) -> str | None:
    if granule := granule_of(stem):
        return f"{granule.start:%Y%m%d}"
    return "".join(match.groups()) if (match := _DATE.search(stem)) else None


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
