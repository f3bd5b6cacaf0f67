"""Whether a trained model may be published: it must be measurable, and no worse than what it started from."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from pydantic import BaseModel

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import Detector, load_detector
from cloudtracks.lines import Line
from cloudtracks.simulate.scenes import VALIDATION_SEED, granules_without_tracks, scenes_with_tracks
from cloudtracks.training.data.examples import Example, Track, draw_mask
from cloudtracks.training.markdown import table
from cloudtracks.training.metrics import Comparison, Scores, compare, summarise

# Fewer validation tracks than the first can neither score a model nor calibrate it. Fewer than the second
# cannot choose a better threshold than the starter's, or show that nothing was forgotten.
LEAST_TRACKS, AMPLE_TRACKS = 5, 100
# The first looks only at images with tracks, and the second counts false lines everywhere.
DECISIVE = ("paper_iou", "track_f1")

_SIMULATED_SCENES, _SIMULATED_EMPTY = 10, 2
# One line in those scenes is worth a point or two.
_SIMULATED_SLACK = 5.0

type Labelled = tuple[np.ndarray, list[Track]]


class Contest(BaseModel, frozen=True):
    """The scores of an earlier model and of the new one, on the same scenes."""

    before: Scores
    after: Scores

    def gained(self) -> bool:
        return not self.loss() and any((self.after[key] or 0) > (self.before[key] or 0) for key in DECISIVE)

    def loss(self, slack: float = 0) -> str:
        """The first decisive score that fell, in words."""
        for key in DECISIVE:
            before, after = self.before[key] or 0, self.after[key] or 0
            if after < before - slack:
                return f"{key} fell from {before:.2f} to {after:.2f}"
        return ""


class Verdict(BaseModel, frozen=True):
    """`rival` is the earlier bundle's id. The new model has to match it only if it `descends` from it."""

    rival: str
    descends: bool
    tracks: int = 0
    validation: Contest | None = None
    simulated: Contest | None = None

    def objection(self) -> str:
        """Why the model must not be published, if there is a reason."""
        if self.validation:
            if reason := too_few(self.tracks):
                return reason
            if self.descends and (loss := self.validation.loss()):
                return f"it is worse than the model that it started from: on validation, {loss}"
            if not any(self.validation.after[key] for key in DECISIVE):
                return f"it finds none of the {self.tracks} validation tracks, so nothing shows that it works"
        if self.simulated:
            if self.descends and (loss := self.simulated.loss(_SIMULATED_SLACK)):
                return f"it has forgotten what its starting model knew: on simulated scenes, {loss}"
            if not any(self.simulated.after[key] for key in DECISIVE):
                return "it finds none of the simulated validation tracks"
        return ""

    def markdown(self) -> str:
        contests = {f"Validation, {self.tracks} tracks": self.validation, "Simulated": self.simulated}
        keys, rows = (*DECISIVE, "count_mae"), []
        for scenes, contest in contests.items():
            if contest:
                earlier = "starting model" if self.descends else "starter, for comparison"
                for model, scores in ((earlier, contest.before), ("new model", contest.after)):
                    cells = ("n/a" if scores[key] is None else f"{scores[key]:.2f}" for key in keys)
                    rows.append([scenes, model, *cells])
        return table(["Scenes", "Model", *keys], rows)


def too_few(tracks: int) -> str:
    if tracks >= LEAST_TRACKS:
        return ""
    return (
        f"the validation set holds {tracks} tracks, and scoring and calibrating a model take {LEAST_TRACKS}. "
        "Label more images, from three days or more, or put some in val/ beside train/"
    )


def count_tracks(examples: Iterable[Example]) -> int:
    return sum(len(example.tracks) for example in examples)


def visible(found: Iterable[Line], shape: tuple[int, ...]) -> list[Track]:
    return [track for track in map(Track.of, found) if len(track.inside((shape[0], shape[1])))]


def score_bundle(bundle: Bundle, scenes: Iterable[Labelled]) -> Scores:
    """As `detect` and then `evaluate` would."""
    detector = load_detector(bundle)
    return summarise([_compare(detector, *scene) for scene in scenes])


def on_simulated_scenes(before: Bundle, after: Bundle) -> Contest:
    scenes = _simulated_scenes()
    return Contest(before=score_bundle(before, scenes), after=score_bundle(after, scenes))


def _compare(detector: Detector, image: np.ndarray, true: list[Track]) -> Comparison:
    shape = image.shape[0], image.shape[1]
    found = visible(detector.detect(image), shape)
    lines = ([track.inside(shape) for track in tracks] for tracks in (true, found))
    return compare(draw_mask(true, shape), draw_mask(found, shape), next(lines), next(lines))


@cache
def _simulated_scenes() -> Sequence[Labelled]:
    seed = VALIDATION_SEED
    kinds = (
        scenes_with_tracks(seed, _SIMULATED_SCENES),
        granules_without_tracks(seed, _SIMULATED_EMPTY),
    )
    return [(s.image(), visible(s.tracks, s.visible.shape)) for scenes in kinds for s in scenes]
