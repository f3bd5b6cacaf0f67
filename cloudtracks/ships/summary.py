"""What a run of `match_ships` did."""

from collections import Counter
from dataclasses import dataclass, field

from cloudtracks.ships.schemas import REASONS


@dataclass(repr=False)
class ShipSummary:
    """What `match_ships` did, and what the catalogue now holds for the days that it was given.

    Attributes:
        worked: How many overpasses were worked out in this run.
        already_done: How many were up to date before it.
        kept: How many keep their results from other files, as this run's are for another time.
        matched: How many tracks have a ship.
        unmatched: How many have none, by reason.
        links: How many pairs of Terra and Aqua tracks are linked.
        ais_rows: How many rows of AIS this run `read`, and how many were `usable` and `unreadable`.
        height: Which wind was used, such as "10 m" or "950 hPa".
    """

    worked: int = 0
    already_done: int = 0
    kept: int = 0
    matched: int = 0
    unmatched: Counter[str] = field(default_factory=Counter)
    links: int = 0
    ais_rows: Counter[str] = field(default_factory=Counter)
    height: str = ""

    def __repr__(self) -> str:
        text = [f"Overpasses: {self.worked:,} worked out, {self.already_done:,} already done"]
        text[0] += f", {self.kept:,} kept from earlier files, as these are for other days" * bool(self.kept)
        text.append(f"Winds: at {self.height}")
        if self.ais_rows:
            text.append(
                f"AIS: {self.ais_rows['read']:,} rows, {self.ais_rows['usable']:,} with a usable position"
            )
        text.append(f"Tracks: {self.matched:,} with a ship, {self.unmatched.total():,} without")
        text += [
            f"  {self.unmatched[name]:,} where {why}" for name, why in REASONS.items() if self.unmatched[name]
        ]
        return "\n".join([*text, f"Links from Terra to Aqua: {self.links:,}"])
