"""Find tracks in composite pictures, which have no geolocation and so no land mask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.gaps import fill_holes, keep_valid, large_gaps
from cloudtracks.detect.labelme import check_uncorrected, write_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, encode_image, find_pictures, is_marked, read_image, write_image
from cloudtracks.lines import Line

_COLOURS = [(0, 0, 0), (0, 40, 220), (200, 0, 0), (130, 0, 160), (0, 105, 60), (120, 60, 0)]
_WHITE = (255, 255, 255)


def draw_overlay(image: np.ndarray, found: Sequence[lines.Line], caption: str = "") -> np.ndarray:
    """Outline each track, so that it stays visible inside, and number it. A dot marks a known head."""
    picture = image.copy()
    for index, line in enumerate(found):
        colour, points = _COLOURS[index % len(_COLOURS)], lines.resample(line.points, 4)
        side = 7 * lines.tangents(points)[:, ::-1] * (-1, 1)
        outline = np.rint(16 * np.concatenate([points + side, (points - side)[::-1]])).astype(np.int32)
        cv2.polylines(picture, [outline], True, _WHITE, 2, cv2.LINE_AA, shift=4)
        cv2.polylines(picture, [outline], True, colour, 1, cv2.LINE_AA, shift=4)
        x, y = np.rint(points[0]).astype(int).tolist()
        if line.head_known:
            cv2.circle(picture, (x, y), 4, colour, -1, cv2.LINE_AA)
        _label(picture, str(index + 1), (x + 10, y - 8), colour, 0.45)
    if caption:
        _label(picture, caption, (8, 26), (0, 0, 0), 0.8)
    return picture


def _label(picture: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, ...], size: float) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    x, y = max(2, min(at[0], picture.shape[1] - width - 2)), max(height + 2, at[1])
    cv2.rectangle(picture, (x - 2, y - height - 1), (x + width + 2, y + 4), _WHITE, -1)
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)


def find_tracks(image: np.ndarray, detector: Detector) -> list[Line]:
    """Find the ship tracks in one composite picture.

    Args:
        image: A (rows, columns, 3) uint8 RGB composite, made with the model's recipe. Gaps in the data are
            black. No land is masked, because a picture does not say where it lies.
        detector: A model from `load_detector`.

    Returns:
        One line for each track. Its `points` are (x, y) in pixels, with the likelier head first. Its `score`,
        from 0 to 1, is the probability that it is a track, if the model has been calibrated.

    Example:
        ```python
        from cloudtracks import Bundle, find_tracks, load_detector, read_image

        detector = load_detector(Bundle.open())
        for line in find_tracks(read_image("scene.png"), detector):
            print(line.points[0], line.score)
        ```
    """
    bad = cv2.inRange(image, (0, 0, 0), (0, 0, 0)) > 0
    gaps = large_gaps(bad)
    found = detector.detect(fill_holes(image, bad, gaps))
    tracks = [parts for line in found for parts in keep_valid(line, ~gaps)]
    return [Line(np.concatenate([p.points for p in t]), t[0].score, t[0].head_known) for t in tracks]


def detect_files(
    paths: Sequence[Path], out: Path, bundle: Bundle
) -> Iterator[tuple[Path, list[Line] | CloudtracksError]]:
    """Find the tracks in picture files, as `cloudtracks detect` does. The work is done as you iterate.

    Args:
        paths: Composite pictures, or folders of them.
        out: The folder for each picture's STEM.json (labelme) and STEM.overlay.png. A file that you have
            corrected is never replaced.
        bundle: A model that finds tracks.

    Yields:
        Each picture's path, with its tracks in pixels or with the error that stopped it.

    Example:
        ```python
        from pathlib import Path

        from cloudtracks import Bundle
        from cloudtracks.detect.pictures import detect_files

        found = dict(detect_files([Path("pictures")], Path("labels"), Bundle.open()))
        ```
    """
    detector = load_detector(bundle)
    for path in find_pictures(paths):
        labels, overlay = out / f"{path.stem}.json", out / f"{path.stem}{OVERLAY}"
        try:
            check_uncorrected(labels)
            image = read_image(path)
            found = find_tracks(image, detector)
            if labels.exists() and _is_unmarked_overlay(overlay, image):
                overlay.unlink()
            write_image(overlay, draw_overlay(image, found))
            write_labelme(labels, found, path, image.shape, f"model-labelled by {bundle.model_id}")
        except CloudtracksError as error:
            yield path, error
        else:
            yield path, found


def _is_unmarked_overlay(path: Path, image: np.ndarray) -> bool:
    """Whether it is `image` with a little drawn on it, in the very bytes that version 0.1 would write."""
    if not path.is_file() or is_marked(path):
        return False
    try:
        old = read_image(path)
    except CloudtracksError:
        return False
    alike = old.shape == image.shape and np.mean(old == image) > 0.5
    return bool(alike) and encode_image(old, "PNG") == path.read_bytes()
