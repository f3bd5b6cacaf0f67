import subprocess
import sys

# The thread that feeds a pool is made to end last, and to free the pool's semaphores slowly.
SLOW_TO_END = """
import sys, threading, time
from importlib import import_module
from cloudtracks.workers import Workers

queues, synchronize = import_module("loky.backend.queues"), import_module("loky.backend.synchronize")
feed, unlink, unlinked = queues.Queue._feed, synchronize.sem_unlink, threading.Event()

def feed_and_linger(*arguments):
    feed(*arguments)
    time.sleep(0.2)

def unlink_slowly(name):
    unlink(name)
    if threading.current_thread().daemon:
        unlinked.set()
        time.sleep(0.2)

queues.Queue._feed, synchronize.sem_unlink = staticmethod(feed_and_linger), unlink_slowly
with Workers(1) as workers:
    print(workers.call(abs, -3))
unlinked.wait(0.5)
"""


def test_a_program_that_ends_with_its_workers_prints_no_warning():
    result = subprocess.run([sys.executable, "-c", SLOW_TO_END], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("3\n", "")
