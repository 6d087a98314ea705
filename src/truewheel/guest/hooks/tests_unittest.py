"""Recording the tests of unittest, and of the runners that build on it, wherever their output goes."""

import functools
import os
import sys
from collections.abc import Callable
from weakref import WeakKeyDictionary

import _truewheel_tests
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
# The result that a test is running for and, until that test has an outcome, how long its lists were before.
_running: "list[Any]" = []
_LISTS = {"failures": "failed", "errors": "failed", "skipped": "skipped"}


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
    parse = unittest.TestProgram.parseArgs

    def parse_steered(self: object, argv: "list[str]") -> None:
        from _truewheel_recorder import is_claimed
        from _truewheel_steering import steer

        parse(self, argv if is_claimed() else [*argv, *steer(argv)])

    if _truewheel_tests.wishes.get("steering"):
        unittest.TestProgram.parseArgs = parse_steered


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
    name = (whole := getattr(test, "test_case", test)).id()
    # Every script is `__main__`, and two folders may have modules of one name.
    key = f"{getattr(sys.modules.get(type(whole).__module__), '__file__', '')} {name}"
    group, _, case = name.rpartition(".")
    message = details = args[-1] if args and isinstance(args[-1], str) else ""
    if args and isinstance(args[-1], tuple):
        details = result._exc_info_to_string(args[-1], test)
        message = f"{args[-1][0].__name__}: {args[-1][1]}"
    if kind == "finished" and _running[1:]:
        # The runner's own class of results has not told its base class the outcome.
        grown = (_LISTS[it] for it, length in _running[1].items() if len(getattr(result, it)) > length)
        recorder.write(next(grown, "passed"), name, key=key, group=group, case=case)
    recorder.write(kind, name, key=key, group=group, case=case, message=message, details=details)
    del _running[1:]
    if kind == "started":
        _running[:] = [result, {it: len(getattr(result, it)) for it in _LISTS if hasattr(result, it)}]
        recorder.claim()
    elif kind == "finished" and _running:
        _running.clear()
        recorder.release()
