"""The flow `train-patterns`: `cloudtracks patterns train`, on the worker that takes it."""

from pathlib import Path

from cloudtracks.errors import needs_extra
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.patterns.training.train import train

with needs_extra("flows"):
    from prefect import flow, get_run_logger
    from prefect.artifacts import create_markdown_artifact


@flow(name="train-patterns")
def train_patterns(
    data: Path,
    out: Path,
    preset: str | None = None,
    encoders: list[str] | None = None,
    decoder: str | None = None,
    sizes: list[str] | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    pretrained: bool | None = None,
    pseudo_labels: str | None = None,
    keep: int | None = None,
    distil: bool | None = None,
    test: bool | None = None,
    mask_size: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    device: str | None = None,
    picture: str | None = None,
) -> Path:
    """Train on the labelled images in `data`, and return the ensemble's bundle. A rerun resumes."""
    trained = train(PatternSettings(**locals()), get_run_logger().info)
    create_markdown_artifact(trained.tables, key="pattern-scores")
    return trained.ensemble.folder
