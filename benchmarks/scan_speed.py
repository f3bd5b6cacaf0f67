"""CPU time per granule: the reference pipeline and ours, in one run, on the same simulated files.

make benchmark ARGS="--responses FOLDER"
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch

from benchmarks.granules import full_size_granule
from benchmarks.satpy_reference import local_responses, satpy_composite
from cloudtracks.composites.scene import read_composite


def reference(path: Path, network: torch.nn.Module) -> tuple[float, float]:
    """CPU seconds for satpy's composite with positions, and for the U-Net on its two halves."""
    started = time.process_time()
    image, _, _ = satpy_composite(path, "day-microphysics")
    composed = time.process_time()
    with torch.inference_mode():
        for half in np.array_split(image, 2):
            resized = cv2.resize(np.ascontiguousarray(half), (672, 672))
            network(torch.from_numpy(resized).permute(2, 0, 1)[None] / 255).sigmoid()
    return composed - started, time.process_time() - composed


def ours(paths: list[Path]) -> tuple[float, float]:
    """CPU seconds of a whole `cloudtracks scan` with its worker, and the larger one's peak memory in GB."""
    with TemporaryDirectory(dir=paths[0].parent.parent) as folder:
        source = Path(folder) / "l1b"
        source.mkdir()
        for path in paths:
            (source / path.name).symlink_to(path.resolve())
        command = [
            "-m",
            "cloudtracks",
            "scan",
            "--from",
            source,
            "--out",
            Path(folder) / "out",
            "--workers",
            "1",
        ]
        # A child inherits its parent's peak memory, so a fresh interpreter does the measuring.
        meter = (
            "import resource, subprocess, sys;"
            "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "u = resource.getrusage(resource.RUSAGE_CHILDREN); print(sum(u[:2]), u.ru_maxrss * 1024e-9)"
        )
        cpu, memory = subprocess.check_output([sys.executable, "-c", meter, sys.executable, *command]).split()
    return float(cpu), float(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("CLOUDTRACKS_TEST_DATA")
    curves = Path(data) / "modis" / "spectral-response" if data else None
    parser.add_argument(
        "--responses", type=Path, default=curves, required=not data, help="NASA's band 20 curves"
    )
    parser.add_argument("--granules", type=int, default=12)
    parser.add_argument(
        "--files", type=Path, default=Path("runs/granules"), help="where the granules are kept"
    )
    arguments = parser.parse_args()
    paths = [full_size_granule(arguments.files, seed) for seed in range(arguments.granules)]

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    # The weights do not change the time.
    network = smp.Unet("efficientnet-b7", encoder_weights=None).eval()
    with local_responses(arguments.responses):
        reference(paths[0], network)
        satpy_s, unet_s = np.median([reference(path, network) for path in paths[:3]], axis=0)
    composite_s = []
    for path in paths[:3]:
        started = time.process_time()
        read_composite(path)
        composite_s.append(time.process_time() - started)
    (one_s, _), (all_s, memory) = ours(paths[:1]), ours(paths)
    further_s = (all_s - one_s) / (len(paths) - 1)

    total = satpy_s + unet_s
    print(
        f"{len(paths)} simulated granules of {paths[0].stat().st_size / 1e6:.0f} MB; CPU seconds per granule"
    )
    print(f"Reference: satpy {satpy_s:.2f} + U-Net {unet_s:.2f} = {total:.2f} (start-up not counted)")
    print(f"Ours, L1B to Zarr and catalogue: {further_s:.2f} ({total / further_s:.1f}x faster)")
    print(
        f"  with start-up spread over the run: {all_s / len(paths):.2f} ({total * len(paths) / all_s:.1f}x)"
    )
    print(f"  the composite alone, without positions: {statistics.median(composite_s):.2f}")
    print(f"  a scan of one granule: {one_s:.2f}; peak memory of the worker: {memory:.2f} GB")


if __name__ == "__main__":
    main()
