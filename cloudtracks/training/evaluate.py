"""Score one folder of labelme files against another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloudtracks.detect.labelme import Labels, NotLabelme, read_labelme
from cloudtracks.detect.tiles import HALF, Box, cut
from cloudtracks.errors import CloudtracksError, some
from cloudtracks.training.data.examples import HOW_TO_CHECK, Track, crop, draw_mask, sort_shapes, track_labels
from cloudtracks.training.data.files import visible_files
from cloudtracks.training.data.foreign import foreign_labels
from cloudtracks.training.metrics import Comparison, Scores, compare, summarise, to_text


@dataclass(frozen=True)
class Evaluation:
    """How well predicted tracks match true ones.

    Attributes:
        scores: Percentages, such as `paper_iou` and `track_f1`, and `count_mae` in tracks per image. A score
            with nothing to measure is None.
        images: How many images were scored. A whole granule counts as two, its halves.
        remarks: What was left out or was odd.
    """

    scores: Scores
    images: int
    remarks: list[str]

    def __repr__(self) -> str:
        warnings = (f"Warning: {remark}" for remark in self.remarks)
        return "\n".join([f"Images: {self.images}", to_text(self.scores), *warnings])


def evaluate(truth: Path | str, predicted: Path | str, labels: Sequence[str] = ()) -> Evaluation:
    """Score predicted tracks against true ones, as `cloudtracks evaluate` does. It needs no extra.

    Args:
        truth: A folder of labelme files. Uncorrected model output among them is not scored.
        predicted: A folder of labelme files with the same names. Every true file needs one, because a
            missing file does not mean "no tracks".
        labels: The labels that mean a track, besides "shiptrack".

    Returns:
        The CloudTracks paper's scores and ours.

    Example:
        ```python
        from cloudtracks.training.evaluate import evaluate

        print(evaluate("corrected", "found").scores["track_f1"])
        ```
    """
    truth, predicted = Path(truth), Path(predicted)
    remarks: list[str] = []
    true_files, predicted_files = (_read(folder, remarks) for folder in (truth, predicted))
    if unchecked := [stem for stem, (_, file) in true_files.items() if file.unchecked]:
        names = some([true_files.pop(stem)[0].name for stem in unchecked])
        cause = (
            f"Uncorrected model output is not truth, so it is not scored: {names} in {truth}. {HOW_TO_CHECK}"
        )
        if not true_files:
            raise CloudtracksError(cause)
        remarks.append(cause)
    if missing := [path for stem, (path, _) in true_files.items() if stem not in predicted_files]:
        raise CloudtracksError(
            f"{predicted} lacks {missing[0].name} ({len(missing)} of {len(true_files)} files are missing). "
            "An image with no tracks needs a file with no shapes."
        )
    remarks += [
        f"{path} has no true file."
        for stem, (path, _) in predicted_files.items()
        if stem not in true_files and stem not in unchecked
    ]
    wanted = [
        track_labels((shape for _, file in files.values() for shape in file.shapes), folder, labels)
        for files, folder in ((true_files, truth), (predicted_files, predicted))
    ]
    images = [
        comparison
        for stem, true in true_files.items()
        for comparison in _compare([true, predicted_files[stem]], wanted, bool(labels), remarks)
    ]
    if not images:
        raise CloudtracksError(remarks[-1])
    return Evaluation(summarise(images), len(images), remarks)


def _read(folder: Path, remarks: list[str]) -> dict[str, tuple[Path, Labels]]:
    if not folder.is_dir():
        raise CloudtracksError(f"{folder} is not a folder. Give a folder of labelme files.")
    found: dict[str, tuple[Path, Labels]] = {}
    others, files = [], list(visible_files(folder))
    for path in (file.path for file in files if file.path.suffix.lower() == ".json"):
        try:
            entry = path, read_labelme(path).without_image()
        except NotLabelme as error:
            others.append(str(error))
            continue
        if (first := found.setdefault(path.stem.casefold(), entry)) is not entry:
            raise CloudtracksError(f"{first[0]} and {path} have the same name. Give one of their folders.")
    if not found:
        causes = foreign_labels(files) + others
        raise CloudtracksError(" ".join([f"{folder} holds no labelme (.json) files.", *causes[:1]]))
    remarks += others
    return found


def _compare(
    files: list[tuple[Path, Labels]], wanted: list[set[str]], chosen: bool, remarks: list[str]
) -> Iterator[Comparison]:
    sizes = {file.size for _, file in files if file.size}
    if len(sizes) != 1:
        cause = "give different sizes in" if sizes else "both lack"
        raise CloudtracksError(f"{files[0][0]} and {files[1][0]} {cause} imageHeight and imageWidth.")
    (size,) = sizes
    sides: list[list[Track]] = []
    for (path, file), labels in zip(files, wanted, strict=True):
        shapes = sort_shapes(file, labels, size, chosen)
        if shapes.doubt and not sides:  # A prediction that cannot be used is a miss, but truth must be whole.
            remarks.append(f"{path} is not scored, as its tracks are not all known: {shapes.doubt}.")
            return
        remarks += [f"{path}: {remark}." for remark in shapes.remarks]
        sides.append(shapes.tracks)
    is_granule = size[1] == HALF[1] and 2030 <= size[0] <= 2040
    for box in cut(size) if is_granule else [Box(0, size[0], 0, size[1])]:
        true, predicted = (crop(tracks, box) for tracks in sides)
        yield compare(
            draw_mask(true, box.shape),
            draw_mask(predicted, box.shape),
            [track.inside(box.shape) for track in true],
            [track.inside(box.shape) for track in predicted],
        )
