"""Writing down each test as it starts and ends, so that a crash leaves its name. See `messages.TestEvent`."""

import json
import os
import sys
import time
import zlib

import _truewheel_tests

# These differ between two commands of one shell.
_PASSING = ("_", "SHLVL", "PWD", "OLDPWD", "COLUMNS", "LINES")
# Tests replace these with fakes.
_open, _write, _close, _unlink, _list = os.open, os.write, os.close, os.unlink, os.listdir
_now, _getpid, _encode = time.time, os.getpid, json.dumps


class Recorder:
    """For one run of a test runner."""

    def __init__(self, options: object = None) -> None:
        variables = sorted(it for it in os.environ.items() if it[0] not in _PASSING and "PYTEST_" not in it[0])
        conditions = repr((variables, sys.flags, sys.warnoptions, options))
        self._conditions = zlib.crc32(conditions.encode(errors="replace"))
        self._pid = _getpid()
        self._path = f"{_truewheel_tests.reports}/{time.time_ns()}-{self._pid}.jsonl"

    def write(self, kind: str, name: str = "", **fields: object) -> None:
        if _getpid() != self._pid:
            return
        event = {"kind": kind, "name": name, "conditions": self._conditions, "time": _now(), **fields}
        # Opened each time, since tests close and count descriptors.
        descriptor = _open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        _write(descriptor, _encode(event, ensure_ascii=False).encode(errors="replace") + b"\n")
        _close(descriptor)

    def claim(self) -> None:
        """Until `release`, any tests that this process or its descendants run are part of its own, and do not count."""
        _close(_open(_claim(self._pid), os.O_CREAT, 0o644))

    def release(self) -> None:
        if _getpid() == self._pid:
            _unlink(_claim(self._pid))


def is_claimed() -> bool:
    if not any(name.endswith(".claim") for name in _list(_truewheel_tests.reports)):
        return False
    import _truewheel_parents

    return any(os.access(_claim(pid), os.F_OK) for pid in _truewheel_parents.lineage(_getpid()))


def _claim(pid: int) -> str:
    return f"{_truewheel_tests.reports}/{pid}.claim"
