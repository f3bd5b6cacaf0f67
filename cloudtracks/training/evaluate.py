"""Score the tracks in one set of pictures against those in another, from labelme files or masks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudtracks import lines
from cloudtracks.detect.labelme import Labels, NotLabelme, read_labelme
from cloudtracks.detect.tiles import HALF, Box, cut
from cloudtracks.errors import CloudtracksError, some
from cloudtracks.images import SUFFIXES
from cloudtracks.training.agreement import SIDES, Agreement, Row, Side, Tally
from cloudtracks.training.data.examples import HOW_TO_CHECK, Track, crop, draw_mask, sort_shapes, track_labels
from cloudtracks.training.data.files import visible_files
from cloudtracks.training.data.foreign import foreign_labels
from cloudtracks.training.data.masks import by_picture, has_masks, read_mask, tracks_in
from cloudtracks.training.metrics import Comparison, Scores, compare, covered_shares, summarise, to_text

# A mask has no labels. It is read when its turn comes.
type _File = tuple[Path, Labels | None]


@dataclass(frozen=True)
class Evaluation:
    """How well predicted tracks match true ones.

    Attributes:
        scores: Percentages, such as `paper_iou` and `track_f1`, and `count_mae` in tracks per image. A score
            with nothing to measure is None. Only pictures have them.
        images: How many images were scored. A whole granule counts as two, its halves. For a catalogue, it
            is the number of granules.
        remarks: What was left out or was odd.
        tracks: Precision and recall by track, and the tracks that only one side has.
    """

    scores: Scores
    images: int
    remarks: list[str]
    tracks: Agreement

    def text(self) -> str:
        title = (
            f"Images: {self.images}\n{to_text(self.scores)}" if self.scores else f"Granules: {self.images}"
        )
        return f"{title}\n\n{self.tracks}"

    def __repr__(self) -> str:
        return "\n".join([self.text(), *(f"Warning: {remark}" for remark in self.remarks)])


def evaluate(truth: Path | str, predicted: Path | str, labels: Sequence[str] = ()) -> Evaluation:
    """Score the tracks in pictures against true ones. It needs no extra.

    Args:
        truth: A folder of labelme files or of mask pictures, or one such file. Uncorrected model output is
            not scored.
        predicted: The same, with the same names. Every true file needs one, because a missing file does not
            mean "no tracks".
        labels: The labels that mean a track, besides "shiptrack".

    Returns:
        The CloudTracks paper's scores and ours.

    Example:
        ```python
        from cloudtracks.training.evaluate import evaluate

        print(evaluate("corrected", "found").scores["track_f1"])
        ```
    """
    places, remarks = (Path(truth), Path(predicted)), list[str]()
    true_files, predicted_files = _named_alike(places, remarks)
    if unchecked := [name for name, (_, file) in true_files.items() if file and file.unchecked]:
        names = some([true_files.pop(name)[0].name for name in unchecked])
        cause = (
            f"Uncorrected model output is not truth, so it is not scored: {names} in {truth}. {HOW_TO_CHECK}"
        )
        if not true_files:
            raise CloudtracksError(cause)
        remarks.append(cause)
    if missing := [path for name, (path, _) in true_files.items() if name not in predicted_files]:
        raise CloudtracksError(
            f"{predicted} lacks {missing[0].name} ({len(missing)} of {len(true_files)} files are missing). "
            "An image with no tracks needs a file with no shapes, or a black mask."
        )
    remarks += [
        f"{path} has no true file."
        for name, (path, _) in predicted_files.items()
        if name not in true_files and name not in unchecked
    ]
    wanted = [
        track_labels((shape for _, file in files.values() if file for shape in file.shapes), place, labels)
        for files, place in zip((true_files, predicted_files), places, strict=True)
    ]
    images, tally = [], Tally()
    for name, true in true_files.items():
        for image, rows in _compare([true, predicted_files[name]], wanted, bool(labels), remarks):
            images.append(image)
            tally.add(name, (image.true_count, image.predicted_lines), rows)
    if not images:
        raise CloudtracksError(remarks[-1])
    return Evaluation(summarise(images), len(images), remarks, tally.agreement("picture"))


def _named_alike(places: Sequence[Path], remarks: list[str]) -> list[dict[str, _File]]:
    """Each side's files, by the name that pairs them."""
    sides = [_read(place, remarks) for place in places]
    if not any(place.is_dir() for place in places):
        return [{"": files[0]} for files in sides]
    if all(files[0][1] for files in sides):
        return [{path.stem.casefold(): (path, file) for path, file in files} for files in sides]
    return [
        {name: (path, files[path]) for name, path in by_picture(list(files), side).items()}
        for files, side in zip(map(dict, sides), SIDES, strict=True)
    ]


def _read(place: Path, remarks: list[str]) -> list[_File]:
    """Its labelme files or, if it has none, its pictures."""
    if not place.exists():
        raise CloudtracksError(f"{place} does not exist. Give a folder of labelme files or of masks.")
    if not place.is_dir():
        return [(place, None if place.suffix.lower() in SUFFIXES else read_labelme(place).without_image())]
    found: dict[str, _File] = {}
    others, files = [], list(visible_files(place))
    for path in (file.path for file in files if file.path.suffix.lower() == ".json"):
        try:
            entry = path, read_labelme(path).without_image()
        except NotLabelme as error:
            others.append(str(error))
            continue
        if (first := found.setdefault(path.stem.casefold(), entry)) is not entry:
            raise CloudtracksError(f"{first[0]} and {path} have the same name. Give one of their folders.")
    if found:
        remarks += others
        return list(found.values())
    pictures = [file.path for file in files if file.path.suffix.lower() in SUFFIXES]
    foreign = foreign_labels([file for file in files if file.path.suffix.lower() not in SUFFIXES])
    if not (pictures and has_masks(pictures)):
        causes = foreign + others
        raise CloudtracksError(" ".join([f"{place} holds no labelme (.json) files or masks.", *causes[:1]]))
    return [(path, None) for path in pictures]


def _compare(
    files: list[_File], wanted: list[set[str]], chosen: bool, remarks: list[str]
) -> Iterator[tuple[Comparison, list[Row]]]:
    """Each piece of one picture, and the tracks there that only one side has."""
    masks = [None if file else read_mask(path) for path, file in files]
    sizes = {file.size for _, file in files if file and file.size}
    sizes |= {(mask.shape[0], mask.shape[1]) for mask in masks if mask is not None}
    if len(sizes) != 1:
        cause = "give different sizes" if sizes else "both lack imageHeight and imageWidth"
        listed = " and ".join(f"{width} x {height}" for height, width in sorted(sizes))
        raise CloudtracksError(f"{files[0][0]} and {files[1][0]} {cause}{f': {listed}' if sizes else ''}.")
    (size,) = sizes
    sides: list[list[Track]] = []
    for (path, file), mask, labels in zip(files, masks, wanted, strict=True):
        if not file:
            assert mask is not None
            sides.append(tracks_in(mask))
            continue
        shapes = sort_shapes(file, labels, size, chosen)
        if shapes.doubt and not sides:  # A prediction that cannot be used is a miss, but truth must be whole.
            remarks.append(f"{path} is not scored, as its tracks are not all known: {shapes.doubt}.")
            return
        remarks += [f"{path}: {remark}." for remark in shapes.remarks]
        sides.append(shapes.tracks)
    is_granule = size[1] == HALF[1] and 2030 <= size[0] <= 2040
    for box in cut(size) if is_granule else [Box(0, size[0], 0, size[1])]:
        cropped = [crop(tracks, box) for tracks in sides]
        drawn = [
            draw_mask(tracks, box.shape) if mask is None else mask[box.slices]
            for tracks, mask in zip(cropped, masks, strict=True)
        ]
        points = [[track.inside(box.shape) for track in tracks] for tracks in cropped]
        image = compare(drawn[0], drawn[1], points[0], points[1])
        rows = [
            row
            for own, side in enumerate(SIDES)
            for row in _unpaired(side, files[own][0], box, points[own], image.pairs[:, own], points[1 - own])
        ]
        yield image, rows


def _unpaired(
    side: Side, path: Path, box: Box, own: list[np.ndarray], paired: np.ndarray, others: list[np.ndarray]
) -> Iterator[Row]:
    alone = [own[number] for number in np.setdiff1d(np.arange(len(own)), paired)]
    for points, share in zip(alone, covered_shares(alone, others).tolist(), strict=True):
        x, y = (points[len(points) // 2] + (box.left, box.top)).round(1).tolist()
        place = {"x": x, "y": y, "length_px": round(lines.length(points), 1)}
        yield {"side": side, "source": path.name, **place, "covered": round(share, 2)}
