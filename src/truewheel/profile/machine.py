"""Watching the machine during a run. Containers are not truewheel's children, so all of the machine is counted."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truewheel.results import Sample

_SECONDS_BETWEEN = 0.2
_TICKS = os.sysconf("SC_CLK_TCK")


def process_start() -> float:
    """When this process began, so that the trace covers the interpreter's start and the imports."""
    # psutil counts from a boot time in whole seconds, which is longer than many runs.
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.time() - (time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / _TICKS)


@contextmanager
def sampling(samples: list[Sample]) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        import psutil

        def busy_seconds() -> float:
            times = psutil.cpu_times()
            return times.user + times.nice + times.system + times.irq + times.softirq

        then, busy_then, stopped = time.time(), busy_seconds(), False
        while not stopped:
            stopped = stop.wait(_SECONDS_BETWEEN)
            now, busy = time.time(), busy_seconds()
            # The kernel counts in hundredths of a second, which would swamp a shorter interval.
            cores = (busy - busy_then) / max(now - then, _SECONDS_BETWEEN)
            memory = psutil.virtual_memory()
            samples.append(Sample(then, cores, memory.total - memory.available))
            then, busy_then = now, busy

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
