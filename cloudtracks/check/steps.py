"""The verdicts on the known granule's files: its picture, positions, tracks and cloud product."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import shapely

from cloudtracks import lines
from cloudtracks.catalogue.shapes import EARTH
from cloudtracks.check import known
from cloudtracks.check.result import Step, judge
from cloudtracks.composites.scene import build_scene
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import COLOURS
from cloudtracks.modis import mod06
from cloudtracks.modis.geometry import TIE_START, TIE_STEP
from cloudtracks.modis.l1b import L1B, open_l1b, open_source
from cloudtracks.modis.recipes import DEFAULT_RECIPE, Fields, build_composite
from cloudtracks.modis.stretch import equalise
from cloudtracks.scan.granule import trace_scene

STEPS = ("orientation", "recipe", "geolocation", "tracks")

# docs/check.md gives the figures on either side of each limit.
_LEAST_MATCH = 0.85
_LEAST_COLOUR_MATCH = 0.75
_MOST_SHIFT_PX = 6
_MOST_COAST_KM = 60
_EXACT_COAST_KM = 6
_LEAST_COAST_SHARE = 0.8
_LEAST_TRACKS = 4
_NEAR_TRACK_PX = 10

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


def judge_picture(path: Path) -> list[Step]:
    """One verdict for each of `STEPS`. This runs in a worker process."""
    with open_l1b(path) as granule:
        tests = _Tests(granule)
        orientation = judge("orientation", tests.orientation)
        recipe = judge("recipe", tests.recipe, orientation)
        geolocation = judge("geolocation", tests.geolocation, orientation)
        tracks = judge("tracks", tests.tracks, orientation, recipe, geolocation)
    return [orientation, recipe, geolocation, tracks]


class _Tests:
    def __init__(self, granule: L1B) -> None:
        self.granule = granule

    @cached_property
    def placement(self) -> known.Placement:
        """From the channels apart, because in the composite one wrong band can blank them all."""
        fields = Fields(self.granule)
        planes = fields.visible, fields.shortwave()[1], fields.kelvin31
        return known.place([known.patch_medians(equalise(plane), np.isnan(plane)) for plane in planes])

    def orientation(self) -> str:
        turn, match = self.placement.turn, self.placement.match
        if match < _LEAST_MATCH:
            raise CloudtracksError(
                f"No channel shows the known scene, any way up (best rank correlation {match:.2f})."
            )
        found = f"The known scene is {turn} (rank correlation {match:.2f})."
        if turn != known.UPRIGHT:
            raise CloudtracksError(found)
        return found

    def recipe(self) -> str:
        composite = build_composite(Fields(self.granule), DEFAULT_RECIPE)
        medians = [known.patch_medians(grey, composite.bad) for grey in cv2.split(composite.image)]
        matches = known.correlations(medians, np.array([self.placement.shift]))[0]
        if not matches.any():
            raise CloudtracksError("The bands give a blank composite: they may be swapped or wrongly scaled.")
        figures = ", ".join(f"{c} {match:.2f}" for c, match in zip(COLOURS, matches.diagonal(), strict=True))
        faults = []
        for own, (colour, row) in enumerate(zip(COLOURS, matches, strict=True)):
            if row.argmax() != own and row.max() >= _LEAST_MATCH:
                faults.append(f"{colour} shows the known {COLOURS[row.argmax()]}")
            elif row[own] < _LEAST_COLOUR_MATCH:
                faults.append(f"{colour} is {'inverted' if row[own] < -_LEAST_MATCH else 'not as known'}")
        if faults:
            raise CloudtracksError(
                f"Bands are swapped or wrongly combined: {'; '.join(faults)} (rank correlations: {figures})."
            )
        return f"Each colour ranks as in the known composite ({figures})."

    def geolocation(self) -> str:
        x, y = self.placement.shift
        fit = known.fit_coast(self.granule.swath, (x, y))
        fitted = fit.share >= _LEAST_COAST_SHARE
        # A granule may be cut at another scan, if its positions go with it.
        recut = fitted and fit.km <= _EXACT_COAST_KM
        if abs(x) > _MOST_SHIFT_PX or (abs(y) > _MOST_SHIFT_PX and not recut):
            raise CloudtracksError(
                f"The pixels are shifted by {x:+} columns and {y:+} rows from their known place in the swath."
            )
        if not fitted:
            raise CloudtracksError(
                f"The positions do not fit the coast in the picture, even if shifted by up to "
                f"{known.REACH_KM} km (at best {fit.share:.0%} of its land and sea points agree)."
            )
        agree = f"({fit.share:.0%} of its land and sea points agree at the best fit)"
        if fit.km > _MOST_COAST_KM:
            raise CloudtracksError(
                f"The positions are shifted {fit.km:.0f} km {fit.direction} of the picture's coast {agree}."
            )
        return f"The positions are {fit.km:.0f} km from the picture's coast {agree}."

    def tracks(self) -> str:
        scene = build_scene(self.granule, DEFAULT_RECIPE)
        top = max(self.placement.shift[1], 0)
        scene = replace(scene, image=_stretched_as_known(scene.image, top))
        found = trace_scene(scene, load_detector(Bundle.open(), threads=1))
        drawn = shapely.MultiLineString([part.points for parts in found for part in parts])
        stretches = [lines.resample(np.add(stretch, self.placement.shift), 2) for stretch in known.STRETCHES]
        covered = [shapely.dwithin(drawn, shapely.points(line), _NEAR_TRACK_PX).mean() for line in stretches]
        count = sum(share > 0.7 for share in covered)
        told = f"The starter model finds {count} of {len(covered)} known tracks, and {len(found)} in all"
        if scene.faulty_scans:
            told += f" (scans left out as faulty: {scene.faulty_scans})"
        if count < _LEAST_TRACKS:
            raise CloudtracksError(f"{told}. It should find at least {_LEAST_TRACKS} of the known ones.")
        return f"{told}."


def _stretched_as_known(image: np.ndarray, top: int) -> np.ndarray:
    """The stretch depends on the lower half, and the verdict must not. The true granule hardly changes."""
    greys = []
    for grey, levels in zip(cv2.split(image), known.derived()["levels"], strict=True):
        counts = np.bincount(grey[top : top + known.ROWS].astype(int).ravel(), minlength=256)
        counts[0] = 0  # Gaps stay black.
        shares = (np.cumsum(counts) - counts / 2) / (counts.sum() or 1)
        greys.append(cv2.LUT(grey, np.rint(np.interp(shares, known.SHARES, levels)).astype(np.uint8)))
    return cv2.merge(greys)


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
