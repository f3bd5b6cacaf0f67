"""The tracer against a U-Net with contours and SOLOv2, on the same data with the same CPU time.

    uv run --extra mmdet python -m benchmarks.head_to_head FOLDER --sizes contrails

FOLDER has labelme files in train/, val/ and test/. --sizes names the set that the input sizes suit.
The baselines start from ImageNet and the tracer from nothing. Checkpoints and thresholds are chosen on
validation, and the test split is scored once.
"""

import argparse
import json
import time
from pathlib import Path

import torch

from cloudtracks.training.loop import Stepper
from cloudtracks.training.runs import execute
from cloudtracks.training.settings import DataSettings, ModelSettings
from cloudtracks.training.tracks.fit import fit_tracks, make_job, make_learner
from cloudtracks.training.tracks.plan import Prepared, TrackRun, prepare

_ADAM = {"optimiser": "adam", "learning_rate": 1e-3, "anneal": True}
MODELS: dict[str, dict] = {
    "tracer-scratch": {},
    "unet-resnet18": _ADAM,
    "solov2-resnet18": _ADAM | {"learning_rate": 5e-4},
}
SIZES: dict[str, list[dict]] = {
    "contrails": [{"size": 160, "zoom": 4}, {"size": 320}, {"size": 256}],
    # The baselines shrink ship tracks as much as the paper's do.
    "simulated": [{"size": 160}, {"size": 192}, {"size": 256}],
}


def steps_within(seconds: float, model: ModelSettings, prepared: Prepared, memo: Path) -> int:
    """Kept in `memo`, so that a rerun finds its finished runs."""
    if not memo.exists():
        learner = make_learner(model, prepared.dataset.tile)
        stepper = Stepper(make_job(learner, prepared.dataset, prepared.run(model, 0)))
        times = [time.process_time() for _ in stepper.run(range(1, 14))]
        memo.write_text(str((times[-1] - times[2]) / 10))
    return round(seconds / float(memo.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", choices=SIZES, required=True)
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--only", choices=MODELS, action="append")
    parser.add_argument("--out", type=Path, default=Path("runs/head-to-head"))
    arguments = parser.parse_args()
    out = arguments.out / arguments.sizes
    prepared = prepare(DataSettings(out=out, recipe="day-microphysics"), arguments.data, out.absolute())
    print(prepared.markdown())

    torch.set_num_threads(1)
    for (name, changes), size in zip(MODELS.items(), SIZES[arguments.sizes], strict=True):
        if name in (arguments.only or MODELS):
            model = ModelSettings.named(name, **changes, **size)
            steps = steps_within(60 * arguments.minutes, model, prepared, out / name)
            run = prepared.run(model.model_copy(update={"steps": steps}), 0)
            execute([run], fit_tracks)
            report(run, prepared)


def report(run: TrackRun, prepared: Prepared) -> None:
    result = run.result()
    assert result and not result.failure
    scores = ", ".join(f"{key} {result.test[key]:.2f}" for key in ("track_f1", "count_mae", "paper_iou"))
    print(f"{run.model.name}: {run.model.steps} steps, threshold {result.threshold}; test {scores}")
    # Contours merge at crossings, and our centre-line tracing parts them again.
    errors = [abs(len(result.found[e.name].tracks) - len(e.tracks)) for e in prepared.dataset.split("test")]
    print(f"  count_mae of its traced lines: {sum(errors) / len(errors):.2f}")
    curve = [json.loads(line) for line in (run.folder / "curve.jsonl").read_text().splitlines()]
    print(
        "  validation paper_iou:", *(round(p["validation"]) for p in curve if "validation" in p), flush=True
    )


if __name__ == "__main__":
    main()
