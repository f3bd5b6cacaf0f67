"""Gather the starter model's real backgrounds: python scripts/starter_backgrounds.py DATA OUT"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

# Model-labelled: this part of val52's swath edge has saw-toothed tracks that its mask leaves out.
UNLABELLED = np.array(
    [(95, 0), (145, 0), (190, 320), (160, 480), (160, 720), (115, 720), (100, 520), (105, 200)]
)

data, out = map(Path, sys.argv[1:])
out.mkdir(parents=True, exist_ok=True)
for name in ("labelled/val52", "reduced/scene2", "reduced/scene5"):
    for path in (data / "ship-tracks").glob(f"{name}_*.png"):
        shutil.copyfile(path, out / path.name)
mask = out / "val52_mask.png"
cv2.imwrite(mask, cv2.fillPoly(cv2.imread(mask), [UNLABELLED], (255, 255, 255)))
