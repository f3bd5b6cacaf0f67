"""Find tracks in composite pictures, which have no geolocation and so no land mask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.gaps import fill_holes, keep_valid, large_gaps
from cloudtracks.detect.labelme import is_corrected, write_labelme
from cloudtracks.detect.overlay import draw_overlay
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, find_pictures, read_image, write_image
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
        labels = out / f"{path.stem}.json"
        try:
            if is_corrected(labels):
                raise CloudtracksError(f"{labels} holds someone's labels. Move it, or choose another --out.")
            image = read_image(path)
        except CloudtracksError as error:
            yield path, error
            continue
        found = find_tracks(image, detector)
        write_labelme(labels, found, path, image.shape, f"model-labelled by {bundle.model_id}")
        write_image(out / f"{path.stem}{OVERLAY}", draw_overlay(image, found))
        yield path, found
