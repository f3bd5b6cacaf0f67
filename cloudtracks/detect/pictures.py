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
from cloudtracks.images import read_image, write_image
from cloudtracks.lines import Line

_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
_OVERLAY = ".overlay.png"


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
    for path in _pictures(paths):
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
        write_image(out / f"{path.stem}{_OVERLAY}", draw_overlay(image, found))
        yield path, found


def _pictures(paths: Sequence[Path]) -> list[Path]:
    by_stem: dict[str, Path] = {}
    for given in paths:
        inside = [given]
        if given.is_dir():
            inside = [p for p in sorted(given.iterdir()) if p.suffix.lower() in _SUFFIXES]
            inside = [p for p in inside if not p.name.endswith(_OVERLAY) and not p.name.startswith(".")]
            if not inside:
                raise CloudtracksError(f"{given} holds no PNG, JPEG or TIFF picture.")
        for path in inside:
            first = by_stem.setdefault(path.stem.casefold(), path)
            if first.resolve() != path.resolve():
                raise CloudtracksError(f"{first} and {path} would both write {path.stem}.json. Rename one.")
    return list(by_stem.values())
