"""The share of ships that make a track, the rate of chance matches, and the change from Terra to Aqua."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas
import shapely

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.effects import mean_and_bounds
from cloudtracks.analysis.selection import EVERYWHERE, Catalogue, choices
from cloudtracks.analysis.ships.rows import selected
from cloudtracks.intervals import share_bounds, student

FEWEST = 10
LEAST_LOW_CLOUD = 0.5

_KEYS = {"year": "year", "region": "region", "type": "ship_type"}
_BOUNDS = ("", "_low", "_high")


def ship_shares(catalogue: Catalogue, by: str | Sequence[str] = "year", **options: Any) -> pandas.DataFrame:
    """Of the ships that were seen under way beneath low cloud, the share that made a track.

    The catalogue needs ships, which `match_ships` adds from AIS. A ship counts once in each overpass.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        by: Any of `"year"`, `"region"` and `"type"`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each group, with its `ships`, those `with_track`, and those that are `doubtful` and count
        as without. `share_pct` is in percent, between the 95% bounds `share_low_pct` and `share_high_pct`.
        It needs 10 ships, and its bounds need two days.

    Example:
        ```python
        ship_shares("catalogue", by=["year", "type"])
        ```
    """
    selection = Basis.of(catalogue, **options)
    keys = [_KEYS[name] for name in choices("grouping", by, list(_KEYS))]
    ships = selected(
        selection, "passages", ["time", "lon", "lat", "ship_type", "low_cloud_share", "outcome", "score"]
    )
    ships = _of_one_method(ships[ships["low_cloud_share"] >= LEAST_LOW_CLOUD], selection)
    counted = ships["score"] >= (selection.thresholds[selection.level] if selection.level else 0)
    ships = ships.assign(
        made=counted & (ships["outcome"] == "track"), unsure=counted & (ships["outcome"] == "doubtful")
    )
    if "region" in keys:
        regions = selection.regions or [EVERYWHERE]
        areas = selection.scanned if selection.by_default else {own.name: own.geometry for own in regions}
        ships = pandas.concat(
            ships[shapely.intersects_xy(area, ships["lon"], ships["lat"])].assign(region=name)
            for name, area in areas.items()
        )
    rows = [
        [*labels, len(own), own["made"].sum(), own["unsure"].sum(), *_share(own["made"], own["time"])]
        for labels, own in _groups(ships, keys)
    ]
    columns = [*keys, "ships", "with_track", "doubtful", *(f"share{bound}_pct" for bound in _BOUNDS)]
    return pandas.DataFrame(rows, columns=columns).assign(**selection.provenance)


def chance_matches(catalogue: Catalogue, **options: Any) -> pandas.DataFrame:
    """How often a track is matched by the ships of another day, in its own day's wind.

    That is how often a track would get a wrong ship if the AIS lacked its own.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each year, with the `tracks` that had winds and AIS, those `matched`, those `tested`
        against another day, and those matched `by_chance`. `chance_pct` is in percent of the tested, between
        the 95% bounds `chance_low_pct` and `chance_high_pct`. `wrong_pct` is the share of the matches that
        chance would explain if every unmatched track lacked its ship in the AIS.

    Example:
        ```python
        chance_matches("catalogue")
        ```
    """
    selection = Basis.of(catalogue, **options)
    tracks = selected(selection, "ships", ["time", "reason", "chance_match"])
    tracks = tracks[~tracks["reason"].isin(["outside_wind_times", "outside_wind_area", "no_ais"])]
    rows = []
    for labels, own in _groups(tracks, ["year"]):
        tested = own.dropna(subset="chance_match")
        hits = tested["chance_match"].astype(bool)
        counts = len(own), own["reason"].isna().sum(), len(tested), hits.sum() if len(tested) else np.nan
        rows.append([*labels, *counts, *_share(hits, tested["time"])])
    columns = [
        "year",
        "tracks",
        "matched",
        "tested",
        "by_chance",
        *(f"chance{bound}_pct" for bound in _BOUNDS),
    ]
    frame = pandas.DataFrame(rows, columns=columns)
    # For each track that lacks its ship and stays unmatched, this many are matched by chance.
    odds = frame["chance_pct"] / (100 - frame["chance_pct"])
    wrong = 100 * odds * (frame["tracks"] - frame["matched"]) / frame["matched"].where(frame["matched"] > 0)
    return frame.assign(wrong_pct=wrong.clip(upper=100), **selection.provenance)


def link_changes(catalogue: Catalogue, by: str | Sequence[str] = (), **options: Any) -> pandas.DataFrame:
    """How the same stretch of track changed between Terra's sighting and Aqua's.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        by: Any of `"year"` and `"hours"`, which is the time between the sightings to the nearest hour.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        For each group, a row for the `measure` `width_km` and one for `contrast`, with the number of `links`
        and the means `terra` and `aqua`. `change` is their difference in the same unit, between the 95%
        bounds `change_low` and `change_high`. It needs 10 links, and its bounds need two days.

    Example:
        ```python
        link_changes("catalogue", by="hours")
        ```
    """
    selection = Basis.of(catalogue, **options)
    keys, measures = list(choices("grouping", by, ("year", "hours"))), ("width_km", "contrast")
    pairs = {measure: [f"terra_{measure}", f"aqua_{measure}"] for measure in measures}
    links = selected(selection, "links", ["time", "hours", *pairs["width_km"], *pairs["contrast"]])
    rows = []
    for labels, own in _groups(links.assign(hours=links["hours"].round().astype(int)), keys):
        for measure, (first, second) in pairs.items():
            both = own.dropna(subset=[first, second])
            values = np.full(5, np.nan)
            if len(both) >= FEWEST:
                days = _by_day(both[second] - both[first], both["time"])
                values = np.array([both[first].mean(), both[second].mean(), *mean_and_bounds(days)])
            rows.append([*labels, measure, len(both), *values])
    columns = [*keys, "measure", "links", "terra", "aqua", *(f"change{bound}" for bound in _BOUNDS)]
    return pandas.DataFrame(rows, columns=columns).assign(**selection.provenance)


def _of_one_method(rows: pandas.DataFrame, selection: Basis) -> pandas.DataFrame:
    """Methods judge low cloud differently."""
    days = rows["time"].dt.tz_localize(None).to_numpy().astype("datetime64[D]")
    return rows[~np.isin(days, selection.other_days)]


def _groups(rows: pandas.DataFrame, keys: list[str]) -> Iterator[tuple[tuple, pandas.DataFrame]]:
    if keys:
        yield from rows.assign(year=rows["time"].dt.year).groupby(keys)
    elif len(rows):
        yield (), rows


def _by_day(values: pandas.Series, times: pandas.Series) -> pandas.DataFrame:
    return pandas.Series(values.to_numpy(float), times.dt.floor("D")).groupby(level=0).agg(["sum", "count"])


def _share(hits: pandas.Series, times: pandas.Series) -> np.ndarray:
    """In percent, with its bounds. Ships of one day share their weather, so as Korn and Graubard do, this
    takes the binomial interval of the count that has the days' spread.
    """
    if len(hits) < FEWEST:
        return np.full(3, np.nan)
    share, _, high = mean_and_bounds(_by_day(hits, times))
    if np.isnan(high):
        return 100 * np.array([share, np.nan, np.nan])
    variance = ((high - share) / student(np.inf)) ** 2
    count = min(share * (1 - share) / variance, len(hits)) if variance > 1e-12 else len(hits)
    return 100 * np.array([share, *share_bounds(share, count)])
