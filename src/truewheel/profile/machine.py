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
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.time() - (time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / _TICKS)


def _busy_seconds() -> float:
    with open("/proc/stat", "rb") as file:
        user, nice, system, _idle, _waiting, interrupts, soft = map(int, file.readline().split()[1:8])
    return (user + nice + system + interrupts + soft) / _TICKS


def _memory_in_use() -> int:
    with open("/proc/meminfo", "rb") as file:
        total, _free, available = (int(file.readline().split()[1]) for _ in range(3))
    return (total - available) * 1024


@contextmanager
def sampling(samples: list[Sample]) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        then, busy_then, stopped = time.time(), _busy_seconds(), False
        while not stopped:
            stopped = stop.wait(_SECONDS_BETWEEN)
            now, busy = time.time(), _busy_seconds()
            # The kernel counts in hundredths of a second, which would swamp a shorter interval.
            cores = (busy - busy_then) / max(now - then, _SECONDS_BETWEEN)
            samples.append(Sample(then, cores, _memory_in_use()))
            then, busy_then = now, busy

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
