"""Carry out runs on this machine."""

from collections.abc import Callable, Sequence

from cloudtracks.errors import needs_extra
from cloudtracks.training.runs import Run


def run_here(runs: Sequence[Run], say: Callable[[str], object] = print, seeds: int = 1) -> None:
    """One after another, as each has the whole GPU. The cost counts the `seeds` that follow a sweep."""
    if not (waiting := [run for run in runs if not run.result()]):
        return
    with needs_extra("train"):
        from cloudtracks.training.execute import execute, get_ready

        get_ready(waiting, say, seeds)
        for run in waiting:
            execute(run)
