"""Semantic segmentation, with the augmentations and losses of the CloudTracks paper's section 3.1."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cloudtracks.detect.masks.centrelines import trace_mask
from cloudtracks.detect.masks.detector import probabilities
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.detect.tiles import pad_to
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.data.examples import Example
from cloudtracks.training.data.tracks import draw_mask
from cloudtracks.training.families.learner import Learner, Prediction
from cloudtracks.training.families.semantic_networks import SemanticNetwork
from cloudtracks.training.onnx_export import write_onnx
from cloudtracks.training.settings import ModelSettings

IGNORED = 2


class SemanticLearner(Learner):
    thresholds = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

    def __init__(self, settings: ModelSettings, tile: tuple[int, int]) -> None:
        super().__init__(settings, tile)
        if settings.architecture == "deeplabv3" and settings.batch_size < 2:
            raise CloudtracksError("DeepLabV3 normalises across the batch: use a batch size of 2 or more.")
        self.model = SemanticNetwork(settings)

    def batch(self, rng: np.random.Generator, examples: Sequence[Example]) -> list[np.ndarray]:
        pairs = []
        for example in examples:
            shape, size = example.box.shape, (self.settings.size,) * 2
            target = IGNORED * draw_mask(example.uncertain, shape).astype(np.uint8)
            target[draw_mask(example.tracks, shape)] = 1
            image = cv2.resize(pad_to(example.pixels(), self.tile), size)
            small = cv2.resize(pad_to(target, self.tile), size, interpolation=cv2.INTER_NEAREST_EXACT)
            pairs.append(augment(rng, image, small))
        return [np.stack(part) for part in zip(*pairs, strict=True)]

    def loss(self, *batch: Any) -> Tensor:
        images, target = batch
        return segmentation_loss(
            self.model(images.permute(0, 3, 1, 2).float())[:, 0], target, self.settings.loss
        )

    def predict(self, piece: np.ndarray, thresholds: Sequence[float]) -> list[Prediction]:
        """Pixels are scored at one half. The threshold is the level of the contours, which are counted."""
        found = probabilities(piece, self.forward, self.tile, self.settings.size)
        contoured = (found > level for level in thresholds)
        return [
            Prediction(
                found > 0.5, cv2.connectedComponents(m.view(np.uint8))[0] - 1, partial(trace_mask, m, found)
            )
            for m in contoured
        ]

    def export(self, folder: Path) -> list[str]:
        network = self.model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        write_onnx(network, folder / NETWORK, torch.zeros(3, self.settings.size, self.settings.size), {})
        return [NETWORK]


def augment(rng: np.random.Generator, image: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flips, a right-angle turn, 95-105% scaling and shifts of up to 30%, along each axis, in one warp."""
    side = len(image)
    stretch = np.diag(rng.choice([-1, 1], 2) * rng.uniform(0.95, 1.05, 2))
    linear = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), int(rng.integers(4))) @ stretch
    centre = np.full(2, (side - 1) / 2)
    warp = np.column_stack([linear, centre - linear @ centre + side * rng.uniform(-0.3, 0.3, 2)])
    return cv2.warpAffine(image, warp, (side, side)), cv2.warpAffine(
        target, warp, (side, side), flags=cv2.INTER_NEAREST
    )


def segmentation_loss(logits: Tensor, target: Tensor, kind: str) -> Tensor:
    """`target` is 0, 1 or IGNORED."""
    logits, counted, true = logits.float(), (target != IGNORED).float(), (target == 1).float()
    found = logits.sigmoid() * counted
    overlap = (found * true).sum()
    # Without tracks the Jaccard index has no gradient, and empty images would teach nothing.
    jaccard = torch.where(true.any(), 1 - overlap / (found.sum() + true.sum() - overlap + 1e-7), found.mean())
    entropy = binary_cross_entropy_with_logits(logits, true, counted)
    return {"jaccard": jaccard, "bce": entropy, "jaccard+bce": (jaccard + entropy) / 2}[kind]
