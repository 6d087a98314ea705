"""One budget of cores for all the sandboxes of a run.

Each core is a file to lock. A job holds one for as long as it runs, and its first compiler uses that. Any further
compiler must lock a free one. The kernel releases a lock when its holder dies, so none is ever lost.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truewheel.cancellation import CancelToken
from truewheel.guest import paths


class Cores:
    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.count = count
        self._holders: set[object] = set()
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            (folder / str(number)).touch()

    def locks_in_sandbox(self) -> list[str]:
        return [paths.OWN_CORE, *(f"{paths.CORES}/{number}" for number in range(self.count))]

    def share(self) -> int:
        """For programs that must be told a number, such as pytest-xdist."""
        return max(1, self.count // max(1, len(self._holders)))

    @contextmanager
    def holding_one(self, token: CancelToken) -> Iterator[None]:
        """Once the work is cancelled, the block runs without one, and is left to notice that."""
        while not token.cancelled:
            for number in range(self.count):
                with (self.folder / str(number)).open() as core:
                    try:
                        fcntl.flock(core, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        continue
                    self._holders.add(core)
                    try:
                        yield
                    finally:
                        self._holders.remove(core)
                    return
            # More often than a compiler looks, so that a waiting job gets the next free one.
            time.sleep(0.002)
        yield
