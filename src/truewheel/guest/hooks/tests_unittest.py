"""Recording the tests of unittest, and of the runners that build on it, wherever their output goes."""

import functools
import os
from collections.abc import Callable
from weakref import WeakKeyDictionary

from _truewheel_tests import is_hidden

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EVENTS = {
    "startTest": "started",
    "stopTest": "finished",
    "addSuccess": "passed",
    **dict.fromkeys(("addError", "addFailure", "addSubTest", "addUnexpectedSuccess"), "failed"),
    **dict.fromkeys(("addSkip", "addExpectedFailure"), "skipped"),
}
_recorders: "WeakKeyDictionary[object, Any]" = WeakKeyDictionary()
_running: "list[Any]" = []


def install(unittest: "Any") -> None:
    for method, kind in _EVENTS.items():
        setattr(unittest.TestResult, method, _recording(getattr(unittest.TestResult, method), kind))
    start_run = unittest.TestResult.startTestRun

    def start_recorded_run(result: object) -> None:
        start_run(result)
        if not _running and (recorder := _recorder(result)):
            recorder.write("collected")

    unittest.TestResult.startTestRun = start_recorded_run
    find = unittest.TestLoader._find_test_path

    def find_visible(self: object, path: str, *args: object, **options: object) -> object:
        if is_hidden(path) or is_hidden(os.path.join(path, "__init__.py")):
            return None, False
        return find(self, path, *args, **options)

    unittest.TestLoader._find_test_path = find_visible


def _recording(method: "Callable[..., object]", kind: str) -> "Callable[..., object]":
    @functools.wraps(method)
    def record(result: "Any", test: "Any", *args: "Any", **options: "Any") -> object:
        returned = method(result, test, *args, **options)
        is_passed_subtest = method.__name__ == "addSubTest" and [*args, *options.values()][-1] is None
        if not is_passed_subtest and (not _running or _running[0] is result):
            _record(result, test, kind, [*args, *options.values()])
        return returned

    return record


def _recorder(result: object) -> "Any":
    """None for a run that is part of another test."""
    import _truewheel_recorder as recording

    if result not in _recorders:
        _recorders[result] = None if recording.is_claimed() else recording.Recorder()
    return _recorders[result]


def _record(result: "Any", test: "Any", kind: str, args: "list[Any]") -> None:
    if not (recorder := _recorder(result)):
        return
    # A subtest counts as its test.
    name = getattr(test, "test_case", test).id()
    group, _, case = name.rpartition(".")
    message = details = args[-1] if args and isinstance(args[-1], str) else ""
    if args and isinstance(args[-1], tuple):
        details = result._exc_info_to_string(args[-1], test)
        message = f"{args[-1][0].__name__}: {args[-1][1]}"
    recorder.write(kind, name, key=name, group=group, case=case, message=message, details=details)
    if kind == "started":
        _running[:] = [result]
        recorder.claim()
    elif kind == "finished" and _running:
        _running.clear()
        recorder.release()
