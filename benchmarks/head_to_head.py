"""The tracer against a U-Net with contours and SOLOv2, on the same data with the same CPU time.

    uv run --extra mmdet python -m benchmarks.head_to_head FOLDER

FOLDER has labelme files in train/, val/ and test/. The sizes suit the contrail set's 355 x 235 images.
The baselines start from ImageNet and the tracer from nothing. Checkpoints and thresholds are chosen on
validation, and the test split is scored once.
"""

import argparse
import json
import time
from pathlib import Path

import torch

from cloudtracks.benchmark.prepare import Prepared, prepare
from cloudtracks.benchmark.settings import DataSettings
from cloudtracks.training.execute import execute, make_job
from cloudtracks.training.families.learner import make_learner
from cloudtracks.training.loop import Stepper
from cloudtracks.training.settings import ModelSettings

_ADAM = {"optimiser": "adam", "learning_rate": 1e-3}
MODELS: dict[str, dict] = {
    "tracer-scratch": {"size": 160, "zoom": 3},
    "unet-resnet18": _ADAM | {"size": 320},
    "solov2-resnet18": _ADAM | {"size": 320, "learning_rate": 5e-4},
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
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/head-to-head"))
    arguments = parser.parse_args()
    out, data = arguments.out, arguments.data
    prepared = prepare(DataSettings(out=out, recipe="day-microphysics"), data, out.absolute())
    print(prepared.markdown(beside_paper=False))

    torch.set_num_threads(1)
    for name, changes in MODELS.items():
        steps = steps_within(
            60 * arguments.minutes, ModelSettings.named(name, **changes), prepared, out / name
        )
        run = prepared.run(ModelSettings.named(name, steps=steps, **changes), 0)
        execute(run)
        result = run.result()
        assert result and not result.failure
        curve = [json.loads(line) for line in (run.folder / "curve.jsonl").read_text().splitlines()]
        scores = ", ".join(f"{key} {result.test[key]:.2f}" for key in ("track_f1", "count_mae", "paper_iou"))
        print(f"{name}: {steps} steps, threshold {result.threshold}; test {scores}")
        print(
            "  validation paper_iou:",
            *(round(p["validation"]) for p in curve if "validation" in p),
            flush=True,
        )


if __name__ == "__main__":
    main()
