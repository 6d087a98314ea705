"""Watching truewheel's own process during a run. Each sandbox counts for itself."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truewheel.results import Run, Usage

_SECONDS_BETWEEN = 0.2
_TICKS = os.sysconf("SC_CLK_TCK")


def process_start() -> float:
    """When this process began, so that the trace covers the interpreter's start and the imports."""
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.time() - (time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / _TICKS)


@contextmanager
def sampling(run: Run) -> Iterator[None]:
    stop, samples = threading.Event(), []

    def sample() -> None:
        memory = int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        samples.append((time.time(), time.process_time(), memory))

    def watch() -> None:
        while not stop.wait(_SECONDS_BETWEEN):
            sample()

    sample()
    # All until now was one thread's.
    samples.insert(0, (run.start, max(samples[0][1] - (samples[0][0] - run.start), 0), samples[0][2]))
    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        sample()
        run.usage = Usage(tuple(samples))
