"""Time `cloudtracks ships` on many rows of simulated AIS, and give its peak memory.

    python -m benchmarks.ais_scale FOLDER [--rows 100000000]

One simulated day of busy lanes is scanned. Its AIS is padded with 25,000 ships across the world, a tenth of
them near the granules, in a CSV file with all of MarineCadastre's columns. That takes 11 GB, and is deleted.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import duckdb

from benchmarks.lane_days import scanned_days
from benchmarks.ship_matching import write_winds

_SHIPS, _HOURS = 25_000, 56


def write_padding(path: Path, rows: int, zero: datetime) -> None:
    """In time order, as such files are. A third of the ships lie still, and one report in 500 jumps."""
    duckdb.connect(config={"memory_limit": "1GB"}).execute(f"""
        COPY (
            SELECT 100000000 + ship AS MMSI,
                strftime(TIMESTAMP '{zero:%F %T}' + to_seconds(round(hours * 3600)), '%Y-%m-%dT%H:%M:%S')
                    AS BaseDateTime,
                (lat + speed * sin(ship) * hours + jump)::DECIMAL(8, 5) AS LAT,
                ((lon + speed * cos(ship) * hours + 540) % 360 - 180)::DECIMAL(8, 5) AS LON,
                '12.3' AS SOG, '280.0' AS COG, 511 AS Heading, 'SIMULATED' AS VesselName, 'IMO0000000' AS IMO,
                'X' AS CallSign, 70 AS VesselType, 0 AS Status, 200 AS Length, 30 AS Width, '9.5' AS Draft,
                70 AS Cargo, 'A' AS TransceiverClass
            FROM (
                SELECT range % {_SHIPS} AS ship, range * {_HOURS / rows}::DOUBLE - 50 AS hours,
                    if(ship % 3 = 0, 0, 0.25) AS speed, (hash(range) % 500 = 0)::INT AS jump,
                    if(ship % 10 = 0, -165 + hash(ship) % 400 / 10, hash(ship) % 3600 / 10) AS lon,
                    if(ship % 10 = 0, 20 + hash(-ship) % 300 / 10, hash(-ship) % 1200 / 10 - 60) AS lat
                FROM range({rows})
            )
        ) TO '{path}'
    """)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    arguments = parser.parse_args()
    folder = arguments.folder / "seed-3-days-1"
    days, padding = scanned_days(folder, 3, 1), folder / "padding.csv"
    winds = write_winds(folder, days, "patchy", 1.5)
    try:
        write_padding(padding, arguments.rows, days[0].zero)
        command = ["ships", folder / "catalogue", "--winds", winds, "--ais", folder / "ais", padding]
        start = time.monotonic()
        usage = os.wait4(subprocess.Popen([sys.executable, "-m", "cloudtracks", *command]).pid, 0)[2]
        print(f"\n{padding.stat().st_size / 1e9:.1f} GB of CSV in {time.monotonic() - start:.0f} s")
        cpu_s, peak_gb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
        print(f"{cpu_s:.0f} CPU seconds, {peak_gb:.2f} GB at the peak")
    finally:
        padding.unlink(missing_ok=True)
        shutil.rmtree(winds)


if __name__ == "__main__":
    main()
