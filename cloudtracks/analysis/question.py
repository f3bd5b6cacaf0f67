"""What a report or a set of plots is asked for, and the results that several of its parts need."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.change import compare_periods
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE, Periods
from cloudtracks.analysis.tracks import read_ledger
from cloudtracks.analysis.zones import control_periods
from cloudtracks.catalogue.sums import PLACE_DEGREES


@dataclass(frozen=True, eq=False)
class Question:
    """`day` is that of the change, and `degrees` the side of a cell in its map.

    The control area has rules of its own, and takes the day of one unless `control_day` is given.
    """

    basis: Basis
    day: date = GLOBAL_SULPHUR_RULE
    baseline_years: int | None = None
    degrees: int = PLACE_DEGREES
    control_day: date | None = None

    @property
    def has_both_sides(self) -> bool:
        return self.basis.divided_by(self.day)

    @cached_property
    def periods(self) -> Periods:
        return Periods.around(self.basis, self.day, self.baseline_years)

    @cached_property
    def control_periods(self) -> Periods:
        return control_periods(self.basis, self.control_day, self.baseline_years)

    @cached_property
    def change(self) -> pandas.DataFrame:
        """The rows of `compare`."""
        return compare_periods(self.periods)

    @cached_property
    def ledger(self) -> pandas.DataFrame:
        """The `time` and `status` of each granule that touches the selection."""
        return read_ledger(self.basis, ["time", "status"])
