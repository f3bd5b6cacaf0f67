"""One training run as plain data: what to do, and what came of it. It can be sent to another machine."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cloudtracks.storage.files import replacing
from cloudtracks.training.data.tracks import Track
from cloudtracks.training.metrics import Scores
from cloudtracks.training.settings import Device, ModelSettings
from cloudtracks.training.verdict import Verdict

type Uncertain = Literal["drop", "ignore"]


class Found(BaseModel, frozen=True):
    """What a model found in one test piece."""

    count: int
    tracks: list[Track]


class Result(BaseModel, frozen=True):
    """A run that diverged has only `failure`."""

    failure: str = ""
    threshold: float | None = None
    validation: Scores = {}
    test: Scores = {}
    found: dict[str, Found] = {}
    verdict: Verdict | None = None

    def objection(self) -> str:
        """Why the run's model must not be published, if there is a reason."""
        return self.failure or (self.verdict.objection() if self.verdict else "")


class Run(BaseModel, frozen=True):
    """`dataset` is a prepared data set's file, and `fingerprint` is its fingerprint."""

    model: ModelSettings
    seed: int
    uncertain: Uncertain
    dataset: Path
    fingerprint: str
    parent: Path
    device: Device = "auto"
    # Raised with any change to how runs are trained or judged, so that older results are not reused.
    method: int = 2

    @property
    def title(self) -> str:
        return f"{self.model.name}-{self.model.optimiser}-{self.model.learning_rate:g}-seed{self.seed}"

    @property
    def folder(self) -> Path:
        """Named after all that decides the result, so other settings or labels never reuse it."""
        digest = hashlib.sha256(
            self.model_dump_json(exclude={"dataset", "parent", "device"}).encode()
        ).hexdigest()
        return self.parent / f"{self.title}-{digest[:8]}"

    @property
    def bundle(self) -> Path:
        return self.folder / "bundle"

    def result(self) -> Result | None:
        """None until the run has finished."""
        path = self.folder / "result.json"
        return Result.model_validate_json(path.read_bytes()) if path.exists() else None

    def finish(self, result: Result) -> None:
        with replacing(self.folder / "result.json") as partial:
            partial.write_text(result.model_dump_json(), encoding="utf-8")
