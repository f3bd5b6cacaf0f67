"""The tracer's network, loss and files. It is a small U of plain convolutions, which CPUs run well."""

from copy import deepcopy
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from cloudtracks.detect.bundle import WEIGHTS, Bundle
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.maps import SIDE_MULTIPLE
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.starter.symmetry import (
    SymmetricConv,
    features,
    fixed,
    joined,
    moving_as,
    orientations,
)
from cloudtracks.training.weights import write_onnx

GRID_KM = 1.5
LINKING = Linking(grid_km=GRID_KM, gap_px=50, min_length_px=20, sharpest_turn=72, head_margin=0.64)
WIDTHS = (16, 32, 48, 80, 112)


class _Residual(nn.Module):
    def __init__(self, channels: np.ndarray, dilation: int = 1) -> None:
        super().__init__()
        self.conv = SymmetricConv(channels, channels, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.conv(x), inplace=True)


class _Down(nn.Sequential):
    """An even kernel keeps each output cell centred on the inputs that it covers."""

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray, size: int, *dilations: int) -> None:
        halve = SymmetricConv(inputs, outputs, size, stride=2)
        super().__init__(halve, nn.ReLU(inplace=True), *(_Residual(outputs, step) for step in dilations))


class _Up(nn.Module):
    def __init__(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        super().__init__()
        self.narrow = SymmetricConv(inputs, outputs, 1)
        self.mix = _Residual(outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + functional.interpolate(self.narrow(coarse), scale_factor=2.0))


class TracerNetwork(nn.Module):
    """(batch, rows, columns, 3) uint8 pixels to the logits of `tracer.maps`. Sides are multiples of 32."""

    # A few images' batch statistics would displace those that the weights were learnt with.
    keeps_statistics = False

    def __init__(self) -> None:
        super().__init__()
        c2, c4, c8, c16, c32 = map(features, WIDTHS)
        self.at4 = nn.Sequential(_Down(fixed(3), c2, 4), _Down(c2, c4, 4, 1))
        self.at8, self.at16 = _Down(c4, c8, 2, 1, 1), _Down(c8, c16, 2, 1, 1)
        self.at32 = _Down(c16, c32, 2, 1, 2)
        self.up16, self.up8, self.up4 = _Up(c32, c16), _Up(c16, c8), _Up(c8, c4)
        outputs = joined(
            fixed(maps.FIRST_ORIENTATION), orientations(maps.ANGLES), moving_as(maps.AGEING), fixed(1)
        )
        self.out = SymmetricConv(c4, outputs, 1, normalised=False)
        self.genuine = SymmetricConv(c4, fixed(1), 1, normalised=False)
        with torch.no_grad():
            # Tracks are faint against the scene's colours, so most first filters start blind to colour.
            first = next(self.parameters())[2:]
            first -= first.mean(dim=2, keepdim=True)
            self.out.weight.mul_(0.1)
            self.genuine.weight.zero_()
            self.out.bias.fill_(-1.5)[[maps.TRACK, -2, -1]] = torch.tensor([-4.0, 0.0, 0.0])

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.keeps_statistics)

    def forward(self, image: Tensor) -> Tensor:
        at4 = self.at4(image.permute(0, 3, 1, 2).float() * (1 / 128) - 1)
        at8 = self.at8(at4)
        at16 = self.at16(at8)
        last = self.up4(self.up8(self.up16(self.at32(at16), at16), at8), at4)
        return torch.cat([self.out(last), self.genuine(last)], dim=1)

    def plain(self) -> Self:
        """A copy made of ordinary convolutions, for running and not for training."""
        copy = deepcopy(self).eval()
        for name, module in list(copy.named_modules()):
            if isinstance(module, SymmetricConv):
                copy.set_submodule(name, module.plain())
        return copy


def tracer_loss(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """`counted` is 0 in cells whose truth is unsure. Head and orientation count only on tracks."""
    track, ridge = logits[:, maps.TRACK].float(), target[:, maps.TRACK] * counted
    found = track.sigmoid() * counted
    dice = 1 - (2 * (found * ridge).sum() + 1) / (found.square().sum() + ridge.square().sum() + 1)
    near = ridge * (ridge > 0.05)
    errors = cross_entropy(logits.float(), target, reduction="none")
    detail = 0.4 * errors[:, maps.HEAD] + 1.2 * errors[:, maps.FIRST_AGEING : maps.WIDTH].mean(dim=1)
    detail += 4 * errors[:, maps.WIDTH] * (target[:, maps.WIDTH] > 0)
    detail += 2 * errors[:, maps.FIRST_ORIENTATION : maps.FIRST_AGEING].mean(dim=1)
    everywhere = (errors[:, maps.TRACK] * counted).mean()
    return 8 * everywhere + dice + (detail * near).sum() / (ridge.sum() + 50)


def judging_loss(logits: Tensor, target: Tensor, counted: Tensor, false_cost: Tensor) -> Tensor:
    """Teach `maps.GENUINE` on the ridges that the network itself finds, true or false."""
    found = logits[:, maps.TRACK].detach().float().sigmoid().square() * counted
    true = (functional.max_pool2d(target[:, maps.TRACK], 3, 1, 1) > 0.5).float()
    errors = cross_entropy(logits[:, maps.GENUINE].float(), true, reduction="none")
    return (errors * found * (true + false_cost[:, None, None] * (1 - true))).sum() / (found.sum() + 50)


def rehearsal_loss(network: TracerNetwork, teacher: TracerNetwork, images: Tensor, counted: Tensor) -> Tensor:
    """How far a network has strayed from the answers of the one that it started as."""
    with torch.no_grad():
        answers = teacher.to(images.device)(images).float().sigmoid()
    logits, found = network(images), answers[:, maps.TRACK].square()
    verdicts = cross_entropy(
        logits[:, maps.GENUINE].float(), answers[:, maps.GENUINE], found, reduction="sum"
    )
    return tracer_loss(logits, answers, counted) + verdicts / (found.sum() + 50)


def read_tracer(bundle: Bundle) -> TracerNetwork:
    """A bundle's network, to be trained further."""
    if bundle.manifest.kind != "tracer":
        raise CloudtracksError(f"{bundle.folder} holds a {bundle.manifest.kind} model, not a tracer.")
    if not bundle.manifest.parameters.get("grid_km"):
        raise CloudtracksError(
            f"{bundle.folder} holds a tracer of version 0.1, which still finds tracks but cannot be trained "
            "further. Start from today's starter model, or from random weights."
        )
    network = TracerNetwork()
    network.load_state_dict(load_file(bundle.file(WEIGHTS)))
    return network


def write_tracer(network: TracerNetwork, out: Path) -> list[str]:
    """The ONNX file is what scans run. The safetensors file is for training further."""
    out.mkdir(parents=True, exist_ok=True)
    (out / WEIGHTS).write_bytes(
        save({key: value.contiguous() for key, value in network.state_dict().items()})
    )
    sides = {axis: SIDE_MULTIPLE * torch.export.Dim(name, min=1) for axis, name in ((1, "h"), (2, "w"))}
    write_onnx(network.plain(), out / NETWORK, torch.zeros(128, 160, 3, dtype=torch.uint8), sides)
    return [NETWORK, WEIGHTS]
