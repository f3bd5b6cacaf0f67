"""CPU time per granule: the reference pipeline and ours, in one run, on the same simulated files.

make benchmark ARGS="--responses FOLDER"
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.granules import DISTINCT, FOLDER, full_size_granule
from cloudtracks.workers import Workers


def reference(paths: list[Path], responses: Path) -> np.ndarray:
    """Median CPU seconds for satpy's composite with positions, and for the U-Net on its two halves."""
    import cv2
    import segmentation_models_pytorch as smp
    import torch

    from benchmarks.satpy_reference import local_responses, satpy_composite

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    # The weights do not change the time.
    network = smp.Unet("efficientnet-b7", encoder_weights=None).eval()
    seconds = []
    with local_responses(responses), torch.inference_mode():
        for path in paths:
            started = time.process_time()
            image, _, _ = satpy_composite(path, "day-microphysics")
            composed = time.process_time()
            for half in np.array_split(image, 2):
                resized = cv2.resize(np.ascontiguousarray(half), (672, 672))
                network(torch.from_numpy(resized).permute(2, 0, 1)[None] / 255).sigmoid()
            seconds.append((composed - started, time.process_time() - composed))
    return np.median(seconds[1:], axis=0)


def composite(paths: list[Path]) -> float:
    """Median CPU seconds for what satpy does above: the picture, and every pixel's position."""
    import cv2

    from cloudtracks.modis.l1b import open_l1b
    from cloudtracks.modis.recipes import DEFAULT_RECIPE, Fields, build_composite

    cv2.setNumThreads(1)
    seconds = []
    for path in paths:
        started = time.process_time()
        with open_l1b(path) as granule:
            _ = build_composite(Fields(granule), DEFAULT_RECIPE), granule.swath.pixels
        seconds.append(time.process_time() - started)
    return float(np.median(seconds[1:]))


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
    parser.add_argument("--granules", type=int, default=DISTINCT)
    parser.add_argument("--files", type=Path, default=FOLDER, help="where the granules are kept")
    parser.add_argument(
        "--default-allocator", action="store_true", help="do not give the reference our workers' settings"
    )
    arguments = parser.parse_args()
    paths = [full_size_granule(arguments.files, seed) for seed in range(arguments.granules)]

    # In one of our workers, the reference has the same allocator and thread settings as we do.
    with Workers(1) as worker:
        composite_s = worker.call(composite, paths[:7])
        if arguments.default_allocator:
            satpy_s, unet_s = reference(paths[:4], arguments.responses)
        else:
            satpy_s, unet_s = worker.call(reference, paths[:4], arguments.responses)
    (one_s, _), (all_s, memory) = ours(paths[:1]), ours(paths)
    further_s = (all_s - one_s) / (len(paths) - 1)

    total = satpy_s + unet_s
    print(
        f"{len(paths)} simulated granules of {paths[0].stat().st_size / 1e6:.0f} MB; CPU seconds per granule"
    )
    print(f"Reference: satpy {satpy_s:.2f} + U-Net {unet_s:.2f} = {total:.2f} (start-up not counted)")
    print(f"Ours, L1B to Zarr and catalogue: {further_s:.3f} ({total / further_s:.1f}x faster)")
    print(
        f"  with start-up spread over the run: {all_s / len(paths):.2f} ({total * len(paths) / all_s:.1f}x)"
    )
    print(f"  the composite alone, with positions: {composite_s:.3f} ({satpy_s / composite_s:.1f}x satpy)")
    print(f"  a scan of one granule: {one_s:.2f}; peak memory of the worker: {memory:.2f} GB")


if __name__ == "__main__":
    main()
