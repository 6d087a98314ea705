"""Keeping a build's hunger for memory from the rest of the machine."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_SECONDS_BETWEEN = 0.05


def watch_memory(limit: int, exceeded: Callable[[str], None]) -> None:
    """Counting needs no cgroup, which bubblewrap lacks; and a limit on address space would break the sanitizers."""
    with suppress(OSError):
        # When the machine runs out, the kernel then kills a process of the sandbox and not one of the user's.
        Path("/proc/self/oom_score_adj").write_text("1000")

    def watch() -> None:
        while sum((used := _used()).values()) <= limit:
            time.sleep(_SECONDS_BETWEEN)
        exceeded(max(used, key=used.__getitem__)[1])

    if limit:
        threading.Thread(target=watch, daemon=True).start()


def _used() -> dict[tuple[str, str], int]:
    """By process and its name. Pages of files do not count, since the kernel can drop those."""
    used = {}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            _, resident, shared = map(int, Path("/proc", process, "statm").read_bytes().split()[:3])
            name = os.fsdecode(Path("/proc", process, "comm").read_bytes()).strip()
            used[process, name] = (resident - shared) * os.sysconf("SC_PAGE_SIZE")
    return used
