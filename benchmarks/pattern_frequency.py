"""Try the frequencies of cloud patterns on simulated records: their intervals, and their speed.

python -m benchmarks.pattern_frequency [--records 150]
python -m benchmarks.pattern_frequency --speed FOLDER

The second builds FOLDER once: a simulated month over the default regions, repeated for 20 years.
"""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
import xarray
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

from benchmarks.interval_coverage import summed_skies
from benchmarks.large_catalogue import BOXES, MONTHS
from cloudtracks.analysis.frequency import EXPECTED, FREQUENCY, frequency_rows
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.trends import ANOMALY, RATE, rate_rows
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import partition_of, record_file
from cloudtracks.catalogue.records import write_records
from cloudtracks.catalogue.schemas import KINDS, PATTERN_CELLS, RECORD
from cloudtracks.catalogue.seams import main_pattern
from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.demo.history import History, Skies, simulate_skies
from cloudtracks.demo.history_catalogue import MODEL, month_records
from cloudtracks.modis.recipes import DEFAULT_RECIPE

MAPPER = MODEL.model_copy(update={"id": "simulated-patterns", "trained_on": "Nothing: drawn at random."})
# In a mapped history: each pattern's expected share of any ocean, on average.
SHARES = {"Fish": 0.1, "Flower": 0.15, "Gravel": 0.2, "Sugar": 0.25}
# Each record's looks, and how much of one day's weather the next day keeps.
RECORDS = {
    "Coverage shifts in 2020": (History(), 0.6),
    "Weather lasts 10 days": (History(), 0.9),
    "Five days a year": (History(months=[7], days=[1, 7, 13, 19, 25], changes=()), 0.6),
}


def simulate_cover(skies: Skies, memory: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A pattern's share of each look, and its mean over all weather, which is the same in every year.

    That mean follows the tracks' own, so each change in the coverage favours the pattern.
    """
    usual = skies.usual_tracks / skies.low_cloud_km2
    usual = 0.15 * np.sqrt(usual / usual.mean())
    day = (skies.days - skies.days[0]).astype(int)
    steps = rng.standard_normal((day[-1] + 1, 1, 1 + len(skies.west)))
    steps[1:] *= np.sqrt(1 - memory**2)
    weather = lfilter([1], [1, -memory], steps, axis=0)[day]
    # Half of the weather's variance is shared by the whole area.
    weather = (weather[..., :1] + weather[..., 1:]) / np.sqrt(2)
    return ndtr(np.sqrt(2) * ndtri(usual) + weather), usual


def trial(history: History, memory: float, seed: int, by: str) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """The rows of one record, and those of the same looks with no weather."""
    history = replace(history, fall=0, month_spread=0, year_spread=0)
    skies = simulate_skies(history, rng := np.random.default_rng(seed))
    frames = []
    for cover in simulate_cover(skies, memory, rng):
        strata, _ = summed_skies(replace(skies, low_cloud_km2=cover * skies.ocean_km2), history, rng)
        strata = strata.rename_vars(ocean_km2="mapped_km2", low_cloud_km2="fish_km2")
        frames.append(pandas.DataFrame(frequency_rows(strata, by.split(), "Fish", PLATFORMS)))
    return frames[0], frames[1]


def rate_trial(history: History, memory: float, seed: int) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """As `trial`, for rates by pattern. Patterns favour busy or quiet places, and do nothing to tracks."""
    history = replace(history, fall=0, month_spread=0, year_spread=0, weather_memory=memory)
    skies = simulate_skies(history, rng := np.random.default_rng(seed))
    cover, _ = simulate_cover(skies, memory, rng)
    kinds = np.digitize(cover, np.quantile(cover, np.arange(1, len(KINDS)) / len(KINDS)))
    found, usual = [], []
    for kind in range(len(KINDS)):
        strata, km = summed_skies(replace(skies, seen=skies.seen & (kinds == kind)), history, rng)
        found.append(strata)
        usual.append(strata.assign(track_km=strata["track_km"].copy(data=km)))
    rows, truth = (
        pandas.DataFrame(rate_rows(by_kind(parts), ["pattern"], "track_km", "low_cloud_km2", PLATFORMS))
        for parts in (found, usual)
    )
    return rows, truth


def by_kind(parts: list[xarray.Dataset]) -> xarray.Dataset:
    return xarray.concat(parts, "pattern").assign_coords(pattern=list(KINDS)).transpose(..., "pattern")


def step(rows: pandas.DataFrame, year: int) -> pandas.Series:
    """The relative change from the years before this one: in the plain frequency, and like for like."""
    levels = pandas.DataFrame({"plain": rows["frequency_pct"], "matched": 100 + rows["anomaly_pct"]})
    return levels[rows["year"] >= year].mean() / levels[rows["year"] < year].mean() - 1


def print_coverage(records: int) -> None:
    print("| Simulated record | By | Plain held | Like for like held | Plain step | Like-for-like step |")
    print("|---|---|---|---|---|---|")
    for name, (history, memory) in RECORDS.items():
        for by, part in (("", 1), ("year", 2), ("season", 5), ("place", 5)):
            trials = [trial(history, memory, seed, by) for seed in range(max(records // part, 1))]
            rows, truth = (pandas.concat(own, ignore_index=True) for own in zip(*trials, strict=True))
            cells = [_held(rows, truth, FREQUENCY), _held(rows, truth, ANOMALY), "", ""]
            if by == "year":
                steps = pandas.DataFrame(step(own, history.rule.year) for own, _ in trials)
                cells[2:] = [f"{steps[key].mean():+.1%} ± {steps[key].sem():.1%}" for key in steps]
            print(f"| {name} | {by or 'all'} | {' | '.join(cells)} |", flush=True)
        trials = [rate_trial(history, memory, seed) for seed in range(max(records // 5, 1))]
        rows, truth = (pandas.concat(own, ignore_index=True) for own in zip(*trials, strict=True))
        held = f"{_held(rows, truth, RATE)} | {_held(rows, truth, ANOMALY)}"
        print(f"| {name} | pattern, for track rates | {held} | | |", flush=True)


def _held(rows: pandas.DataFrame, truth: pandas.DataFrame, columns: tuple[str, str, str]) -> str:
    value, low, high = columns
    if low not in rows or not (given := rows[low].notna()).any():
        return ""
    held = truth[value].between(rows[low], rows[high])
    return f"{held[given].mean():.1%} of {given.sum():,}"


def write_mapped_history(folder: Path, history: History, unmapped: tuple[str, ...] = ()) -> None:
    """As `write_history`, with patterns in all but the `unmapped` partitions. It has no outlines of masks."""
    rng = np.random.default_rng(0)
    about = Description(model=MODEL, patterns=MAPPER, recipe=DEFAULT_RECIPE, holds_simulated_data=True)
    writer, written = CatalogueWriter(folder, about, []), []
    for records in month_records(history, simulate_skies(history, rng), rng):
        for index, granule in enumerate(records.select(["platform", "time"]).to_pylist()):
            record = records.slice(index, 1)
            if partition_of(**granule) not in unmapped:
                record = _with_patterns(record, rng)
            write_records(record_file(folder, **granule), record)
        written.append(partition_of(**granule))
    writer.republish(written)


def _with_patterns(record: pa.Table, rng: np.random.Generator) -> pa.Table:
    """Each 5° cell gets a kind at random, whatever its tracks."""
    kinds = rng.integers(len(KINDS), size=(360 // PLACE_DEGREES, 180 // PLACE_DEGREES))

    def kind_at(lon: Any, lat: Any) -> Any:
        return kinds[np.int16((lon + 180) // PLACE_DEGREES), np.int16((lat + 90) // PLACE_DEGREES)]

    seen = record["exposure"][0].values
    cells = {field.name: seen.field(field.name).to_numpy() for field in seen.type}
    cells["kind"] = kind_at(cells["lon"], cells["lat"])
    (row,) = record.drop_columns("exposure").to_pylist()
    row |= {"mapped_km2": row["ocean_km2"], "patterns": []}
    for number, (pattern, name) in enumerate(EXPECTED.items()):
        cells[name] = cells["ocean_km2"] * SHARES[pattern] * np.where(cells["kind"] == number, 3, 0.5)
        about = {key: row[key] for key in ("granule_id", "platform", "time", "simulated")}
        row["patterns"] += [
            about | {"pattern": pattern, "area_km2": cells[name].sum(), "model_id": MAPPER.id}
        ]
    for track in row["tracks"]:
        for part in track["profile"]:
            part["pattern"] = KINDS[kind_at(part["lon"], part["lat"])]
        track["pattern"] = main_pattern(track["profile"])
    mapped = (
        pa.table(cells).select(PATTERN_CELLS.names).cast(PATTERN_CELLS).to_struct_array().combine_chunks()
    )
    table = pa.Table.from_pylist([row], RECORD).drop_columns(["exposure", "pattern_cells"])
    table = table.append_column("exposure", record["exposure"])
    table = table.append_column("pattern_cells", pa.ListArray.from_arrays([0, len(mapped)], mapped))
    return table.select(RECORD.names).cast(RECORD)


def print_speed(folder: Path) -> None:
    if not (folder / "catalogue.json").exists():
        sample = folder / "sample"
        write_mapped_history(
            sample, History([2002], [1], boxes=BOXES, changes=(), tracks_per_million_km2=0.5)
        )
        for table in ("granules", "pattern_sums"):
            (folder / table).mkdir()
            for platform in PLATFORMS:
                for month in MONTHS:
                    source = sample / table / f"{platform}-2002-01.parquet"
                    os.link(source, folder / table / f"{platform}-{month}.parquet")
        shutil.copy(sample / "catalogue.json", folder)
        shutil.rmtree(sample)
    for options in (
        "--patterns",
        "--patterns --by cell",
        "--patterns --region trades-atlantic",
        "--by pattern",
    ):
        command = [sys.executable, "-m", "cloudtracks", "stats", str(folder), *options.split()]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            _, status, used = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"stats {options} failed")
        seconds = used.ru_utime + used.ru_stime
        print(f"stats {options}: {seconds:.1f} CPU s, peak {used.ru_maxrss / 1e6:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=150)
    parser.add_argument("--speed", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    print_speed(arguments.speed) if arguments.speed else print_coverage(arguments.records)


if __name__ == "__main__":
    main()
