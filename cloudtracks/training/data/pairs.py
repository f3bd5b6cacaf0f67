"""Pair each labelme file with its picture, however the folders are arranged."""

import base64
import filecmp
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.detect.labelme import Labels, is_corrected, read_labelme
from cloudtracks.errors import CloudtracksError, some
from cloudtracks.images import SUFFIXES, image_shape, read_image, stem_of
from cloudtracks.splits import SPELLINGS
from cloudtracks.storage.files import replacing
from cloudtracks.training.data.files import File
from cloudtracks.training.data.foreign import foreign_labels, is_mask, labelled_elsewhere
from cloudtracks.training.data.splits import granule_of, whole_of

# In grey levels, at a quarter of the size. labelme embeds some pictures as JPEG.
_SAME_PICTURE = 4


@dataclass(frozen=True)
class Finder:
    """Both kinds of file are listed by stem."""

    pictures: dict[str, list[File]]
    label_files: dict[str, list[File]]
    work: Path

    def image_of(self, file: File, labels: Labels) -> Path:
        image = self._embedded(file, labels) or self._linked(file, labels) or self._likeliest(file, labels)
        return image.resolve()

    def near(self, file: File, labels: Labels) -> list[File]:
        """The pictures with the file's stem, and then those with the stem that it names."""
        stems = dict.fromkeys([stem_of(file.path.stem), stem_of(labels.image_path)])
        return [picture for stem in stems for picture in self.pictures.get(stem, [])]

    def _embedded(self, file: File, labels: Labels) -> Path | None:
        """labelme shows this picture, whatever imagePath says. A file that matches it may be less lossy."""
        if not labels.image_data:
            return None
        others = [*_named(file, labels), *(picture.path for picture in self.near(file, labels))]
        try:
            content = base64.b64decode(labels.image_data)
        except ValueError as error:
            if others:
                return None
            raise CloudtracksError(f"{file.path} has no image: its imageData is not base64.") from error
        for path in others:
            with suppress(OSError):
                if path.stat().st_size == len(content) and path.read_bytes() == content:
                    return path
        image = self.work / "embedded" / hashlib.sha256(content).hexdigest()[:16] / f"{file.path.stem}.png"
        if not image.exists():
            with replacing(image) as partial:
                partial.write_bytes(content)
        if not others:
            return image
        if (shown := _small(image)) is None or not _fits(image, labels):
            return None
        differences = {
            path: cv2.absdiff(small, shown).mean()
            for path in dict.fromkeys(others)
            if (small := _small(path)) is not None and small.shape == shown.shape and _fits(path, labels)
        }
        best = min(differences, key=differences.__getitem__, default=image)
        return best if differences.get(best, 0) < _SAME_PICTURE else image

    def _linked(self, file: File, labels: Labels) -> Path | None:
        """What imagePath leads to, unless it is a mask, or has gone stale as files were renamed."""
        for path in _named(file, labels):
            others = [p.path for p in self.near(file, labels) if p.path.resolve() != path.resolve()]
            if others and is_mask(path) and not all(map(is_mask, others)):
                return None
            stem = stem_of(file.path.stem)
            rivals = [p for p in others if p.stem.casefold() == stem != path.stem.casefold()]
            rivals = [p for p in rivals if _fits(p, labels) and not is_mask(p)]
            if rivals and not _fits(path, labels):
                return None
            if (
                rivals
                and path.stem.casefold() in self.label_files
                and not filecmp.cmp(path, rivals[0], False)
            ):
                raise _ambiguous(file, [labels.image_path, rivals[0].name])
            return path
        return None

    def _likeliest(self, file: File, labels: Labels) -> Path:
        wanted = Path(labels.image_path.casefold())
        near = self.near(file, labels)
        found = [picture for picture in near if not self._belongs_elsewhere(picture, file)]
        if len(found) > 1 or any(
            p.name.name.casefold() != wanted.name or "mask" in str(p.name) for p in found
        ):
            found = [picture for picture in found if not is_mask(picture.path)]
        if not found and near:
            names = some([str(picture.name) for picture in near])
            raise CloudtracksError(
                f"{file.path} has no image: {names} seems to be a mask, or another file's."
            )
        if not found:
            raise CloudtracksError(f"{file.path} has no image: none has its name, and it holds no imageData.")
        if len(found) == 1:
            return found[0].path

        def rank(picture: File) -> tuple[object, ...]:
            return (
                picture.path.stem.casefold() == stem_of(file.path.stem),
                _fits(picture.path, labels),
                picture.path.name.casefold() == wanted.name,
                _shared(picture.name, file.name),
                _shared(picture.name, wanted),
            )

        best = max(ranks := list(map(rank, found)))
        first, *tied = (picture for picture, place in zip(found, ranks, strict=True) if place == best)
        if not all(filecmp.cmp(first.path, picture.path, False) for picture in tied):
            raise _ambiguous(file, [str(picture.name) for picture in (first, *tied)])
        return first.path

    def _belongs_elsewhere(self, picture: File, file: File) -> bool:
        """Whether its folder is another year's or split's, or nearer to other labels by a person."""
        ours, theirs = (
            {SPELLINGS.get(part.lower(), part.lower()) for part in f.name.parent.parts}
            for f in (file, picture)
        )
        if set(map(_kind, ours - theirs)) & set(map(_kind, theirs - ours)):
            return True
        return any(
            _shared(picture.name, rival.name) > _shared(picture.name, file.name) and is_corrected(rival.path)
            for rival in self.label_files.get(picture.path.stem.casefold(), [])
        )


def by_stem(files: Sequence[File]) -> dict[str, list[File]]:
    found = defaultdict(list)
    for file in files:
        found[stem_of(file.path.stem if file.path.suffix.lower() == ".json" else file.path)].append(file)
    return dict(found)


def _named(file: File, labels: Labels) -> list[Path]:
    with suppress(OSError):  # not a possible file name here
        if (path := file.path.parent / labels.image_path).is_file():
            return [path]
    return []


def _shared(one: Path, other: Path) -> int:
    """How many words the folders of two files have in common."""
    first, second = (set(re.findall(r"[^\W_]+", str(path.parent).casefold())) for path in (one, other))
    return len(first & second)


def _kind(folder: str) -> str:
    """The same for folders that hold like things apart, such as 2016 and 2017, or train and val."""
    return "split" if folder in SPELLINGS else re.sub(r"\d+", "0", folder)


def _fits(image: Path, labels: Labels) -> bool:
    with suppress(CloudtracksError):
        return labels.size in (None, image_shape(image))
    return False


def _small(image: Path) -> np.ndarray | None:
    with suppress(CloudtracksError):
        pixels = read_image(image)
        return cv2.resize(
            pixels, [-(-side // 4) for side in pixels.shape[1::-1]], interpolation=cv2.INTER_AREA
        )
    return None


def _ambiguous(file: File, names: list[str]) -> CloudtracksError:
    return CloudtracksError(
        f"{file.path} could label any of {some(names)}. Make its name and imagePath those of the right one."
    )


@dataclass(frozen=True, eq=False)
class Pair:
    """`name` is the label file's, or the image's if it is taken as empty."""

    name: Path
    image: Path
    labels: Labels


def pair_up(files: Sequence[File], work: Path, unlabelled_empty: bool, remarks: list[str]) -> list[Pair]:
    """Each readable label file with its image. What is left out is added to `remarks`."""
    pictures = [f for f in files if f.path.suffix.lower() in SUFFIXES and ".overlay." not in f.path.name]
    label_files = [file for file in files if file.path.suffix.lower() == ".json"]
    finder = Finder(by_stem(pictures), by_stem(label_files), work)
    pairs, read, named = [], set(), set()
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for file, found in zip(label_files, pool.map(partial(_pair, finder), label_files), strict=True):
            if isinstance(found, CloudtracksError):
                remarks.append(f"{str(found).replace(str(file.path), str(file.name))} It is left out.")
                continue
            pairs.append(found)
            read.add(file)
            named |= {found.image.stem.casefold(), stem_of(found.labels.image_path)}
            if found.image.is_relative_to(work.resolve() / "embedded") and finder.near(file, found.labels):
                remarks.append(f"{file.name} holds an image unlike the one of its name, and its own is used.")

    # An image whose label file is broken is not an empty one.
    taken = set(map(whole_of, named | set(finder.label_files)))
    bare = [picture for picture in pictures if whole_of(picture.path.stem.casefold()) not in taken]
    if bare and pairs:
        unread = [f for f in files if f not in read and f.path.suffix.lower() not in SUFFIXES]
        remarks[:0] = foreign_labels(unread)
        elsewhere = labelled_elsewhere(bare, unread) if unlabelled_empty else {}
        if any(granule_of(pair.name.stem) for pair in pairs):  # Then other pictures are figures, not data.
            bare = [p for p in bare if granule_of(p.name.stem) and "mask" not in str(p.name)]
        for picture in filter(elsewhere.__contains__, bare):
            cause = (
                "it is blank or a mask"
                if elsewhere[picture] == picture
                else f"{elsewhere[picture].name} may label it"
            )
            remarks.append(f"{picture.name} is left out, and not taken as empty: {cause}.")
        if bare := [picture for picture in bare if picture not in elsewhere]:
            fate = "taken as having no tracks" if unlabelled_empty else "left out (see --unlabelled-empty)"
            remarks.insert(0, f"{len(bare)} images have no label file, such as {bare[0].name}: {fate}.")
        if unlabelled_empty:
            pairs += [Pair(p.name, p.path.resolve(), Labels([], [], None, "", "", False)) for p in bare]
    return _prefer_ready_halves(pairs)


def _pair(finder: Finder, file: File) -> Pair | CloudtracksError:
    try:
        labels = read_labelme(file.path)
        return Pair(file.name, finder.image_of(file, labels), labels.without_image())
    except CloudtracksError as error:
        return error


def _prefer_ready_halves(pairs: list[Pair]) -> list[Pair]:
    halved = {whole_of(pair.name.stem) for pair in pairs if whole_of(pair.name.stem) != pair.name.stem}
    return [pair for pair in pairs if pair.name.stem not in halved]
