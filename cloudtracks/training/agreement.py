"""Precision and recall by track, with intervals, and the tracks that only one side has."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from cloudtracks.intervals import Spread, effective_count, share_bounds

type Side = Literal["truth", "predicted"]
type Row = dict[str, Any]

SIDES: tuple[Side, Side] = ("truth", "predicted")

_LISTED = 10


@dataclass(frozen=True)
class Share:
    """How many of a side's tracks the other has too.

    Attributes:
        matched: Those that it has.
        count: All of them.
        percent: The first over the second. It is None if there are no tracks.
        low: The lower end of its 95% interval, in percent.
        high: The upper end.
    """

    matched: int
    count: int
    percent: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, matched: np.ndarray, counts: np.ndarray) -> Self:
        """From each scene's numbers. A scene's tracks share their weather, so they count for fewer.

        As Korn and Graubard do, this takes the exact binomial interval of the count that has the same spread
        between scenes.
        """
        matched, counts = matched[counts > 0], counts[counts > 0]
        if not (total := int(counts.sum())):
            return cls(0, 0)
        share, scenes, worth = float(matched.sum() / total), len(counts), float(total)
        if scenes > 1 and 0 < share < 1:
            variance = np.square(matched - share * counts).sum() / total**2 * scenes / (scenes - 1)
            # Scenes that are few or unequal show their spread poorly.
            freedom = max(effective_count(counts) - 1, 1)
            variance = Spread(variance, freedom).widened
            worth = float(np.clip(share * (1 - share) / max(variance, 1e-12), freedom, total))
        low, high = share_bounds(share, worth)
        return cls(int(matched.sum()), total, 100 * share, 100 * low, 100 * high)

    def __str__(self) -> str:
        return "n/a" if self.percent is None else f"{self.percent:.1f}% ({self.low:.1f} to {self.high:.1f})"


@dataclass(frozen=True, repr=False)
class Agreement:
    """How two sets of tracks agree, track by track.

    Attributes:
        precision: The share of predicted tracks that are true.
        recall: The share of true tracks that were predicted.
        unmatched: A row for each track that only one `side` has. It gives its `source`, its middle, its size,
            and the share of it that is `covered` by the other side's tracks.
        note: What to know about the intervals.
    """

    precision: Share
    recall: Share
    unmatched: list[Row]
    note: str

    def figures(self) -> dict[str, float | None]:
        """Flat, as `evaluate --json` prints them."""
        figures: dict[str, float | None] = {}
        for name, side, share in (
            ("precision", "predicted", self.precision),
            ("recall", "true", self.recall),
        ):
            figures |= {f"track_{name}": share.percent, f"track_{name}_low": share.low}
            figures |= {f"track_{name}_high": share.high, f"{side}_tracks": share.count}
            figures[f"only_{side}"] = share.count - share.matched
        return figures

    def __repr__(self) -> str:
        text = [
            f"{title:<16}{share}: {share.matched:,} of {share.count:,} {side} tracks"
            for title, side, share in (
                ("Track precision", "predicted", self.precision),
                ("Track recall", "true", self.recall),
            )
        ]
        text.append(self.note)
        for side, title in zip(SIDES, ("Only in the truth", "Only predicted"), strict=True):
            if rows := [row for row in self.unmatched if row["side"] == side]:
                more = f", of which these are the first {_LISTED}" * (len(rows) > _LISTED)
                text += ["", f"{title}: {len(rows):,}{more}", *map(_in_words, rows[:_LISTED])]
        return "\n".join(text)


def _in_words(row: Row) -> str:
    place = "pixel {x:.0f}, {y:.0f}" if "x" in row else "{lon:.2f}°E, {lat:.2f}°N, {time:%Y-%m-%d %H:%M}"
    return f"  {row['source']} at {place.format(**row)}" + f", {row['covered']:.0%} covered" * bool(
        row["covered"]
    )


class Tally:
    """Gathers the tracks of one scene after another."""

    def __init__(self) -> None:
        # By scene and side: all tracks, and the unmatched ones.
        self._counts: dict[object, np.ndarray] = defaultdict(lambda: np.zeros((2, 2), int))
        self._unmatched: list[Row] = []

    def add(self, scene: object, counts: Sequence[int], unmatched: Sequence[Row]) -> None:
        """`counts` are of the true and the predicted tracks. A scene may come in several parts."""
        self._counts[scene] += [counts, [sum(row["side"] == side for row in unmatched) for side in SIDES]]
        self._unmatched += unmatched

    def agreement(self, scene_name: str) -> Agreement:
        counts, unmatched = np.reshape(list(self._counts.values()), (-1, 2, 2)).transpose(1, 2, 0)
        recall, precision = map(Share.of, counts - unmatched, counts)
        note = f"The 95% intervals allow for differences from one {scene_name} to the next."
        if np.count_nonzero(counts.any(axis=0)) < 2:
            note = f"The 95% intervals rest on one {scene_name}, and say nothing of others."
        return Agreement(precision, recall, self._unmatched, note)
