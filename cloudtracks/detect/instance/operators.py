"""Let mmdet run on mmcv-lite, which installs without a compiler but lacks mmcv's compiled operators.

The four that our models use are supplied here. A full mmcv is left alone.
"""

import functools
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
import torchvision
from torch import Tensor
from torch.nn import functional

_EXTENSION = "mmcv._ext"

type Pair = tuple[int, int]


class _Extension(ModuleType):
    """mmcv checks at import that every operator exists."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> None:
            raise NotImplementedError(f"mmcv's {name} needs the full mmcv package, not mmcv-lite.")

        return missing

    def nms(self, boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        grown = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(grown, scores.float(), iou_threshold)


@functools.cache
def install() -> None:
    """Call before importing mmdet's models."""
    if find_spec(_EXTENSION):
        return
    sys.modules[_EXTENSION] = _Extension(_EXTENSION)
    sys.modules[_EXTENSION].__spec__ = ModuleSpec(_EXTENSION, None)
    vars(import_module("mmcv.ops.modulated_deform_conv"))["modulated_deform_conv2d"] = deform_conv
    vars(import_module("mmcv.ops.roi_align"))["roi_align"] = _roi_align
    vars(import_module("mmdet.models.losses.focal_loss"))["sigmoid_focal_loss"] = _focal_loss


def _roi_align(
    features: Tensor, boxes: Tensor, size: Pair, scale: float, ratio: int, mode: str, aligned: bool
) -> Tensor:
    return torchvision.ops.roi_align(features, boxes, size, scale, ratio, aligned)


def _focal_loss(logits: Tensor, labels: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """mmdet asks for this on a GPU only. On a CPU it takes the same plain path by itself."""
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

    wanted = functional.one_hot(labels, logits.shape[1] + 1)[:, :-1]
    return py_sigmoid_focal_loss(logits.float(), wanted, *args, **kwargs)


def deform_conv(
    image: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int | Pair,
    padding: int | Pair,
    dilation: int | Pair,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """Modulated deformable convolution.

    torchvision's CPU kernel interpolates one channel at a time. Gathering whole rows of channels and
    multiplying them as one matrix gives the same result several times faster.
    """
    if image.device.type != "cpu" or groups > 1 or deform_groups > 1:
        return torchvision.ops.deform_conv2d(image, offset, weight, bias, stride, padding, dilation, mask)
    count, channels, rows, columns = image.shape
    shifts = offset.permute(0, 2, 3, 1).unflatten(3, (-1, 2)).float()
    strides, pads, gaps = (torch.tensor(pair).expand(2) for pair in (stride, padding, dilation))
    places = (
        _grid(*offset.shape[2:])[:, :, None] * strides - pads + _grid(*weight.shape[2:]).view(-1, 2) * gaps
    )
    where = (places + shifts)[..., None, :]
    corner = _grid(2, 2).view(4, 2)
    cell = where.detach().floor()
    along = torch.where(corner > 0, where - cell, 1 - (where - cell))
    y, x = (cell.long() + corner).unbind(-1)
    inside = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
    share = along[..., 0] * along[..., 1] * inside * mask.permute(0, 2, 3, 1)[..., None]
    index = (torch.arange(count).view(-1, 1, 1, 1, 1) * rows + y) * columns + x
    sampled = functional.embedding_bag(
        (index * inside).reshape(-1, 4),
        image.permute(0, 2, 3, 1).reshape(-1, channels).float().contiguous(),
        per_sample_weights=share.reshape(-1, 4),
        mode="sum",
    )
    kernel = weight.permute(0, 2, 3, 1).flatten(1)
    return functional.linear(sampled.view(*shifts.shape[:3], -1), kernel, bias).permute(0, 3, 1, 2)


def _grid(rows: int, columns: int) -> Tensor:
    return torch.stack(torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij"), dim=-1)
