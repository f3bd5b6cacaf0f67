"""Convolutions whose weights are shared between the eight turns and mirror images of a picture.

A network of them gives a turned picture the same maps, turned, and learns all eight from each example.
Its channels are described by an (8, channels) table of where each symmetry sends each channel.
"""

from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# As matrices on (x, y). The first changes nothing.
SYMMETRIES = np.array(
    [np.diag(signs)[::order] for order, signs in product((1, -1), product((1, -1), repeat=2))]
)


def moving_as(points: np.ndarray) -> np.ndarray:
    """The table for channels that move as these (x, y) points do."""
    moved = np.einsum("sij,pj->spi", SYMMETRIES, points)
    return np.linalg.norm(moved[:, :, None] - points, axis=3).argmin(axis=2)


def joined(*tables: np.ndarray) -> np.ndarray:
    starts = np.cumsum([0, *(table.shape[1] for table in tables)])
    return np.hstack([table + start for table, start in zip(tables, starts, strict=False)])


def fixed(count: int) -> np.ndarray:
    """Channels that have no direction, such as colours."""
    return np.tile(np.arange(count), (len(SYMMETRIES), 1))


def orientations(angles: np.ndarray) -> np.ndarray:
    """Channels that stand for lines at these angles."""
    sent = moving_as(np.column_stack([np.cos(both := np.r_[angles, angles + np.pi]), np.sin(both)]))
    return sent[:, : len(angles)] % len(angles)


def features(width: int) -> np.ndarray:
    """Hidden channels: some with no direction, some along the axes and diagonals, and the rest in eights."""
    eights = width // 16
    fours = (width - 8 * eights) // 8
    lines, eight = orientations(np.arange(4) * np.pi / 4), moving_as(SYMMETRIES @ (2, 1))
    return joined(fixed(width - 8 * eights - 4 * fours), *[lines] * fours, *[eight] * eights)


class SymmetricConv(nn.Module):
    """One filter is learnt for each set of output channels that the symmetries exchange."""

    sources: Tensor
    shares: Tensor
    filter_of: Tensor

    def __init__(
        self,
        inputs: np.ndarray,
        outputs: np.ndarray,
        size: int = 3,
        stride: int = 1,
        dilation: int = 1,
        normalised: bool = True,
    ) -> None:
        super().__init__()
        self._layout = stride, dilation * (size - stride) // 2, dilation
        leaders, filter_of = np.unique(outputs.min(axis=0), return_inverse=True)
        taps = moving_as(np.indices((size, size))[::-1].reshape(2, -1).T - (size - 1) / 2)
        sent = (inputs[:, :, None] * size**2 + taps[:, None]).reshape(len(SYMMETRIES), -1)
        # A channel's kernel is the mean of its filter under every symmetry that sends the leader to it.
        reached = outputs[:, leaders].T.ravel() == np.arange(outputs.shape[1])[:, None]
        shares = (reached / reached.sum(axis=1, keepdims=True)).astype(np.float32)
        tables = {"sources": sent.argsort(axis=1).ravel(), "shares": shares, "filter_of": filter_of}
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)

        self._shape = outputs.shape[1], inputs.shape[1], size, size
        start = torch.randn(len(leaders), inputs.shape[1], size**2) / np.sqrt(2 * sent.shape[1])
        self.weight = nn.Parameter(start)
        self.bias = nn.Parameter(torch.zeros(len(leaders)))
        self.gain = nn.Parameter(torch.ones(len(leaders)))
        self.norm = nn.BatchNorm2d(outputs.shape[1], affine=False) if normalised else None

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.norm):
            return functional.conv2d(x, *self._folded(), *self._layout)
        x = functional.conv2d(x, self._kernels(), None, *self._layout)
        gain, bias = self.gain[self.filter_of], self.bias[self.filter_of]
        return functional.batch_norm(x, self.norm.running_mean, self.norm.running_var, gain, bias, True, 0.02)

    def plain(self) -> nn.Conv2d:
        """An ordinary convolution that gives the same results."""
        conv = nn.Conv2d(self._shape[1], self._shape[0], self._shape[2], *self._layout)
        conv.load_state_dict(dict(zip(("weight", "bias"), self._folded(), strict=True)))
        return conv

    def _kernels(self) -> Tensor:
        turned = self.weight.flatten(1).index_select(1, self.sources).view(self.shares.shape[1], -1)
        return (self.shares @ turned).view(self._shape).contiguous(memory_format=torch.channels_last)

    def _folded(self) -> tuple[Tensor, Tensor]:
        gain, bias = self.gain[self.filter_of], self.bias[self.filter_of]
        if self.norm:
            # Channels of one filter must share their statistics too.
            alike = (self.filter_of[:, None] == self.filter_of).float()
            mean, variance = ((alike * seen).sum(1) / alike.sum(1) for seen in list(self.norm.buffers())[:2])
            gain = gain / (variance + self.norm.eps).sqrt()
            bias = bias - gain * mean
        return self._kernels() * gain[:, None, None, None], bias
