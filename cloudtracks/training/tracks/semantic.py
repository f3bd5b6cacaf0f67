"""Semantic segmentation: the networks, augmentations and losses of the CloudTracks paper's section 3.1."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from segmentation_models_pytorch.base import SegmentationHead
from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3Decoder
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cloudtracks.detect.masks.centrelines import trace_mask
from cloudtracks.detect.masks.detector import probabilities
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.detect.tiles import pad_to
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.data.examples import Example, draw_mask
from cloudtracks.training.settings import ENCODERS, ModelSettings
from cloudtracks.training.tracks.learner import Learner, Prediction
from cloudtracks.training.weights import fetching_weights, write_onnx

_PRIOR_LOGIT = -4.0

IGNORED = 2


class SemanticNetwork(nn.Module):
    """(batch, 3, rows, columns) grey levels to one logit a pixel."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        encoder, weights = f"tu-{ENCODERS[settings.encoder]}", settings.pretrained or None
        with fetching_weights(settings.encoder) if weights else nullcontext():
            if settings.architecture == "deeplabv3" and settings.encoder.startswith("densenet"):
                self.body = _dense_deeplab(smp.FPN(encoder, encoder_weights=weights))
            else:
                self.body = smp.create_model(settings.architecture, encoder, weights)
        # Tracks are rare. Starting from that saves the steps that it takes to learn it.
        nn.init.constant_(self.body.segmentation_head[0].bias, _PRIOR_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        return self.body((image - self.mean) / self.deviation)


def _dense_deeplab(model: smp.FPN) -> smp.FPN:
    """DeepLabV3 needs features at stride 8, and neither smp nor timm can dilate a DenseNet."""
    for block, dilation in ((3, 2), (4, 4)):
        features = model.encoder.model
        features.get_submodule(f"features_transition{block - 1}").pool = nn.Identity()
        for layer in features.get_submodule(f"features_denseblock{block}").modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = (dilation, dilation)
    model.decoder = DeepLabV3Decoder(model.encoder.out_channels[-1], 256, (12, 24, 36), False, 0.5)
    model.segmentation_head = SegmentationHead(256, 1, kernel_size=1, upsampling=8)
    model.initialize()
    return model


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
