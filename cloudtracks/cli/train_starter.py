from pathlib import Path
from typing import Annotated

from typer import Option

from cloudtracks.cli import training_options as shared
from cloudtracks.errors import needs_extra


def train_starter(
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write. A rerun resumes.")],
    steps: Annotated[int, Option(min=1, help="Steps of 8 crops, in four rounds.")] = 12000,
    skies: Annotated[int, Option(min=1, help="New skies in each round, 6 MB each in memory.")] = 400,
    seed: Annotated[int, Option(min=0)] = 0,
    background: Annotated[
        list[Path] | None,
        Option(
            metavar="NAME_image.png", help="A real composite, beside NAME_mask.png of its tracks; repeatable."
        ),
    ] = None,
    textures: Annotated[
        Path | None, Option(metavar="DIR", help="Pictures of stratocumulus, 1° square.")
    ] = None,
    start_from: Annotated[Path | None, Option(metavar="BUNDLE", help="A tracer to train further.")] = None,
    device: shared.Device = None,
) -> None:
    """Train the tracer on simulated tracks, as the starter model was."""
    with needs_extra("train"):
        from cloudtracks.training.settings import DeviceSettings
        from cloudtracks.training.tracer import starter

    chosen = DeviceSettings(device=device).device  # type: ignore[arg-type]
    bundle = starter.train_starter(out, steps, skies, seed, background or (), textures, start_from, chosen)
    print(f"Wrote {bundle.model_id} to {out}")
