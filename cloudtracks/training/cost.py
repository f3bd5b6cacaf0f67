"""Refuse days of training on a CPU that nobody asked for."""

import time
from collections.abc import Callable, Iterable
from itertools import pairwise

from cloudtracks.errors import CloudtracksError
from cloudtracks.training.device import choose_device, describe
from cloudtracks.training.loop import Job, Stepper
from cloudtracks.training.settings import Device

MOST_CPU_HOURS = 12

_TIMED_STEPS = 3
# Beside a step this long, warming up is nothing.
_LONG_STEP_S = 10
# No model's step takes longer at its own settings, so a job of a few steps needs no timing.
_SLOWEST_STEP_S = 120

type Work = tuple[Callable[[], Job], int]


def announce(wanted: Device, work: Iterable[Work], say: Callable[[str], object]) -> None:
    """Say where training will run. `work` pairs a maker of a job to spare with the steps to be taken."""
    device, work = choose_device(wanted), list(work)
    say(f"Training on {describe(device)}.")
    if wanted != "auto" or device.type != "cpu":
        return
    if sum(steps for _, steps in work) * _SLOWEST_STEP_S <= 3600 * MOST_CPU_HOURS:
        return
    hours = 0.0
    for make, steps in work:
        hours += steps * step_seconds(make()) / 3600
        if hours > MOST_CPU_HOURS:
            raise CloudtracksError(
                f"There is no GPU, and on this CPU the training would take at least {_in_words(hours)}. "
                "Use a machine with a GPU, train less, or give --device cpu to go ahead."
            )
    say(f"Its steps should take about {_in_words(hours)}.")


def step_seconds(job: Job) -> float:
    """The quickest of a few real steps, which change the job's model."""
    times = [time.perf_counter()]
    for _ in Stepper(job).run(range(1, 1 + min(job.steps, _TIMED_STEPS))):
        times.append(time.perf_counter())
        if times[-1] - times[-2] > _LONG_STEP_S and len(times) > 2:
            break
    return min(after - before for before, after in pairwise(times))


def _in_words(hours: float) -> str:
    if hours >= 48:
        return f"{hours / 24:,.0f} days"
    return f"{hours:.0f} hours" if hours >= 2 else f"{max(1, 60 * hours):.0f} min"
