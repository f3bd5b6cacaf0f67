"""The model card's figures on real scenes, from which no model learns and on which no threshold is set.

uv run python -m benchmarks.real_scenes DATA [--model BUNDLE] [--pictures FOLDER]
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.detect.pictures import draw_overlay, find_tracks
from cloudtracks.images import read_image, write_image
from cloudtracks.ocean import is_ocean
from cloudtracks.training.data.examples import Track, draw_mask
from cloudtracks.training.metrics import MATCH_PX, compare, summarise
from tests import oregon

REFERENCE = json.loads(Path(__file__).with_name("reference_lines.json").read_bytes())
SCENE1 = "ship-tracks/reduced/scene1_image.png"
CALIFORNIA = "ship-tracks/true-colour/california-2012.jpg"
GRANULE = (1354, 2030)
FOLLOWED_SHARE, SAME_PX = 0.8, 5


def covered(line: np.ndarray, others: Sequence[np.ndarray], within: float) -> np.ndarray:
    """Whether each pixel of a line is near the others."""
    return shapely.dwithin(shapely.MultiLineString(others), shapely.points(lines.resample(line, 1)), within)


def picture(data: Path, name: str) -> np.ndarray:
    """scene1 survives only at 512 x 512, so it is blurred."""
    image = read_image(data / name)
    return cv2.resize(image, GRANULE, interpolation=cv2.INTER_CUBIC) if name == SCENE1 else image


def halves(data: Path, found: Sequence[lines.Line]) -> list[dict[str, float | None]]:
    """The scores of scene1's top and bottom."""
    true = cv2.resize(read_image(data / SCENE1.replace("_image", "_mask"))[..., 0], GRANULE) > 127
    predicted = draw_mask(map(Track.of, found), true.shape)
    return [
        summarise([compare(*masks)]) for masks in zip(np.split(true, 2), np.split(predicted, 2), strict=True)
    ]


def followed(name: str, found: Sequence[lines.Line]) -> tuple[int, int]:
    """How many reference lines are followed by one line, and how many by any number."""
    drawn = [line.points for line in found]
    by_one = by_any = 0
    for reference in map(np.array, REFERENCE[name]):
        by_one += any(covered(reference, [line], MATCH_PX).mean() >= FOLLOWED_SHARE for line in drawn)
        by_any += bool(covered(reference, drawn, MATCH_PX).mean() >= FOLLOWED_SHARE)
    return by_one, by_any


def on_land(found: Sequence[lines.Line]) -> int:
    swath = oregon.FITTED.swath(oregon.START)
    return sum(is_ocean(*swath.lon_lat_at(*line.points.T)).mean() < 0.5 for line in found)


def steadiness(detector: Detector, image: np.ndarray, found: Sequence[lines.Line]) -> float:
    """The least share of track length that is the same when the picture is mirrored or turned by 180°."""
    upright, shares = [line.points for line in found], [1.0]
    for signs in np.array([(-1, 1), (1, -1), (-1, -1)]):
        turned = find_tracks(np.ascontiguousarray(image[:: signs[1], :: signs[0]]), detector)
        back = [line.points * signs + (signs < 0) * (np.array(image.shape[1::-1]) - 1) for line in turned]
        for these, those in ((upright, back), (back, upright)):
            if these:
                shares.append(np.concatenate([covered(line, those, SAME_PX) for line in these]).mean())
    return float(min(shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--pictures", type=Path, help="A folder for overlays.")
    arguments = parser.parse_args()
    data, detector = arguments.data, load_detector(Bundle.open(arguments.model))
    empty = [str(path.relative_to(data)) for path in sorted(data.glob("backgrounds/no-tracks/*"))]
    for name in (SCENE1, oregon.PICTURE, CALIFORNIA, *empty):
        image = picture(data, name)
        found = find_tracks(image, detector)
        print(f"{name}: {len(found)} lines, {steadiness(detector, image, found):.1%} the same when turned")
        if name == SCENE1:
            for half, scores in zip(("top", "bottom"), halves(data, found), strict=True):
                keys = ("paper_recall", "paper_precision", "paper_iou")
                print(f"  {half} half:", ", ".join(f"{key} {scores[key] or 0:.1f}" for key in keys))
        if name in REFERENCE:
            by_one, by_any = followed(name, found)
            print(f"  of {len(REFERENCE[name])} reference lines, {by_any} followed, {by_one} by one line")
        if name == oregon.PICTURE:
            print(f"  {on_land(found)} on land")
        if arguments.pictures:
            write_image(arguments.pictures / f"{Path(name).stem}.png", draw_overlay(image, found))


if __name__ == "__main__":
    main()
