"""Wall time of each interface, on one simulated granule and on many.

uv run --extra flows python -m benchmarks.interfaces [FOLDER for the granules]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.granules import PLACES, full_size_granule
from cloudtracks.composites.scene import read_composite
from cloudtracks.images import write_image
from cloudtracks.simulate.archive import Archive

_SETTINGS = "start='2016-06-01', end='2016-06-30', regions='ne-pacific', out='{}'"


def timed(title: str, *arguments: object) -> None:
    started = time.monotonic()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    print(f"{time.monotonic() - started:6.1f} s  {title}", flush=True)


def command(title: str, *arguments: object) -> None:
    timed(title, "-m", "cloudtracks", *arguments)


def scans(paths: list[Path], work: Path) -> None:
    with Archive() as archive:
        os.environ.update(archive.environment)
        for index, path in enumerate(paths):
            archive.add(path, PLACES[index % len(PLACES)].corners())
        days = ("scan", "--start", "2016-06-01", "--end", "2016-06-30", "--region", "ne-pacific")
        for title in ("command", "command again, with nothing to do"):
            command(f"scan of {len(paths)}: {title}", *days, "--out", work / "command")
        api = f"from cloudtracks.scan import *; scan(ScanSettings({_SETTINGS.format(work / 'api')}))"
        timed(f"scan of {len(paths)}: Python", "-c", api)
        flow = f"from flows.scan_archive import *; scan_archive({_SETTINGS.format(work / 'flow')})"
        timed(f"scan of {len(paths)}: flow, starting a temporary server", "-c", flow)
    command(f"scan of {len(paths)}: from the store", "scan", "--from", work / "api", "--out", work / "again")


def main() -> None:
    paths = [full_size_granule(Path(sys.argv[1] if sys.argv[1:] else "runs/granules"), n) for n in range(12)]
    with TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["PREFECT_HOME"] = str(work / "prefect")
        command("--help", "--help")
        command("demo", "demo", "--out", work / "demo")
        command("status", "status", work / "demo" / "catalogue")
        command("composite", "composite", paths[0], "--out", work / "one.png")
        command("detect, one granule", "detect", work / "one.png", "--out", work / "found")
        write_image(work / "ten.png", np.tile(read_composite(paths[0]), (2, 5, 1)))
        command("detect, ten times the size", "detect", work / "ten.png", "--out", work / "found")
        for count in (1, 12):
            scans(paths[:count], work / str(count))


if __name__ == "__main__":
    main()
