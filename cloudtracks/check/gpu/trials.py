"""One model of each kind, with its real training job on a few simulated pictures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cloudtracks.images import write_image
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.masks import PATTERNS, SHAPE, encode, format_runs
from cloudtracks.patterns.training import fit as patterns
from cloudtracks.patterns.training.network import PatternNetwork
from cloudtracks.patterns.training.plan import PatternRun, decode_folder
from cloudtracks.patterns.training.settings import MemberSettings, PatternSettings
from cloudtracks.simulate.release import simulate_release
from cloudtracks.training.data.examples import Example
from cloudtracks.training.loop import Training
from cloudtracks.training.settings import DataSettings, Device, ModelSettings
from cloudtracks.training.starter.network import TracerNetwork
from cloudtracks.training.starter.rounds import ROUNDS, Rounds
from cloudtracks.training.tracks.fit import make_job, make_learner
from cloudtracks.training.tracks.plan import Prepared, prepare

_TRACK_MODELS = {
    "tracer-scratch": "tracer-scratch",
    "watson-parris": "unet-resnet18",
    "best-semantic": "unet-efficientnet-b0",
    "best-instance": "solov2-resnet18",
    "maskrcnn-resnet50": "maskrcnn-resnet18",
}
NAMES = (*_TRACK_MODELS, "train-starter", "patterns-light", "patterns-fpn", "patterns-unet")

_SMALL_SIDE, _SMALL_SCENE = 96, (200, 300)
_BOXES, _BOX_COLOURS = 16, [(230, 40, 40), (175, 220, 40), (120, 40, 220), (75, 220, 220)]


@dataclass(frozen=True)
class Trial:
    """`new_job` always starts from the same random weights. `answer` runs its model on planes of pixels."""

    name: str
    new_job: Callable[[], Training]
    answer: Callable[[Any, Tensor], Tensor] = nn.Module.__call__


class Trials:
    """`small` trials have miniature models and pictures. Nothing is downloaded."""

    def __init__(self, folder: Path, device: Device, small: bool, steps: int) -> None:
        self._folder, self._device, self._small, self._steps = folder, device, small, steps

    def named(self, name: str) -> Trial:
        if name == "train-starter":
            rounds = Rounds(ROUNDS * self._steps, 1 if self._small else 16, device=self._device)
            return Trial(name, _seeded(lambda: rounds.job(TracerNetwork(), 0)), _trace)
        return self._tracks(name) if name in _TRACK_MODELS else self._patterns(name)

    @property
    def example(self) -> Example:
        return self._prepared.dataset.examples[0]

    @cached_property
    def _prepared(self) -> Prepared:
        sizes: dict[str, Any] = {"shape": _SMALL_SCENE} if self._small else {}
        release, out = simulate_release(self._folder / "release", 2, **sizes), self._folder / "tracks"
        tile: dict[str, Any] = {"tile": _SMALL_SCENE} if self._small else {}
        return prepare(DataSettings(out=out, device=self._device), release, out, **tile)

    def _tracks(self, name: str) -> Trial:
        model, size = (_TRACK_MODELS[name], _SMALL_SIDE) if self._small else (name, None)
        settings = ModelSettings.named(model, pretrained=False, size=size, steps=self._steps)
        run, dataset = self._prepared.run(settings, 0), self._prepared.dataset
        new_job = _seeded(lambda: make_job(make_learner(settings, dataset.tile), dataset, run))
        answers = {"tracer": _trace, "instance": _features, "semantic": nn.Module.__call__}
        return Trial(name, new_job, answers[settings.family])

    def _patterns(self, name: str) -> Trial:
        decoder, source = name.removeprefix("patterns-"), self._boxes
        member = MemberSettings(encoder="resnet18" if self._small else "resnet34")
        if decoder == "light":
            member = PatternSettings(data=source.path, out=self._folder).members()[0]
        changes = {"decoder": decoder, "pretrained": False, "steps": self._steps, "patience": 0}
        member = member.model_copy(
            update=changes | ({"size": (64, 96), "batch_size": 4} if self._small else {})
        )
        data = decode_folder(source, member.size, False, self._folder)
        run = PatternRun(
            member=member, seed=0, fold=0, dataset=data.folder.name, parent=self._folder, device=self._device
        )
        return Trial(name, _seeded(lambda: patterns.make_job(PatternNetwork(member, False), run, data)))

    @cached_property
    def _boxes(self) -> KaggleFolder:
        """In Kaggle's layout. Each pattern is a box of its own colour."""
        rng, folder, rows = np.random.default_rng(0), self._folder / "boxes", ["Image_Label,EncodedPixels"]
        for number in range(_BOXES):
            top, left = rng.integers(150, size=2)
            box, shown = np.zeros(SHAPE, bool), number % len(PATTERNS)
            box[top : top + 200, left : left + 300] = True
            pixels = np.where(box[..., None], _BOX_COLOURS[shown], 40).astype(np.uint8)
            write_image(folder / "train_images" / f"{number}.png", pixels)
            for index, pattern in enumerate(PATTERNS):
                rows.append(f"{number}.png_{pattern},{format_runs(encode(box & (index == shown)))}")
        (folder / "train.csv").write_text("\n".join(rows), encoding="utf-8")
        return KaggleFolder(folder, SHAPE)


def _seeded(new_job: Callable[[], Training]) -> Callable[[], Training]:
    def seeded() -> Training:
        torch.manual_seed(0)
        return replace(new_job(), validate=None)

    return seeded


def _trace(network: TracerNetwork, planes: Tensor) -> Tensor:
    return network(planes.permute(0, 2, 3, 1))


def _features(model: Any, planes: Tensor) -> Tensor:
    """Its masks would not do: the least rounding may choose other instances."""
    return model.extract_feat(planes / 64 - 2)[0]
