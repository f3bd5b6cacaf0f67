"""The limits on the sulphur in ships' fuel, and the two periods of a comparison, which keep between them."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas
import shapely

from cloudtracks import eca
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.selection import Selection, check_day
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import Box

GLOBAL_SULPHUR_RULE = date(2020, 1, 1)

# An ECA is an emission control area. These boxes lie around those whose boundary we do not have.
_WORLD = ((-180, -90, 180, 90),)
_EUROPE = ((-5, 48, 31, 62), (16, 62, 26, 66))
_AMERICA = (
    (-164, 15, -151, 26),  # Hawaii
    *((-98, 23, -75, 33), (-80, 33, -65, 39), (-75, 39, -43, 61)),  # The Gulf and the Atlantic coast
)
_CARIBBEAN = ((-68, 17, -64, 20),)
_MEDITERRANEAN = ((-6, 30, 37, 42), (2, 42, 20, 46))

BASELINE_YEARS = 5

_DAY = timedelta(1)
_BOXES_AT_ONCE = 5000


@dataclass(frozen=True)
class Rule:
    day: date
    limit: str
    boxes: tuple[Box, ...]
    in_pacific: bool = False

    @property
    def area(self) -> shapely.Geometry:
        return shapely.union_all([*shapely.box(*np.transpose(self.boxes)), *[eca.area()] * self.in_pacific])


ECA_RULES = (
    Rule(date(2012, 8, 1), "N. American ECA 1%", _AMERICA, in_pacific=True),
    Rule(date(2015, 1, 1), "all ECAs 0.1%", _EUROPE + _AMERICA + _CARIBBEAN, in_pacific=True),
)
RULES = (
    Rule(date(2005, 5, 19), "global 4.5%", _WORLD),
    Rule(date(2010, 7, 1), "European ECAs 1%", _EUROPE),
    Rule(date(2012, 1, 1), "global 3.5%", _WORLD),
    *ECA_RULES,
    Rule(GLOBAL_SULPHUR_RULE, "global 0.5%", _WORLD),
    Rule(date(2025, 5, 1), "Mediterranean ECA 0.1%", _MEDITERRANEAN),
)


def rules_for(selection: Basis) -> list[Rule]:
    """Those that apply somewhere in the selection's regions that its granules reach, in order."""
    return [rule for rule in RULES if rule.boxes == _WORLD or reaches(selection, rule.area)]


def reaches(selection: Basis, area: shapely.Geometry) -> bool:
    """Whether the bounds of a selected granule touch the part of an area that lies in the regions."""
    if not (ground := area.intersection(selection.area)).area:
        return False
    corners = np.column_stack([edge.to_numpy() for edge in selection.granules()["bbox"].flatten()])
    shapely.prepare(ground)
    # In parts, as the first will nearly always do.
    parts = np.array_split(corners[np.isfinite(corners).all(axis=1)], 1 + len(corners) // _BOXES_AT_ONCE)
    return any(shapely.intersects(ground, shapely.box(*part.T)).any() for part in parts if len(part))


@dataclass(frozen=True, eq=False)
class Periods:
    """`both` covers the two. `notes` tell of other rules, and of unlike methods."""

    day: date
    both: Basis
    notes: list[str]

    @classmethod
    def around(cls, selection: Selection, day: Day, baseline_years: int | None) -> "Periods":
        """An end, a start or a length of baseline that the user gave stands, whatever rules it takes in."""
        check_day(day := period(day)[0])
        years = BASELINE_YEARS if baseline_years is None else baseline_years
        if not 1 <= years <= 30:
            raise CloudtracksError(f"A baseline of {years} years is impossible: give 1 to 30.")
        if not (selection.start or date.min) < day <= (selection.end or date.max):
            raise CloudtracksError(f"{day} does not lie between the start and the end: widen them.")
        first = day.replace(year=day.year - years, day=1) + timedelta(day.day - 1)
        start_given = baseline_years is not None or (selection.start or date.min) >= first
        start, end = max(first, selection.start or first), selection.end

        widest = Basis(selection.changed(start=start))
        rules = [rule for rule in rules_for(widest) if widest.divided_by(rule.day)]
        earlier, later = [r for r in rules if r.day < day], [r for r in rules if r.day > day]
        notes = []
        if earlier and not start_given:
            start = (rule := earlier[-1]).day
            notes.append(
                f"The baseline starts with the rule of {rule.day} ({rule.limit}). --start overrides that."
            )
            earlier = []
        if later and not end:
            end = (rule := later[0]).day - _DAY
            notes.append(
                f"The later period ends at the next rule, on {rule.day} ({rule.limit}). --end overrides that."
            )
            later = []
        notes += [
            f"The periods take in another rule, of {rule.day} ({rule.limit}), and its effect."
            for rule in earlier + later
        ]
        both = Basis(widest.changed(start=start, end=end))
        if _methods_differ(both, day):
            notes.append("The two periods were measured by different methods, so no change can be given.")
        return cls(day, both, notes)

    @property
    def sides(self) -> tuple[Basis, Basis]:
        return self.both.changed(end=self.day - _DAY), self.both.changed(start=self.day)

    @property
    def observed(self) -> list[tuple[date, date] | None]:
        """The first and last day of each that has a granule to count."""
        return [self.both.span(date.min, self.day - _DAY), self.both.span(self.day, date.max)]

    @property
    def columns(self) -> dict[str, pandas.Timestamp]:
        """What a result's rows say of the periods."""
        days = self.both.span(date.min, date.max) or (None, None)
        named = {"first_day": days[0], "day": self.day, "last_day": days[1]}
        return {name: pandas.Timestamp(day) for name, day in named.items()}

    def __str__(self) -> str:
        return ", against ".join(f"{days[0]} to {days[1]}" for days in self.observed[::-1] if days)


def _methods_differ(both: Basis, day: date) -> bool:
    """Whether a side was observed, but only by a method that is left out."""
    used, other = (days < np.datetime64(day) for days in (both.days, both.other_days))
    return bool((other.any() and not used.any()) or (not other.all() and used.all()))
