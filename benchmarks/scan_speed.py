"""CPU time per granule: the reference pipeline and ours, in one run, on the same files.

make benchmark ARGS="--data FOLDER"
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.granules import FOLDER, KINDS, copies, granule_of_kind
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


def ours(paths: list[Path], *options: str) -> tuple[float, float, float, float]:
    """A whole `cloudtracks scan` with its worker: CPU and wall seconds, peak GB, and MB in the store."""
    with TemporaryDirectory(dir=paths[0].parent.parent) as folder:
        source, out = Path(folder) / "l1b", Path(folder) / "out"
        source.mkdir()
        for path in paths:
            (source / path.name).symlink_to(path.resolve())
        command = ["-m", "cloudtracks", "scan", "--from", source, "--out", out, "--workers", "1", *options]
        # A child inherits its parent's peak memory, so a fresh interpreter does the measuring.
        meter = (
            "import resource, subprocess, sys;"
            "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "u = resource.getrusage(resource.RUSAGE_CHILDREN); print(sum(u[:2]), u.ru_maxrss * 1024e-9)"
        )
        started = time.perf_counter()
        cpu, memory = subprocess.check_output([sys.executable, "-c", meter, sys.executable, *command]).split()
        wall = time.perf_counter() - started
        stored = sum(file.stat().st_size for file in (out / "composites.zarr").rglob("*") if file.is_file())
    return float(cpu), wall, float(memory), stored / 1e6


def report(kind: str, paths: list[Path], reference_s: float) -> None:
    """The cost of a further granule is the difference between a scan of them all and a scan of one."""
    for title, options in (("to Zarr and catalogue", ()), ("with --no-composites", ("--no-composites",))):
        (one_s, wall_s, *_), (all_s, _, memory, stored) = ours(paths[:1], *options), ours(paths, *options)
        further_s = (all_s - one_s) / (len(paths) - 1)
        print(
            f"{kind}, {title}: {further_s:.3f} ({reference_s / further_s:.1f}x); with the start-up of "
            f"{len(paths)} granules {reference_s * len(paths) / all_s:.1f}x; one granule {wall_s:.1f} s of "
            f"wall time; {stored / len(paths):.1f} MB stored each; peak {memory:.2f} GB",
            flush=True,
        )


def report_patterns(kind: str, paths: list[Path], bundle: Path) -> None:
    """The least of three runs each, taken in turn, because the difference is small."""
    options = (), ("--patterns", str(bundle))
    plain, mapped = np.min([[ours(paths, *each)[0] for each in options] for _ in range(3)], axis=0)
    print(f"{kind}: patterns add {mapped / plain - 1:.1%}, or {(mapped - plain) / len(paths):.3f} CPU s each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("CLOUDTRACKS_TEST_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the real test data")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--granules", type=int, default=24, help="of each kind; three of them differ")
    parser.add_argument("--files", type=Path, default=FOLDER, help="where the granules are kept")
    parser.add_argument(
        "--default-allocator", action="store_true", help="do not give the reference our workers' settings"
    )
    parser.add_argument("--patterns", type=Path, help="time only what this pattern bundle adds")
    arguments = parser.parse_args()
    responses = arguments.data / "modis" / "spectral-response"
    with Workers(1) as worker:
        for kind in arguments.kinds:
            files = [granule_of_kind(arguments.files, kind, seed, arguments.data) for seed in range(3)]
            with TemporaryDirectory(dir=arguments.files) as links:
                paths = copies(files, Path(links), arguments.granules)
                if arguments.patterns:
                    report_patterns(kind, paths, arguments.patterns)
                    continue
                # In one of our workers, the reference has the same allocator and thread settings as we do.
                timed = reference if arguments.default_allocator else partial(worker.call, reference)
                (satpy_s, unet_s), composite_s = timed(files, responses), worker.call(composite, files)
                print(f"{kind}, CPU s: satpy {satpy_s:.2f} (ours {composite_s:.2f}) + U-Net {unet_s:.2f}")
                report(kind, paths, satpy_s + unet_s)


if __name__ == "__main__":
    main()
