"""Standard streams that cannot stop the work, when they are closed, full, or without a reader."""

import io
import os
import select
import sys
from typing import Any


class Outlet(io.FileIO):
    """After its first failure it drops all that it is given."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        while not self.failure:
            try:
                if (count := super().write(data)) is not None:
                    return count
                # Another program has made the shared descriptor non-blocking.
                select.select([], [self], [])
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


def guard() -> Outlet:
    """Replaces `sys.stdout` and `sys.stderr`, and returns what lies beneath the first."""
    # Each open takes the lowest free descriptor. A closed stream's would otherwise go to a log or a wheel.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    output, errors = Outlet(1, "w", closefd=False), Outlet(2, "w", closefd=False)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(raw), old.encoding if old else None, "replace", line_buffering=True)
        for raw, old in ((output, sys.stdout), (errors, sys.stderr))
    )
    return output
