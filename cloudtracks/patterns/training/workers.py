"""Carry out runs on this machine."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from functools import partial

import loky

from cloudtracks.patterns.training.dataset import Dataset, Part
from cloudtracks.patterns.training.execute import execute, make_job
from cloudtracks.patterns.training.lessons import Lessons
from cloudtracks.patterns.training.network import PatternNetwork
from cloudtracks.patterns.training.runs import Answers, Run
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.training.cost import announce
from cloudtracks.training.device import choose_device
from cloudtracks.training.loop import Job
from cloudtracks.workers import serve


def get_ready(settings: PatternSettings, runs: Sequence[Run], say: Callable[[str], object]) -> None:
    """Stop now, not after hours, for a bad device, too much work, or weights that cannot be fetched."""
    again = settings.relabel != "none"
    passes = [(run, again + (not run.network.exists())) for run in runs]
    if settings.distil:
        passes.append((runs[0].model_copy(update={"member": settings.student()}), 1))

    def spare_job(run: Run) -> Job:
        return make_job(PatternNetwork(run.member, pretrained=False), run, Dataset(run.work / run.dataset))

    work = [
        (partial(spare_job, run), count * Lessons(run, Dataset(run.work / run.dataset)).steps)
        for run, count in passes
        if count
    ]
    announce(settings.device, work, say)
    if not all(run.network.exists() for run in runs):
        for member in {run.member.encoder: run.member for run, _ in passes if run.member.pretrained}.values():
            PatternNetwork(member, pretrained=True)


def run_all(runs: Sequence[Run], parts: Sequence[Part], workers: int | None) -> None:
    """A GPU takes one run at a time. On a CPU, runs side by side are quicker than threads within each."""
    waiting = [run for run in runs if not all(Answers(run.folder, part).path.exists() for part in parts)]
    cores = loky.cpu_count()
    workers = min(len(waiting), workers or (cores if choose_device(runs[0].device).type == "cpu" else 1))
    if workers <= 1:
        for run in waiting:
            execute(run, parts, cores)
        return
    pool = loky.ProcessPoolExecutor(workers, initializer=serve, initargs=(os.getpid(),))
    try:
        for done in as_completed(
            [pool.submit(execute, run, parts, max(1, cores // workers)) for run in waiting]
        ):
            done.result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()
