"""Pair each labelme file with its picture, however the folders are arranged."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cloudtracks.detect.labelme import Labels, read_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import SUFFIXES, stem_of
from cloudtracks.training.data.files import File
from cloudtracks.training.data.finder import Finder, by_stem
from cloudtracks.training.data.foreign import foreign_labels, labelled_elsewhere
from cloudtracks.training.data.names import granule_of, whole_of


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
