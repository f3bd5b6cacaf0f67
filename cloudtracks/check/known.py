"""What is known of Terra's granule 2002121.1920. Points are (x, y) in its top half."""

import json
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np

START = datetime(2002, 5, 1, 19, 20, tzinfo=UTC)
ROWS = 1015
DERIVED_FILE = Path(__file__).with_name("derived.json")

# A patch's median keeps its rank under any stretch, which its mean would not.
PATCH_PX = 25
PATCHES = np.array([(x, y) for y in range(56, ROWS, 112) for x in range(60, 1354, 112)])
SHARES = np.linspace(0, 1, 17)

# Model-labelled, by eye: a stretch of each of the plainest tracks.
STRETCHES = [
    [(90, 765), (102, 850), (115, 920), (135, 990)],
    [(160, 675), (135, 740), (112, 805)],
    [(50, 890), (68, 950), (88, 1005)],
    [(135, 545), (175, 575), (215, 580)],
    [(175, 432), (215, 465), (255, 484), (290, 480)],
    [(205, 392), (260, 393), (300, 380)],
    [(385, 290), (340, 337), (300, 400), (275, 455)],
    [(385, 345), (345, 392), (315, 440)],
    [(8, 25), (25, 70), (38, 110)],
    [(395, 705), (378, 750), (366, 790)],
]


@cache
def derived() -> dict[str, np.ndarray]:
    """What scripts/derive_check.py took from the picture.

    For each colour, `ranks` orders the medians of `PATCHES`, and `levels` has the grey levels at `SHARES`.
    `land` and `sea` are cloudless points near the coast.
    """
    return {name: np.array(values) for name, values in json.loads(DERIVED_FILE.read_bytes()).items()}
