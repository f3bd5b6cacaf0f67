"""Settle how a picture lies on the ground, and trace it that way."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector
from cloudtracks.detect.gaps import black, fill_holes, keep_valid, large_gaps
from cloudtracks.detect.grids import MapLayout, SwathLayout, layout_of
from cloudtracks.detect.scales import Scale, scale_of, scale_text, stated_scale
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import is_tiff
from cloudtracks.lines import Line
from cloudtracks.ocean import is_ocean
from cloudtracks.regions import Box

if TYPE_CHECKING:
    from cloudtracks.detect.places import Place

# Two scales that differ by less than this factor are not worth a warning.
_ALIKE = 1.5


@dataclass(frozen=True)
class View:
    """A picture with no `scale` goes to the model as it is, and if `swath` the model takes it for one."""

    scale: Scale | None = None
    swath: bool = False
    place: "Place | None" = None

    def __str__(self) -> str:
        taken = "a MODIS swath" if self.swath else str(self.scale or "pixel for pixel")
        land = "dropped" if self.scale else "kept"
        return f"{taken}; lon/lat written, land {land}" if self.place else taken

    def trace(self, image: np.ndarray, detector: Detector) -> list[list[Line]]:
        """Each track as a list of its parts, in the picture's pixels."""
        scale, place = self.scale, self.place
        seen = scale.resample(image) if scale else image
        bad = black(seen)
        gaps = large_gaps(bad)
        found = detector.detect(fill_holes(seen, bad, gaps), MapLayout() if scale else None)
        if not scale:
            return [parts for line in found for parts in keep_valid(line, ~gaps)]

        def allowed(points: np.ndarray) -> np.ndarray:
            if not place:
                return np.ones(len(points), bool)
            return is_ocean(*place.lon_lat(scale.to_pixels(points)).T)

        # A map may be in true colour, where cloud amid black sea is no gap.
        valid, last = ~(gaps & bad), np.array(image.shape[1::-1]) - 1
        return [
            [replace(part, points=scale.to_pixels(part.points).clip(0, last)) for part in parts]
            for line in found
            for parts in keep_valid(line, valid, allowed)
        ]


def view_of(path: Path, image: np.ndarray, bundle: Bundle, km: float | None, box: Box | None) -> View:
    """A model with no ground grid is given the picture as it is, unless a scale or a box is stated."""
    place = _place(path, box, image.shape)
    rescaled = bundle.manifest.parameters.get("grid_km") is not None or bool(box)
    scale: Scale | None = None
    try:
        if km is not None:
            scale = stated_scale(image.shape, km)
        elif rescaled and place:
            scale = scale_of(place)
        elif rescaled and not isinstance(layout_of(image), SwathLayout):
            scale = stated_scale(image.shape, 1)
    except CloudtracksError as error:
        raise CloudtracksError(f"{path}: {error}") from error
    if place and (km or not scale) and not 1 / _ALIKE < np.sqrt(place.pixel_km.prod()) / (km or 1) < _ALIKE:
        used = (
            f"the stated {km:g} km is used"
            if km
            else "this model has no ground grid. Give --km-per-pixel to have it resampled"
        )
        logging.warning(f"{path} is at {scale_text(place.pixel_km)}, but {used}.")
    return View(scale, rescaled and not scale, place)


def _place(path: Path, box: Box | None, shape: tuple[int, ...]) -> "Place | None":
    """A picture whose tags are of no use is still a picture."""
    if not (box or is_tiff(path)):
        return None
    from cloudtracks.detect.places import Place  # GDAL and PROJ are slow to load.

    try:
        if place := Place.of(path, box, shape):
            place.check(path)
    except CloudtracksError as error:
        if box:
            raise
        logging.warning(f"{error} It gets no lon/lat lines.")
        return None
    return place
