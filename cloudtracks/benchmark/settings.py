"""What to train and on what. The commands, the flow and the Python API all make one of these."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cloudtracks.detect.tiles import HALF
from cloudtracks.errors import CloudtracksError
from cloudtracks.settings import Settings
from cloudtracks.training.data.splits import Splitting
from cloudtracks.training.runs import Uncertain
from cloudtracks.training.settings import SWEEP, Device, ModelSettings

QUICK_SCENES, QUICK_TILE = 100, (192, 256)

_PAPER_MODELS = ("watson-parris", "best-semantic", "best-instance", "tracer")
_QUICK_MODELS = ("unet-resnet18", "solov2-resnet18", "tracer-scratch")
# Each family sees tracks at about the scale at which it sees them in a half granule.
_QUICK: dict[str, dict[str, Any]] = {
    "semantic": {"size": 128, "steps": 120, "learning_rate": 1e-3},
    "instance": {"size": 192, "steps": 200, "learning_rate": 5e-4, "optimiser": "adam"},
    "tracer": {"size": 96, "steps": 150},
}


class DataSettings(Settings):
    """docs/training.md explains each setting."""

    out: Path
    data: Path | None = None
    split: Splitting = "auto"
    labels: tuple[str, ...] = ()
    uncertain: Uncertain = "drop"
    unlabelled_empty: bool | None = None
    recipe: str | None = None
    device: Device = "auto"

    @field_validator("out", "data")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()


class TrainSettings(DataSettings):
    data: Path
    model: ModelSettings = ModelSettings.named("tracer")
    seed: int = Field(default=0, ge=0, lt=1 << 32)


class BenchmarkSettings(DataSettings):
    """docs/benchmark.md explains each setting."""

    split: Splitting = "paper"
    profile: Literal["paper", "quick"] = "paper"
    record: str | None = Field(default=None, pattern=r"^\d+$", coerce_numbers_to_str=True)
    models: tuple[str, ...] = ()
    seeds: int | None = Field(default=None, ge=1, le=100)
    sweep: bool | None = None
    epochs: int | None = None
    steps: int | None = None
    pretrained: bool | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.data and self.record:
            raise CloudtracksError("Give either --data or --record, not both.")
        self.candidates()
        return self

    @property
    def quick(self) -> bool:
        return self.profile == "quick"

    @property
    def tile(self) -> tuple[int, int]:
        return QUICK_TILE if self.quick else HALF

    @property
    def seed_count(self) -> int:
        return self.seeds or (1 if self.quick else 3)

    def candidates(self) -> dict[str, list[ModelSettings]]:
        """For each model, its own settings and then the others that the sweep tries."""
        found = {}
        for name in self.models or (_QUICK_MODELS if self.quick else _PAPER_MODELS):
            small = _QUICK[ModelSettings.named(name).family] if self.quick else {}
            given = self.model_dump(include={"epochs", "steps", "pretrained"}, exclude_none=True)
            own = ModelSettings.named(name, **small | ({"steps": None} if self.epochs else {}) | given)
            swept = own.tune and (not self.quick if self.sweep is None else self.sweep)
            pairs = dict.fromkeys([(own.optimiser, own.learning_rate), *(SWEEP if swept else ())])
            found[name] = [own.model_copy(update={"optimiser": o, "learning_rate": r}) for o, r in pairs]
        return found
