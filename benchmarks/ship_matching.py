"""Measure `cloudtracks ships` on simulated busy lanes, traced by the real detector from Level 1B files.

    python -m benchmarks.ship_matching FOLDER [--seed 2] [--days 20]

The matcher's constants were chosen on seed 1. FOLDER keeps the scanned days for the next run.

The detector joins two ships' plumes into some tracks. So each count is given twice: with only the ship under
most of a track taken as right, and with any ship under a quarter of it.
"""

import argparse
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas
from scipy.spatial import KDTree

from benchmarks.lane_days import PEAK_H, Day, response, scanned_days
from cloudtracks import (
    chance_matches,
    cloud_effects,
    match_ships,
    read_segments,
    read_ships,
    sample_clouds,
    ship_shares,
)
from cloudtracks.modis.geometry import EARTH_RADIUS_KM
from cloudtracks.simulate.winds import ERRORS, place_of

_ON_PLUME_KM = 8


@dataclass
class Truth:
    """`ships` has the right ships of each track, by each rule. `ages` are by segment and ship."""

    ships: dict[str, dict[str, set[int]]]
    ages: dict[tuple[str, int], float]


def truth_of(catalogue: Path, days: list[Day]) -> Truth:
    trails = {granule_id: own for day in days for granule_id, own in day.trails.items()}
    truth = Truth({"most": {}, "a quarter": {}}, {})
    for track_id, track in read_segments(catalogue).groupby("track_id"):
        places, beneath = place_of(track.lon.to_numpy(), track.lat.to_numpy()), []
        for trail in trails[track.granule_id.iloc[0]]:
            ages = np.linspace(*trail.ages_h[[0, -1]], 700)
            line = np.column_stack([np.interp(ages, trail.ages_h, axis) for axis in trail.places.T])
            apart, nearest = KDTree(line).query(places)
            if (part := np.mean(apart * EARTH_RADIUS_KM < _ON_PLUME_KM)) >= 0.25:
                beneath.append((part, -apart.mean(), trail.mmsi))
                truth.ages |= {
                    (name, trail.mmsi): ages[at] for name, at in zip(track.segment_id, nearest, strict=True)
                }
        truth.ships["a quarter"][track_id] = {mmsi for *_, mmsi in beneath}
        truth.ships["most"][track_id] = {mmsi for part, _, mmsi in sorted(beneath)[-1:] if part >= 0.5}
    return truth


def write_winds(folder: Path, days: list[Day], error: str, wrong_by: float) -> Path:
    shutil.rmtree(winds := folder / "winds", ignore_errors=True)
    winds.mkdir()
    for day in days:
        rng = np.random.default_rng(day.traffic.ships[0].mmsi)
        day.traffic.wind.reanalysis(rng, day.zero, error, wrong_by).to_netcdf(winds / f"{day.zero:%F}.nc")
    return winds


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({100 * count / total:.1f}%)"


def report_ships(catalogue: Path, truth: Truth) -> None:
    ships = read_ships(catalogue)
    matched = ships.dropna(subset="mmsi")
    for rule, true in truth.ships.items():
        right = sum(row.mmsi in true[row.track_id] for row in matched.itertuples())
        wrong = len(matched) - right
        print(f"  under {rule}: right {share(right, len(ships))}, wrong {share(wrong, len(ships))}")
    print(f"  no ship: {dict(Counter(ships.reason.dropna()))}")
    ages = read_ships(catalogue, "ages").merge(matched[["track_id", "mmsi"]]).dropna()
    # A wrong ship's ages count as wholly wrong.
    errors = [abs(row.age_h - truth.ages.get((row.segment_id, row.mmsi), 99)) for row in ages.itertuples()]
    print(f"  age error: median {np.median(errors):.2f} h, 90th percentile {np.quantile(errors, 0.9):.2f} h")
    chance, shares = chance_matches(catalogue).iloc[0], ship_shares(catalogue).iloc[0]
    print(f"  chance {chance.chance_pct:.1f}%, and so wrong {chance.wrong_pct:.1f}%")
    print(f"  ships with a track {shares.share_pct:.1f}%, and doubtful {shares.doubtful / shares.ships:.1%}")


def report_links(catalogue: Path, truth: Truth) -> None:
    """A ship that both satellites found counts once, however many pieces its track was found in."""
    links, most = read_ships(catalogue, "links"), truth.ships["most"]
    terra, aqua = (
        {mmsi for name in most if name[:3] == own for mmsi in most[name]} for own in ("MOD", "MYD")
    )
    for rule, true in truth.ships.items():
        shared = [true[row.terra_track_id] & true[row.aqua_track_id] for row in links.itertuples()]
        linked, wrong = len(set().union(*shared) & terra & aqua), sum(not own for own in shared)
        print(
            f"  under {rule}: linked {share(linked, len(terra & aqua))}, wrongly {share(wrong, len(links))}"
        )


def report_removed(folder: Path, days: list[Day], truth: Truth, part: float) -> None:
    """Take out of the AIS this part of the ships that make tracks. Their lanes stay busy with the others."""
    rng = np.random.default_rng(0)
    gone = {ship.mmsi for day in days for ship in day.traffic.ships if ship.visible_h and rng.random() < part}
    reports = pandas.concat(map(pandas.read_csv, sorted((folder / "ais").iterdir())))
    reports[~reports.MMSI.isin(gone)].to_parquet(folder / "fewer.parquet")
    match_ships(folder / "catalogue", folder / "winds", folder / "fewer.parquet")
    ships, chance = read_ships(folder / "catalogue"), chance_matches(folder / "catalogue").iloc[0]
    orphans = ships[[truth.ships["a quarter"][name] <= gone for name in ships.track_id]]
    print(f"With {part:.0%} of the true ships removed")
    print(f"  their tracks are matched: {share(orphans.mmsi.count(), len(orphans))}")
    print(f"  chance {chance.chance_pct:.1f}%, and so wrong {chance.wrong_pct:.1f}% of {chance.matched}")


def report_response(folder: Path) -> None:
    sample_clouds(folder / "catalogue", folder / "mod06", workers=1)
    effects = cloud_effects(folder / "catalogue", by="age").query("filter == 'loose' and property == 're_um'")
    effects["planted_pct"] = 100 * response(effects.age_h.to_numpy(float))
    columns = ["age_h", "planted_pct", "change_pct", "change_low_pct", "change_high_pct", "segments"]
    print(effects[columns].round(1).to_string(index=False))
    print(f"The peak was planted at {PEAK_H} h, and found at {effects.age_h[effects.change_pct.idxmin()]} h")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--days", type=int, default=20)
    arguments = parser.parse_args()
    folder = arguments.folder / f"seed-{arguments.seed}-days-{arguments.days}"
    days, catalogue = scanned_days(folder, arguments.seed, arguments.days), folder / "catalogue"
    truth = truth_of(catalogue, days)
    joined = sum(len(own) > 1 for own in truth.ships["a quarter"].values())
    print(f"Tracks that lie on more than one plume: {share(joined, len(truth.ships['most']))}")
    for error, wrong_by in [*((error, 1.5) for error in ERRORS), ("patchy", 3)]:
        print(f"Winds wrong by {wrong_by} m/s, {error}")
        match_ships(catalogue, write_winds(folder, days, error, wrong_by), folder / "ais")
        report_ships(catalogue, truth)
        report_links(catalogue, truth)
        if (error, wrong_by) == ("patchy", 1.5):
            report_response(folder)
            for part in (1, 0.3):
                report_removed(folder, days, truth, part)


if __name__ == "__main__":
    main()
