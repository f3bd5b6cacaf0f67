"""One network's training run as plain data, and the files that it leaves."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from cloudtracks.detect.runtime import NETWORK
from cloudtracks.patterns.cutoffs import Cutoffs
from cloudtracks.patterns.maps import VIEWS, Maps, View
from cloudtracks.patterns.training.dataset import Part
from cloudtracks.patterns.training.settings import MemberSettings
from cloudtracks.storage.files import replacing
from cloudtracks.training.settings import Device

FOLDS = 5


class Teacher(BaseModel, frozen=True):
    """An ensemble that labels images: with masks for the first epochs, or with probabilities for them all."""

    use: Literal["pseudo-labels", "distillation"]
    runs: list[str]
    parts: list[Part]
    cutoffs: Cutoffs


class Run(BaseModel, frozen=True):
    """`dataset`, `start` and the teacher's runs are folders in `work`.

    A run that stops early does so by its own `fold` of the training set, which it does not learn from.
    """

    member: MemberSettings
    seed: int
    fold: int
    dataset: str
    teacher: Teacher | None = None
    start: str | None = None
    work: Path
    device: Device = "auto"

    @property
    def title(self) -> str:
        return "-".join([self.member.name, *([self.teacher.use] if self.teacher else []), f"seed{self.seed}"])

    @property
    def folder(self) -> Path:
        """Named after all that decides the result, so other settings never reuse it."""
        digest = hashlib.sha256(self.model_dump_json(exclude={"work", "device"}).encode()).hexdigest()
        return self.work / f"{self.title}-{digest[:8]}"

    @property
    def views(self) -> list[View]:
        """A student is for speed, so it gets one."""
        return list(VIEWS)[: 1 if self.teacher and self.teacher.use == "distillation" else None]

    @property
    def network(self) -> Path:
        """It exists once the run has finished."""
        return self.folder / NETWORK


class Answers:
    """A run's maps for one part of the data: of the original view alone, and the mean of all its views."""

    def __init__(self, folder: Path, part: Part) -> None:
        self.path = folder / f"maps-{part}.npz"

    def read(self, views: Literal["one", "all"]) -> Maps:
        with np.load(self.path) as saved:
            return Maps(saved[f"{views}_cover"], saved[f"{views}_presence"])

    def write(self, one: Maps, every: Maps) -> None:
        with replacing(self.path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                one_cover=one.cover,
                one_presence=one.presence,
                all_cover=every.cover,
                all_presence=every.presence,
            )


def ensemble_maps(folders: Sequence[Path], part: Part, views: Literal["one", "all"] = "all") -> Maps:
    return Maps.mean([Answers(folder, part).read(views) for folder in folders])
