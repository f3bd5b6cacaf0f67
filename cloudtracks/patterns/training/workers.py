"""Carry out runs on this machine."""

import os
from collections.abc import Sequence
from concurrent.futures import as_completed

import loky

from cloudtracks.patterns.training.dataset import Part
from cloudtracks.patterns.training.execute import execute
from cloudtracks.patterns.training.network import PatternNetwork
from cloudtracks.patterns.training.runs import Answers, Run
from cloudtracks.patterns.training.settings import MemberSettings
from cloudtracks.processes import serve
from cloudtracks.training.device import choose_device


def check_weights(members: Sequence[MemberSettings]) -> None:
    """Weights that cannot be fetched should stop it now, not after the first networks' hours of training."""
    for member in {member.encoder: member for member in members if member.pretrained}.values():
        PatternNetwork(member, pretrained=True)


def run_all(runs: Sequence[Run], parts: Sequence[Part], workers: int | None) -> None:
    """A GPU takes one run at a time. On a CPU, runs side by side are quicker than threads within each."""
    waiting = [run for run in runs if not all(Answers(run.folder, part).path.exists() for part in parts)]
    cores = loky.cpu_count()
    workers = min(len(waiting), workers or (cores if choose_device().type == "cpu" else 1))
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
