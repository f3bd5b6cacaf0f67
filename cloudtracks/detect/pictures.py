"""Find tracks in composite pictures, which have no geolocation and so no land mask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.gaps import fill_holes, keep_valid, large_gaps
from cloudtracks.detect.labelme import check_uncorrected, write_labelme
from cloudtracks.detect.overlay import draw_overlay
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, encode_image, find_pictures, is_marked, read_image, write_image
from cloudtracks.lines import Line


def find_tracks(image: np.ndarray, detector: Detector) -> list[Line]:
    """The tracks in an RGB composite whose gaps are black."""
    bad = cv2.inRange(image, (0, 0, 0), (0, 0, 0)) > 0
    gaps = large_gaps(bad)
    found = detector.detect(fill_holes(image, bad, gaps))
    tracks = [parts for line in found for parts in keep_valid(line, ~gaps)]
    return [Line(np.concatenate([p.points for p in t]), t[0].score, t[0].head_known) for t in tracks]


def detect_files(
    paths: Sequence[Path], out: Path, bundle: Bundle
) -> Iterator[tuple[Path, list[Line] | CloudtracksError]]:
    """Write STEM.json and STEM.overlay.png for each picture, or each one in a folder.

    Yields each picture with its tracks, or with the error that stopped it.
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
