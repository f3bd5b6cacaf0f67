"""The starter's training, in rounds. Each has new skies, and dwells on what misled the network there."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any

import cv2
import loky
import numpy as np
import torch
from torch import Tensor

from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.detector import predict_maps
from cloudtracks.training.device import choose_device
from cloudtracks.training.loop import Training, annealed, soap
from cloudtracks.training.settings import Device
from cloudtracks.training.starter.backgrounds import SIDE, UNSURE, Background, RealPicture
from cloudtracks.training.starter.crops import Crops
from cloudtracks.training.starter.network import GRID_KM, TracerNetwork, judging_loss, tracer_loss
from cloudtracks.training.starter.painting import DrawnPlume

# The first rounds teach it to find lines, and the rest also to judge them, for which more skies are searched.
# The last rounds also search the kinds of sky that mislead it most.
ROUNDS, _FINDING_ROUNDS, _LAST_ROUNDS, _SEARCHED_PER_SKY = 6, 2, 2, 2
_PEAK_RATE, _PEAK_RATE_FURTHER = 5e-3, 1.5e-3
_CPU_BATCH, _GPU_BATCH, _GPU_REPEATS = 8, 20, 5
# A round's skies come in this many groups, and a step uses one, so a loading process makes only its own.
_GROUPS = 16
_PLUMES_PER_SKY, _REAL_PER_SKY = 15, 2

_AROUND_CELLS = 13
# Summed over those cells, a line of certainty 1 gives about 15, so this is a short or doubtful one.
_LEAST_RESPONSE = 0.8
_MOST_PER_SKY = 4
_PIECE = SIDE + 64


@dataclass(frozen=True)
class Rounds:
    """`steps` are those of all rounds, and `skies` of each. A network that is trained `further` can judge."""

    steps: int
    skies: int
    seed: int = 0
    device: Device = "auto"
    forms: Sequence[np.ndarray] = ()
    pictures: Sequence[RealPicture] = ()
    further: bool = False
    identity: dict[str, Any] = field(default_factory=dict)

    def job(self, network: TracerNetwork, number: int) -> Training:
        before = network.plain() if number or self.further else None
        judges, length = number >= _FINDING_ROUNDS or self.further, -(-self.steps // ROUNDS)
        size = _CPU_BATCH if choose_device(self.device).type == "cpu" else _GPU_BATCH
        groups = min(_GROUPS, self.skies)
        searched = self.skies * ((_SEARCHED_PER_SKY if judges else 1) + (number >= ROUNDS - _LAST_ROUNDS))

        @cache  # Made on first use, so that a rerun passes quickly over finished rounds.
        def crops(group: int) -> Crops:
            made = [self._crops(number, sky, before) for sky in range(group, searched, groups)]
            return Crops(*([item for one in made for item in getattr(one, f.name)] for f in fields(Crops)))

        def batch(rng: np.random.Generator, step: int) -> list[np.ndarray]:
            samples = (crops(step % groups).sample(rng) for _ in range(size))
            return [np.stack(part) for part in zip(*samples, strict=True)]

        def loss(images: Tensor, target: Tensor, counted: Tensor, false_cost: Tensor) -> Tensor:
            logits = network(images)
            finding = tracer_loss(logits, target, counted)
            return finding + judging_loss(logits, target, counted, false_cost) if judges else finding

        def learning_rate(step: int) -> float:
            peak = _PEAK_RATE_FURTHER if self.further else _PEAK_RATE
            return peak * annealed(number * length + step, ROUNDS * length) * min(1, step / 50)

        return Training(
            network,
            soap(network.parameters()),
            batch,
            loss,
            learning_rate,
            length,
            self.seed * ROUNDS + number,
            self.identity,
            title=f"Round {number + 1} of {ROUNDS}",
            device=self.device,
            half_on_cpu=True,
            fixed_work=True,
            processes=max(n for n in range(1, loky.cpu_count() + 1) if groups % n == 0),
            repeats=_GPU_REPEATS,
        )

    def _crops(self, round_number: int, number: int, network: TracerNetwork | None) -> Crops:
        """One sky with its plumes, and what misleads `network` there. Any past `skies` is only searched."""
        rng, kept = np.random.default_rng([self.seed, round_number, 7, number + 1]), number < self.skies
        sky = Background.simulated(rng, self.forms, GRID_KM, number >= self.skies * _SEARCHED_PER_SKY)
        plumes = [DrawnPlume.random(rng, GRID_KM) for _ in range(_PLUMES_PER_SKY * kept)]
        pieces = _REAL_PER_SKY if kept and self.pictures else 0
        real = [Background.cut_from(rng, self.pictures) for _ in range(pieces)]
        true_colour = rng.random() < 0.25
        looks = [replace(each, true_colour=true_colour) for each in (sky, *real[:1])]
        misleading = [piece for look in looks if network for piece in misleading_pieces(network, look)]
        return Crops(plumes, [sky] * kept, real, misleading)


@torch.no_grad()
def misleading_pieces(network: TracerNetwork, sky: Background) -> list[Background]:
    """Natural cloud that the network takes for tracks. The worse a mistake, the more often it is listed."""
    picture = cv2.convertScaleAbs(sky.brightness(), alpha=255)
    output = predict_maps(picture, lambda image: network(torch.from_numpy(image)).sigmoid().numpy())
    taught = sky.layers[:: maps.STRIDE, :: maps.STRIDE, UNSURE] == 0
    # Until it is taught, the chance of being genuine is a half everywhere.
    mistaken = (output[maps.TRACK] * taught) ** 2 * 2 * output[maps.GENUINE]
    response = cv2.boxFilter(mistaken, -1, (_AROUND_CELLS,) * 2, normalize=False)
    pieces = []
    for _ in range(_MOST_PER_SKY):
        _, worst, _, place = cv2.minMaxLoc(response)
        if worst < _LEAST_RESPONSE:
            break
        column, row = (cell * maps.STRIDE - _PIECE // 2 for cell in place)
        piece = deepcopy(sky.cut(row, column, _PIECE))  # A view would keep the whole sky in memory.
        # In a real sky, the mistake may be the labels'.
        pieces += [piece] * (1 if sky.real else min(5, int(np.ceil(worst / 1.5))))
        cv2.circle(response, place, 2 * _AROUND_CELLS, 0, -1)
    return pieces
