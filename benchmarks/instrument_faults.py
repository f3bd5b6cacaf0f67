"""How far instrument faults move the track length and the low cloud of the real 2002 scene.

python -m benchmarks.instrument_faults DATA

The picture is written as a simulated L1B file. Each trial has, at random places, a dead detector, a scan
that is 2 K warm in band 20, and a scan with its tie points at (0, 0).
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.images import read_image
from cloudtracks.scan.granule import scan_granule
from cloudtracks.simulate.granules import Granule
from tests import oregon
from tests.granules import kill_detector, misplace, warm

TRIALS = 30


def measured(granule: Granule) -> np.ndarray:
    with TemporaryDirectory() as folder:
        path = granule.write(Path(folder), compress=False)
        row = scan_granule(granule.name, path, Bundle.open(), None).record.granule
    return np.array([row["track_km"], row["low_cloud_km2"], row["n_faulty_scans"]])


def main() -> None:
    picture, rng = read_image(Path(sys.argv[1]) / oregon.PICTURE), np.random.default_rng(1)
    clean, trials = measured(oregon.granule_showing(picture)), []
    for _ in range(TRIALS):
        granule = oregon.granule_showing(picture)
        warmed, misplaced = rng.choice(oregon.OVERPASS.scans, 2, replace=False)
        warm(granule, "20", np.s_[10 * warmed : 10 * warmed + 10], 2)
        kill_detector(granule, rng.choice(["20", "31", "33"]), rng.integers(10))
        misplace(granule, misplaced)
        trials.append(measured(granule))
    km, cloud, scans = np.transpose(trials)
    print(f"Both faulty scans found: {(scans == 2).sum()} of {TRIALS}")
    for name, ratio in (("Track length", km / clean[0]), ("Low cloud", cloud / clean[1])):
        low, middle, high = np.quantile(ratio - 1, [0, 0.5, 1])
        print(
            f"{name}: {middle:+.1%} ({low:+.1%} to {high:+.1%}); within 5%: {(abs(ratio - 1) < 0.05).sum()}"
        )


if __name__ == "__main__":
    main()
