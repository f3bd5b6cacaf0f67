"""The share of skies with no pattern that a model takes for patterns.

    python -m benchmarks.pattern_blanks BUNDLE DATA

The decks are real mosaics of stratocumulus at 1 km. The sea is the real, smoothest patch of each full-size
labelled picture. Each is mirrored until it fills a picture, and the decks are also shown alone.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.images import read_image
from cloudtracks.patterns.masks import PATTERNS
from cloudtracks.patterns.model import PatternModel

# A labelled picture at about 1 km.
ROWS, COLUMNS = 1400, 2100
PATCH = 150


def filled(patch: np.ndarray, mode: str = "reflect") -> np.ndarray:
    patch = patch[:ROWS, :COLUMNS]
    spare = ROWS - len(patch), COLUMNS - patch.shape[1], 0
    return np.pad(patch, [(side // 2, side - side // 2) for side in spare], mode)


def seas(data: Path) -> Iterator[np.ndarray]:
    for path in sorted((data / "cloud-patterns/full-size/train_images").iterdir()):
        pixels = read_image(path)
        corners = [(y, x) for y in range(0, ROWS - PATCH, 50) for x in range(0, COLUMNS - PATCH, 50)]
        patches = (pixels[y : y + PATCH, x : x + PATCH] for y, x in corners)
        yield filled(min((p for p in patches if p[..., 2].min() > 14), key=lambda p: p[..., 0].std()))


def decks(data: Path, mode: str) -> Iterator[np.ndarray]:
    for path in sorted((data / "backgrounds/stratocumulus").iterdir()):
        yield filled(cv2.resize(read_image(path), None, fx=0.92, fy=0.92, interpolation=cv2.INTER_AREA), mode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    model = PatternModel(given.bundle)
    skies = {"Clear sea": seas(given.data), "Decks": decks(given.data, "reflect")}
    for title, pictures in (skies | {"Decks on black": decks(given.data, "constant")}).items():
        found = [model.predict(picture) for picture in pictures]
        means = np.mean([each.fractions for each in found], axis=0)
        shares = ", ".join(f"{name} {share:.1%}" for name, share in zip(PATTERNS, means, strict=True))
        print(f"{title}: {shares}; masks in {sum(each.masks.any() for each in found)} of {len(found)}")


if __name__ == "__main__":
    main()
