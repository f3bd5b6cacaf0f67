"""Time `publish` on a simulated catalogue of full size, and `stats` on both it and its release.

python -m benchmarks.publish FOLDER [--years 2]

The first run builds FOLDER/catalogue, with 250,000 tracks a year over the default regions. One simulated
month is repeated under other dates, as in large_catalogue.py, but with its daily grids and with segments.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks.large_catalogue import GRANULES_PER_MONTH, MONTHS, SAMPLE, dated, full_sized
from cloudtracks.catalogue.layout import GRIDS, public_file
from cloudtracks.catalogue.parquet_files import write_geoparquet, write_parquet
from cloudtracks.catalogue.schemas import GRANULES, SEGMENTS
from cloudtracks.catalogue.tables import write_tracks
from cloudtracks.demo.history_catalogue import write_history

TRACKS_PER_FILE, SEGMENTS_PER_TRACK = 10_417, 18


def build(folder: Path, years: int) -> None:
    sample, rng = folder.with_name("sample"), np.random.default_rng(0)
    write_history(sample, replace(SAMPLE, months=[1]))
    (folder / "sums").mkdir(parents=True)
    for platform in ("terra", "aqua"):
        name = f"{platform}-2002-01"
        tracks, granules, segments = (
            parquet.read_table(public_file(sample, table, name))
            for table in ("tracks", "granules", "segments")
        )
        tracks = full_sized(tracks.take(np.arange(TRACKS_PER_FILE) % len(tracks)), rng)
        granules = granules.take(np.arange(GRANULES_PER_MONTH) % len(granules)).cast(GRANULES)
        segments = segments.take(np.arange(SEGMENTS_PER_TRACK * len(tracks)) % len(segments))
        measured = [field.name for field in SEGMENTS if field.type == pa.float32()]
        columns = {column: segments[column] for column in SEGMENTS.names}
        segments = pa.table(
            columns | {column: rng.random(len(segments), "f4") for column in measured}, SEGMENTS
        )
        for month in MONTHS[: 12 * years]:
            partition = f"{platform}-{month}"
            write_tracks(folder, partition, dated(tracks, month, rng), {})
            write_parquet(segments, public_file(folder, "segments", partition))
            ledger = public_file(folder, "granules", partition)
            write_geoparquet(dated(granules, month, rng), ledger, "Polygon", {})
            shutil.copy(public_file(sample, "sums", name), public_file(folder, "sums", partition))
            shutil.copytree(sample / GRIDS / name, folder / GRIDS / partition)
    shutil.copy(sample / "catalogue.json", folder)
    shutil.rmtree(sample)


def timed(title: str, *words: object) -> None:
    start, command = time.perf_counter(), [sys.executable, "-m", "cloudtracks", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        said = "".join(re.findall(r": \d+ files, .*MB", child.stdout.read()))
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    print(
        f"{title}: {time.perf_counter() - start:.1f} s, {used.ru_utime + used.ru_stime:.1f} CPU s, "
        f"peak {used.ru_maxrss / 1e6:.2f} GB{said}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--years", type=int, default=2)
    arguments = parser.parse_args()
    if not ((catalogue := arguments.folder / "catalogue") / "catalogue.json").exists():
        build(catalogue, arguments.years)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        release, credit = Path(scratch) / "release", ["--title", "T", "--author", "A", "--license", "CC0-1.0"]
        timed("publish", "publish", catalogue, "--out", release, *credit)
        for folder in (catalogue, release):
            timed(f"stats on the {folder.name}", "stats", folder, "--by", "month")


if __name__ == "__main__":
    main()
