"""The two periods of a comparison. By default neither holds another sulphur rule."""

from dataclasses import dataclass
from datetime import date, timedelta

from cloudtracks.analysis.basis import with_basis
from cloudtracks.analysis.rules import rules_for
from cloudtracks.analysis.selection import Selection, check_day
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError

BASELINE_YEARS = 5

_DAY = timedelta(1)


@dataclass(frozen=True, eq=False)
class Periods:
    """`both` covers the two, and has their basis. `notes` tell of other rules, and of unlike methods."""

    day: date
    both: Selection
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

        widest = with_basis(selection.changed(start=start))
        rules = [rule for rule in rules_for(widest) if _divides(widest, rule.day)]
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
        both = with_basis(selection.changed(start=start, end=end))
        if _methods_differ(both, day):
            notes.append("The two periods were measured by different methods, so no change can be given.")
        return cls(day, both, notes)

    @property
    def sides(self) -> tuple[Selection, Selection]:
        return self.both.changed(end=self.day - _DAY), self.both.changed(start=self.day)

    @property
    def observed(self) -> list[tuple[date, date] | None]:
        """The first and last day of each that has a granule to count."""
        assert self.both.basis
        return [self.both.basis.span(date.min, self.day - _DAY), self.both.basis.span(self.day, date.max)]


def _divides(selection: Selection, day: date) -> bool:
    """Whether granules of any method lie on both sides of a day."""
    assert selection.basis
    days = (selection.basis.days, selection.basis.other_days)
    return any((own < day).any() for own in days) and any((own >= day).any() for own in days)


def _methods_differ(both: Selection, day: date) -> bool:
    """Whether a side was observed, but only by a method that is left out."""
    assert both.basis
    used, other = both.basis.days < day, both.basis.other_days < day
    return bool((other.any() and not used.any()) or (not other.all() and used.all()))
