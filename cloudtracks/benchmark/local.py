"""Carry out runs on this machine."""

from collections.abc import Sequence

from cloudtracks.detect.tiles import HALF
from cloudtracks.errors import needs_extra
from cloudtracks.training.runs import Run


def run_here(runs: Sequence[Run]) -> None:
    """One after another, as each has the whole GPU."""
    if not (waiting := [run for run in runs if not run.result()]):
        return
    with needs_extra("train"):
        from cloudtracks.training.execute import execute
        from cloudtracks.training.families.learner import make_learner

        # Missing libraries or weights should stop it now, not after the first model's days of training.
        for model in {run.model.name: run.model for run in waiting[1:]}.values():
            make_learner(model, HALF)
        for run in waiting:
            execute(run)
