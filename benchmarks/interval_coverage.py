"""How often the 95% intervals hold the truth, over many simulated records.

python -m benchmarks.interval_coverage [--records 400] [--first-seed 0] [--places]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas
from xarray import Dataset

from cloudtracks import eca
from cloudtracks.analysis.cells import discoveries, p_values
from cloudtracks.analysis.rate_ratio import change_rows
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.strata import as_strata
from cloudtracks.analysis.trends import rate_rows
from cloudtracks.analysis.zones import inside_and_outside
from cloudtracks.catalogue.sums import GRID, WEEKS
from cloudtracks.demo.history import COVERAGE_CHANGES, MEAN_LENGTH_KM, History, Skies, simulate_skies

NAMES = ("low_cloud_km2", "track_km", "tracks")
USUAL = History()
RECORDS = {
    "Usual: all four changes in coverage": USUAL,
    "No fall": replace(USUAL, fall=0),
    "No change in coverage": replace(USUAL, changes=()),
    **{f"Only {change} changes": replace(USUAL, changes=[change]) for change in COVERAGE_CHANGES},
    "Years differ by 10%": replace(USUAL, year_spread=0.1),
    "That, and each keeps 30% of the last": replace(USUAL, year_spread=0.1, year_memory=0.3),
    "Weather lasts 10 days": replace(USUAL, weather_memory=0.9),
    "One year after": replace(USUAL, years=range(2015, 2021)),
    "Julys only": replace(USUAL, months=[7]),
    "Five days a year": replace(USUAL, months=[7], days=range(1, 6), changes=()),
    "15 tracks a year": replace(USUAL, tracks_per_million_km2=0.02),
    "One year each side": replace(USUAL, years=range(2019, 2021)),
    "That, and years differ by 10%": replace(USUAL, years=range(2019, 2021), year_spread=0.1),
}


def summed_skies(skies: Skies, history: History, rng: np.random.Generator) -> tuple[Dataset, np.ndarray]:
    """What the catalogue's sums would hold, and the length of track that is usual in each."""
    months = skies.days.astype("datetime64[M]")
    month_days = (
        (months + np.timedelta64(1, "M")).astype("datetime64[D]") - months.astype("datetime64[D]")
    ).astype(int)
    week = (skies.days - months).astype(int) * WEEKS // month_days
    week += WEEKS * (months.astype(int) - 12 * (history.years[0] - 1970))
    day, platform, place = at = np.nonzero(skies.seen)
    shape = (len(history.years), 12, WEEKS, 2, GRID[0], len(skies.west))
    index = ((week[day] * 2 + platform) * GRID[0] + skies.view_class[at]) * shape[-1] + place

    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values[at], np.prod(shape)).reshape(shape).astype(np.float32)

    tracks = summed(skies.tracks)
    amounts = {"tracks": tracks, "track_km": rng.gamma(3 * tracks, MEAN_LENGTH_KM / 3).astype(np.float32)}
    amounts |= {"ocean_km2": summed(skies.ocean_km2), "low_cloud_km2": summed(skies.low_cloud_km2)}
    return as_strata(amounts, history.years), summed(skies.usual_tracks) * MEAN_LENGTH_KM


def either_side(strata: Dataset, history: History) -> tuple[Dataset, Dataset]:
    return strata.sel(year=slice(history.rule.year - 1)), strata.sel(year=slice(history.rule.year, None))


def changes(history: History, seeds: range) -> np.ndarray:
    """For each record: the change, its bounds, and the change in the plain rate (%)."""
    found = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        strata, _ = summed_skies(simulate_skies(history, rng), history, rng)
        (row,) = change_rows(*either_side(strata, history), NAMES, history.rule)
        wanted = ("change_pct", "change_low_pct", "change_high_pct", "unadjusted_change_pct")
        found.append([row.get(name, np.nan) for name in wanted])
    return np.array(found)


def series_coverage(history: History, by: str, seeds: range) -> tuple[float, float]:
    """The share of rates, and of anomalies, whose intervals hold what the same looks give without noise."""
    held: dict[str, list[bool]] = {"rate{}": [], "anomaly{}_pct": []}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        strata, usual = summed_skies(simulate_skies(history, rng), history, rng)
        noiseless = strata.assign(track_km=strata.track_km.copy(data=usual))
        rows = (rate_rows(own, [by], "track_km", "low_cloud_km2", PLATFORMS) for own in (strata, noiseless))
        for row, truth in zip(*rows, strict=True):
            for name, found in held.items():
                low, high = (row.get(name.format(bound), np.nan) for bound in ("_low", "_high"))
                if np.isfinite(low):
                    found.append(low <= truth[name.format("")] <= high)
    rates, anomalies = (float(np.mean(found)) if found else np.nan for found in held.values())
    return rates, anomalies


def contrasts(history: History, seeds: range) -> np.ndarray:
    """For each record: the change inside against outside, and its bounds (%).

    The eastern third stands for the control area, and loses `eca_fall` of its tracks at the rule.
    """
    found = []
    for seed in seeds:
        skies = simulate_skies(history, rng := np.random.default_rng(seed))
        inside = skies.west > np.quantile(skies.west, 0.66)
        gone = history.eca_fall * (skies.days >= np.datetime64(history.rule))[:, None, None] * inside
        strata, _ = summed_skies(replace(skies, tracks=rng.binomial(skies.tracks, 1 - gone)), history, rng)
        strata = strata.assign_coords(zone=("place", np.where(inside, 0, eca.INNER_ZONES)))
        *_, row = inside_and_outside(either_side(strata, history), NAMES, history.rule)
        found.append([row.get(name, np.nan) for name in ("change_pct", "change_low_pct", "change_high_pct")])
    return np.array(found)


def marked_cells(history: History, seeds: range) -> np.ndarray:
    """For each record: the share of the map's cells whose interval holds the truth, and that are marked."""
    found = []
    for seed in seeds:
        strata, _ = summed_skies(simulate_skies(history, rng := np.random.default_rng(seed)), history, rng)
        rows = pandas.DataFrame(change_rows(*either_side(strata, history), NAMES, history.rule, ["place"]))
        change, low, high = rows[["change_pct", "change_low_pct", "change_high_pct"]].dropna().to_numpy().T
        held = (low <= -100 * history.fall) & (-100 * history.fall <= high)
        found.append([held.mean(), discoveries(p_values(change, low, high)).mean()])
    return np.array(found)


def print_places(seeds: range) -> None:
    print("\n| Inside against outside | Planted | Found | Width | Holds the truth |\n|---|---|---|---|---|")
    for name in ("Usual: all four changes in coverage", "Years differ by 10%", "Julys only"):
        for fall in (0.6, 0):
            change, low, high = contrasts(replace(RECORDS[name], eca_fall=fall), seeds).T
            held = np.mean((low <= -100 * fall) & (-100 * fall <= high))
            middles = f"{np.median(change):+.1f}% | {np.median(high - low):.0f}"
            print(f"| {name} | {-100 * fall:z.0f}% | {middles} | {held:.1%} |", flush=True)
    print("\n| Map | Cells' intervals hold the truth | Cells marked | Maps with a mark |\n|---|---|---|---|")
    for name in ("Usual: all four changes in coverage", "No fall"):
        held, marked = marked_cells(RECORDS[name], seeds).T
        print(f"| {name} | {held.mean():.1%} | {marked.mean():.1%} | {np.mean(marked > 0):.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--places", action="store_true", help="try the map and the control area instead")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.records)
    if arguments.places:
        print_places(seeds)
        return
    print("| Simulated record | Planted | Found | Plain rate | Width | Holds the truth | Excludes 0 |")
    print("|---|---|---|---|---|---|---|")
    for name, history in RECORDS.items():
        found = changes(history, seeds)
        change, low, high, plain = found[np.isfinite(found[:, 1])].T
        name += f" ({len(change) / len(found):.0%} give a value)" * (len(change) < len(found))
        truth = -100 * history.fall + 0
        held, decided = np.mean((low <= truth) & (truth <= high)), np.mean((high < 0) | (low > 0))
        middles = f"{np.median(change):+.1f}% | {np.median(plain):+.1f}% | {np.median(high - low):.0f}"
        print(f"| {name} | {truth:.0f}% | {middles} | {held:.1%} | {decided:.0%} |", flush=True)
    print("\n| Simulated record | By | Rates held | Anomalies held |\n|---|---|---|---|")
    for name in ("Usual: all four changes in coverage", "Weather lasts 10 days", "15 tracks a year"):
        for by, share in (("month", 20), ("year", 4)):
            rate, anomaly = series_coverage(RECORDS[name], by, seeds[: max(1, len(seeds) // share)])
            print(
                f"| {name} | {by} | {rate:.1%} | {'none given' if np.isnan(anomaly) else f'{anomaly:.1%}'} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
