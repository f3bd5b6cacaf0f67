"""How often the intervals of precision and recall hold the truth, for a scripted reviewer who knows it.

python -m benchmarks.review_coverage large [--seeds 400] [--first-seed 0]
python -m benchmarks.review_coverage scanned FOLDER [--seeds 40] [--granules 120] [--scenes 30]

`large` draws the outcomes of 20,000 granules with no pictures, and tries the deal and the intervals alone.
`scanned` writes L1B files into FOLDER, scans them with the starter, and reviews them through `Reviewer`.
A seed gives the granules other random numbers, and so another sample. In `large` it gives other granules too.
"""

import argparse
import heapq
import pickle
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path

import geopandas
import numpy as np
import pandas
import pyproj
import shapely

from cloudtracks import lines
from cloudtracks.analysis.reviews import sample as review_sample
from cloudtracks.analysis.reviews.scores import Reviewed, review_scores, scores
from cloudtracks.analysis.reviews.tally import FALSE, MISSED, TALLY, TRUE
from cloudtracks.modis.names import GranuleName
from cloudtracks.review import Reviewer, SceneReview
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.clouds import Weather
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.plumes import varied_plume
from cloudtracks.simulate.scenes import paths_within, simulate_scene
from cloudtracks.simulate.window import Window

GRANULES, YEARS = 20_000, 6
# Tracks in a granule that has any; false lines in any granule; the share found; how much scenes differ.
SKIES = {
    "Usual": (5, 0.4, 0.75, 1.0),
    "Few errors": (5, 0.05, 0.95, 1.0),
    "Errors crowd into few scenes": (5, 0.4, 0.75, 0.15),
    "Few tracks, half missed": (1, 0.1, 0.5, 1.0),
}
OVERPASS, ON_TRACK_KM = Overpass(-140, 30, scans=30), 8


def report(label: str, truth: pandas.DataFrame, found: pandas.DataFrame) -> None:
    """Each has a row for each seed, with percentages."""
    cells = []
    for name in ("precision", "recall"):
        value, low, high = (found[f"{name}{end}_pct"] for end in ("", "_low", "_high"))
        given, held = value.notna(), (low <= truth[name] + 1e-6) & (truth[name] - 1e-6 <= high)
        cells.append(
            f"{name} {truth[name].mean():5.1f}: held {held.sum():3d} of {given.sum():3d}, "
            f"bias {(value - truth[name]).mean():+4.1f}, width {(high - low).mean():4.1f}"
        )
    print(f"{label:42}", "; ".join(cells), flush=True)


def large(seeds: range) -> None:
    times = pandas.date_range("2016", str(2016 + YEARS), GRANULES + 1, tz=UTC)[:-1].floor("5min")
    ledger = pandas.DataFrame({"granule_id": range(GRANULES), "platform": "terra", "time": times})
    for label, sky in SKIES.items():
        truths, results = [], {30: [], 100: [], 300: []}
        for review_sample.SEED in seeds:
            low_cloud, owner, rows = drawn_outcomes(np.random.default_rng(review_sample.SEED), *sky)
            km = np.bincount(rows["kind"], rows["km"])
            truths.append(100 * km[TRUE] / (km[TRUE] + km[[FALSE, MISSED]]))
            listed = np.bincount(owner, rows["km"] * (rows["kind"] != MISSED), GRANULES)
            strata = review_sample.stratify(
                ledger.assign(track_km=listed, ocean_km2=1, low_cloud_km2=low_cloud)
            )
            for count, found in results.items():
                dealt = [name for *_, name in islice(heapq.merge(*(one.turns() for one in strata)), count)]
                ends = zip(*(np.searchsorted(owner, dealt, side) for side in ("left", "right")), strict=True)
                reviewed = Reviewed(
                    strata, {name: rows[a:b] for name, (a, b) in zip(dealt, ends, strict=True)}
                )
                found.append(scores(reviewed, reviewed.rows["km"].astype(float)))
        truth = pandas.DataFrame(truths, columns=["precision", "recall"])
        for count, found in results.items():
            report(f"{label}, {count} scenes", truth, pandas.DataFrame(found))


def drawn_outcomes(
    rng: np.random.Generator, tracks: float, false: float, found: float, evenness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each granule's share of low cloud, each line's granule, and a row for each line."""
    low_cloud = rng.beta(2, 2, GRANULES)
    true = rng.poisson(tracks * 2 * low_cloud * rng.exponential(1, GRANULES)) * (rng.random(GRANULES) < 0.4)
    seen = rng.binomial(true, rng.beta(5 * evenness * found, 5 * evenness * (1 - found), GRANULES))
    wrong = rng.poisson(false * rng.gamma(evenness, 1 / evenness, GRANULES))
    counts = np.column_stack([seen, wrong, true - seen]).ravel()
    owner, kind = np.divmod(np.repeat(np.arange(len(counts)), counts), 3)
    rows = np.zeros(len(owner), TALLY)
    rows["kind"], rows["line"] = np.array([TRUE, FALSE, MISSED])[kind], np.arange(len(owner)) % 2**16
    rows["km"] = rng.lognormal(np.log(150), 0.7, len(owner))
    return low_cloud, owner, rows


def write_catalogue(folder: Path, count: int) -> dict[str, list[np.ndarray]]:
    """Two years, with fainter tracks in the second. Gives each granule's true paths, in km."""
    if not (kept := folder / "truth.pickle").exists():
        window, truth = Window(OVERPASS.rows), {}
        for index in range(count):
            rng, later = np.random.default_rng([18, index]), index % 2
            start = datetime(2019 + later, 4, 1, 21, tzinfo=UTC) + timedelta(index // 2)
            paths = paths_within(rng, window, rng.poisson(rng.exponential(4)) * int(rng.random() < 0.7))
            plumes = [varied_plume(rng, path) for path in paths]
            plumes = [replace(p, strength=p.strength * (1 - 0.4 * later)) for p in plumes]
            sky = simulate_scene(rng, window, plumes, Weather(1, streaks=rng.uniform(0.1, 2.5)))
            name = GranuleName("MOD021KM", start, "061", "2021001000000")
            channels = sky.visible, sky.shortwave, sky.kelvin
            Granule.showing(name, OVERPASS.swath(start), *channels).write(folder / "l1b", compress=False)
            truth[name.granule_id] = [plume.path_km for plume in plumes]
            if index % 40 == 39 or index == count - 1:  # The files are large.
                scan(ScanSettings(source=folder / "l1b", out=folder / "catalogue", workers=1))
                shutil.rmtree(folder / "l1b")
        kept.write_bytes(pickle.dumps(truth))
    return pickle.loads(kept.read_bytes())


def true_scores(catalogue: Path, truth: dict[str, list[np.ndarray]]) -> pandas.DataFrame:
    """From the public table's longitudes and latitudes, with none of the review's code."""
    flat = pyproj.Proj(proj="aeqd", lon_0=OVERPASS.lon, lat_0=OVERPASS.lat, ellps="WGS84", units="km")
    tracks, rows = geopandas.read_parquet(catalogue / "tracks"), []
    for name, paths in truth.items():
        own = tracks.geometry[tracks.granule_id == name].to_numpy()
        found = shapely.union_all(shapely.transform(own, flat, interleaved=False))
        true = shapely.MultiLineString([np.column_stack(flat(*OVERPASS.ground(path))) for path in paths])
        near_true, near_found = (
            shapely.union_all(
                shapely.buffer(shapely.get_parts(shapely.line_merge(one)), ON_TRACK_KM, cap_style="flat")
            )
            for one in (true, found)
        )
        lengths = shapely.length([found & near_true, found, true & near_found, true])
        rows.append([int(name[10:14]), *lengths])
    years = pandas.DataFrame(rows).groupby(0).sum()
    years.loc["all"] = years.sum()
    return 100 * pandas.DataFrame({"precision": years[1] / years[2], "recall": years[3] / years[4]})


def review_knowing(scene: SceneReview, tracks: list[np.ndarray]) -> None:
    """Reject what follows no track, mend the first line on each track to its whole length, draw the rest."""
    shapes, left = [shapely.linestrings(track) for track in tracks], set(range(len(tracks)))
    for number, line in enumerate(scene.lines):
        points = shapely.points(lines.resample(line.points, 3))
        shares = [shapely.dwithin(shape, points, 5).mean() for shape in shapes]
        if max(shares, default=0) < 0.4:
            scene.judge(number, "rejected")
        elif (nearest := int(np.argmax(shares))) in left:
            left.remove(nearest)
            scene.mend(number, tracks[nearest])
        else:
            scene.judge(number, "accepted")
    for missed in sorted(left):
        scene.draw(tracks[missed])
    scene.finish()


def scanned(folder: Path, seeds: range, granules: int, scenes: int) -> None:
    paths, catalogue = write_catalogue(folder, granules), folder / "catalogue"
    truth, results, load = true_scores(catalogue, paths), [], cache(Reviewer(catalogue, "script").load)
    to_pixels = Window(OVERPASS.rows).to_pixels
    for review_sample.SEED in seeds:
        shutil.rmtree(catalogue / "reviews", ignore_errors=True)
        reviewer = Reviewer(catalogue, "script")
        reviewer.load = load
        for scene in islice(iter(reviewer.deal, None), scenes):
            review_knowing(scene, [to_pixels(lines.resample(path, 4)) for path in paths[scene.granule_id]])
        results += [review_scores(catalogue).assign(year="all"), review_scores(catalogue, "year")]
    for year, found in pandas.concat(results).groupby("year", sort=False):
        found = found.reset_index()
        report(
            f"{year}, {found.scenes.mean():.0f} scenes", truth.loc[[year] * len(found)].reset_index(), found
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["large", "scanned"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("review-coverage"))
    for name, default in (("seeds", None), ("first-seed", 0), ("granules", 120), ("scenes", 30)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    seeds = range(
        given.first_seed, given.first_seed + (given.seeds or (400 if given.study == "large" else 40))
    )
    if given.study == "large":
        large(seeds)
    else:
        scanned(given.folder, seeds, given.granules, given.scenes)


if __name__ == "__main__":
    main()
