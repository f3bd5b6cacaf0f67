"""The rows of a result: which regions it has, and which part of the looks each of its groups takes."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import geopandas
import numpy as np
import pandas

from cloudtracks.analysis.looks import PLATFORM, SEASON, VIEW, YEAR, Looks
from cloudtracks.analysis.selection import EVERYWHERE, PLATFORMS, Selection
from cloudtracks.regions import DEFAULT_REGIONS, Region

AXES = {
    "month": (YEAR, SEASON),
    "year": (YEAR,),
    "season": (SEASON,),
    "view": (VIEW,),
    "platform": (PLATFORM,),
}
MILLION = 1e6
# A rate needs this much area. On less, one end of one track would decide it.
LEAST_AREA_KM2 = 2500
# A ratio of rates needs this much `evidence`, which keeps the chance error of its logarithm under a half.
FEWEST_TRACKS = 4


def regions_for(selection: Selection, by: Sequence[str]) -> list[Region]:
    """Those given; else, by region, each scanned or default one; else the scanned ones as one, or all."""
    given = selection.regions and not (selection.basis and selection.basis.by_default)
    if given or "region" not in by:
        return selection.regions or [EVERYWHERE]
    areas = selection.scanned or {name: selection.named_areas[name] for name in DEFAULT_REGIONS}
    return [Region(name, area) for name, area in areas.items()]


def groups(
    looks: Looks, by: Sequence[str], platforms: Sequence[str]
) -> Iterator[tuple[dict[str, Any], tuple[slice, ...]]]:
    """Each group's labels, and its slices of the first five axes."""
    shape = next(iter(looks.amounts.values())).shape
    axes = list(dict.fromkeys(axis for key in by for axis in AXES.get(key, ())))
    for indices in product(*(range(shape[axis]) for axis in axes)):
        at = dict(zip(axes, indices, strict=True))
        if PLATFORM in at and PLATFORMS[at[PLATFORM]] not in platforms:
            continue
        year, season = looks.first_year + at.get(YEAR, 0), at.get(SEASON, 0) + 1
        labels = {
            "month": pandas.Timestamp(year, season, 1) if "month" in by else None,
            "year": year,
            "season": season,
            "view": at.get(VIEW),
            "platform": PLATFORMS[at.get(PLATFORM, 0)],
        }
        slices = tuple(slice(at[axis], at[axis] + 1) if axis in at else slice(None) for axis in range(5))
        yield {column_of(key): labels[key] for key in by if key in AXES}, slices


def column_of(key: str) -> str:
    return "view_class" if key == "view" else key


def as_frame(
    rows: list[dict[str, Any]], by: Sequence[str], columns: Sequence[str], selection: Selection
) -> geopandas.GeoDataFrame:
    """What a row lacks is null."""
    names = ["region", *(column_of(key) for key in by if key in AXES), *columns, "geometry"]
    frame = pandas.DataFrame(rows, columns=names)
    shapes = geopandas.GeoSeries(frame.pop("geometry"), crs=4326)
    return geopandas.GeoDataFrame(
        frame.assign(units=selection.units, method=selection.method, **selection.provenance), geometry=shapes
    )


def evidence(tracks: np.ndarray, part: np.ndarray) -> np.ndarray:
    """How much a stratum's tracks say of one part of its exposure against the rest, in tracks.

    It is the number due in that part if the part is small, and a quarter of them all if it is a half.
    """
    return tracks * part * (1 - part)


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, and zero where there is no whole."""
    return part / np.where(whole > 0, whole, np.inf).astype(whole.dtype)
