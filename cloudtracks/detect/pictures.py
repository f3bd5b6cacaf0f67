"""Find tracks in pictures: swaths, maps at a stated scale, and maps whose place is known."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.labelme import check_uncorrected, write_labelme
from cloudtracks.detect.scales import stated_scale
from cloudtracks.detect.views import View, view_of
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, encode_image, find_pictures, is_marked, read_image, write_image
from cloudtracks.lines import Line
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.regions import Box, parse_box

_COLOURS = [(0, 0, 0), (0, 40, 220), (200, 0, 0), (130, 0, 160), (0, 105, 60), (120, 60, 0)]
_WHITE = (255, 255, 255)


class Tracks(list[Line]):
    """One picture's tracks. `taken_as` says in words how the picture was taken to lie on the ground."""

    def __init__(self, found: Iterable[Line], taken_as: str) -> None:
        super().__init__(found)
        self.taken_as = taken_as


def draw_overlay(
    image: np.ndarray, found: Sequence[lines.Line], caption: str = "", km: float = 1
) -> np.ndarray:
    """Outline each track, so that it stays visible inside, and number it. A dot marks a known head.

    The marks grow as `km`, the size of a pixel, falls below 1.
    """
    picture, zoom = image.copy(), min(max(1, round(1 / km)), 8)
    for index, line in enumerate(found):
        colour, points = _COLOURS[index % len(_COLOURS)], lines.resample(line.points, 4 * zoom)
        side = 7 * zoom * lines.tangents(points)[:, ::-1] * (-1, 1)
        outline = np.rint(16 * np.concatenate([points + side, (points - side)[::-1]])).astype(np.int32)
        cv2.polylines(picture, [outline], True, _WHITE, 2 * zoom, cv2.LINE_AA, shift=4)
        cv2.polylines(picture, [outline], True, colour, zoom, cv2.LINE_AA, shift=4)
        x, y = np.rint(points[0]).astype(int).tolist()
        if line.head_known:
            cv2.circle(picture, (x, y), 4 * zoom, colour, -1, cv2.LINE_AA)
        _label(picture, str(index + 1), (x + 10 * zoom, y - 8 * zoom), colour, 0.45 * zoom)
    if caption:
        _label(picture, caption, (8, 26), (0, 0, 0), 0.8)
    return picture


def _label(picture: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, ...], size: float) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    x, y = max(2, min(at[0], picture.shape[1] - width - 2)), max(height + 2, at[1])
    cv2.rectangle(picture, (x - 2, y - height - 1), (x + width + 2, y + 4), _WHITE, -1)
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)


def find_tracks(image: np.ndarray, detector: Detector, km_per_pixel: float | None = None) -> list[Line]:
    """Find the ship tracks in one composite picture.

    Args:
        image: A (rows, columns, 3) uint8 RGB composite, made with the model's recipe. Gaps in the data are
            black. No land is masked, because a picture does not say where it lies.
        detector: A model from `load_detector`.
        km_per_pixel: The picture is a map at this scale. Without it, a picture 1354 pixels wide is a MODIS
            swath, and any other is a map at 1 km.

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
    if km_per_pixel is None and detector.on_ground and image.shape[1] != COLUMNS:
        km_per_pixel = 1
    view = View(scale=None if km_per_pixel is None else stated_scale(image.shape, km_per_pixel))
    return _joined(view.trace(image, detector))


def _joined(tracks: list[list[Line]]) -> list[Line]:
    return [Line(np.concatenate([p.points for p in t]), t[0].score, t[0].head_known) for t in tracks]


def detect_files(
    paths: Sequence[Path],
    out: Path,
    bundle: Bundle,
    km_per_pixel: float | None = None,
    box: str | Box | None = None,
) -> Iterator[tuple[Path, Tracks | CloudtracksError]]:
    """Find the tracks in picture files, as `cloudtracks detect` does. The work is done as you iterate.

    Args:
        paths: Pictures or GeoTIFFs, or folders of them.
        out: The folder for each picture's STEM.json (labelme) and STEM.overlay.png, and for STEM.geojson if
            its place is known. A file that you have changed is never replaced.
        bundle: A model that finds tracks.
        km_per_pixel: The pictures are maps at this scale, whatever their width or their tags.
        box: West, south, east and north in degrees, for the pictures that do not say where they lie.

    Yields:
        Each picture's path, with its tracks in pixels or with the error that stopped it. The list of
        tracks has an attribute `taken_as`, which says how the picture was taken.

    Example:
        ```python
        from pathlib import Path

        from cloudtracks import Bundle
        from cloudtracks.detect.pictures import detect_files

        found = dict(detect_files([Path("pictures")], Path("labels"), Bundle.open()))
        ```
    """
    bounds = None if box is None else parse_box(box if isinstance(box, str) else ",".join(map(str, box)))
    detector = load_detector(bundle)
    for path in find_pictures(paths):
        labels, overlay, lon_lat = (out / f"{path.stem}{end}" for end in (".json", OVERLAY, ".geojson"))
        try:
            check_uncorrected(labels)
            image = read_image(path)
            view = view_of(path, image, bundle, km_per_pixel, bounds)
            if view.place:
                from cloudtracks.detect import geojson

                geojson.check_replaceable(lon_lat)
            tracks = view.trace(image, detector)
            found = Tracks(_joined(tracks), str(view))
            if labels.exists() and _is_unmarked_overlay(overlay, image):
                overlay.unlink()
            km = float(view.scale.pixel_km.max()) if view.scale else 1
            write_image(overlay, draw_overlay(image, found, km=km))
            write_labelme(labels, found, path, image.shape, f"model-labelled by {bundle.model_id}")
            if view.place:
                geojson.write_geojson(lon_lat, tracks, view.place, path, bundle.model_id)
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
