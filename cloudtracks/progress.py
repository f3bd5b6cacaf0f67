"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_LOG_SECONDS = 30


@contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar."""
    console, logged = Console(stderr=True), time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total, completed=done)

        def advance(count: int) -> None:
            nonlocal done, logged
            done += count
            bar.advance(task, count)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                console.print(f"{title}: {done} of {total}", markup=False, highlight=False)
                logged = time.monotonic()

        yield advance
