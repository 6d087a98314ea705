"""Makes each run of pytest in a test command leave a JUnit report and its timings, with no change to it."""

import json
import os
import shutil
import time

import pytest

# Taken away, so that xdist's workers and any pytest that a test starts are left alone.
_folder = os.environ.pop("TRUEWHEEL_TEST_REPORTS", "")
os.environ["PYTEST_PLUGINS"] = ",".join(p for p in os.environ.get("PYTEST_PLUGINS", "").split(",") if p != __name__)
_outermost: list[object] = []


class _Timings:
    def __init__(self, path: str) -> None:
        self._path = path
        self._starts: dict[tuple[str, str], float] = {}
        self._spans: list[tuple[str, str, float, float]] = []

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        worker = getattr(report, "worker_id", "")
        name = report.nodeid.encode(errors="replace").decode()
        # pytest before 7.3 does not pass these times on.
        start = self._starts.setdefault((worker, name), getattr(report, "start", 0))
        if report.when == "teardown" and start:
            self._spans.append((worker, name, self._starts.pop((worker, name)), report.stop))

    def pytest_sessionfinish(self) -> None:
        with open(self._path, "w") as file:
            json.dump(self._spans, file)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: "pytest.Config") -> None:
    if not _folder or _outermost or not hasattr(config.option, "xmlpath"):
        return
    _outermost.append(config)
    ours = f"{_folder}/{time.time_ns()}.xml"
    config.pluginmanager.register(_Timings(f"{ours}.json"))
    if config.option.xmlpath:
        theirs = os.path.abspath(config.option.xmlpath)

        def copy() -> None:
            if os.path.exists(theirs):
                shutil.copy(theirs, ours)

        config.add_cleanup(copy)
    else:
        config.option.xmlpath = ours
