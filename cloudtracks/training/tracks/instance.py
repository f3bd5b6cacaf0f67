"""Instance segmentation with mmdet, with the augmentations of the CloudTracks paper's section 3.2."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from safetensors.torch import save
from torch import Tensor

from cloudtracks.detect.bundle import WEIGHTS
from cloudtracks.detect.instance import network
from cloudtracks.detect.instance.detector import to_lines
from cloudtracks.detect.tiles import pad_to
from cloudtracks.training.data.examples import Example, draw_mask
from cloudtracks.training.settings import ENCODERS, ModelSettings
from cloudtracks.training.tracks.learner import Learner, Prediction
from cloudtracks.training.weights import fetching_weights

# Of a size of 800, these are the paper's short sides: 640, 672 and so on.
_SCALES = np.linspace(0.8, 1, 6)


class InstanceLearner(Learner):
    model: Any
    thresholds = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7)
    clip_norm = 35.0
    half_type = torch.float16  # A full mmcv has no bfloat16 kernels.
    fixed_work = False  # It depends on the number of tracks.

    def __init__(self, settings: ModelSettings, tile: tuple[int, int]) -> None:
        super().__init__(settings, tile)
        self.model = network.build(settings.architecture, settings.encoder)
        network.initialise(self.model)
        if settings.pretrained:
            with fetching_weights(settings.encoder):
                source = timm.create_model(ENCODERS[settings.encoder], pretrained=True, num_classes=0)
            offsets = {
                key: value for key, value in self.model.backbone.state_dict().items() if "offset" in key
            }
            self.model.backbone.load_state_dict(source.state_dict() | offsets)

    def batch(self, rng: np.random.Generator, examples: Sequence[Example]) -> list[list[np.ndarray]]:
        images, masks = [], []
        for example in examples:
            pixels, shape = example.pixels(), example.box.shape
            drawn = [draw_mask([track], shape).view(np.uint8) for track in example.tracks]
            if example.uncertain:  # SOLOv2 cannot ignore a region, so those tracks are painted out.
                unsure = draw_mask(example.uncertain, shape) & ~draw_mask(example.tracks, shape)
                pixels = cv2.inpaint(pixels, unsure.view(np.uint8), 3, cv2.INPAINT_TELEA)
            size = self.settings.size
            image = network.resized(pad_to(pixels, self.tile), size * rng.choice(_SCALES), size)
            small = (
                cv2.resize(pad_to(mask, self.tile), image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
                for mask in drawn
            )
            stack = np.array([mask for mask in small if mask.any()], np.uint8).reshape(-1, *image.shape[:2])
            down, across = rng.choice([-1, 1], 2)
            images.append(image[::down, ::across].copy())
            masks.append(stack[:, ::down, ::across].copy())
        return [images, masks]

    def loss(self, *batch: Any) -> Tensor:
        images, masks = batch
        inputs = network.normalised(self.model, images)
        losses = self.model.loss(inputs, [network.annotated(stack, inputs) for stack in masks])
        return self.model.parse_losses(losses)[0]

    def rate_share(self, step: int, steps: int) -> float:
        """mmdet's "3x" schedule: a warm-up, and a tenth after epochs 27 and 33 of 36."""
        warmth = min(1, 1 / 3 + 2 / 3 * step / min(500, steps / 10))
        return warmth * 0.1 ** sum(step > steps * epoch / 36 for epoch in (27, 33))

    def predict(self, piece: np.ndarray, thresholds: Sequence[float]) -> list[Prediction]:
        found = list(network.find_masks(self.model, piece, self.tile, self.settings.size, min(thresholds)))
        predictions = []
        for threshold in thresholds:
            kept = [(mask, score) for mask, score in found if score >= threshold]
            union = np.any([np.zeros(piece.shape[:2], bool), *(mask for mask, _ in kept)], axis=0)
            predictions.append(Prediction(union, len(kept), partial(to_lines, kept)))
        return predictions

    def export(self, folder: Path) -> list[str]:
        weights = {name: value.cpu().contiguous() for name, value in self.model.state_dict().items()}
        (folder / WEIGHTS).write_bytes(save(weights))
        return [WEIGHTS]
