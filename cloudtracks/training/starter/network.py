"""The tracer's network, loss and files. It is a small U of plain convolutions, which CPUs run well."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from cloudtracks.detect.bundle import WEIGHTS
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.maps import SIDE_MULTIPLE
from cloudtracks.training.weights import write_onnx


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size - stride) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False), nn.BatchNorm2d(outputs)
    )


class _Down(nn.Sequential):
    """An even kernel keeps each output cell centred on the inputs that it covers."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(_conv(inputs, outputs, size, stride=2), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv = _conv(width, width, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.conv(x), inplace=True)


class _Up(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs, 1)
        self.mix = _Residual(outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + functional.interpolate(self.narrow(coarse), scale_factor=2.0))


class TracerNetwork(nn.Module):
    """(batch, rows, columns, 3) uint8 pixels to the logits of `tracer.maps`. Sides are multiples of 32."""

    # A few images' batch statistics would displace those that the weights were learnt with.
    keeps_statistics = False

    def __init__(self) -> None:
        super().__init__()
        self.at4 = nn.Sequential(_Down(3, 16, 4), _Down(16, 24, 4), _Residual(24))
        self.at8 = nn.Sequential(_Down(24, 48, 2), _Residual(48), _Residual(48))
        self.at16 = nn.Sequential(_Down(48, 64, 2), _Residual(64), _Residual(64))
        self.at32 = nn.Sequential(_Down(64, 96, 2), _Residual(96), _Residual(96, 2))
        self.up16, self.up8, self.up4 = _Up(96, 64), _Up(64, 48), _Up(48, 24)
        self.out = nn.Conv2d(24, maps.CHANNELS, 1)
        with torch.no_grad():
            # Tracks are faint against the scene's colours, so most first filters start blind to colour.
            first = next(self.parameters())[4:]
            first -= first.mean(dim=(2, 3), keepdim=True)
            self.out.weight *= 0.1
            self.get_parameter("out.bias").fill_(-1.5)[maps.TRACK] = -4.0

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.keeps_statistics)

    def forward(self, image: Tensor) -> Tensor:
        at4 = self.at4(image.permute(0, 3, 1, 2).float() * (1 / 128) - 1)
        at8 = self.at8(at4)
        at16 = self.at16(at8)
        return self.out(self.up4(self.up8(self.up16(self.at32(at16), at16), at8), at4))


def tracer_loss(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """`counted` is 0 in cells whose truth is unsure. Head and orientation count only on tracks."""
    logits = logits.float()
    ridge, found = target[:, maps.TRACK] * counted, torch.sigmoid(logits[:, maps.TRACK]) * counted
    errors = cross_entropy(logits, target, reduction="none")
    dice = 1 - (2 * (found * ridge).sum() + 1) / (found.square().sum() + ridge.square().sum() + 1)
    detail = 0.3 * errors[:, maps.HEAD] + 2 * errors[:, maps.FIRST_ORIENTATION :].mean(dim=1)
    return 8 * (errors[:, maps.TRACK] * counted).mean() + dice + (detail * ridge).sum() / (ridge.sum() + 50)


def write_tracer(network: TracerNetwork, out: Path) -> list[str]:
    """The ONNX file is what scans run. The safetensors file is for training further."""
    out.mkdir(parents=True, exist_ok=True)
    (out / WEIGHTS).write_bytes(
        save({key: value.contiguous() for key, value in network.state_dict().items()})
    )
    sides = {axis: SIDE_MULTIPLE * torch.export.Dim(name, min=1) for axis, name in ((1, "h"), (2, "w"))}
    write_onnx(network, out / NETWORK, torch.zeros(128, 160, 3, dtype=torch.uint8), sides)
    return [NETWORK, WEIGHTS]
