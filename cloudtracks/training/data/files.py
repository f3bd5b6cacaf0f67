"""Find labelme files and their images, however the folders are arranged."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudtracks.atomic import replacing
from cloudtracks.detect.labelme import Labels, read_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.data.names import granule_of, whole_of
from cloudtracks.training.data.unpack import unpack

_PICTURES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
_NESTING = 2


@dataclass(frozen=True)
class File:
    """`name` is the path as the user knows it: from the folder or the archive that they gave."""

    path: Path
    name: Path


@dataclass(frozen=True, eq=False)
class Pair:
    """`name` is the label file's, or the image's if it is taken as empty."""

    name: Path
    image: Path
    labels: Labels


def visible_files(folder: Path, skip: Sequence[Path] = ()) -> Iterator[File]:
    """Without hidden files, the copies that macOS adds to archives, and the folders in `skip`."""
    seen = {path.resolve() for path in skip}
    for parent, folders, names in folder.walk(follow_symlinks=True):
        seen.add(parent.resolve())
        folders[:] = sorted(
            f for f in folders if f[0] != "." and f != "__MACOSX" and (parent / f).resolve() not in seen
        )
        yield from (File(parent / n, (parent / n).relative_to(folder)) for n in sorted(names) if n[0] != ".")


def gather(source: Path, work: Path, skip: Sequence[Path] = (), depth: int = 0) -> list[File]:
    """The files of a folder or a zip. Archives in a folder are opened unless it has labelled images."""
    if not source.exists():
        raise CloudtracksError(f"{source} does not exist. Give a folder or a zip of labelme files.")
    files = list(visible_files(source if source.is_dir() else unpack(source, work / "unpacked"), skip))
    labelled = {file.path.stem for file in files if file.path.suffix.lower() == ".json"}
    paired = any(file.path.stem in labelled for file in files if file.path.suffix.lower() in _PICTURES)
    if depth < _NESTING and not paired:
        for archive in [file for file in files if file.path.suffix.lower() == ".zip"]:
            inner = gather(archive.path, work, (), depth + 1)
            files += [File(file.path, archive.name.with_suffix("") / file.name) for file in inner]
    return files


def pair_up(files: Sequence[File], work: Path, unlabelled_empty: bool, remarks: list[str]) -> list[Pair]:
    """Each readable label file with its image. What is left out is added to `remarks`."""
    pictures = [f for f in files if f.path.suffix.lower() in _PICTURES and ".overlay." not in f.path.name]
    by_stem = defaultdict(list)
    for picture in pictures:
        by_stem[picture.path.stem.casefold()].append(picture.path)
    pairs, label_files = [], [file for file in files if file.path.suffix.lower() == ".json"]
    for file in label_files:
        try:
            labels = read_labelme(file.path)
            image = _image_of(file.path, labels, by_stem, work)
            pairs.append(Pair(file.name, image.resolve(), labels.without_image()))
        except CloudtracksError as error:
            remarks.append(f"{str(error).replace(str(file.path), str(file.name))} It is left out.")

    # An image whose label file is broken is not an empty one.
    taken = {
        whole_of(path.stem.casefold()) for path in (*(f.path for f in label_files), *(p.image for p in pairs))
    }
    bare = [picture for picture in pictures if whole_of(picture.path.stem.casefold()) not in taken]
    if any(granule_of(pair.name.stem) for pair in pairs):  # Then other pictures are figures, not data.
        bare = [
            picture for picture in bare if granule_of(picture.name.stem) and "mask" not in str(picture.name)
        ]
    if bare and pairs:
        fate = "taken as having no tracks" if unlabelled_empty else "left out (see --unlabelled-empty)"
        remarks.insert(0, f"{len(bare)} images have no label file, such as {bare[0].name}: {fate}.")
        if unlabelled_empty:
            pairs += [Pair(p.name, p.path.resolve(), Labels([], [], None, "", "", False)) for p in bare]
    return _prefer_ready_halves(pairs)


def _image_of(path: Path, labels: Labels, by_stem: dict[str, list[Path]], work: Path) -> Path:
    """The image of the same stem comes first, as imagePath goes stale when files are renamed."""
    named = path.parent / labels.image_path
    stems = path.stem.casefold(), named.stem.casefold()
    try:
        linked = named.is_file()
    except OSError:  # not a possible file name here
        linked = False
    if linked and (stems[0] == stems[1] or not by_stem.get(stems[0])):
        return named
    if candidates := by_stem.get(stems[0]) or (not labels.image_data and by_stem.get(stems[1])):
        return max(
            candidates, key=lambda c: ("mask" not in c.parent.name, len(set(c.parents) & set(path.parents)))
        )
    if not labels.image_data:
        raise CloudtracksError(f"{path} has no image: none has its name, and it holds no imageData.")
    try:
        content = base64.b64decode(labels.image_data)
    except ValueError as error:
        raise CloudtracksError(f"{path} has no image: its imageData is not base64.") from error
    image = work / "embedded" / hashlib.sha256(content).hexdigest()[:16] / f"{path.stem}.png"
    if not image.exists():
        with replacing(image) as partial:
            partial.write_bytes(content)
    return image


def _prefer_ready_halves(pairs: list[Pair]) -> list[Pair]:
    halved = {whole_of(pair.name.stem) for pair in pairs if whole_of(pair.name.stem) != pair.name.stem}
    return [pair for pair in pairs if pair.name.stem not in halved]
