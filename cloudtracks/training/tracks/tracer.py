"""Our tracer, trained on crops of labelled images."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from cloudtracks.detect.bundle import WEIGHTS, Bundle
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.detector import grid_for, in_pixels, predict_maps
from cloudtracks.detect.tracer.linker import link
from cloudtracks.detect.tracer.maps import draw_maps
from cloudtracks.training.calibration import Judged, calibrated
from cloudtracks.training.data.examples import Example, Track, draw_mask
from cloudtracks.training.settings import ModelSettings
from cloudtracks.training.starter.backgrounds import Background
from cloudtracks.training.starter.crops import SIDE, Crops
from cloudtracks.training.starter.network import TracerNetwork, tracer_loss, write_tracer
from cloudtracks.training.tracks.learner import Learner, Prediction

_CROPS_PER_EXAMPLE = 4
_REHEARSED_CROPS, _REHEARSAL_WEIGHT = 8, 2.0
_FAR_FROM_HEAD_PX = 1000.0

_MOST_TWINS, _STEPS_PER_TWIN = 60, 20
_MOST_REAL = 16


class TracerLearner(Learner):
    model: TracerNetwork
    thresholds = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
    clip_norm = 5.0

    def __init__(self, settings: ModelSettings, tile: tuple[int, int]) -> None:
        super().__init__(settings, tile)
        self.model, self._linking = TracerNetwork(), Linking(zoom=settings.zoom)
        self._starter = Bundle.open() if settings.pretrained else None
        self._rehearsal: Crops | None = None
        if self._starter:
            self.model.load_state_dict(load_file(self._starter.file(WEIGHTS)))
            self.model.keeps_statistics = True
            self._teacher = deepcopy(self.model).eval()
            self._linking = replace(Linking(**self._starter.manifest.parameters), zoom=settings.zoom)
            if settings.threshold == ModelSettings.named("tracer").threshold:
                self.threshold = round(self._linking.least_evidence, 4)

    def started_from(self) -> str:
        return self._starter.model_id if self._starter else super().started_from()

    def get_ready(self, examples: Sequence[Example], steps: int) -> None:
        if self._starter:
            self._rehearsal = rehearsal_crops(examples, steps)

    def batch(self, rng: np.random.Generator, examples: Sequence[Example]) -> list[np.ndarray]:
        crops = [self._crop(rng, example) for example in examples for _ in range(_CROPS_PER_EXAMPLE)]
        parts = [np.stack(part) for part in zip(*crops, strict=True)]
        if self._rehearsal:
            images, _, counted = zip(
                *(self._rehearsal.sample(rng) for _ in range(_REHEARSED_CROPS)), strict=True
            )
            parts += [np.stack(images), np.stack(counted)]
        return parts

    def _crop(self, rng: np.random.Generator, example: Example) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Half the crops hold a track. Flips keep the scan pattern valid, and a turn would not."""
        side, shape = self.settings.size, example.box.shape
        zoom = self.settings.zoom
        room = np.array(shape[::-1]) * zoom - side
        corner = rng.uniform(np.minimum(room, 0), np.maximum(room, 0))
        if example.tracks and rng.random() < 0.5:
            point = rng.choice(example.tracks[rng.integers(len(example.tracks))].inside(shape))
            corner = np.clip(point * zoom - rng.uniform(0, side, 2), np.minimum(room, 0), np.maximum(room, 0))
        sign = rng.choice([-1, 1], 2)
        shift = np.where(sign > 0, -corner.round(), corner.round() + side - 1)
        sign, shift = sign * zoom, shift + sign * (zoom - 1) / 2
        warp = np.column_stack([np.diag(sign), shift])
        image = cv2.warpAffine(example.pixels(), warp, (side, side))

        tracks = [np.array(track.points) * sign + shift for track in example.tracks]
        target = draw_maps(
            tracks, (side, side), [_FAR_FROM_HEAD_PX * (not t.head_known) for t in example.tracks]
        )
        unsure = [Track(points=(np.array(t.points) * sign + shift).tolist()) for t in example.uncertain]
        cells = cv2.resize(
            255 * draw_mask(unsure, (side, side)).view(np.uint8),
            target.shape[1:],
            interpolation=cv2.INTER_AREA,
        )
        return image, target, ((cells == 0) | (target[maps.TRACK] > 0.5)).astype(np.float32)

    def loss(self, *batch: Any) -> Tensor:
        images, target, counted, *rehearsed = batch
        loss = tracer_loss(self.model(images), target, counted)
        if not rehearsed:
            return loss
        images, counted = rehearsed
        with torch.no_grad():
            answers = self._teacher.to(images.device)(images).float().sigmoid()
        return loss + _REHEARSAL_WEIGHT * tracer_loss(self.model(images), answers, counted)

    def predict(self, piece: np.ndarray, thresholds: Sequence[float]) -> list[Prediction]:
        """Thresholds and the lines' scores are evidence, before any calibration."""
        grid = grid_for(piece, None, self._linking)
        output = np.ascontiguousarray(predict_maps(grid.resample(piece), self.forward))
        lenient = replace(self._linking, min_score=min(thresholds), score_slope=0)
        found = in_pixels(link(output, lenient), grid, piece.shape)
        kept = ([line for line in found if line.score >= threshold] for threshold in thresholds)
        return [
            Prediction(draw_mask(map(Track.of, lines), piece.shape), len(lines), lines.copy) for lines in kept
        ]

    def export(self, folder: Path) -> list[str]:
        return write_tracer(self.model.cpu(), folder)

    def parameters(self, threshold: float, judged: Judged) -> dict[str, Any]:
        return asdict(calibrated(self._linking, judged, threshold))


def rehearsal_crops(examples: Sequence[Example], steps: int) -> Crops:
    """Crops like those that the starter learnt from. Fine-tuning is held to the starter's answers to them.

    Tracks are painted on the user's images too, or the network could forget on real cloud alone.
    """
    clean, polluted = zip(*map(_twins, range(min(_MOST_TWINS, 1 + steps // _STEPS_PER_TWIN))), strict=True)
    large = [example for example in examples if min(example.box.shape) >= SIDE]
    real = [
        Background.of(e.pixels(), 255 * draw_mask([*e.tracks, *e.uncertain], e.box.shape).view(np.uint8))
        for e in large[:: 1 + len(large) // _MOST_REAL]
    ]
    return Crops(clean, polluted, real)


@cache
def _twins(number: int) -> tuple[Background, Background]:
    return Background.twins(np.random.default_rng([11, number]), [])
