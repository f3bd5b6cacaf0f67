"""Derive what `cloudtracks check` knows from the composite of Terra's granule 2002121.1920.

    python scripts/derive_check.py mod2002121.1920D_crop_0.jpg > cloudtracks/check/derived.json

The picture is in github.com/Ahmed14974/mmdetection. Nothing else is used, not even a land mask.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage, stats

from cloudtracks.check import known
from cloudtracks.images import read_image

POINTS = 40


def along_coast(own: np.ndarray, other: np.ndarray, within_px: int) -> list[list[int]]:
    """Points of one surface that lie near the other, each as far as can be from those before."""
    points = np.argwhere(own & (ndimage.distance_transform_edt(~other) < within_px))[:, ::-1]
    chosen, apart = [], np.full(len(points), np.inf)
    for _ in range(POINTS):
        chosen.append(points[apart.argmax()].tolist())
        apart = np.minimum(apart, np.linalg.norm(points - chosen[-1], axis=1))
    return sorted(chosen)


def large(mask: np.ndarray) -> np.ndarray:
    """Less its rim, and less lakes, rivers and the gaps between clouds."""
    labels, _ = ndimage.label(ndimage.binary_erosion(mask, iterations=2))
    return (labels > 0) & (np.bincount(labels.ravel())[labels] > 100)


picture = read_image(Path(sys.argv[1]))
red, green, blue = cv2.split(cv2.medianBlur(picture, 3))
# Cloudless sea is dark at 0.86 and 3.7 µm. Land is brighter at 0.86 µm, and warmer than sea or cloud.
sea = large((red < 25) & (green < 40) & (blue > 140))
land = large((red > 45) & (red < 130) & (blue > 215))
sea[:, 800:] = False  # Inland water.
medians = cv2.medianBlur(picture, known.PATCH_PX)[known.PATCHES[:, 1], known.PATCHES[:, 0]]
derived = {
    "ranks": stats.rankdata(medians.T, "min", axis=1).astype(int).tolist(),
    "levels": np.quantile(picture.reshape(-1, 3), known.SHARES, axis=0).T.astype(int).tolist(),
    "land": along_coast(land, sea, 30),
    "sea": along_coast(sea, land, 30),
}
lines = [f'  "{name}": {json.dumps(values)}' for name, values in derived.items()]
print("{", ",\n".join(lines), "}", sep="\n")
