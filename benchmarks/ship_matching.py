"""Measure `cloudtracks ships` on simulated busy lanes, traced by the real detector from Level 1B files.

    python -m benchmarks.ship_matching FOLDER [--seed 2] [--days 24]

The matcher's constants were chosen on seed 1. FOLDER keeps the scanned days for the next run.
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas
from scipy.spatial import KDTree

from benchmarks.lane_days import PEAK_H, Day, response, scanned_days
from cloudtracks import analysis
from cloudtracks.analysis.clouds import sample_clouds
from cloudtracks.modis.geometry import EARTH_RADIUS_KM
from cloudtracks.ships.run import match_ships
from cloudtracks.simulate.winds import ERRORS, place_of

_ON_PLUME_KM = 8


def true_segments(catalogue: Path, days: list[Day]) -> pandas.DataFrame:
    """Each segment's `track_mmsi`, the ship whose plume most of its track lies on, and its age on that plume."""
    trails = {granule_id: own for day in days for granule_id, own in day.trails.items()}
    segments = pandas.DataFrame(analysis.read_segments(catalogue)).assign(track_mmsi=0, true_age_h=np.nan)
    for _, track in segments.groupby("track_id"):
        places, most = place_of(track.lon.to_numpy(), track.lat.to_numpy()), (0.5, -np.inf)
        for trail in trails[track.granule_id.iloc[0]]:
            ages = np.linspace(*trail.ages_h[[0, -1]], 700)
            line = np.column_stack([np.interp(ages, trail.ages_h, axis) for axis in trail.places.T])
            apart, nearest = KDTree(line).query(places)
            near = apart * EARTH_RADIUS_KM < _ON_PLUME_KM
            if (fit := (near.mean(), -apart.mean())) > most:
                most = fit
                segments.loc[track.index, "track_mmsi"] = trail.mmsi
                segments.loc[track.index, "true_age_h"] = ages[nearest]
    return segments


def write_winds(folder: Path, days: list[Day], error: str, wrong_by: float) -> Path:
    shutil.rmtree(winds := folder / "winds", ignore_errors=True)
    winds.mkdir()
    for day in days:
        rng = np.random.default_rng(day.traffic.ships[0].mmsi)
        day.traffic.wind.reanalysis(rng, day.zero, error, wrong_by).to_netcdf(winds / f"{day.zero:%F}.nc")
    return winds


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({100 * count / total:.1f}%)"


def report_ships(catalogue: Path, truth: pandas.DataFrame) -> None:
    ships = pandas.read_parquet(catalogue / "ships").set_index("track_id")
    ships["true"] = truth.groupby("track_id").track_mmsi.first()
    right, real = ships.mmsi == ships["true"], ships["true"] > 0
    print(
        f"  right ship: {share(right.sum(), len(ships))}; of tracks on a plume, {share(right.sum(), real.sum())}"
    )
    print(f"  wrong ship: {share((ships.mmsi.notna() & ~right).sum(), len(ships))}")
    print(f"  tracks on a plume with no ship: {dict(Counter(ships.reason[real].dropna()))}")
    ages = truth.merge(pandas.read_parquet(catalogue / "ages")[["segment_id", "age_h"]], on="segment_id")
    errors = (ages.age_h - ages.true_age_h).abs()
    print(f"  age error: median {errors.median():.2f} h, 90th percentile {errors.quantile(0.9):.2f} h")
    print(
        f"  matched by another day's ships: {share(int(ships.chance_match.sum()), ships.chance_match.count())}"
    )


def report_links(catalogue: Path, truth: pandas.DataFrame) -> None:
    """A ship counts once, however many pieces its track was found in."""
    ships = truth.groupby("track_id").track_mmsi.first()
    both = set.intersection(*(set(ships[ships.index.str.startswith(own)]) for own in ("MOD", "MYD"))) - {0}
    links = pandas.read_parquet(catalogue / "links")
    first, second = (ships[links[f"{platform}_track_id"]].to_numpy() for platform in ("terra", "aqua"))
    right = (first == second) & (first > 0)
    print(
        f"  linked: {share(len(set(first[right])), len(both))}; wrongly, {share((~right).sum(), len(links))}"
    )


def report_removed(folder: Path, days: list[Day], truth: pandas.DataFrame, part: float) -> None:
    """Take out of the AIS this part of the ships that make tracks. Their lanes stay busy with the others."""
    rng = np.random.default_rng(0)
    gone = [ship.mmsi for day in days for ship in day.traffic.ships if ship.visible_h and rng.random() < part]
    reports = pandas.concat(map(pandas.read_csv, sorted((folder / "ais").iterdir())))
    reports[~reports.MMSI.isin(gone)].to_parquet(folder / "fewer.parquet")
    match_ships(folder / "catalogue", folder / "winds", folder / "fewer.parquet")
    ships = pandas.read_parquet(folder / "catalogue" / "ships")
    orphans = ships[ships.track_id.isin(truth.track_id[truth.track_mmsi.isin(gone)])]
    print(
        f"  with {part:.0%} of true ships removed, their tracks matched: {share(orphans.mmsi.count(), len(orphans))}"
    )


def report_response(folder: Path) -> None:
    sample_clouds(folder / "catalogue", folder / "mod06", workers=1)
    effects = analysis.cloud_effects(folder / "catalogue", by="age").query(
        "filter == 'loose' and property == 're_um'"
    )
    effects["planted_pct"] = 100 * response(effects.age_h.to_numpy(float))
    print(
        effects[
            ["age_h", "planted_pct", "change_pct", "change_low_pct", "change_high_pct", "segments"]
        ].round(1)
    )
    print(f"  planted peak at {PEAK_H} h, found at {effects.age_h[effects.change_pct.idxmin()]} h")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--days", type=int, default=24)
    arguments = parser.parse_args()
    folder = arguments.folder / f"seed-{arguments.seed}-days-{arguments.days}"
    days, catalogue = scanned_days(folder, arguments.seed, arguments.days), folder / "catalogue"
    truth = true_segments(catalogue, days)
    for error, wrong_by in [("patchy", 3), *((error, 1.5) for error in ERRORS)]:
        print(f"Winds wrong by {wrong_by} m/s, {error}")
        match_ships(catalogue, write_winds(folder, days, error, wrong_by), folder / "ais")
        report_ships(catalogue, truth)
        report_links(catalogue, truth)
    report_response(folder)
    for part in (1, 0.3):
        report_removed(folder, days, truth, part)


if __name__ == "__main__":
    main()
