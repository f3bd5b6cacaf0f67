"""The limits on the sulphur in ships' fuel, and where each applies."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import shapely

from cloudtracks.analysis.basis import bounds_of, list_granules
from cloudtracks.analysis.selection import Selection
from cloudtracks.regions import Box

GLOBAL_SULPHUR_RULE = date(2020, 1, 1)

# An ECA is an emission control area. These boxes lie around each, and are not its boundary.
_WORLD = ((-180, -90, 180, 90),)
_EUROPE = ((-5, 48, 31, 62), (16, 62, 26, 66))
_AMERICA = (
    *((-126, 28, -116, 34), (-130, 34, -119, 48), (-152, 48, -122, 61)),  # The Pacific coast
    (-164, 15, -151, 26),  # Hawaii
    *((-98, 23, -75, 33), (-80, 33, -65, 39), (-75, 39, -43, 61)),  # The Gulf and the Atlantic coast
)
_CARIBBEAN = ((-68, 17, -64, 20),)
_MEDITERRANEAN = ((-6, 30, 37, 42), (2, 42, 20, 46))


@dataclass(frozen=True)
class Rule:
    day: date
    limit: str
    boxes: tuple[Box, ...]


RULES = (
    Rule(date(2005, 5, 19), "global 4.5%", _WORLD),
    Rule(date(2010, 7, 1), "European ECAs 1%", _EUROPE),
    Rule(date(2012, 1, 1), "global 3.5%", _WORLD),
    Rule(date(2012, 8, 1), "N. American ECA 1%", _AMERICA),
    Rule(date(2015, 1, 1), "all ECAs 0.1%", _EUROPE + _AMERICA + _CARIBBEAN),
    Rule(GLOBAL_SULPHUR_RULE, "global 0.5%", _WORLD),
    Rule(date(2025, 5, 1), "Mediterranean ECA 0.1%", _MEDITERRANEAN),
)


def rules_for(selection: Selection) -> list[Rule]:
    """Those that apply somewhere in the selection's regions that its granules reach, in order."""
    corners = np.column_stack(bounds_of(list_granules(selection)))
    corners = corners[np.isfinite(corners).all(axis=1)]
    found = []
    for rule in RULES:
        ground = shapely.union_all(shapely.box(*np.transpose(rule.boxes))).intersection(selection.area)
        reached = (
            ((corners[:, :2] < (east, north)) & (corners[:, 2:] > (west, south))).all(axis=1).any()
            for west, south, east, north in shapely.bounds(shapely.get_parts(ground))
        )
        if rule.boxes == _WORLD or (ground.area and any(reached)):
            found.append(rule)
    return found
