"""Our tracer, trained on crops of labelled images."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.grids import GroundGrid, Layout, layout_of
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.detector import grid_for, in_pixels, predict_maps
from cloudtracks.detect.tracer.linker import link
from cloudtracks.detect.tracer.maps import draw_maps
from cloudtracks.training.calibration import Judged, calibrated
from cloudtracks.training.data.examples import Example, Track, draw_mask
from cloudtracks.training.settings import ModelSettings
from cloudtracks.training.starter.backgrounds import SIDE, Background, RealPicture
from cloudtracks.training.starter.crops import Crops
from cloudtracks.training.starter.network import (
    GRID_KM,
    LINKING,
    TracerNetwork,
    judging_loss,
    read_tracer,
    rehearsal_loss,
    tracer_loss,
    write_tracer,
)
from cloudtracks.training.starter.painting import DrawnPlume
from cloudtracks.training.tracks.learner import Learner, Prediction

_CROPS_PER_EXAMPLE = 4
_FALSE_COST = 3.0
_REHEARSED_CROPS, _REHEARSAL_WEIGHT = 8, 2.0

_MOST_SKIES, _STEPS_PER_SKY, _PLUMES_PER_SKY, _REAL_PER_SKY = 80, 15, 15, 2
_MOST_REAL = 16


class TracerLearner(Learner):
    model: TracerNetwork
    thresholds = tuple(percent / 100 for percent in range(30, 81, 2))
    clip_norm = 5.0

    def __init__(self, settings: ModelSettings, tile: tuple[int, int]) -> None:
        super().__init__(settings, tile)
        self.model, self._linking = TracerNetwork(), replace(LINKING, zoom=settings.zoom)
        self._layouts: dict[str, Layout] = {}
        self._starter = Bundle.open() if settings.pretrained else None
        self._rehearsal: Crops | None = None
        if self._starter:
            self.model = read_tracer(self._starter)
            self.model.keeps_statistics = True
            self._teacher = self.model.plain()
            self._linking = replace(Linking(**self._starter.manifest.parameters), zoom=settings.zoom)
            if settings.threshold == ModelSettings.named("tracer").threshold:
                self.threshold = round(self._linking.least_evidence, 4)

    def started_from(self) -> str:
        return self._starter.model_id if self._starter else super().started_from()

    def get_ready(self, examples: Sequence[Example], steps: int) -> None:
        if self._starter:
            self._rehearsal = rehearsal_crops(examples, steps)

    def batch(self, rng: np.random.Generator, examples: Sequence[Example]) -> list[np.ndarray]:
        crops = [crop for example in examples for crop in self._crops(rng, example)]
        parts = [np.stack(part) for part in zip(*crops, strict=True)]
        if self._rehearsal:
            images, _, counted, _ = zip(
                *(self._rehearsal.sample(rng) for _ in range(_REHEARSED_CROPS)), strict=True
            )
            parts += [np.stack(images), np.stack(counted)]
        return parts

    def _crops(self, rng: np.random.Generator, example: Example) -> Iterator[tuple[np.ndarray, ...]]:
        """Crops of its ground grid, of which half hold a track. The network needs no flips to learn them."""
        side, pixels = self.settings.size, example.pixels()
        if example.name not in self._layouts:
            self._layouts[example.name] = layout_of(pixels)
        grid = GroundGrid(pixels.shape, self._layouts[example.name], GRID_KM / self.settings.zoom)
        unsure = 255 * draw_mask(example.uncertain, pixels.shape).view(np.uint8)
        cells = grid.resample(np.dstack([pixels, unsure]))
        tracks = [grid.to_grid(lines.resample(np.array(track.points), 1)) for track in example.tracks]
        from_head = [0 if track.head_known else np.inf for track in example.tracks]
        room = np.array(cells.shape[1::-1]) - side
        for _ in range(_CROPS_PER_EXAMPLE):
            corner = rng.uniform(np.minimum(room, 0), np.maximum(room, 0))
            if tracks and rng.random() < 0.5:
                shown = example.tracks[rng.integers(len(tracks))].inside(pixels.shape)
                corner = rng.choice(grid.to_grid(shown)) - rng.uniform(0, side, 2)
            corner = corner.clip(np.minimum(room, 0), np.maximum(room, 0)).round()
            crop = cv2.warpAffine(cells, np.column_stack([np.eye(2), -corner]), (side, side))
            target = draw_maps([points - corner for points in tracks], (side, side), from_head)
            blocks = cv2.resize(crop, target.shape[1:], interpolation=cv2.INTER_AREA)
            target[maps.TRACK] *= blocks[..., :3].any(axis=2)  # A label may run on past the picture.
            counted = (blocks[..., 3] == 0) | (target[maps.TRACK] > 0.5)
            yield crop[..., :3], target, counted.astype(np.float32)

    def loss(self, *batch: Any) -> Tensor:
        images, target, counted, *rehearsed = batch
        logits, false_cost = self.model(images), target.new_full([len(images)], _FALSE_COST)
        loss = tracer_loss(logits, target, counted) + judging_loss(logits, target, counted, false_cost)
        if not rehearsed:
            return loss
        return loss + _REHEARSAL_WEIGHT * rehearsal_loss(self.model, self._teacher, *rehearsed)

    def predict(self, piece: np.ndarray, thresholds: Sequence[float]) -> list[Prediction]:
        """Thresholds and the lines' scores are evidence, before any calibration."""
        grid = grid_for(piece, None, self._linking)
        output = np.ascontiguousarray(predict_maps(grid.resample(piece), self.forward))
        lenient = replace(self._linking, min_score=min(thresholds), score_slope=0)
        found = in_pixels(link(output, lenient), grid, piece.shape)
        kept = ([line for line in found if line.score >= threshold] for threshold in thresholds)
        return [
            Prediction(draw_mask(map(Track.of, some), piece.shape), len(some), some.copy) for some in kept
        ]

    def export(self, folder: Path) -> list[str]:
        return write_tracer(self.model.cpu(), folder)

    def parameters(self, threshold: float, judged: Judged) -> dict[str, Any]:
        return asdict(calibrated(self._linking, judged, threshold))


def rehearsal_crops(examples: Sequence[Example], steps: int) -> Crops:
    """Crops like those that the starter learnt from. Fine-tuning is held to the starter's answers to them.

    Tracks are painted on the user's images too, or the network could forget on real cloud alone.
    """
    rng, count = np.random.default_rng(11), min(_MOST_SKIES, 1 + steps // _STEPS_PER_SKY)
    large = [example for example in examples if min(example.box.shape) >= SIDE]
    pictures = []
    for example in large[:: 1 + len(large) // _MOST_REAL]:
        pixels, mask = example.pixels(), draw_mask([*example.tracks, *example.uncertain], example.box.shape)
        pictures.append(RealPicture.of(pixels, 255 * mask.view(np.uint8), layout_of(pixels), GRID_KM))
    return Crops(
        [DrawnPlume.random(rng, GRID_KM) for _ in range(_PLUMES_PER_SKY * count)],
        [_sky(number) for number in range(count)],
        [Background.cut_from(rng, pictures) for _ in range(_REAL_PER_SKY * count if pictures else 0)],
    )


@cache
def _sky(number: int) -> Background:
    return Background.simulated(np.random.default_rng([11, number]), [], GRID_KM)
