"""One scene under review. Every change is saved before it returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from cloudtracks import lines
from cloudtracks.catalogue.reviews import Review, read_review, review_file, version_of, write_review
from cloudtracks.catalogue.verdicts import VERDICTS, JudgedLine, Piece, carried_over
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.errors import CloudtracksError
from cloudtracks.measure.sections import SEGMENT_KM
from cloudtracks.regions import split_line
from cloudtracks.storage.files import explained
from cloudtracks.storage.locks import locked

MOST_POINTS = 5000

_SPACING_PX, _SHORTEST_PX = 4, 5
# Ten times across the picture.
_LONGEST_PX = 25_000


class SceneReview:
    """A scene that a `Reviewer` has dealt or opened. A line is named by its place in `lines`, from 0.

    Attributes:
        granule_id: The granule.
        scene: Its stored scene. `scene.image` is the composite.
        lines: The catalogue's lines in it, and then any that were drawn. Each has `points`, which are
            (x, y) pixels from head to tail, a `verdict`, an `origin` and a `piece_id`.
        finished: Whether `finish` has been called.
    """

    def __init__(self, folder: Path, reviewer: str, scene: Scene, pieces: dict[str, Piece]) -> None:
        self.scene, self.granule_id = scene, scene.name.granule_id
        self._folder, self._reviewer = folder, reviewer
        self._path = review_file(folder, self.granule_id, reviewer)
        self._version = version_of(self._path)
        earlier = read_review(folder, self.granule_id, reviewer)
        self.lines = carried_over(earlier.lines if earlier else (), pieces)
        self.dealt = bool(earlier and earlier.dealt)
        self.finished = bool(earlier and earlier.finished) and all(line.verdict for line in self.lines)
        self._history: list[tuple[list[JudgedLine], bool]] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def judge(self, number: int | Sequence[int], verdict: str) -> None:
        """Say that a line, or each of several, is `"accepted"`, `"rejected"` or `"doubted"`."""
        if verdict not in VERDICTS:
            raise CloudtracksError(f"There is no verdict {verdict!r}: choose from {', '.join(VERDICTS)}.")
        self._change(np.atleast_1d(number).tolist(), lambda line: replace(line, verdict=verdict))

    def turn(self, number: int) -> None:
        """Say that the ship is at a line's other end."""

        def turned(line: JudgedLine) -> JudgedLine:
            parts = shapely.reverse(shapely.get_parts(line.ground)[::-1])
            ground = shapely.multilinestrings(parts) if len(parts) > 1 else parts[0]
            points, stretches = line.points[::-1], line.stretches[::-1]
            return replace(line, points=points, stretches=stretches, ground=ground, head_known=True)

        self._change([number], turned)

    def mend(self, number: int, points: ArrayLike) -> None:
        """Accept a line, with these (x, y) pixels in place of its own."""
        shape = self._measured(points)
        self._change(
            [number],
            lambda line: replace(line, **shape, verdict="accepted", origin=_after_mending(line.origin)),
        )

    def draw(self, points: ArrayLike) -> None:
        """Add a track that was missed, through these (x, y) pixels."""
        about: dict[str, Any] = {"verdict": "accepted", "origin": "drawn", "piece_id": None, "found": None}
        self._step(
            [*self.lines, JudgedLine(head_known=False, **about, **self._measured(points))], self.finished
        )

    def finish(self) -> None:
        """Say that every missed track has been drawn. Each line must have a verdict."""
        if left := sum(not line.verdict for line in self.lines):
            raise CloudtracksError(f"{self.granule_id} has {left} line{'s' * (left > 1)} with no verdict.")
        self._step(self.lines, True)

    def undo(self) -> None:
        """Take back the latest change since the scene was opened."""
        if not self._history:
            raise CloudtracksError(f"There is nothing to undo in {self.granule_id}.")
        self._save(*self._history[-1])
        self._history.pop()

    def claim(self) -> None:
        """Record that the scene has been dealt, so that other reviewers get others."""
        self.dealt = True
        self._save(self.lines, False)

    def _change(self, numbers: list[int], changed: Callable[[JudgedLine], JudgedLine]) -> None:
        now = list(self.lines)
        for number in numbers:
            if not (isinstance(number, int | np.integer) and 0 <= number < len(now)):
                raise CloudtracksError(f"{self.granule_id} has no line {number!r}.")
            now[number] = changed(now[number])
        self._step(now, self.finished)

    def _step(self, now: list[JudgedLine], finished: bool) -> None:
        before = self.lines, self.finished
        self._save(now, finished)
        self._history.append(before)

    def _save(self, now: list[JudgedLine], finished: bool) -> None:
        review = Review(self.granule_id, self._reviewer, datetime.now(UTC), self.dealt, finished, now)
        with explained(self._folder), locked(self._folder / ".reviews.lock"):
            if version_of(self._path) != self._version:
                raise CloudtracksError(
                    f"{self.granule_id} has been changed elsewhere under the name {self._reviewer!r}. "
                    "Open it again. Two people who review at once need a name each."
                )
            write_review(self._folder, review)
            self._version = version_of(self._path)
        self.lines, self.finished = now, finished

    def _measured(self, given: ArrayLike) -> dict[str, Any]:
        """A line's `points`, `ground` and `stretches`. Only valid pixels count, as in a scan."""
        points = _checked(given, self.scene.flags.shape)
        swath, along = self.scene.swath, lines.resample(points, _SPACING_PX)
        ground = split_line(*np.round(swath.lon_lat_at(*along.T), 4))
        fine = lines.resample(points, 1)
        steps = np.linalg.norm(np.diff(swath.locate(*fine.T), axis=1), axis=0)
        km = np.append(0, np.cumsum(steps))
        count = max(1, round(km[-1] / SEGMENT_KM))
        x, y = (np.interp((np.arange(count) + 0.5) * km[-1] / count, km, axis) for axis in fine.T)
        view = swath.angles_at(x, y)["view_zenith_deg"]
        stretches = np.column_stack([np.full(count, km[-1] / count), *swath.lon_lat_at(x, y), view, x, y])
        valid = self.scene.flags[np.rint(y).astype(int), np.rint(x).astype(int)] & np.uint8(Flag.VALID) > 0
        if not valid.any():
            raise CloudtracksError(
                "That line lies where no track is sought: on land, in a gap or in low sun."
            )
        return {"points": points, "ground": ground, "stretches": stretches[valid]}


def _after_mending(origin: str) -> str:
    return "drawn" if origin == "drawn" else "mended"


def _checked(given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """The points, with the line cut where it leaves the picture."""
    try:
        points = np.array(given, float)
    except (TypeError, ValueError):
        points = np.zeros(0)
    if points.shape[1:] != (2,) or not 2 <= len(points) <= MOST_POINTS or not np.isfinite(points).all():
        raise CloudtracksError(f"A line needs from 2 to {MOST_POINTS:,} points, each an x and a y in pixels.")
    if abs(points).max() > _LONGEST_PX or lines.length(points) > _LONGEST_PX:
        raise CloudtracksError("That line is far larger than the picture. Give its points in pixels.")
    corner = shape[1] - 1, shape[0] - 1
    if ((points < 0) | (points > corner)).any():
        points = shapely.get_coordinates(shapely.clip_by_rect(shapely.linestrings(points), 0, 0, *corner))
    if len(points) < 2 or lines.length(points) < _SHORTEST_PX:
        raise CloudtracksError(f"A line needs at least {_SHORTEST_PX} pixels within the picture.")
    return points.round(1)
