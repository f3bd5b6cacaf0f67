"""Compare a catalogue with another, or with a file of shapes, one overpass at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas
import shapely

from cloudtracks.errors import CloudtracksError
from cloudtracks.evaluation.points import COVERED_SHARE, Points, paired
from cloudtracks.evaluation.sides import GRANULE, Catalogue, ShapeFile
from cloudtracks.modis.geolocation import lon_lat
from cloudtracks.progress import progress_bar
from cloudtracks.regions import Area, parse_region
from cloudtracks.training.agreement import SIDES, Row, Tally
from cloudtracks.training.evaluate import Evaluation

type _Side = Catalogue | ShapeFile

# A track is compared if both sides saw this much of it.
_SEEN_SHARE = 0.5


def compare_on_ground(
    places: Sequence[Path], catalogues: Sequence[bool], region: str | None, whole_days: bool
) -> Evaluation:
    """`catalogues` says which of the truth and the prediction are catalogues. The other is a file."""
    area = parse_region(region).geometry if region else None
    sides: list[_Side] = [
        Catalogue(place) if is_one else ShapeFile(place)
        for place, is_one in zip(places, catalogues, strict=True)
    ]
    granules, remarks = _shared_granules(sides, whole_days)
    if area:
        shapely.prepare(area)
        granules = granules[shapely.intersects(area, shapely.from_wkb(granules["geometry"].to_numpy(object)))]
        if granules.empty:
            raise CloudtracksError(f"No granule that both sides looked at reaches into {region}.")
    by_area = any(isinstance(side, ShapeFile) and side.has_polygons for side in sides)
    tally, compared = Tally(), (set[str](), set[str]())
    with progress_bar("Comparing", len(granules)) as advance:
        for overpass in _overpasses(granules):
            counts, unmatched = _compare(sides, overpass, area, by_area, compared)
            tally.add(overpass["granule_id"].iloc[0], counts, unmatched)
            advance(len(overpass))
    for side, done in zip(sides, compared, strict=True):
        if left := side.count - len(done):
            remarks.append(
                f"{left:,} of the {side.count:,} tracks in {side.place} are not compared, "
                f"as they lie where or when one side did not look{', or outside the region' * bool(area)}."
            )
    if any(side.simulated for side in sides):
        remarks.append("A catalogue here holds simulated granules.")
    return Evaluation({}, len(granules), remarks, tally.agreement("overpass"))


def _shared_granules(sides: Sequence[_Side], whole_days: bool) -> tuple[pandas.DataFrame, list[str]]:
    own, other = sides if isinstance(sides[0], Catalogue) else sides[::-1]
    assert isinstance(own, Catalogue)
    granules, remarks = own.granules, []
    if isinstance(other, Catalogue):
        if whole_days:
            raise CloudtracksError("--whole-days is for a polygon file. A catalogue says where it looked.")
        shared = granules["granule_id"].isin(other.granules["granule_id"])
    else:
        shared = other.searched(granules)
        more = other.same_days(granules, shared) & ~shared
        if whole_days:
            shared |= more
        elif more.any():
            remarks.append(
                f"{other.place} has no shape in {more.sum():,} other granules of its days, so they are left "
                "out, with any tracks that only the catalogue has there. If its makers searched them too, "
                "give --whole-days."
            )
    if not shared.any():
        raise CloudtracksError(
            f"{own.place} ({_days(own.granules)}) and {other.place} "
            f"({_days(other.granules if isinstance(other, Catalogue) else other.all)}) "
            "have no scanned granule in common, so nothing can be compared."
        )
    return granules[shared], remarks


def _days(rows: pandas.DataFrame) -> str:
    return f"{rows['time'].min():%F} to {rows['time'].max():%F}" if len(rows) else "no granule"


def _overpasses(granules: pandas.DataFrame) -> Iterator[pandas.DataFrame]:
    """Runs of granules that follow each other, within which a track may cross a seam."""
    granules = granules.sort_values(["platform", "time"])
    starts = (granules["time"].diff() != GRANULE) | (granules["platform"] != granules["platform"].shift())
    return (overpass for _, overpass in granules.groupby(starts.cumsum()))


def _compare(
    sides: Sequence[_Side],
    overpass: pandas.DataFrame,
    area: Area | None,
    by_area: bool,
    compared: Sequence[set[str]],
) -> tuple[list[int], list[Row]]:
    """Each side's count and its unmatched tracks. `compared` grows, so that no track counts twice."""
    shapes = [side.shapes(overpass) for side in sides]
    if not any(map(len, shapes)):
        return [0, 0], []
    whole = [Points.of(each["geometry"].to_numpy(object)) for each in shapes]
    lon, lat = lon_lat(np.concatenate([points.xyz for points in whole]).T)
    both = _both_saw(sides, overpass, lon, lat)
    if area:
        both &= shapely.intersects_xy(area, lon, lat)
    seen = [
        points.where(kept) for points, kept in zip(whole, np.split(both, [len(whole[0].xyz)]), strict=True)
    ]
    covered = [seen[0].covered_by(whole[1]), seen[1].covered_by(whole[0])]
    matched = [share >= COVERED_SHARE for share in covered] if by_area else paired(whole, seen)
    counts, unmatched = [], []
    for own, side in enumerate(SIDES):
        sources = shapes[own]["source"].tolist()
        counted = seen[own].sizes() >= _SEEN_SHARE * whole[own].sizes()
        counted &= np.array([source not in compared[own] for source in sources], bool)
        compared[own].update(
            source for source, counts_here in zip(sources, counted, strict=True) if counts_here
        )
        counts.append(int(counted.sum()))
        if (alone := counted & ~matched[own]).any():
            rows = shapes[own][alone].assign(side=side, covered=covered[own][alone].round(2))
            unmatched += rows[["side", "source", "time", "lon", "lat", "covered", "geometry"]].to_dict(
                "records"
            )
    return counts, unmatched


def _both_saw(
    sides: Sequence[_Side], overpass: pandas.DataFrame, lon: np.ndarray, lat: np.ndarray
) -> np.ndarray:
    """In these granules, where neither saw under half of what the other did. A file may have seen it all."""
    footprints = shapely.from_wkb(overpass["geometry"].to_numpy(object))
    shapely.prepare(footprints)
    within = shapely.intersects_xy(footprints[:, None], lon, lat).any(axis=0)
    first, second = (s.seen_share(overpass, lon, lat) if isinstance(s, Catalogue) else 1.0 for s in sides)
    return within & (np.minimum(first, second) >= _SEEN_SHARE * np.maximum(first, second))
