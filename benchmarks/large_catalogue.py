"""Time queries, stats and the report on a simulated catalogue of 5 million tracks over 20 years.

python -m benchmarks.large_catalogue FOLDER [--tracks 5000000] [--only NAME ...]

The first run builds FOLDER (5 GB). Seven simulated months over the default regions are published as a scan's
are, and then repeated under other dates, with lines and columns filled out to a real track's size. Its
segments and daily grids are left out, as nothing timed here reads them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute, parquet

from cloudtracks.catalogue.parquet_files import write_geoparquet
from cloudtracks.catalogue.schemas import GRANULES, PROFILED
from cloudtracks.catalogue.tables import write_tracks
from cloudtracks.demo.history import History
from cloudtracks.demo.history_catalogue import write_history
from cloudtracks.regions import DEFAULT_REGIONS

MONTHS = np.arange("2002-01", "2022-01", dtype="datetime64[M]")
# Granules reach about this far beyond the regions that they were chosen for.
MARGIN = np.array([-10, -10, 10, 10])
BOXES = [tuple(box + MARGIN) for box in DEFAULT_REGIONS.values()]
SAMPLE = History(years=[2002], months=range(1, 8), boxes=BOXES, changes=())
GRANULES_PER_MONTH = 1040
QUERY = """
import sys, time, geopandas
from datetime import UTC, datetime
year = [("time", ">=", datetime(2016, 1, 1, tzinfo=UTC)), ("time", "<", datetime(2017, 1, 1, tzinfo=UTC))]
start = time.perf_counter()
box = [float(edge) for edge in sys.argv[2:]]
tracks = geopandas.read_parquet(sys.argv[1] + "/tracks", bbox=box, filters=year)
print(f"{len(tracks):,} tracks in {time.perf_counter() - start:.2f} s, after Python's start")
"""


def build(folder: Path, count: int) -> None:
    sample, rng = folder / "sample", np.random.default_rng(0)
    write_history(sample, SAMPLE)
    (folder / "sums").mkdir()
    each = -(-count // (2 * len(MONTHS)))
    for platform in ("terra", "aqua"):
        for number in SAMPLE.months:
            name = f"{platform}-2002-{number:02d}.parquet"
            tracks, granules = (parquet.read_table(sample / table / name) for table in ("tracks", "granules"))
            tracks = full_sized(tracks.take(np.resize(rng.permutation(len(tracks)), each)), rng)
            granules = granules.take(np.arange(GRANULES_PER_MONTH) % len(granules)).cast(GRANULES)
            for month in MONTHS[number - 1 :: len(SAMPLE.months)]:
                partition = f"{platform}-{month}"
                write_tracks(folder, partition, dated(tracks, month, rng), {})
                ledger = folder / "granules" / f"{partition}.parquet"
                write_geoparquet(dated(granules, month, rng), ledger, "Polygon", {})
                shutil.copy(sample / "sums" / name, folder / "sums" / f"{partition}.parquet")
    shutil.copy(sample / "catalogue.json", folder)
    shutil.rmtree(sample)


def full_sized(tracks: pa.Table, rng: np.random.Generator) -> pa.Table:
    """A point every 4 km, and a value that will not compress in every column."""
    shapes = shapely.segmentize(shapely.from_wkb(tracks["geometry"]), 0.04)
    shapes = shapely.transform(shapes, lambda points: (points + rng.normal(0, 0.002, points.shape)).round(4))
    pixels = shapely.to_wkt(shapely.transform(shapes, lambda points: points * 100 % 1354), 1)
    columns = dict(zip(tracks.column_names, tracks.columns, strict=True))
    columns |= {"geometry": shapely.to_wkb(shapes), "pixels_wkt": pixels, "profile": pa.nulls(len(tracks))}
    bounds = shapely.bounds(shapes)
    bounds[abs(tracks["middle_lon"].to_numpy()) > 179, ::2] = -180, 180  # As if split at 180°.
    columns["bbox"] = pa.StructArray.from_arrays(list(bounds.T), ["xmin", "ymin", "xmax", "ymax"])
    for name in ("head_stop", "tail_stop"):
        columns[name] = rng.choice(["ship", "faded", "high_cloud"], len(tracks))
    for field in PROFILED:
        if pa.types.is_floating(field.type) and tracks[field.name].null_count:
            columns[field.name] = rng.random(len(tracks))
    return pa.table(columns).cast(PROFILED)


def dated(table: pa.Table, month: np.datetime64, rng: np.random.Generator) -> pa.Table:
    times = month + rng.integers(28 * 86400, size=len(table)) * np.timedelta64(1, "s")
    numbers = pa.array(np.arange(len(table))).cast(pa.string())
    ids = compute.binary_join_element_wise(table["granule_id"], str(month), numbers, ".")
    for name, values in (("time", pa.array(times)), ("track_id", ids), ("piece_ids", ids)):
        if name in table.column_names:
            field = table.field(name)
            table = table.set_column(table.schema.get_field_index(name), field, values.cast(field.type))
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tracks", type=int, default=5_000_000)
    parser.add_argument("--only", nargs="*")
    arguments = parser.parse_args()
    folder = str(arguments.folder)
    if not (arguments.folder / "catalogue.json").exists():
        build(arguments.folder, arguments.tracks)
    with tempfile.TemporaryDirectory() as scratch:
        stats = ["-m", "cloudtracks", "stats", folder, "--out", f"{scratch}/stats.csv"]
        commands = {
            "query": ["-c", QUERY, folder, "-140", "25", "-120", "45"],
            "query-namibia": ["-c", QUERY, folder, "-10", "-30", "10", "-10"],
            "monthly": [*stats, "--by", "month"],
            "monthly-region": [*stats, "--by", "month", "--region", "ne-pacific"],
            "monthly-box": [*stats, "--by", "month", "--region", "-140,25,-120,45"],
            "compare": [*stats, "--compare", "2020-01-01"],
            "report": ["-m", "cloudtracks", "report", folder, "--out", f"{scratch}/report.html"],
            "export": [
                "-m",
                "cloudtracks",
                "export",
                folder,
                "--start",
                "2021",
                "--out",
                f"{scratch}/a.gpkg",
            ],
        }
        for name in commands if arguments.only is None else arguments.only:
            start = time.perf_counter()
            with subprocess.Popen(
                [sys.executable, *commands[name]], stdout=subprocess.PIPE, text=True
            ) as child:
                assert child.stdout
                said = child.stdout.read().strip()
                _, status, used = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"{name} failed")
            said = f"{Path(said).stat().st_size / 1e6:.1f} MB" if name == "report" else said.split(" to ")[0]
            print(
                f"{name}: {time.perf_counter() - start:.1f} s, {used.ru_utime + used.ru_stime:.1f} CPU s, "
                f"peak {used.ru_maxrss / 1e6:.2f} GB; {said}",
                flush=True,
            )


if __name__ == "__main__":
    main()
