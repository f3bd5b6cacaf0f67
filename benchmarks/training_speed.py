"""Training images per second: our loop against a plain fp32 loop, with the paper's settings.

    python benchmarks/training_speed.py [--steps N] [MODEL ...]

Both take real steps at full size, from random weights, on simulated granules read from PNG files. Each has a
process of its own. A GPU is timed by the clock, and a CPU by the CPU time used.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from cloudtracks.check.gpu.run import plain_steps
from cloudtracks.simulate.release import simulate_release
from cloudtracks.training.data import examples
from cloudtracks.training.loop import Stepper
from cloudtracks.training.settings import DataSettings, ModelSettings
from cloudtracks.training.tracks.fit import make_job, make_learner
from cloudtracks.training.tracks.plan import prepare

GPU = torch.cuda.is_available()


def use_stock_layers() -> None:
    """The plain loop gets torchvision's deformable convolution."""
    from mmcv.ops import modulated_deform_conv
    from torchvision.ops import deform_conv2d

    modulated_deform_conv.modulated_deform_conv2d = lambda image, offset, mask, *rest: deform_conv2d(
        image, offset, *rest[:5], mask
    )


def measure(name: str, loop: str, folder: Path, steps: int, warm_up: int) -> dict[str, float]:
    examples.decoded = examples.decoded.__wrapped__  # The real data set is too large for the cache.
    prepared = prepare(DataSettings(out=folder / "out"), folder / "release", folder / "out")
    run = prepared.run(ModelSettings.named(name, pretrained=False), seed=0)
    torch.manual_seed(0)
    learner = make_learner(run.model, prepared.dataset.tile)
    job, numbers = make_job(learner, prepared.dataset, run), range(1, warm_up + steps + 1)
    if loop == "plain" and run.model.family == "instance":
        use_stock_layers()
    clock, times, losses = time.perf_counter if GPU else time.process_time, [], []
    for loss in Stepper(job).run(numbers) if loop == "ours" else plain_steps(job, numbers):
        losses.append(float(loss))
        times.append(clock())
    peak = torch.cuda.max_memory_allocated() if GPU else 1024 * resource.getrusage(resource.RUSAGE_SELF)[2]
    rate = steps * run.model.batch_size / (times[-1] - times[warm_up - 1])
    return {"rate": rate, "first_loss": losses[0], "last_loss": losses[-1], "peak_gb": peak / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["watson-parris", "best-semantic", "best-instance"])
    parser.add_argument("--steps", type=int, default=50 if GPU else 2)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        loop, folder = given.child
        print(json.dumps(measure(given.models[0], loop, Path(folder), given.steps, 10 if GPU else 1)))
        return
    print(torch.cuda.get_device_name() if GPU else f"CPU, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as folder:
        simulate_release(Path(folder) / "release", 2)
        for name in given.models:
            rates = []
            for loop in ("plain", "ours"):
                command = [sys.executable, __file__, name, f"--steps={given.steps}", "--child", loop, folder]
                found = json.loads(subprocess.check_output(command))
                rates.append(found["rate"])
                print(f"{name} {loop}: " + ", ".join(f"{key} {value:.4g}" for key, value in found.items()))
            print(f"{name}: {rates[1] / rates[0]:.2f} times the plain loop's images per second", flush=True)


if __name__ == "__main__":
    main()
