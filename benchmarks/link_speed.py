"""Granules per hour through a slow link: byte ranges against whole files.

python -m benchmarks.link_speed [--files FOLDER]
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.granules import FOLDER, listed_copies
from cloudtracks.modis.names import COLLECTIONS
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.archive import Archive


def granules_per_hour(arguments: argparse.Namespace, way: str) -> float:
    """Of a whole scan: start-up, search, and the granule that is read both ways."""
    link = Archive(latency_s=arguments.latency_ms / 1000, bits_per_s=arguments.mbit * 1e6)
    with link as archive, TemporaryDirectory(dir=arguments.files) as folder:
        os.environ.update(archive.environment)
        paths = listed_copies(
            archive, arguments.files, Path(folder), arguments.granules, arguments.collection
        )
        days = {"start": "2016-06-01", "end": "2016-06-30", "regions": "ne-pacific", "platforms": "terra"}
        how = {"whole_files": way == "whole", "collection": arguments.collection}
        summary = scan(ScanSettings(**days, **how, out=Path(folder) / "out"))
        assert summary.granules == {"ok": len(paths)}, summary
        shares = sorted(archive.sent[path.name] / path.stat().st_size for path in paths)
    rate = 3600 * len(paths) / summary.seconds
    print(
        f"{way}: {rate:,.0f} an hour ({summary.seconds:.1f} s), median {shares[len(shares) // 2]:.1%} "
        f"of a file, {summary.transfers.requests / len(paths):.0f} requests each. {summary.transfers}"
    )
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=Path, default=FOLDER, help="where the granules are kept")
    parser.add_argument("--granules", type=int, default=24)
    parser.add_argument("--collection", choices=COLLECTIONS, default="6.1")
    parser.add_argument("--latency-ms", type=float, default=80)
    parser.add_argument("--mbit", type=float, default=200)
    parser.add_argument("--only", choices=("ranges", "whole"))
    arguments = parser.parse_args()
    arguments.files.mkdir(parents=True, exist_ok=True)
    rates = [
        granules_per_hour(arguments, way) for way in ("ranges", "whole") if arguments.only in (None, way)
    ]
    if len(rates) == 2:
        print(f"Ranges are {rates[0] / rates[1]:.1f} times as fast.")


if __name__ == "__main__":
    main()
