"""The part of training that differs between families of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cloudtracks.detect.parameters import Scoring
from cloudtracks.lines import Line
from cloudtracks.training.calibration import Judged, calibrated
from cloudtracks.training.data.examples import Example
from cloudtracks.training.settings import ModelSettings, starting_weights


@dataclass(frozen=True, eq=False)
class Prediction:
    """`count` is the number of tracks as the paper counts them. `lines` is slow, so it is on demand."""

    mask: np.ndarray
    count: int
    lines: Callable[[], list[Line]]


class Learner(ABC):
    model: nn.Module
    thresholds: tuple[float, ...]
    clip_norm: float | None = None
    half_type = torch.bfloat16
    fixed_work = True

    def __init__(self, settings: ModelSettings, tile: tuple[int, int]) -> None:
        self.settings, self.tile, self.threshold = settings, tile, settings.threshold

    def started_from(self) -> str:
        return starting_weights(self.settings.encoder, self.settings.pretrained)

    def get_ready(self, examples: Sequence[Example], steps: int) -> None:  # noqa: B027 (most need nothing)
        """Make whatever `batch` needs besides its examples."""

    @torch.no_grad()
    def forward(self, planes: np.ndarray) -> np.ndarray:
        """What the exported network would answer."""
        device = next(self.model.parameters()).device
        return self.model(torch.from_numpy(planes).to(device)).sigmoid().cpu().numpy()

    @abstractmethod
    def batch(self, rng: np.random.Generator, examples: Sequence[Example]) -> Sequence[Any]:
        """Augmented arguments for `loss`. The examples' uncertain tracks must not count either way."""

    @abstractmethod
    def loss(self, *batch: Any) -> Tensor: ...

    def rate_share(self, step: int, steps: int) -> float:
        """The learning rate at a step, as a share of the one that was set."""
        return 1.0

    @abstractmethod
    def predict(self, piece: np.ndarray, thresholds: Sequence[float]) -> list[Prediction]:
        """What the model finds in one piece, at each threshold."""

    @abstractmethod
    def export(self, folder: Path) -> list[str]:
        """Write the weights, and name the files."""

    def parameters(self, threshold: float, judged: Judged) -> dict[str, Any]:
        """What the bundle's detector needs besides the weights, with scores calibrated on `judged`."""
        return self.settings.model_dump(include={"architecture", "encoder", "size"}) | {
            **asdict(calibrated(Scoring(), judged, threshold)),
            "tile": list(self.tile),
            "threshold": threshold,
        }
