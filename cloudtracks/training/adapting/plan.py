"""What a run of adapting is to do. Importing this module does not need torch."""

from pathlib import Path

from cloudtracks.training.runs import Run


class AdaptRun(Run, frozen=True):
    """Scenes are named by their granule ids, and `reviews` has a digest of each reviewed one's lines."""

    started_from: str
    steps: int
    seed: int
    training_scenes: list[str]
    held_out_scenes: list[str]
    reviews: dict[str, str]
    simulated: bool
    # Raised with any change to how runs are trained or judged, so that older results are not reused.
    method: int = 1

    @property
    def title(self) -> str:
        return "tracer-adapted"

    @property
    def bundle(self) -> Path:
        return self.folder / "bundle"

    @property
    def result(self) -> Path:
        return self.folder / "result.json"

    def finished(self) -> bool:
        return self.result.exists()
