"""Servers and commands that tests start, and are sure to end."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

CLOUDTRACKS = (sys.executable, "-m", "cloudtracks")


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.1)
    return found


def kill(process):
    """kill -9 for a process of `running` and all its children: a machine is lost."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running(*command, **options):
    with subprocess.Popen([*map(str, command)], start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            kill(process)


def cloudtracks(*arguments, **options):
    return subprocess.run(
        [*CLOUDTRACKS, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options
    )
