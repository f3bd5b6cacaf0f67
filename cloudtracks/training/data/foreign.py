"""Labels in forms that are not read. They are named, and their pictures are never taken as empty."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import SUFFIXES, read_image
from cloudtracks.training.data.files import File

# A suffix, and what the first part of such a file holds.
_FORMS = {
    "CVAT": (".xml", r"<annotations[\s>]"),
    "Pascal VOC or LabelMe XML": (".xml", r"<annotation[\s>]"),
    "COCO": (".json", r'"(images|categories)"\s*:\s*\[\s*\{'),
    "Label Studio": (".json", r'"from_name"'),
    "VIA": (".json", r'"(shape_attributes|_via_settings)"'),
    "GeoJSON": (".geojson", r'"Feature'),
    "YOLO": (".txt", r"\A\d+( [01]\.\d+){4,}"),
}
_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
# These place a picture, or describe it, and mark nothing in it.
_SIDECARS = (".pgw", ".jgw", ".tfw", ".wld", ".prj", ".aux.xml", ".ovr", ".xmp", ".hdf", ".nc")
_FILE_NAME = r'(?<=["\\/>])([^"\\/<>]+)\.\w{3,4}["<]'
_MASK_WORD = re.compile(r"[\W_]*(masks?|labels?|gt|seg|truth)[\W_]*")


def foreign_labels(files: Sequence[File]) -> list[str]:
    """A sentence for each kind of file that may hold labels that were not read."""
    found: dict[str, str] = {}
    for file in files:
        suffix = file.path.suffix.lower()
        if suffix in _ARCHIVES:
            found.setdefault("packed", f"Unpack {file.name} yourself.")
        elif suffix in SUFFIXES and "mask" in str(file.name).lower():
            found.setdefault("mask", f"Mask pictures, such as {file.name}, are not read as labels.")
        for form, (wanted, pattern) in _FORMS.items():
            if suffix == wanted and form not in found and re.search(pattern, _text(file.path, 1 << 16)):
                found[form] = f"{file.name} has {form} labels, which are not read. Convert them to labelme."
    return [found[form] for form in sorted(found, key=str.islower)]


def labelled_elsewhere(pictures: Sequence[File], unread: Sequence[File]) -> dict[File, File]:
    """Each picture that is a mask, has one, shares its name with an unread file or is named in one."""
    by_stem: dict[str, File] = {}
    for file in unread:
        name = file.path.name.casefold()
        if not name.endswith(_SIDECARS):
            for stem in (file.path.stem.casefold(), Path(file.path.stem).stem.casefold()):
                by_stem[stem] = file
            if name.endswith((".xml", ".json", ".geojson", ".jsonl", ".ndjson")):
                by_stem |= dict.fromkeys(re.findall(_FILE_NAME, _text(file.path).casefold()), file)
    masks = {picture: picture for picture in pictures if is_mask(picture.path)}
    by_stem |= {_bare_stem(mask.path): mask for mask in masks}
    stems = {picture: (picture.path.stem.casefold(), _bare_stem(picture.path)) for picture in pictures}
    return {p: by_stem[stem] for p in pictures for stem in stems[p] if stem in by_stem} | masks


def is_mask(path: Path) -> bool:
    """Whether a picture is nearly all black or white, or has only a few colours on such a ground."""
    try:
        pixels = read_image(path)[::3, ::3]
    except CloudtracksError:
        return False
    colours, counts = np.unique(pixels @ np.array([1 << 16, 1 << 8, 1]), return_counts=True)
    plain = len(counts) <= 8 or counts.max() > 0.9 * counts.sum()
    return bool(plain and colours[counts.argmax()] in (0, 0xFFFFFF))


def _bare_stem(path: Path) -> str:
    return re.sub(r"[\W_]*(image|img)$", "", _MASK_WORD.sub("", path.stem.casefold()))


def _text(path: Path, most: int = -1) -> str:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(most)
    except OSError:
        return ""
