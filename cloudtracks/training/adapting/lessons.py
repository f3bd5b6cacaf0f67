"""What adapting teaches: crops of the user's skies with planted tracks, and a rehearsal of simulated ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from cloudtracks import lines
from cloudtracks.training.adapting.plan import AdaptRun
from cloudtracks.training.adapting.skies import Sky, cut
from cloudtracks.training.loop import Training, annealed, in_epochs, soap
from cloudtracks.training.starter.backgrounds import SIDE, Background
from cloudtracks.training.starter.crops import Crops, counted_cells, draw_target
from cloudtracks.training.starter.network import TracerNetwork, judging_loss, rehearsal_loss, tracer_loss
from cloudtracks.training.starter.painting import DrawnPlume, Stretch, paint_tracks

# As shares of the old model's threshold. Tracks come in groups, so in a scene that has a line with the first,
# any line with the second may be real too. Weaker ones are nearly all cloud.
_LIKELY, _POSSIBLE = 0.82, 0.55
_UNSURE_CELLS = 17
_TELLING_LINES, _AT_LINES_SHARE = 4, 0.5

_OWN_CROPS, _REHEARSED_CROPS = 6, 2
_PEAK_RATE, _FALSE_COST = 6e-4, 8.0
_STEPS_PER_SKY, _MOST_SKIES, _PLUMES_PER_SKY = 25, 80, 20
_CHANGE_KEPT = 0.7

_SHORTEST_TEST_CELLS = 40


@dataclass(frozen=True, eq=False)
class Lesson:
    """A sky, the cells where nothing may be taught, and the lines that are worth dwelling on."""

    sky: Sky
    unsure: np.ndarray
    telling: Sequence[np.ndarray]

    @classmethod
    def of(cls, sky: Sky, candidates: Sequence[lines.Line], threshold: float) -> Self:
        """`candidates` are all that the old model can trace, best first, with their evidence for a score."""
        likely = [line.points for line in candidates if line.score >= _LIKELY * threshold]
        if sky.true is None:
            least = _POSSIBLE * threshold if likely else np.inf
            unknown = [line.points for line in candidates if line.score >= least]
            telling = [line.points for line in candidates if line.score < least][:_TELLING_LINES]
        else:
            unknown, telling = [], [*likely, *(track.points for track in sky.true)]
        # Nobody looks for tracks where the sun is low, but they may be there.
        unsure = 255 * (~sky.valid & sky.image.any(axis=2)).view(np.uint8)
        drawn = [np.rint(points).astype(np.int32) for points in (*unknown, *sky.doubted)]
        cv2.polylines(unsure, drawn, False, 255, _UNSURE_CELLS)
        return cls(sky, unsure, telling)

    def crop(self, rng: np.random.Generator, plumes: Sequence[DrawnPlume]) -> tuple[np.ndarray, ...]:
        """A uint8 image, its target maps, and the cells that count in the loss."""
        middle = self.sky.cloudy_place(rng)
        if self.telling and rng.random() < _AT_LINES_SHARE:
            middle = rng.choice(self.telling[int(rng.integers(len(self.telling)))]) + rng.normal(
                0, SIDE / 5, 2
            )
        corner = self.sky.square(middle, SIDE)
        unsure = cut(self.unsure, corner, SIDE)
        image, tracks = _plant(rng, self.sky, corner, plumes, unsure)
        target = draw_target([*tracks, *(replace(t, points=t.points - corner) for t in self.sky.true or ())])
        return image, target, counted_cells(target, unsure)


def planted_crop(
    rng: np.random.Generator, sky: Sky, plumes: Sequence[DrawnPlume]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A crop to test a model on, and those of its planted tracks of which a fair length can be seen."""
    corner = sky.square(sky.cloudy_place(rng), SIDE)
    image, tracks = _plant(rng, sky, corner, plumes, np.zeros((SIDE, SIDE), np.uint8))
    drawn = [lines.resample(track.points, 1) for track in tracks]
    inside = [points[np.all((points >= 0) & (points <= SIDE - 1), axis=1)] for points in drawn]
    return image, [points for points in inside if len(points) >= _SHORTEST_TEST_CELLS]


def _plant(
    rng: np.random.Generator, sky: Sky, corner: np.ndarray, plumes: Sequence[DrawnPlume], unsure: np.ndarray
) -> tuple[np.ndarray, list[Stretch]]:
    background = sky.background(corner, SIDE, fills=max(rng.uniform(-0.3, 0.7), 0))
    image, tracks = paint_tracks(rng, background, plumes, unsure)
    return cv2.convertScaleAbs(image, alpha=255), tracks


def simulated_crops(run: AdaptRun, km: float) -> Crops:
    """Skies like the starter's, to rehearse on. Their plumes are planted in the user's skies too."""
    rng, count = np.random.default_rng([run.seed, 12]), min(_MOST_SKIES, 1 + run.steps // _STEPS_PER_SKY)
    plumes = [DrawnPlume.random(rng, km) for _ in range(_PLUMES_PER_SKY * count)]
    return Crops(plumes, [Background.simulated(rng, [], km) for _ in range(count)])


def make_job(network: TracerNetwork, lessons: Sequence[Lesson], simulated: Crops, run: AdaptRun) -> Training:
    network.keeps_statistics = True
    teacher = network.plain()

    def batch(rng: np.random.Generator, step: int) -> list[np.ndarray]:
        own = [
            lesson.crop(rng, simulated.plumes) for lesson in in_epochs(lessons, _OWN_CROPS, step, run.seed)
        ]
        samples = (simulated.sample(rng) for _ in range(_REHEARSED_CROPS))
        rehearsed = [(image, counted) for image, _, counted, _ in samples]
        return [np.stack(part) for part in (*zip(*own, strict=True), *zip(*rehearsed, strict=True))]

    def loss(images: Tensor, target: Tensor, counted: Tensor, *rehearsed: Tensor) -> Tensor:
        logits, false_cost = network(images), target.new_full([len(images)], _FALSE_COST)
        own = tracer_loss(logits, target, counted) + judging_loss(logits, target, counted, false_cost)
        return own + rehearsal_loss(network, teacher, *rehearsed)

    return Training(
        network,
        soap(network.parameters()),
        batch,
        loss,
        lambda step: _PEAK_RATE * annealed(step, run.steps),
        run.steps,
        run.seed,
        {"run": run.folder.name},
        title="Adapting",
        device=run.device,
        half_on_cpu=True,
        fixed_work=True,
    )


@torch.no_grad()
def move_back(network: TracerNetwork, start: TracerNetwork) -> None:
    """Weights part of the way back keep most of the gain, and make fewer new mistakes."""
    for weight, first in zip(network.parameters(), start.parameters(), strict=True):
        weight.lerp_(first, 1 - _CHANGE_KEPT)
