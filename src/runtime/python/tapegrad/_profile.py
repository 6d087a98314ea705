"""Chrome traces of ops and kernels."""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import warnings
from collections.abc import Iterator
from typing import IO, Any

from tapegrad import _core, _files

_VERSION = 1


@contextlib.contextmanager
def profile(path: str | os.PathLike[str]) -> Iterator[None]:
    """Record what every thread runs inside `with`, and write it as a Chrome trace; gzipped if `path` ends in ".gz".

    The trace is written even if the block raises.
    """
    compressed = os.fsdecode(path).endswith(".gz")
    failure = None
    # Opened first, so that a bad path costs no run.
    with _files.replacing(path) as file:
        _core.start_profile()
        try:
            yield
        except BaseException as error:
            failure = error
        events, dropped = _core.stop_profile()
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if compressed else contextlib.nullcontext(file) as target:
            _write(target, events, dropped)
    if failure is not None:
        raise failure
    if dropped:
        warnings.warn(f"the profile holds the first {len(events):,} events, and lacks {dropped:,}", stacklevel=3)


def _write(file: IO[bytes] | gzip.GzipFile, events: list[tuple[str, str, str, int, int, int]], dropped: int) -> None:
    process = os.getpid()
    # A device's number is below zero, which some viewers refuse.
    lanes = {thread: lane for lane, thread in enumerate(sorted({event[3] for event in events}, reverse=True), 1)}

    def title(kind: str, lane: int, name: str) -> dict[str, Any]:
        return {"name": kind, "ph": "M", "pid": process, "tid": lane, "ts": 0, "args": {"name": name}}

    titles = [title("process_name", 0, "tapegrad")]
    titles += [title("thread_name", lane, f"cpu:{-1 - n}" if n < 0 else f"thread {n}") for n, lane in lanes.items()]
    header = {"version": _VERSION, "cores": os.cpu_count() or 1, "droppedEvents": dropped, "traceEvents": titles}
    file.write(json.dumps(header).removesuffix("]}").encode())
    # In batches, since all of them as dicts would take ten times the memory of the file.
    for first in range(0, len(events), 10_000):
        batch = [
            {"name": name, "cat": kind, "ph": "X", "pid": process, "tid": lanes[n], "ts": ns / 1e3, "dur": length / 1e3}
            | ({"args": {"name": node}} if node else {})
            for kind, name, node, n, ns, length in events[first : first + 10_000]
        ]
        file.write(b"," + json.dumps(batch, separators=(",", ":"))[1:-1].encode())
    file.write(b"]}")
