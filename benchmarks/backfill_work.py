"""A long scan of real work: its memory, the flow against the command, and two workers against one.

uv run --extra flows python -m benchmarks.backfill_work GRANULES long|workers [--granules N]

GRANULES is a folder for twelve full-size simulated granules, which are given many names.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.granules import PLACES, full_size_granule
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.archive import Archive

_DAYS = {"start": "2016-06-01", "end": "2016-07-31"}


def link(originals: list[Path], folder: Path, count: int) -> list[Path]:
    """Five a day, so that 300 span two months."""
    folder.mkdir()
    first = GranuleName.parse(originals[0].name)
    paths = []
    for index in range(count):
        name = replace(first, start=first.start + timedelta(days=index // 5, minutes=10 * (index % 5)))
        paths.append(folder / name.filename)
        paths[-1].symlink_to(originals[index % len(originals)].resolve())
    return paths


def watch(title: str, out: Path, *arguments: object) -> float:
    """Run Python, and report the CPU time and memory of it and all its children. Returns the CPU time."""
    seconds, memory, started = {}, [], time.monotonic()
    with psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
                sizes = [member.memory_info().rss / 1e6 for member in family]
                memory.append(
                    (len(list(out.glob("composites.zarr/M*"))), sizes[0], max(sizes[1:], default=0))
                )
            time.sleep(0.5)
    if process.returncode:
        sys.exit(f"{title} failed")
    print(f"{title}: {sum(seconds.values()):.1f} CPU s, {time.monotonic() - started:.0f} s on the clock")
    done, *sizes = np.array(memory).T
    for name, size in zip(("coordinator", "largest child"), sizes, strict=True):
        peaks = [size[np.maximum(done - 1, 0) * 6 // done.max() == part].max(initial=0) for part in range(6)]
        print(f"  peak MB of the {name} in each sixth of the granules: {' '.join(f'{p:.0f}' for p in peaks)}")
    for name in ("composites.zarr", ""):
        size = sum(path.stat().st_size for path in (out / name).rglob("*") if path.is_file())
        print(
            f"  {name or 'the rest of the catalogue'}: {size / done.max() / 1e6:.2f} MB a granule", flush=True
        )
        shutil.rmtree(out / name)
    return sum(seconds.values())


def long_run(paths: list[Path], work: Path) -> None:
    out = work / "catalogue"
    os.environ["PREFECT_HOME"] = str(work / "prefect")
    with Archive() as archive:
        os.environ.update(archive.environment)
        for index, path in enumerate(paths):
            archive.add(path, PLACES[index % len(PLACES)].corners(), checksum=False)
        options = [f"--{name}={day}" for name, day in _DAYS.items()]
        command = watch("command", out, "-m", "cloudtracks", "scan", *options, "--workers=1", "--out", out)
        print(f"  fetched {sum(archive.sent.values()) / len(paths) / 1e6:.1f} MB a granule")
        call = f"from flows.scan_archive import *; scan_archive({str(out)!r}, workers=1, **{_DAYS})"
        flow = watch("flow, with its temporary Prefect server", out, "-c", call)
    print(f"The flow costs {flow / command - 1:+.1%}.")


def two_workers(paths: list[Path], work: Path) -> None:
    seconds = []
    for count in (1, 2):
        started = time.monotonic()
        options = ["--from", paths[0].parent, "--out", work / str(count), f"--workers={count}"]
        subprocess.run(
            [sys.executable, "-m", "cloudtracks", "scan", *options], check=True, capture_output=True
        )
        seconds.append(time.monotonic() - started)
    print(f"One worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}x.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("measure", choices=["long", "workers"])
    parser.add_argument("--granules", type=int, default=300)
    given = parser.parse_args()
    originals = [full_size_granule(given.folder, seed) for seed in range(12)]
    with TemporaryDirectory() as work:
        paths = link(originals, Path(work) / "granules", given.granules)
        (long_run if given.measure == "long" else two_workers)(paths, Path(work))


if __name__ == "__main__":
    main()
