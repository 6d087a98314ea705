"""The pytest plugin that records tests, and keeps pytest from taking the project's source for the package.

PYTEST_DONT_REWRITE
"""

# The annotations name classes that older versions of pytest lack.
from __future__ import annotations

import importlib.util
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import _pytest.pathlib
import _truewheel_steering as steering
import _truewheel_tests
import pytest
from _truewheel_recorder import Recorder, is_claimed
from _truewheel_tests import is_hidden

steering.keep_rewritten(sys.modules.get("_pytest.assertion.rewrite"), pytest.__version__)
steering.wait_for_turn()

_LONGEST_DETAILS = 100_000
_is_file = Path.is_file


def _is_visible_file(path: Path, **options: Any) -> bool:
    """pytest names and imports a test's module by the `__init__.py` files that it finds above it."""
    is_for_pytest = path.name == "__init__.py" and sys._getframe(1).f_globals.get("__name__", "").startswith("_pytest.")
    return _is_file(path, **options) and not (is_for_pytest and is_hidden(path))


Path.is_file = _is_visible_file  # type: ignore[method-assign, assignment]

if hasattr(_pytest.pathlib, "_import_module_using_spec"):
    _import_by_path = _pytest.pathlib._import_module_using_spec

    def _import_visible(name: str, path: Path, *args: Any, **options: Any) -> Any:
        """In its importlib mode, pytest would make an empty package of the source's folder that holds a test."""
        if name == path.name and is_hidden(path / "__init__.py") and importlib.util.find_spec(name):
            return importlib.import_module(name)
        return _import_by_path(name, path, *args, **options)

    _pytest.pathlib._import_module_using_spec = _import_visible  # type: ignore[assignment]

if hasattr(pytest, "version_tuple"):

    def pytest_ignore_collect(collection_path: Path) -> bool | None:
        return is_hidden(collection_path) or None


class _Reporter:
    def __init__(self, config: pytest.Config) -> None:
        # The project's own options may choose a variant of the code, where pytest's choose tests and output.
        own = [getattr(config.option, option.dest, None) for option in config._parser._anonymous.options]
        self._recorder = Recorder(own)
        self._recorder.claim()
        self._root = str(config.rootpath)

    def _write(self, kind: str, node: str, location: Any = None, **fields: object) -> None:
        path, bracket, parameters = node.partition("[")
        file, *rest = path.split("::")
        *groups, case = [file.removesuffix(".py").replace("/", "."), *rest]
        # Outside the root folder, as with --pyargs, a node's name lacks some or all of its file's path.
        files = (os.path.normpath(os.path.join(self._root, it)) for it in (file, location[0] if location else file))
        key = " ".join(files) + node[len(file) :]
        self._recorder.write(kind, node, key=key, group=".".join(groups), case=case + bracket + parameters, **fields)

    def _write_outcome(self, report: Any, **fields: object) -> None:
        crash, details = getattr(report.longrepr, "reprcrash", None), report.longreprtext[-_LONGEST_DETAILS:]
        message = crash.message if crash else report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        # xdist tells in plain text of a worker that has crashed.
        message = message or (report.longrepr if isinstance(report.longrepr, str) else "")
        fields |= {"message": message[:_LONGEST_DETAILS], "details": details}
        self._write(report.outcome, report.nodeid, None if report.when == "collect" else report.location, **fields)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._write("collecting", collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._write_outcome(report)

    def pytest_collection_finish(self) -> None:
        self._recorder.write("collected")

    def pytest_runtest_logstart(self, nodeid: str, location: Any) -> None:
        self._write("started", nodeid, location)

    def pytest_runtest_logreport(self, report: Any) -> None:
        # Plugins that rerun a test give other outcomes to the attempts that they excuse.
        if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
            self._write_outcome(report, worker=getattr(report, "worker_id", ""))

    def pytest_runtest_logfinish(self, nodeid: str, location: Any) -> None:
        self._write("finished", nodeid, location)

    def pytest_unconfigure(self) -> None:
        self._recorder.write("ended")
        self._recorder.release()


def _is_steered() -> bool:
    """The outermost run, and xdist's workers, which read the command's own arguments again."""
    names = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    of_xdist = next((it for it in names if it in ("__channelexec__", "_pytest.runner")), "") == "__channelexec__"
    return of_xdist or not is_claimed()


def _narrow(config: Any) -> None:
    """The tests that the person names take the place of the command's."""
    if named := [it for it in config.args if it in steering.arguments()]:
        config.args = list(dict.fromkeys(named))
    if hasattr(config.option, "numprocesses") and (steering.is_interactive() or config.option.usepdb):
        config.option.numprocesses, config.option.dist = 0, "no"


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_parse(args: list[str]) -> Any:
    """A run that ends here has run no test. After a wrong option, a second command may still run them."""
    if is_steered := bool(_truewheel_tests.wishes.get("steering")) and _is_steered():
        args += steering.steer(args)
    outcome = yield
    if is_steered and not outcome.excinfo:
        _narrow(outcome.get_result())
    if outcome.excinfo and not is_claimed():
        error = outcome.excinfo[1]
        name = str(getattr(error, "path", "pytest"))
        kind = "ended" if isinstance(error, (pytest.UsageError, SystemExit)) else "failed"
        Recorder().write(kind, name, key=name, case=name, message=str(error))


def pytest_configure(config: pytest.Config) -> None:
    # Otherwise this is a worker of xdist, or a pytest that a test has started.
    if not is_claimed():
        config.pluginmanager.register(_Reporter(config))
