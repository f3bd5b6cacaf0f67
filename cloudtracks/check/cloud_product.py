"""Judge a granule's MOD06 file: its layout, its positions and the scaling of its values."""

from pathlib import Path

import numpy as np

from cloudtracks.catalogue.shapes import EARTH
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis import mod06
from cloudtracks.modis.geometry import TIE_START, TIE_STEP
from cloudtracks.modis.l1b import open_l1b, open_source

_MOST_APART_KM = 25
# For the median over liquid cloud. Any real deck is far inside, and a lost scale or offset far outside.
_POSSIBLE = {
    "re_um": (3, 40),
    "re37_um": (3, 40),
    "re_uncertainty_pct": (0.5, 100),
    "tau": (0.5, 150),
    "top_m": (20, 12_000),
    "top_k": (220, 320),
    "inhomogeneity_pct": (0, 100),
    "cloud_fraction": (0.05, 1.01),
    "solar_zenith": (5, 85),
    "view_zenith": (1, 70),
}


def judge_clouds(path: Path, l1b: Path, placed: bool) -> str:
    """`placed` says that the Level 1B file's positions can be trusted. This runs in a worker process."""
    with open_l1b(l1b) as granule:
        swath = granule.swath
    ties = np.indices((len(swath.lon), mod06.COARSE_COLUMNS)).reshape(2, -1)
    row, column = TIE_START + TIE_STEP * ties
    with open_source(path) as source:
        pixels = mod06.read_pixels(source, path.name, swath.rows, row, column)
    if placed:
        apart_km = EARTH.inv(swath.lon[*ties], swath.lat[*ties], pixels["lon"], pixels["lat"])[2] / 1000
        if np.mean(apart_km < _MOST_APART_KM) < 0.5:
            raise CloudtracksError(f"{path.name} does not show the same place as {l1b.name}.")
    liquid = pixels["phase"] == mod06.LIQUID
    medians = {}
    for key, (low, high) in _POSSIBLE.items():
        name, values = (mod06.FINE | mod06.COARSE)[key], pixels[key][liquid & np.isfinite(pixels[key])]
        if not values.size:
            raise CloudtracksError(f"{path.name} has no {name} in liquid cloud, though the scene has a deck.")
        medians[key] = np.median(values)
        if not low <= medians[key] <= high:
            raise CloudtracksError(
                f"{path.name} has a median {name} of {medians[key]:g}, outside {low:g} to {high:g}."
            )
    kept = " and ".join(
        f"{passed[liquid].mean():.0%} ({name})" for name, passed in mod06.filters(pixels).items()
    )
    return (
        f"Liquid cloud has a median radius of {medians['re_um']:.1f} um and optical thickness of "
        f"{medians['tau']:.1f}. The filters keep {kept}."
    )
