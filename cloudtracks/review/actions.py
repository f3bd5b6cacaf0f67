"""What the page can ask for, and what it is told in return."""

from collections import deque
from typing import Any, Literal

import shapely
from pydantic import BaseModel, Field

from cloudtracks.catalogue.reviews import read_reviews
from cloudtracks.catalogue.verdicts import JudgedLine
from cloudtracks.errors import CloudtracksError
from cloudtracks.review.reviewer import Reviewer
from cloudtracks.review.scene import SceneReview

# The chosen line is shown as an outline, so that the track within can still be seen.
_OUTLINE_PX = 8
_HANDLE_TOLERANCE_PX = 1
_UNDONE_SCENES = 3


class Action(BaseModel):
    """`granule_id` is the scene that the page shows, and `text` a verdict or an id to open."""

    do: Literal["show", "deal", "open", "judge", "turn", "mend", "draw", "finish", "undo"]
    granule_id: str | None = None
    numbers: list[int] = Field(default=[0], min_length=1)
    text: str = Field(default="", max_length=200)
    points: list[tuple[float, float]] = []


class Sitting:
    """One run of the command: the scene on the page, and the few before it, which undo goes back to."""

    def __init__(self, reviewer: Reviewer, first: str | None = None) -> None:
        self.reviewer, self._asked_for = reviewer, (first or "").strip().upper()
        self.scene = reviewer.open(first) if first else reviewer.deal()
        self._before: deque[SceneReview] = deque(maxlen=_UNDONE_SCENES)

    def take(self, action: Action) -> dict[str, Any]:
        """Do it, and give what the page should then show."""
        scene = self.scene
        if action.do != "show" and action.granule_id != (scene and scene.granule_id):
            raise CloudtracksError("Another tab has moved on to another scene. Reload this page.")
        match action.do:
            case "show":  # What is saved may have been changed elsewhere.
                self.scene = self.reviewer.open(scene.granule_id) if scene else self.reviewer.deal()
            case "deal":
                self.scene = self.reviewer.deal()
            case "open":
                self.scene, self._asked_for = self.reviewer.open(action.text), action.text.strip().upper()
                self._before.clear()
            case "undo" if self._before and not (scene and scene.can_undo):
                self.scene = self._before.pop()
                self.scene.undo()
            case _ if scene:
                self._edit(scene, action)
        return self._shown(is_new=self.scene is not scene)

    def _edit(self, scene: SceneReview, action: Action) -> None:
        match action.do:
            case "judge":
                scene.judge(action.numbers, action.text)
            case "turn":
                scene.turn(action.numbers[0])
            case "mend":
                scene.mend(action.numbers[0], action.points)
            case "draw":
                scene.draw(action.points)
            case "undo":
                scene.undo()
            case "finish":
                scene.finish()
                self._asked_for = ""
                self.scene = self.reviewer.deal()
                self._before.append(scene)

    def _shown(self, is_new: bool) -> dict[str, Any]:
        reviewer, scene = self.reviewer, self.scene
        shown: dict[str, Any] = {"reviewer": reviewer.name, "granule_id": None, "lines": []}
        if is_new or not scene:
            reviews = (review for own in read_reviews(reviewer.folder).values() for review in own)
            shown["done"] = sum(review.finished and review.reviewer == reviewer.name for review in reviews)
        if not scene:
            return shown
        if is_new:
            shown["next"] = next((name for name in reviewer.upcoming(2) if name != scene.granule_id), None)
            ids = [line.piece_id for line in scene.lines]
            shown["asked_for"] = ids.index(self._asked_for) if self._asked_for in ids else None
        name, (height, width) = scene.scene.name, scene.scene.flags.shape
        about = (
            f"{'SIMULATED. ' * scene.scene.simulated}{name.platform.title()}, {name.start:%Y-%m-%d %H:%M} UTC"
        )
        shown |= {"granule_id": scene.granule_id, "about": about, "width": width, "height": height}
        return shown | {"dealt": scene.dealt, "lines": [_shown_line(line) for line in scene.lines]}


def _shown_line(line: JudgedLine) -> dict[str, Any]:
    shape = shapely.linestrings(line.points)
    outline = shapely.simplify(shapely.buffer(shape, _OUTLINE_PX).exterior, 0.3)
    return {
        "verdict": line.verdict,
        "origin": line.origin,
        "head_known": line.head_known,
        "km": round(line.stretches[:, 0].sum()),
        "points": shapely.get_coordinates(shapely.simplify(shape, _HANDLE_TOLERANCE_PX)).tolist(),
        "outline": shapely.get_coordinates(outline).round(1).tolist(),
    }
