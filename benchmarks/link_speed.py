"""Granules per hour through a slow link: byte ranges against whole files.

python -m benchmarks.link_speed [--files FOLDER] [options of `cloudtracks scan`]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.granules import FOLDER, JUNE, listed_copies
from cloudtracks.modis.names import COLLECTIONS
from cloudtracks.simulate.archive import Archive


def granules_per_hour(arguments: argparse.Namespace, way: str, options: list[str]) -> float:
    """Of a whole scan: start-up, search, and the granule that is read both ways."""
    link = Archive(latency_s=arguments.latency_ms / 1000, bits_per_s=arguments.mbit * 1e6)
    with link as archive, TemporaryDirectory(dir=arguments.files) as folder:
        os.environ.update(archive.environment)
        paths = listed_copies(
            archive, arguments.files, Path(folder), arguments.granules, arguments.collection
        )
        command = [sys.executable, "-m", "cloudtracks", "scan", *JUNE, "--out", Path(folder) / "out"]
        command += ["--collection", arguments.collection, *(["--whole-files"] if way == "whole" else [])]
        started = time.monotonic()
        summary = subprocess.run([*command, *options], check=True, stdout=subprocess.PIPE, text=True).stdout
        rate = 3600 * len(paths) / (time.monotonic() - started)
        share = statistics.median(archive.sent[path.name] / path.stat().st_size for path in paths)
        requests = len(archive.requests) / len(paths)
    print(f"{way}: {rate:,.0f} an hour; each granule {share:.1%} of its file, {requests:.0f} requests")
    print(f"  {summary.strip()}")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=Path, default=FOLDER, help="where the granules are kept")
    parser.add_argument("--granules", type=int, default=24)
    parser.add_argument("--collection", choices=COLLECTIONS, default="6.1")
    parser.add_argument("--latency-ms", type=float, default=80)
    parser.add_argument("--mbit", type=float, default=200)
    parser.add_argument("--only", choices=("ranges", "whole"))
    arguments, options = parser.parse_known_args()
    arguments.files.mkdir(parents=True, exist_ok=True)
    rates = [
        granules_per_hour(arguments, way, options)
        for way in ("ranges", "whole")
        if arguments.only in (None, way)
    ]
    if len(rates) == 2:
        print(f"Ranges are {rates[0] / rates[1]:.1f} times as fast.")


if __name__ == "__main__":
    main()
