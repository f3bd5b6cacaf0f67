"""Train the shipped weights from random: python scripts/train_starter.py DATA OUT

DATA holds the real backgrounds that docs/model-card.md lists. A rerun resumes.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

from cloudtracks.training.starter.train import train_starter

STEPS, SKIES = 18_000, 80

# Model-labelled: these parts of val52 have tracks that its mask leaves out.
UNLABELLED = [
    [(55, 0), (165, 0), (205, 330), (195, 800), (70, 800)],
    [(465, 180), (640, 180), (640, 330), (465, 330)],
]
# Model-labelled: where another model's output is burnt into the Aqua picture.
BURNT_IN = [
    *[(20, 63), (38, 165), (150, 147), (46, 290), (150, 320), (645, 340), (720, 395), (765, 415), (835, 455)],
    *[(935, 45), (845, 103), (838, 12), (900, 30), (812, 137), (988, 460), (720, 1058), (790, 1044)],
    *[(748, 995), (618, 1062), (852, 1598), (823, 1374), (10, 1120)],
]


def gather_backgrounds(data: Path, out: Path) -> list[Path]:
    out.mkdir(parents=True, exist_ok=True)
    for name in ("labelled/val52", "reduced/scene2", "reduced/scene5"):
        for part in ("image", "mask"):
            shutil.copyfile(data / f"ship-tracks/{name}_{part}.png", out / f"{Path(name).name}_{part}.png")
    mask = out / "val52_mask.png"
    cv2.imwrite(
        mask, cv2.fillPoly(cv2.imread(mask), [np.array(area) for area in UNLABELLED], (255, 255, 255))
    )

    aqua = shutil.copyfile(data / "backgrounds/aqua-2016311.1720.png", out / "aqua_image.png")
    blobs = np.zeros_like(cv2.imread(aqua))
    for centre in BURNT_IN:
        cv2.circle(blobs, centre, 28, (255, 255, 255), -1)
    cv2.imwrite(out / "aqua_mask.png", blobs)
    return sorted(out.glob("*_image.png"))


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    backgrounds = gather_backgrounds(data, out.with_name(f"{out.name}-backgrounds"))
    train_starter(out, STEPS, SKIES, backgrounds=backgrounds, mosaics=data / "backgrounds/stratocumulus")
