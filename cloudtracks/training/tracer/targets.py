"""The loss that compares the tracer network's output with perfect maps."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from cloudtracks.detect.tracer import maps


def tracer_loss(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """`counted` is 0 in cells whose truth is unsure. Head and orientation count only on tracks."""
    logits = logits.float()
    ridge, found = target[:, maps.TRACK] * counted, torch.sigmoid(logits[:, maps.TRACK]) * counted
    errors = cross_entropy(logits, target, reduction="none")
    dice = 1 - (2 * (found * ridge).sum() + 1) / (found.square().sum() + ridge.square().sum() + 1)
    detail = 0.3 * errors[:, maps.HEAD] + 2 * errors[:, maps.FIRST_ORIENTATION :].mean(dim=1)
    return 8 * (errors[:, maps.TRACK] * counted).mean() + dice + (detail * ridge).sum() / (ridge.sum() + 50)
