"""Whether the corrected change holds the truth when the instrument, the cloud or the tracks change in 2020.

python -m benchmarks.completeness SEED MEMBERS RUNS [GRANULES]
python -m benchmarks.completeness whole KIND CONDITION FOLDER

The first draws each run from a pool of simulated granules, which were scanned and planted in once for each
condition. A run deals members out to 2015-2021, and goes through the product's own sums, change, correction
and verdict. It uses each member once or, given GRANULES, draws that many for each period with replacement.
The second makes 42 new L1B files, and runs the commands on them.
"""

import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pandas
import pyarrow as pa

from benchmarks.completeness_pool import CONDITIONS, KINDS, START, Member, granules_of, member_of
from cloudtracks.analysis.completeness.correction import Matched, corrected
from cloudtracks.analysis.completeness.tracks import OWN_COLUMNS, Trials, as_own
from cloudtracks.analysis.rate_ratio import change_rows
from cloudtracks.analysis.selection import EVERYWHERE
from cloudtracks.analysis.strata import Group, as_strata
from cloudtracks.analysis.verdicts import verdict
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.records import flattened
from cloudtracks.catalogue.schemas import AMOUNTS
from cloudtracks.catalogue.totals import grid_month
from cloudtracks.detect.bundle import Bundle
from cloudtracks.scan.granule import min_score

RULE, YEARS = date(2020, 1, 1), (range(2015, 2020), range(2020, 2022))
NAMES = ("low_cloud_km2", "track_km_0", "tracks_0")
LEAST = min_score(Bundle.open())
# The 5° cells that the pool's granules reach.
SOUTH, WEST = (axis.ravel() for axis in np.mgrid[20:40:5, -165:-125:5])


@cache
def _summed(member: Member) -> np.ndarray:
    """NAMES, by view class and place."""
    keys, amounts = grid_month([member.record], flattened(member.record, "tracks"), [LEAST] * 3)[0]
    _, view, row, column = np.unravel_index(keys, (31, *sums.GRID))
    place = (row - 90 - SOUTH[0]) // 5 * len(set(WEST)) + (column - 180 - WEST[0]) // 5
    summed = np.zeros((len(NAMES), sums.GRID[0], len(SOUTH)))
    for name, values in zip(NAMES, summed, strict=True):
        np.add.at(values, (view, place), amounts[AMOUNTS.names.index(name)])
    return summed


def compared(before: list[Member], after: list[Member]) -> dict:
    """The row of `compare` for a catalogue of these granules, spread over June of each year."""
    strata, planted, own = [], [], []
    for members, years in zip((before, after), YEARS, strict=True):
        arrays = np.zeros((len(NAMES), len(years), 12, sums.WEEKS, 2, sums.GRID[0], len(SOUTH)), np.float32)
        for number, member in enumerate(members):
            year, week = number % len(years), number // len(years) % sums.WEEKS
            arrays[:, year, 5, week, 0] += _summed(member)
            time = datetime(years[year], 6, 1 + 8 * week, tzinfo=UTC)
            own.append(_with(flattened(member.record, "tracks").select(OWN_COLUMNS), time=time, weight=1.0))
            if members.index(member) == number:  # Copies would pass for more than was planted.
                planted.append(_with(member.planted, time=time, rate=1.0, platform="terra"))
        side = as_strata(dict(zip(NAMES, arrays, strict=True)), years)
        strata.append(side.assign_coords(south=("place", SOUTH), west=("place", WEST)))
    trials = Trials.of(pa.concat_tables(planted).filter(pa.compute.field("contrast").is_valid()), "")
    matched = Matched.of(trials, as_own(pa.concat_tables(own), ""), strata, NAMES[::2], RULE, EVERYWHERE)
    population = matched.population(Group({}, {}), LEAST)
    (raw,) = change_rows(*strata, NAMES, RULE)
    row = corrected(raw, population and population.estimate("km", "low-cloud", LEAST))
    return row | {"verdict": verdict(row)}


def _with(table: pa.Table, **values: object) -> pa.Table:
    table = table.drop_columns([name for name in values if name in table.column_names])
    for name, value in values.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def study(pool: list[dict[str, Member]], condition: str, runs: int, granules: int) -> pandas.DataFrame:
    """The later years get half of the pool, or two thirds of the members that have the condition."""
    rows, able = [], [number for number, member in enumerate(pool) if condition in member]
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        later = rng.permutation(able)[: min(len(pool) // 2, 2 * len(able) // 3)]
        earlier = rng.permutation(np.setdiff1d(np.arange(len(pool)), later))
        if granules:
            earlier, later = rng.choice(able, (2, granules))
        rows.append(compared([pool[n]["clean"] for n in earlier], [pool[n][condition] for n in later]))
    return pandas.DataFrame(rows)


def report(seed: int, members: int, runs: int, granules: int = 0) -> None:
    for kind in KINDS:
        pool = [member_of(kind, seed, member) for member in range(members)]
        for condition in CONDITIONS:
            found, truth = study(pool, condition, runs, granules), -25 * (condition == "fewer")
            middle = found.median(numeric_only=True)
            raw, holds = (
                ((found[f"{own}change_low_pct"] <= truth) & (truth <= found[f"{own}change_high_pct"])).mean()
                for own in ("raw_", "")
            )
            print(
                f"{kind} {condition}: {middle.tracks_before:.0f} + {middle.tracks_after:.0f} tracks. "
                f"Raw {middle.raw_change_pct:+.0f}%, holds in {raw:.0%}. Corrected {middle.change_pct:+.0f}% "
                f"({middle.change_low_pct:+.0f} to {middle.change_high_pct:+.0f}), holds in {holds:.0%}. "
                f"Contrast {middle.contrast_change_pct:+.0f}% ({middle.contrast_low_pct:+.0f} to "
                f"{middle.contrast_high_pct:+.0f}). {dict(Counter(found.verdict).most_common())}",
                flush=True,
            )


def whole(kind: str, condition: str, folder: Path) -> None:
    for member, year in enumerate(np.repeat([*YEARS[0], *YEARS[1]], [4] * 5 + [11] * 2).tolist()):
        start = START.replace(year=year) + timedelta(member * 7 % 29)
        ((_, granule, _),) = granules_of(kind, 7, member, {condition if year in YEARS[1] else "clean": start})
        granule.write(folder / "granules", compress=False)
    catalogue, one = folder / "catalogue", ["--workers", "1"]
    stats = ["stats", catalogue, "--compare", str(RULE)]
    scan = ["scan", "--from", folder / "granules", "--out", catalogue, *one]
    for arguments in (scan, stats, ["completeness", catalogue, *one], stats):
        subprocess.run([sys.executable, "-m", "cloudtracks", *arguments], check=True)


if __name__ == "__main__":
    if sys.argv[1] == "whole":
        whole(*sys.argv[2:4], Path(sys.argv[4]))
    else:
        report(*map(int, sys.argv[1:]))
