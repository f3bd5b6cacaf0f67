"""A folder in Kaggle's layout: train.csv, train_images/, and perhaps splits.csv and test_images/."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from cloudtracks.errors import CloudtracksError, some
from cloudtracks.images import MAX_PIXELS, image_shape, pictures_in, stem_of
from cloudtracks.patterns.masks import Shape
from cloudtracks.patterns.tables import Grid, MaskTable, check_not_predicted, read_masks, read_splits
from cloudtracks.splits import Split, deal
from cloudtracks.storage.tables import unpacked_name


@dataclass(frozen=True)
class KaggleFolder:
    path: Path
    mask_size: Shape | None = None

    @cached_property
    def table_file(self) -> Path:
        return self._needed("train.csv")

    @cached_property
    def splits_file(self) -> Path | None:
        return self._find("splits.csv")

    @cached_property
    def table(self) -> MaskTable:
        check_not_predicted(self.table_file)
        return read_masks(self.table_file)

    @cached_property
    def images(self) -> dict[str, Path]:
        """The file of each labelled image. Its suffix may have changed when it was resized."""
        folder = self._needed("train_images")
        files = {path.name: path for path in pictures_in(folder)}
        found = matched(self.table.runs, files)
        if missing := [name for name in self.table.runs if name not in found]:
            raise CloudtracksError(f"{folder} lacks {some(missing)}, which {self.table_file.name} labels.")
        if twice := [f"{name} and {other}" for name, other in doubled(found).items()]:
            raise CloudtracksError(f"{self.table_file} labels one image under two names: {some(twice)}.")
        return {name: files[match] for name, match in found.items()}

    def unlabelled(self) -> list[Path]:
        """Without any that is labelled too, as it may be held out."""
        files = pictures_in(self._needed("test_images"))
        labelled = matched((path.name for path in files), self.table.runs)
        return [path for path in files if path.name not in labelled]

    @cached_property
    def grid(self) -> Grid:
        if size := self.mask_size:
            return lambda _: size
        own = cache(lambda name: image_shape(self.images[name]))
        return self.table.grid(own if self._find("train_images") else None)

    @cached_property
    def splits(self) -> dict[str, tuple[Split, str]]:
        """Each labelled image's split and group: as given, or dealt at random."""
        names = list(self.table.runs)
        if not self.splits_file:
            return {name: (split, name) for name, split in zip(names, deal(names), strict=True)}
        given = read_splits(self.splits_file)
        found = matched(names, given)
        if missing := [name for name in names if name not in found]:
            raise CloudtracksError(f"{self.splits_file} gives no split for {some(missing)}.")
        return {name: given[found[name]] for name in names}

    def _find(self, name: str) -> Path | None:
        if not self.path.is_dir():
            raise CloudtracksError(f"{self.path} is not a folder. Give the one that holds train.csv.")
        return next((path for path in sorted(self.path.iterdir()) if _title(path) == name), None)

    def _needed(self, name: str) -> Path:
        if not (path := self._find(name)):
            raise CloudtracksError(f"{self.path} has no {name}. See Kaggle's layout in docs/patterns.md.")
        return path


def _title(path: Path) -> str:
    """A table may be compressed, but a zip of pictures is not their folder."""
    return name if (name := unpacked_name(path)).endswith(".csv") else path.name.lower()


def matched(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Each name that is known, as it is or by its stem, with its spelling there."""
    by_stem = {stem_of(name): name for name in known}
    pairs = ((name, name if name in known else by_stem.get(stem_of(name))) for name in names)
    return {name: match for name, match in pairs if match}


def doubled(matches: dict[str, str]) -> dict[str, str]:
    """Each name that has the same match as a later one, with that later name."""
    last = {match: name for name, match in matches.items()}
    return {name: last[match] for name, match in matches.items() if last[match] != name}


def parse_size(text: str) -> Shape:
    """Rows and columns, from a width and height like 2100x1400."""
    match = re.fullmatch(r"\s*([1-9]\d{0,5})\s*[xX\u00d7, ]\s*([1-9]\d{0,5})\s*", text)
    if not match or int(match[1]) * int(match[2]) > MAX_PIXELS:
        raise CloudtracksError(f"{text!r} is not an image size. Give the width and height, like 2100x1400.")
    return int(match[2]), int(match[1])
